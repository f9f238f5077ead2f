//! The forms that a record comes in, each read into the one event.

pub mod body;
pub mod cloudwatch;
pub mod elsewhere;
pub mod envelope;
pub mod gke;
pub mod native;
pub mod profile;
pub mod text;
pub mod uri;
