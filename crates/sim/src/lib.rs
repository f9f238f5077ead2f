//! Simulated clusters, and the grading of recorded ones.

pub mod envelopes;
pub mod fleet;
pub mod flood;
mod log;
pub mod people;
pub mod scenarios;
pub mod study;

pub use log::{Call, Log, Pod, START, append};
