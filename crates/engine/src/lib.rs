//! Learns how each identity behaves and notices a credential that stops behaving like it.
//!
//! ```text
//! Identity ── Baseline      what it does, and how often that is something new
//!    └─ Token ── Charge     one credential, and the ALERT or BLOCK that it is under
//!         └─ Caller ── Evidence      that credential at one address
//! ```
//!
//! The engine is synchronous and driven by event time alone: the same events and facts give the same findings.

mod assess;
mod baseline;
mod campaign;
pub mod config;
mod credential;
mod decide;
mod edits;
mod engine;
pub mod event;
mod evidence;
pub mod facts;
mod finding;
pub mod fingerprint;
pub mod hash;
mod identity;
pub mod layers;
pub mod names;
mod observe;
mod operation;
pub mod pattern;
mod remedy;
mod repeats;
pub mod rules;
pub mod settings;
pub mod spec;
mod surroundings;
pub mod text;
pub mod time;
mod token;
mod trust;
mod verdict;
mod view;

pub use config::Config;
pub use credential::Credential;
pub use engine::{Engine, MAX_IDENTITIES};
pub use event::{Batch, Event, Signals};
pub use finding::{Finding, Kind, Withheld, rounded, settle};
pub use identity::{Class, Identity, MAX_BLOCKED};
pub use observe::Scored;
pub use operation::{Action, target};
pub use remedy::{Remedy, remedy};
pub use repeats::Repeats;
pub use surroundings::Surroundings;
pub use time::Time;
pub use trust::{Decision, Trust};
pub use verdict::Verdict;
pub use view::{Phase, Suspect, View};
