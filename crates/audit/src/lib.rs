//! Turns bytes into the engine's events, and `kubectl get` output into its facts.
//!
//! ```text
//! input (decompress) → table (CSV) → frame (cut into records) → decode (open envelopes, record → event) → order, merge
//! ```

mod bytes;
mod forms;
mod log;
pub mod objects;

pub use bytes::frame::MAX_RECORD;
pub use bytes::input;
pub use bytes::split::records;
pub use forms::body;
pub use log::decode::{Decoded, decode};
pub use log::merge::{FileReport, Logs, LogsError};
pub use log::pseudonyms::Pseudonyms;
pub use log::repeats::Repeats;
pub use log::tally::{Coverage, Problem, Tally};
pub use objects::{pod, rights};
