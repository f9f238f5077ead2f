//! What the engine remembers, and all that is stored of it.
//!
//! ```text
//! Identity ── Baseline      what it does, and how often that is something new
//!    └─ Token ── Suspicion ── Grounds      one credential, its ALERT or BLOCK, and what a BLOCK rests on
//!         └─ Caller ── Evidence            that credential at one address, with the owner's program or another
//! Surroundings              what belongs to no one identity
//! ```
//!
//! Fields and variants are stored by name, and every struct has defaults. So one may be added freely, and none may be
//! renamed.

pub mod baseline;
pub mod campaign;
pub mod evidence;
pub mod identity;
pub mod surroundings;
pub mod token;
