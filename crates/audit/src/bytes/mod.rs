//! From files and streams to whole records.

pub mod frame;
pub mod input;
pub mod split;
pub mod table;
