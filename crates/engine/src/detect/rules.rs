//! The rules that a request matches, and whether each is new to the account.

use super::novelty::{self, Novelty};
use crate::context::Context;
use crate::permits;
use crate::policy::rules::{Nature, Rule, Severity};
use crate::policy::signals;
use crate::state::baseline::{self, Acceptance, Lesson, Level};
use crate::state::token::Caller;
use crate::tuning::SWEEP;
use crate::vocabulary::event::{Event, Signals};
use crate::vocabulary::hash;
use crate::vocabulary::scope::Request;

#[derive(Clone, Debug)]
pub(crate) struct Matched {
    pub lesson: Lesson,
    pub id: compact_str::CompactString,
    pub severity: Severity,
    pub nature: Nature,
    pub step: bool,
    pub new: bool,
}

/// The gravest first. A habit of the owner's is left out, since it says nothing.
pub(crate) fn detect(context: Context<'_>, caller: &Caller, novelty: &Novelty) -> Vec<Matched> {
    let event = Event { signals: signals_of(context, caller, novelty), ..*context.event };
    let (baseline, is_owner) = (context.baseline(), caller.program.is_none() && !caller.is_stranger());
    let mut matched = Vec::new();
    for rule in context.known.rules.matching(context.operation.action, &event) {
        let namespace = if rule.anywhere { "" } else { event.namespace };
        let key = if rule.step { baseline::step_key(Level::Step, &rule.id, namespace) } else { rule.key() };
        let acceptance = baseline.acceptance(key);
        if acceptance == Some(Acceptance::Trusted) && (is_owner || !rule.step) {
            continue;
        }
        let is_habit = |key| baseline.trusts(key) || (baseline.accepts(key) && !caller.is_stranger());
        let known = is_habit(key)
            || (event.denied() && is_habit(baseline::refused_key(key)))
            || (rule.step && is_within_reach(context, caller, rule));
        let lesson =
            if rule.step { Lesson::step(Level::Step, &rule.id, namespace) } else { Lesson::new(key, Level::Other) };
        let Rule { severity, nature, step, .. } = *rule;
        matched.push(Matched { lesson, id: rule.id.as_str().into(), severity, nature, step, new: !known });
    }
    matched
}

/// Whether the account's other steps cover this one.
fn is_within_reach(context: Context<'_>, caller: &Caller, rule: &Rule) -> bool {
    let taken = permits::steps_taken(context.baseline(), &context.known.rules, &[Level::Step]);
    taken.iter().any(|scope| scope.covers(Request::of(context.event), &[&rule.id]))
        || novelty::renews_a_watch(context, caller)
}

fn signals_of(context: Context<'_>, caller: &Caller, novelty: &Novelty) -> Signals {
    let (Context { event, operation, .. }, policy) = (context, context.policy());
    let mut signals = signals::derive(event, operation.action, policy);
    let is_usual = context.token.usual_agent == hash::key(1, event.agent);
    signals.set(Signals::LISTED_AGENT, !is_usual && signals::agent_is_listed(event.agent, policy));
    signals.set(Signals::NEW_AGENT, caller.program.is_some() && context.baseline().programs > 0);
    signals.set(Signals::NEW_ADDRESS, caller.is_stranger());
    let is_new = novelty.operation.is_some() && !novelty.is_familiar;
    signals.set(Signals::NEW_OPERATION, is_new && !operation.is_routine(event));
    if let Some(evidence) = &caller.evidence {
        signals.set(Signals::SWEEP, is_new && evidence.new_operations >= SWEEP);
        signals.set(Signals::MANY_SECRETS, novelty.is_some() && evidence.new_secrets >= SWEEP);
        signals.set(Signals::AFTER_RBAC_EDIT, evidence.edited_rbac);
    }
    signals
}
