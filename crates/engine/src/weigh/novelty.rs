//! The weight of a new operation, namespace, object or program: by how rarely the account meets one.

use super::weighed::Weighed;
use crate::context::{Context, UserKind};
use crate::detect::Observations;
use crate::state::baseline::{self, Lesson};
use crate::state::evidence::{Cause, CauseKind, Detail, Note};
use crate::state::token::{Caller, Place};
use crate::tuning::{self, SEVERAL, factor, weight};
use crate::vocabulary::finding::Kind;
use crate::vocabulary::operation;

pub(super) fn is_stranger(seen: &Observations) -> bool {
    matches!(seen.place, Place::Second | Place::Away)
}

/// A built-in controller does what others ask for, with every right that its job needs.
pub(super) fn is_on_duty(context: Context<'_>, caller: &Caller, seen: &Observations) -> bool {
    context.subject.kind == UserKind::BuiltIn && caller.program.is_none() && !is_stranger(seen)
}

/// The cause that explains what this caller does. Most explain only the owner's program.
pub(super) fn explanation<'a>(caller: &Caller, seen: &'a Observations) -> Option<&'a Cause> {
    seen.causes.find(|kind| match kind {
        CauseKind::Deploying => false,
        CauseKind::Edit | CauseKind::LeaseWon | CauseKind::Crowd => caller.program.is_none(),
        _ => true,
    })
}

/// From 0 while the account makes its first calls to 1 once it has had time to show its habits.
pub(super) fn maturity(context: Context<'_>) -> f32 {
    let (warm_up, calling_for) =
        (context.policy().warm_up() as f32, (context.event.time - context.record().first) as f32);
    if calling_for >= warm_up { 1.0 } else { ((calling_for / warm_up - 0.2) / 0.8).max(0.0) }
}

/// From 0 to 1 as a quiet account, which needs hours for what a busy one shows in minutes, makes its first calls.
pub(super) fn acquaintance(context: Context<'_>, caller: &Caller) -> f32 {
    let (calls, calling_for) = (context.baseline().calls, context.event.time - context.record().first);
    let is_quiet = calling_for > calls as i64 * tuning::QUIET;
    let is_own = caller.program.is_none() && calls > 0 && !context.event.denied();
    if is_quiet && is_own && !context.is_mature_at(context.event.time) {
        (calls as f32 / tuning::FEW_CALLS as f32).min(1.0)
    } else {
        1.0
    }
}

pub(super) fn weigh(context: Context<'_>, caller: &Caller, seen: &Observations, weighed: &mut Weighed) {
    let (Context { event, operation, .. }, baseline) = (context, context.baseline());
    let cause = explanation(caller, seen);
    let scale = match () {
        _ if is_stranger(seen) => factor::STRANGER,
        _ if is_on_duty(context, caller, seen) => 0.0,
        _ if cause.is_some() => factor::EXPLAINED,
        _ if !event.denied() && (baseline.is_wide() || !seen.causes.all.is_empty()) => factor::WIDE,
        _ if event.time < context.record().waking_until => factor::JUST_WOKEN,
        _ => 1.0,
    } * if is_stranger(seen) { 1.0 } else { maturity(context) * acquaintance(context, caller) };

    if let Some(program) = caller.program.as_deref().filter(|_| baseline.programs > 0) {
        let key = baseline::program_key(program);
        if !caller.has_weighed(key) {
            let surprise = if baseline.accepts(key) { 0.0 } else { baseline.variety(baseline.operations).surprise() };
            weighed.notes.push(Note::new(
                Kind::AnotherProgram,
                0,
                weight::NEW_PROGRAM * scale * surprise,
                Detail::Caller,
            ));
        }
    }
    let Some((kind, amount)) = outermost(context, caller, seen).filter(|_| !seen.novelty.is_familiar) else { return };
    let weight = amount * scale * sensitivity(context);
    weighed.surprising |= weight >= weight::NEGLIGIBLE;
    weighed.unusual_target = weight >= weight::NEGLIGIBLE && !event.name.is_empty() && !baseline.is_wide();
    let began = baseline.entries.get(&operation.key).map(|entry| entry.since.time());
    let same_act = caller.has_weighed(operation.key) && began.is_none_or(|began| event.time - began < tuning::ONE_ACT);
    // A step has said all there is to say of its call.
    if weight >= weight::NEGLIGIBLE && weighed.step.is_none() {
        let kind = if kind != Kind::UnusualObjects && !baseline.trusts(operation.key) {
            Kind::UnusualOperations
        } else {
            kind
        };
        let detail = Detail::Operation { action: operation.action, target: operation::target(event).into() };
        let example = if kind == Kind::UnusualObjects { event.name } else { event.namespace };
        let note = Note::new(kind, operation.key, if same_act { 0.0 } else { weight }, detail);
        weighed.notes.push(Note {
            examples: vec![example.to_owned()],
            refused: event.denied(),
            cause: cause.cloned(),
            ..note
        });
    }
}

fn sensitivity(context: Context<'_>) -> f32 {
    let Context { event, operation, .. } = context;
    let target = match event.resource {
        _ if operation.is_routine(event) => factor::ROUTINE,
        "secrets" => factor::SECRET,
        _ if operation.action.reads() => 1.0,
        _ => factor::WRITE,
    };
    if event.denied() { factor::REFUSED * target } else { target }
}

/// The outermost novelty that this caller has not answered for, and its weight before circumstances.
fn outermost(context: Context<'_>, caller: &Caller, seen: &Observations) -> Option<(Kind, f32)> {
    let (Context { event, operation, .. }, baseline, novelty) = (context, context.baseline(), &seen.novelty);
    let fresh = |lesson: &Option<Lesson>| lesson.as_ref().is_some_and(|lesson| !caller.has_weighed(lesson.key));
    let (operations, namespaces) = (baseline.variety(baseline.operations), baseline.variety(baseline.namespaces));
    // A narrow role that names a right shows that its author meant it to be used.
    let unless = |named: bool| if named && !event.denied() { factor::EXPLAINED } else { 1.0 };
    let (names_operation, names_namespace, names_object) = seen.causes.named;
    let is_global = || {
        baseline
            .trusted()
            .any(|words| words.namespace.is_empty() && words.action.reads() && !words.target.starts_with('/'))
    };
    let expected_here = seen.causes.new_namespace && (namespaces.kinds as usize >= SEVERAL || is_global());
    let place = || match expected_here {
        true => 0.0,
        false => {
            let halving = tuning::HALVING_NAMESPACES * if is_stranger(seen) { 4.0 } else { 1.0 };
            let named = names_namespace || (names_operation && is_global());
            namespaces.surprise().max(operations.surprise()) * namespaces.narrowness(halving) * unless(named)
        }
    };
    if fresh(&novelty.operation) {
        let new = weight::NEW_OPERATION * operations.surprise() * operations.narrowness(tuning::HALVING_OPERATIONS);
        let also_elsewhere = if fresh(&novelty.namespace) { weight::NEW_PAIR * place() } else { 0.0 };
        Some((Kind::UnusualOperations, new * unless(names_operation) + also_elsewhere))
    } else if fresh(&novelty.namespace) || (fresh(&novelty.pair) && event.namespace.is_empty()) {
        Some((Kind::UnusualNamespaces, weight::NEW_NAMESPACE * place()))
    } else if fresh(&novelty.pair) {
        Some((Kind::UnusualNamespaces, weight::NEW_PAIR * place()))
    } else if fresh(&novelty.name) && !seen.causes.new_object && !expected_here {
        let names = baseline.names(operation.key);
        let surprise =
            if baseline.trusts(operation.in_namespace(event)) { names.surprise() } else { operations.surprise() };
        let named = names_object || (names_operation && names.calls < names.kinds.into());
        Some((
            Kind::UnusualObjects,
            weight::NEW_NAME * surprise * names.narrowness(tuning::HALVING_NAMES) * unless(named),
        ))
    } else {
        None
    }
}
