//! The commands by which a person answers a finding.

pub mod allow;
pub mod close;
pub mod control;
pub mod profiles;
pub mod revoke;
pub mod subject;
pub mod unblock;
