//! Whether the caller's program is one that the account's owner has never run.

use super::place::Location;
use crate::context::{Context, UserKind};
use crate::policy::signals;
use crate::vocabulary::{hash, names};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Program {
    /// The owner's, and on no list. The key is its user agent's.
    Usual(u64),
    /// Nothing can be said against it yet.
    Unjudged,
    Other,
}

pub(crate) fn detect(context: Context<'_>, location: Location) -> Program {
    let (event, baseline, key) = (context.event, context.baseline(), hash::key(1, context.event.agent));
    if key == context.token.usual_agent {
        return Program::Usual(key);
    }
    if baseline.trusts_program(names::program(event.agent)) {
        return if signals::agent_is_listed(event.agent, context.policy()) {
            Program::Unjudged
        } else {
            Program::Usual(key)
        };
    }
    let is_judged = context.subject.is_judged() && context.subject.kind != UserKind::Anonymous;
    // An account that is starting up shows its programs one by one.
    let settled = match location {
        Location::Elsewhere(_) if baseline.programs > 0 => true,
        // A built-in controller may have nothing to do for months.
        Location::Hidden if baseline.programs == 0 && context.subject.kind == UserKind::BuiltIn => false,
        _ => context.is_warm(),
    };
    if is_judged && settled { Program::Other } else { Program::Unjudged }
}
