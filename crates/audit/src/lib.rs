//! Turns bytes into the engine's events, and `kubectl get` output into its facts.
//!
//! ```text
//! input (decompress) → table (CSV) → frame (cut into records) → decode (open envelopes, record → event) → order, merge
//! ```

pub mod body;
mod cloudwatch;
mod decode;
mod diagnose;
mod elsewhere;
mod envelope;
mod frame;
mod gke;
pub mod input;
mod merge;
mod native;
pub mod objects;
mod order;
pub mod pod;
mod profile;
mod pseudonyms;
mod repeats;
pub mod rights;
mod split;
mod table;
mod tally;
mod uri;
mod yaml;

pub use decode::{Decoded, decode};
pub use frame::MAX_RECORD;
pub use merge::{FileReport, Logs, LogsError};
pub use pseudonyms::Pseudonyms;
pub use repeats::Repeats;
pub use split::records;
pub use tally::{Coverage, Problem, Tally};
