//! From what a BLOCK rests on to an action, and from an action to the answer for one request. Both are pure functions.

pub mod action;
pub mod gate;
