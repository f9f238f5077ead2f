//! Simulated clusters, and the grading of recorded ones.

pub mod envelopes;
pub mod fleet;
mod log;
pub mod people;
pub mod scenarios;
pub mod study;

pub use log::{Call, Log, Pod, START};
