//! From records to one log: decoded, counted, in order and without repeats.

pub mod decode;
pub mod diagnose;
pub mod merge;
pub mod order;
pub mod pseudonyms;
pub mod repeats;
pub mod tally;
