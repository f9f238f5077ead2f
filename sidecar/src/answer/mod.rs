//! What the sidecar is asked by API servers and admission controllers.

pub mod policy_engines;
pub mod review;
pub mod ruling;
pub mod trust;
pub mod verdict;
pub mod webhooks;
