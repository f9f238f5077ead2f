//! The commands that run, check and look after an installation.

pub mod api_server;
pub mod backup;
pub mod config_check;
pub mod doctor;
pub mod import;
pub mod probe;
pub mod rules;
pub mod services;
