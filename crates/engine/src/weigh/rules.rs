//! The weight of the rules that a call matches. They describe one act, so the gravest speaks for all.

use super::novelty::{acquaintance, explanation, is_on_duty, is_stranger, maturity};
use super::weighed::{StepAct, Weighed};
use crate::context::{Context, UserKind};
use crate::detect::Observations;
use crate::detect::rules::Matched;
use crate::enforce::gate::By;
use crate::policy::rules::{Nature, Severity};
use crate::state::evidence::{Cause, CauseKind, Detail, Note};
use crate::state::token::Caller;
use crate::tuning::{FEW_CALLS, FEW_SLOW_CALLS, SWEEP, factor, weight};
use crate::vocabulary::finding::{Kind, Layer};

pub(super) fn weigh(
    context: Context<'_>,
    caller: &Caller,
    seen: &Observations,
    refused_by: Option<By>,
    weighed: &mut Weighed,
) {
    if !context.policy().uses(Layer::Rules) {
        return;
    }
    let is_early = !(is_stranger(seen) || (context.is_warm() && acquaintance(context, caller) >= 0.5));
    let counts = |matched: &&Matched| {
        matched.step && !is_on_duty(context, caller, seen) && (!is_early || matched.nature == Nature::Hostile)
    };
    let was_lifted = |matched: &Matched| caller.has_weighed(matched.lesson.key) && !caller.has_taken_steps();
    let new_step = seen.rules.iter().filter(counts).find(|matched| matched.new && !was_lifted(matched));
    let by_other = caller.program.is_some() && context.baseline().programs > 0 && !context.event.denied();
    if let Some(step) = new_step {
        weigh_new_step(context, caller, seen, step, refused_by, weighed);
    } else if let Some(step) =
        seen.rules.iter().filter(counts).find(|matched| by_other && !matched.new && !was_lifted(matched))
    {
        let cause = explains_any_program(seen).or(seen.causes.find(|kind| kind == CauseKind::Edit));
        weighed.program_is_explained = cause.is_some_and(|cause| cause.kind != CauseKind::Person);
        if cause.is_none() {
            (weighed.step, weighed.has_cause) =
                (Some(StepAct::Usual), seen.causes.find(|kind| kind == CauseKind::Release).is_some());
            weighed.notes.push(note(context, seen, step, Kind::AnotherProgram, weight::ALERT, None));
        }
    }
    if weighed.step.is_none() {
        let fresh =
            seen.rules.iter().filter(|matched| matched.new && !matched.step && !caller.has_weighed(matched.lesson.key));
        let heaviest =
            fresh.map(|matched| (matched, ordinary(context, caller, seen, matched))).max_by(|a, b| a.1.total_cmp(&b.1));
        if let Some((matched, weight)) = heaviest.filter(|&(_, weight)| weight >= weight::NEGLIGIBLE) {
            weighed.notes.push(note(
                context,
                seen,
                matched,
                Kind::SensitiveOperation,
                weight,
                explanation(caller, seen),
            ));
        }
    }
    weighed.surprising |= !weighed.notes.is_empty();
}

/// A release may bring a poisoned program, so it explains none, even at the first start that is seen.
fn explains_any_program(seen: &Observations) -> Option<&Cause> {
    let released = seen.causes.find(|kind| kind == CauseKind::Release).is_some();
    seen.causes.find(|kind| match kind {
        CauseKind::Person | CauseKind::Grant | CauseKind::Issued => true,
        CauseKind::FirstStart => !released,
        _ => false,
    })
}

fn weigh_new_step(
    context: Context<'_>,
    caller: &Caller,
    seen: &Observations,
    step: &Matched,
    refused_by: Option<By>,
    weighed: &mut Weighed,
) {
    let all_deploying =
        seen.rules.iter().all(|matched| !(matched.step && matched.new) || matched.nature == Nature::Deploying);
    let any = seen.causes.find(|kind| kind != CauseKind::Deploying || all_deploying);
    let cause = match step.nature {
        Nature::Hostile => seen.causes.find(|kind| kind == CauseKind::Person),
        _ if caller.program.is_some() => explains_any_program(seen),
        _ => any,
    };
    let is_sweep = caller.evidence.as_ref().is_some_and(|evidence| evidence.new_operations >= SWEEP);
    // A step that got nowhere is no sign by itself: programs try for rights that they were never given.
    let got_nowhere = match refused_by {
        Some(By::Guard) => caller.program.is_none(),
        Some(_) => false,
        None => context.event.denied() && !is_sweep,
    };
    let few = if context.event.time - context.record().first > FEW_SLOW_CALLS.1 { FEW_SLOW_CALLS.0 } else { FEW_CALLS };
    let may_be_habit = caller.program.is_none()
        && step.nature != Nature::Hostile
        && context.baseline().calls < few
        && !context.is_mature_at(context.event.time);
    let is_sign = cause.is_none() && !(got_nowhere || may_be_habit) && context.subject.kind != UserKind::Anonymous;
    weighed.step = Some(if is_sign { StepAct::New } else { StepAct::Explained });
    weighed.has_cause = any.is_some() || context.event.denied() && refused_by.is_none();
    weighed.program_is_explained = cause.is_some_and(|cause| cause.kind != CauseKind::Person);
    let kind = if refused_by == Some(By::Guard) { Kind::StepRefused } else { Kind::TakeoverStep };
    let is_repeat = caller
        .evidence
        .iter()
        .flat_map(|evidence| &evidence.notes)
        .any(|note| note.key == key(step) && note.kind == kind);
    let note = note(context, seen, step, kind, if is_repeat { 0.0 } else { weight::ALERT }, cause.or(any));
    weighed.notes.push(Note { refused: note.refused || refused_by.is_some(), ..note });
}

fn ordinary(context: Context<'_>, caller: &Caller, seen: &Observations, matched: &Matched) -> f32 {
    let (event, baseline) = (context.event, context.baseline());
    let by_hand = matched.nature == Nature::Manual || matched.severity == Severity::Critical;
    // An account with few calls has not had the chance to show what it deploys.
    let surprise = baseline.variety(baseline.operations).surprise().max(if by_hand { factor::BY_HAND } else { 0.0 });
    let confidence = surprise * if baseline.programs == 0 && context.is_warm() { 1.0 } else { maturity(context) };
    let confidence = confidence * acquaintance(context, caller);
    let is_its_work = matched.nature == Nature::Deploying && (baseline.is_wide() || !seen.causes.all.is_empty());
    weight::RULE[matched.severity as usize]
        * match matched.nature {
            _ if is_stranger(seen) => 1.0,
            Nature::Hostile => 1.0,
            _ if is_on_duty(context, caller, seen) && !event.denied() => 0.0,
            _ if explanation(caller, seen).is_some()
                || (seen.causes.named.0 && matched.nature == Nature::Deploying) =>
            {
                factor::EXPLAINED * confidence
            }
            _ if is_its_work || is_on_duty(context, caller, seen) => factor::WIDE * factor::WIDE * confidence,
            _ => confidence,
        }
}

fn key(matched: &Matched) -> u64 {
    crate::vocabulary::hash::key(0, &matched.id)
}

fn note(
    context: Context<'_>,
    seen: &Observations,
    matched: &Matched,
    kind: Kind,
    weight: f32,
    cause: Option<&Cause>,
) -> Note {
    let event = context.event;
    let others = seen.rules.iter().filter(|other| other.new && other.id != matched.id).map(|other| other.id.clone());
    let (action, target) = (context.operation.action, crate::vocabulary::operation::target(event).into());
    let detail = Detail::Rule { id: matched.id.clone(), also: others.collect(), action, target };
    let example = if event.impersonated.is_empty() {
        format!("{}/{}", event.namespace, event.name)
    } else {
        format!("/{}", event.impersonated)
    };
    Note {
        examples: vec![example],
        refused: event.denied(),
        cause: cause.cloned(),
        ..Note::new(kind, key(matched), weight, detail)
    }
}
