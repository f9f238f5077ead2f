//! One question each, answered from a snapshot and the cluster.

pub mod blast;
pub mod exposure;
pub mod fingerprint;
pub mod inventory;
pub mod least;
pub mod peers;
pub mod privileges;
pub mod readiness;
