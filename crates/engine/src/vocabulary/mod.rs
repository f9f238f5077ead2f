//! The words that every other part uses: events, operations, credentials, findings, specs.

pub mod credential;
pub mod event;
pub mod finding;
pub mod hash;
pub mod names;
pub mod operation;
pub mod pattern;
pub mod scope;
pub mod spec;
pub mod text;
pub mod time;
