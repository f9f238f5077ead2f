//! What the engine is told to do: the configuration, the rules, and the settings that follow for each account.

pub mod config;
mod hours;
pub mod rules;
pub mod settings;
pub mod signals;
pub mod validate;
