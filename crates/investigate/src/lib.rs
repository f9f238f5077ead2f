//! From a finding to who, what and how far.
//!
//! A [`Recorder`] runs beside the engine. Every answer comes from one [`Snapshot`] of the two and a [`Cluster`] of
//! objects, so a live cluster and a log on disk go through the same code.

mod answers;
mod cluster;
pub mod incident;
pub mod indicators;
mod nearest;
pub mod page;
mod pods;
mod record;
mod remedy;
mod rights;
mod snapshot;

pub use answers::{blast, exposure, fingerprint, inventory, least, privileges, readiness};
pub use cluster::Cluster;
pub use record::recorder::Recorder;
pub use record::twins::Twins;
pub use record::{activity, trail};
pub use remedy::{Remedy, remedy};
pub use rights::rbac;
pub use snapshot::{Account, Detail, Happening, Snapshot, Wanted};
