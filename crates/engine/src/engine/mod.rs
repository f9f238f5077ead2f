//! The engine: events and facts in, findings and views out. It is the only part that changes state.

mod core;
mod enrol;
mod evidence;
mod facts;
mod findings;
mod merge;
mod observe;
mod overrides;
mod refusals;
mod store;
mod teach;
mod upkeep;
mod verdicts;
mod warm;

pub use self::core::{Engine, MAX_IDENTITIES};
pub use self::facts::{Doubt, Gone};
pub use self::merge::{Import, Imported};
pub use self::observe::Scored;
pub use self::warm::WARMED_AT_ONCE;
