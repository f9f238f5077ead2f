//! Learning: the only writer of baselines. It comes after the decision, so that a thief teaches nothing.

pub mod baseline;
pub mod calls;
pub mod layers;
pub mod surroundings;
