//! The commands that work on log files, with no cluster.

pub mod fingerprint;
pub mod offline;
pub mod scan;
pub mod simulate;
