//! From observations and their causes to evidence. The numbers are in `tuning`.

mod novelty;
mod rules;
pub mod signs;
pub mod trust;
mod weighed;

pub(crate) use self::weighed::{StepAct, Weighed};
use crate::context::{Context, UserKind};
use crate::detect::Observations;
use crate::detect::amount::TooMuch;
use crate::enforce::gate::By;
use crate::layers::amount::Measure;
use crate::state::baseline::{self, Lesson, Level};
use crate::state::evidence::{CauseKind, Detail, Note};
use crate::state::token::{Caller, Place};
use crate::tuning::amount::SUSTAINED;
use crate::tuning::{cause, factor, weight};
use crate::vocabulary::finding::{Kind, Layer};

/// `refused_by` is set if one of our webhooks refused the call.
pub(crate) fn weigh(context: Context<'_>, caller: &Caller, seen: &Observations, refused_by: Option<By>) -> Weighed {
    let mut weighed = Weighed::default();
    if !context.subject.is_judged() || context.event.time <= context.token.forgiven {
        return weighed;
    }
    weighed.notes.extend(place(context, caller, seen.place));
    lateness(context, seen, &mut weighed);
    if !seen.rules.is_empty() {
        rules::weigh(context, caller, seen, refused_by, &mut weighed);
    }
    if context.subject.kind != UserKind::Anonymous {
        if seen.novelty.is_some() || caller.program.is_some() {
            novelty::weigh(context, caller, seen, &mut weighed);
        }
        amount(context, caller, seen, &mut weighed);
    }
    let (least, most) = factor::FEEDBACK;
    weighed.notes.retain_mut(|note| {
        if matches!(note.kind.layer(), Layer::Surprise | Layer::Rules) && note.kind.gravity() < 2 {
            note.weight *=
                (context.surroundings().feedback.weight(note.kind as usize) as f32 / 2.0).exp().clamp(least, most);
        }
        context.policy().uses(note.kind.layer()) || note.kind == Kind::UnusualPattern
    });
    weighed
}

/// The note for a caller whose address has just been judged to be `now`.
pub(crate) fn place(context: Context<'_>, caller: &Caller, now: Place) -> Option<Note> {
    let kind = match now {
        Place::Away if !context.event.pod_uid.is_empty() => Kind::TokenAwayFromPod,
        Place::Away | Place::Second => Kind::SecondCaller,
        _ => return None,
    };
    let is_noted = caller.evidence.as_ref().is_some_and(|evidence| evidence.notes.iter().any(|note| note.kind == kind));
    // A second machine is told of once, and learned if it stays.
    let is_told = now == Place::Second && caller.place == now;
    let resident = context.known.resident(caller.address?, context.event.time);
    let detail = resident.and_then(|(user, pod)| Some(Detail::AtPod { pod: pod?.name.clone(), user: user.into() }));
    (!(is_noted || is_told)).then(|| Note::new(kind, 0, weight::SECOND_CALLER, detail.unwrap_or_default()))
}

fn lateness(context: Context<'_>, seen: &Observations, weighed: &mut Weighed) {
    if let Some(expiry) = seen.late.expired_at {
        weighed.notes.push(Note::new(Kind::UsedAfterExpiry, 0, weight::ALERT, Detail::After(expiry)));
        weighed.after_expiry = true;
    }
    if let Some(end) = seen.late.pod_finished_at {
        weighed.notes.push(Note::new(Kind::UsedAfterPodFinished, 0, weight::ALERT, Detail::After(end)));
        // Behind a proxy, a node that cleans up cannot be told from a thief.
        weighed.after_pod_finished = context.token.home.confirmed;
    }
    if seen.late.off_hours {
        weighed.notes.push(Note::new(Kind::OutsideExpectedWindow, 0, weight::OFF_HOURS_CALL, Detail::Caller));
    }
}

fn amount(context: Context<'_>, caller: &Caller, seen: &Observations, weighed: &mut Weighed) {
    let (Some(too_much), Some(windows), now) = (seen.too_much, &caller.windows, context.event.time) else { return };
    // A release explains a new level for its first day, in which that level is learned.
    let catches_up = seen.causes.all.iter().any(|cause| match cause.kind {
        CauseKind::Release => now - cause.at < cause::NEW_NAMESPACE,
        kind => kind != CauseKind::Deploying,
    });
    let after_outage = now < windows.behind_until || now - context.surroundings().watch.resumed() < cause::OUTAGE;
    let crowded = context.surroundings().crowds.get(&baseline::excess_key(0));
    let with_others = crowded.is_some_and(|crowd| crowd.is_ahead_of(context.event.user, cause::OUTAGE, now));
    let on_duty = context.subject.kind == UserKind::BuiltIn && seen.place == Place::Owner;
    // In a large cluster some accounts are always starting. They must not make a crowd that hides every excess.
    weighed.too_much_without_cause = !(on_duty || (!caller.is_stranger() && (catches_up || after_outage)));
    if !weighed.too_much_without_cause || (with_others && !caller.is_stranger()) {
        return;
    }
    let (key, note) = match too_much {
        TooMuch::Excess(excess) => {
            let kind = if excess.measure == Measure::Calls { Kind::Burst } else { Kind::UnusualAmount };
            (context.operation.key, Note::new(kind, 0, weight::ALERT, Detail::Excess(excess)))
        }
        TooMuch::UnusualWindow(_) if windows.streak + 1 < SUSTAINED => return,
        TooMuch::UnusualWindow(layer) => {
            (layer as u64, Note::new(Kind::UnusualPattern, 0, weight::ALERT, Detail::Caller))
        }
    };
    // An excess that comes round again is a chore: it is told of once.
    let lesson = Lesson::new(baseline::excess_key(key), Level::Other);
    let is_chore = context.baseline().accepts(lesson.key) && !caller.is_stranger();
    let mut noted = caller.evidence.iter().flat_map(|evidence| &evidence.notes);
    let goes_on = caller.has_weighed(lesson.key) && noted.any(|old| matches!(old.detail, Detail::Excess(_)));
    if goes_on || !is_chore {
        weighed.notes.push(Note { weight: if goes_on { 0.0 } else { note.weight }, ..note });
    }
    weighed.excess = Some(lesson);
}
