//! Turns bytes into the engine's events, and `kubectl get` output into its facts.
//!
//! ```text
//! input (decompress) → frame (cut into records) → decode (record → event) → merge (files in time order)
//! ```

mod body;
mod decode;
mod diagnose;
mod frame;
pub mod input;
mod merge;
mod native;
pub mod objects;
mod split;
mod tally;
mod uri;

pub use decode::{Decoded, decode};
pub use frame::MAX_RECORD;
pub use merge::{FileReport, Logs, LogsError};
pub use split::records;
pub use tally::{Coverage, Problem, Tally};
