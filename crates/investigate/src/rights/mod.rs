//! What RBAC lets an account do, and whose identity that leads to.

pub mod powers;
pub mod rbac;
pub mod takeover;
pub mod unlogged;
