//! What the operator reads from the API server, and what it writes there.

pub mod admission;
pub mod announce;
pub mod certificates;
pub mod recheck;
pub mod reconcile;
pub mod report;
pub mod status;
pub mod watches;
