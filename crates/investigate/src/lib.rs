//! From a finding to who, what and how far.
//!
//! A [`Recorder`] runs beside the engine. Every answer comes from one [`Snapshot`] of the two and a [`Cluster`] of
//! objects, so a live cluster and a log on disk go through the same code.

pub mod activity;
mod acts;
pub mod blast;
mod cluster;
pub mod exposure;
pub mod fingerprint;
pub mod incident;
pub mod indicators;
pub mod inventory;
pub mod least;
mod nearest;
pub mod page;
mod peers;
mod pods;
mod powers;
pub mod privileges;
pub mod rbac;
pub mod readiness;
mod recorder;
mod remedy;
mod snapshot;
mod takeover;
pub mod trail;
mod twins;
mod unlogged;

pub use cluster::Cluster;
pub use recorder::Recorder;
pub use remedy::{Remedy, remedy};
pub use snapshot::{Account, Detail, Happening, Snapshot, Wanted};
pub use twins::Twins;
