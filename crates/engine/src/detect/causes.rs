//! What explains a change. A cause comes from the cluster or from someone else, never from the suspect's own calls.

use super::novelty::Novelty;
use super::rules::Matched;
use crate::context::Context;
use crate::permits;
use crate::state::baseline::{self, Baseline, Words};
use crate::state::evidence::{Cause, CauseKind};
use crate::state::surroundings::{Deed, object_key};
use crate::state::token::{Caller, Lease, Place};
use crate::tuning::{self, cause};
use crate::vocabulary::operation::Action;
use crate::vocabulary::time::Time;
use crate::vocabulary::{hash, names};

#[derive(Clone, Debug, Default)]
pub(crate) struct Causes {
    /// The most telling first.
    pub all: Vec<Cause>,
    /// A narrow role names the operation; and its namespace; and its object.
    pub named: (bool, bool, bool),
    /// Its object, or its namespace, was made a moment ago.
    pub new_object: bool,
    pub new_namespace: bool,
}

impl Causes {
    pub fn find(&self, wanted: impl Fn(CauseKind) -> bool) -> Option<&Cause> {
        self.all.iter().find(|cause| wanted(cause.kind))
    }
}

pub(crate) fn detect(
    context: Context<'_>,
    caller: &Caller,
    place: Place,
    novelty: &Novelty,
    rules: &[Matched],
) -> Causes {
    let (Context { event, known, .. }, since) = (context, context.record().since);
    if !(matches!(place, Place::Owner | Place::Relay) || (place == Place::Unproven && caller.may_be_restart)) {
        return Causes::default();
    }
    let (mut named, mut grant) = ((false, false, false), None);
    for given in known.facts.rights.of(event.user).filter(|given| given.allows(event)) {
        named = (true, named.1 || !given.binding.name.namespace.is_empty(), named.2 || !given.right.names.is_empty());
        grant = grant.or_else(|| permits::granted_lately(known, event.user, since, given, event.time));
    }
    let is_step = rules.iter().any(|matched| matched.step);
    let issued = context
        .token
        .minted
        .as_ref()
        .filter(|minted| minted.grounds.is_none() && event.time - context.token.first < cause::START);
    let rollout =
        [release(context), start(context, caller)].map(|cause| cause.filter(|_| !context.token.replaces_blocked));
    let all = [person(context), grant, issued.map(|minted| minted.cause())].into_iter().chain(rollout);
    let all = all.chain([edit(context, is_step), crowd(context, novelty, rules), deploying(context.baseline())]);
    let is_news = |deed: &Deed| !deed.by.is_empty() && known.age(since, deed.at) >= known.policy.warm_up() / 5;
    let surroundings = context.surroundings();
    Causes {
        all: all.flatten().collect(),
        named,
        new_object: surroundings
            .created
            .within(context.operation.object(event), cause::NEW_OBJECT, event.time)
            .is_some_and(is_news),
        new_namespace: surroundings
            .namespaces_created
            .within(hash::key(0, event.namespace), cause::NEW_NAMESPACE, event.time)
            .is_some_and(is_news),
    }
}

fn at(kind: CauseKind, at: Time) -> Cause {
    Cause { kind, at, ..Cause::default() }
}

fn person(context: Context<'_>) -> Option<Cause> {
    let (event, (namespace, _)) = (context.event, names::service_account(context.event.user)?);
    let deed = context.surroundings().entered.within(
        object_key("pods", namespace, event.pod_name),
        cause::PERSON,
        event.time,
    )?;
    Some(Cause { kind: CauseKind::Person, at: deed.at, by: deed.by.clone() })
}

/// A pod of a template that the account did not begin with.
pub(crate) fn release(context: Context<'_>) -> Option<Cause> {
    let (event, pod) = (context.event, context.pod);
    let born = pod.map_or(context.token.first, |pod| pod.created);
    let keys =
        baseline::release_keys(event.pod_name, pod.map(|pod| pod.template)).filter(|_| !event.pod_name.is_empty());
    let newest = keys
        .map(|key| context.baseline().entries.get(&key).map_or(born, |entry| entry.since.time().min(born)))
        .max()?;
    let is_later = context.age_at(newest) >= context.policy().warm_up() / 5;
    (is_later && event.time - newest < cause::RELEASE).then(|| at(CauseKind::Release, newest))
}

/// A new pod, a restarted container or a Lease just won.
pub(crate) fn start(context: Context<'_>, caller: &Caller) -> Option<Cause> {
    let (event, token) = (context.event, context.token);
    let started = match context.pod {
        _ if caller.may_be_restart && caller.place == Place::Unproven => Some(caller.first),
        Some(pod) => Some(pod.start_before(event.time)),
        // A pod that the log has not shown before, long after the log began.
        None => Some(token.first).filter(|&first| {
            !event.pod_uid.is_empty() && first - context.surroundings().watch.resumed() > cause::START
        }),
    };
    let lately = |&start: &Time| event.time - start < cause::START;
    let is_first =
        |start: Time| context.record().first_start.is_none_or(|first| start - first < context.policy().warm_up());
    let kind = |start| if is_first(start) { CauseKind::FirstStart } else { CauseKind::Start };
    started.filter(lately).map(|start| at(kind(start), start)).or(match token.lease {
        Lease::Won(won) if lately(&won) => Some(at(CauseKind::LeaseWon, won)),
        _ => None,
    })
}

/// Somebody else has just edited an object that the account watches or reads.
fn edit(context: Context<'_>, is_step: bool) -> Option<Cause> {
    let event = context.event;
    let edit = context.surroundings().edited.values().rev().find(|edit| {
        // An operator's object may ask for anything. A step elsewhere needs more than that somebody edited something.
        let concerns = edit.namespace == event.namespace
            || (edit.is_custom && (edit.namespace.is_empty() || event.namespace.is_empty()));
        ((concerns && !(is_step && event.namespace.is_empty() && !edit.is_custom))
            || (!is_step && edit.namespace.is_empty()))
            && (event.time - edit.deed.at).abs() < cause::EDIT
            && edit.deed.by != event.user
            && edit.noticed_by.iter().any(|&key| context.baseline().trusts(key))
    })?;
    Some(Cause { kind: CauseKind::Edit, at: edit.deed.at, by: edit.deed.by.clone() })
}

/// The keys under which accounts that change alike are counted.
pub(crate) fn changes<'a>(novelty: &'a Novelty, rules: &'a [Matched]) -> impl Iterator<Item = u64> {
    let new_rules = rules.iter().filter(|matched| matched.new && matched.step).map(|matched| hash::key(0, &matched.id));
    novelty.operation.iter().map(|lesson| lesson.key).chain(new_rules)
}

fn crowd(context: Context<'_>, novelty: &Novelty, rules: &[Matched]) -> Option<Cause> {
    let (event, crowds) = (context.event, &context.surroundings().crowds);
    let crowd = changes(novelty, rules).last().and_then(|key| crowds.get(&key))?;
    crowd.is_ahead_of(event.user, tuning::CHANGES_ALIKE_WITHIN, event.time).then(|| at(CauseKind::Crowd, crowd.since))
}

/// The account is there to deploy: it has long written workloads, and what goes with them.
fn deploying(baseline: &Baseline) -> Option<Cause> {
    // Asking whether each of thousands of entries is trusted costs most, and is seldom needed.
    let deploys = writes_widely(baseline, |_| true) && writes_widely(baseline, |key| baseline.trusts(key));
    deploys.then(|| at(CauseKind::Deploying, Time(0)))
}

fn writes_widely(baseline: &Baseline, counts: impl Fn(u64) -> bool) -> bool {
    let ((with_workloads, mut needed), mut kinds) = (tuning::DEPLOYS, Vec::new());
    let mut writes = baseline.usual.iter().filter(|(_, words)| matches!(words.action, Action::Create | Action::Update));
    writes.any(|(&key, Words { target, .. })| {
        if !(kinds.contains(&target) || is_upkeep(target)) && counts(key) {
            kinds.push(target);
            if matches!(target.as_str(), "deployments" | "statefulsets" | "daemonsets" | "cronjobs") {
                needed = with_workloads;
            }
        }
        kinds.len() >= needed
    })
}

fn is_upkeep(target: &str) -> bool {
    target.contains('/') || target.ends_with("reviews") || matches!(target, "events" | "leases")
}
