//! Learns how each identity behaves and notices a credential that stops behaving like it.
//!
//! One event goes one way, and each part uses only those before it:
//!
//! ```text
//! vocabulary, tuning ─ policy, facts, layers ─ state ─ enforce ─ context, permits
//!     ─ detect ─ weigh ─ decide ─ learn ─ show ─ engine
//! ```
//!
//! The engine is synchronous and driven by event time alone: the same events and facts give the same findings.

mod context;
mod decide;
mod detect;
mod enforce;
mod engine;
pub mod facts;
pub mod layers;
mod learn;
mod permits;
pub mod policy;
mod show;
pub mod state;
mod tuning;
mod vocabulary;
mod weigh;

pub use enforce::gate::{By, Gate, Refusal, Webhook};
pub use engine::{Doubt, Engine, Gone, Import, Imported, MAX_IDENTITIES, Scored, WARMED_AT_ONCE};
pub use policy::config::Policy;
pub use policy::{rules, settings};
pub use show::readiness::Readiness;
pub use show::view::{Phase, Suspect, View};
pub use state::identity::MAX_BLOCKED;
pub use tuning::cause::NEW_NAMESPACE;
pub use vocabulary::credential::Credential;
pub use vocabulary::event::{Batch, Event, Signals};
pub use vocabulary::finding::{Class, Decision, Finding, Kind, Layer, Sign, Verdict, Withheld, rounded, settle};
pub use vocabulary::operation::{Action, target};
pub use vocabulary::time::Time;
pub use vocabulary::{event, hash, names, pattern, scope, spec, text, time};
pub use weigh::trust::Trust;
