//! The gRPC services.

pub mod import;
pub mod query;
pub mod score;
