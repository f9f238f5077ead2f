//! What is kept of each event, beside the engine.

pub mod activity;
pub mod acts;
pub mod recorder;
pub mod trail;
pub mod twins;
