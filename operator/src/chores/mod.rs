//! What the operator does to its own state from time to time.

pub mod checkpoint;
pub mod gauges;
pub mod incidents;
pub mod train;
pub mod upkeep;
