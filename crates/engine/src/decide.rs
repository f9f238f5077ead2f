//! From a caller's evidence and signs to the ALERT or BLOCK of its credential. It changes nothing.

use crate::context::{Context, Subject};
use crate::enforce::action;
use crate::state::evidence::is_recent;
use crate::state::token::{Basis, Caller, Grounds, Place, Token};
use crate::tuning::{BLOCKED_ALIKE_WITHIN, SIGN_LASTS};
use crate::vocabulary::credential::Credential;
use crate::vocabulary::finding::{Decision, Kind, Sign, Withheld};
use crate::vocabulary::hash;
use crate::vocabulary::spec::Response;
use crate::vocabulary::time::{DAY, Time};
use crate::weigh::signs;
use crate::weigh::trust::{self, Against, Scale};

#[derive(Clone, Debug)]
pub(crate) enum Decided {
    Nothing,
    /// The BLOCK that stands has seen its sign again.
    Extend,
    /// What it rested on is gone.
    Withdraw,
    /// With no grounds, an ALERT. One that is not `kept` is told of, but a stronger one goes on standing.
    Raise {
        kind: Kind,
        grounds: Option<Grounds>,
        kept: bool,
    },
}

/// Why the engine looks at a caller.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Occasion {
    pub shows_sign: bool,
    /// It is history, or an edit rather than a request: what it decides is only annotated.
    pub is_past: bool,
}

pub(crate) fn against(subject: &Subject, token: &Token, caller: &Caller, now: Time) -> Against {
    let signs =
        signs_of(subject, token, caller, now).map_or(0, |(basis, _)| if basis == Basis::OneSign { 1 } else { 2 });
    Against { evidence: caller.evidence.as_ref().map_or(0.0, |evidence| evidence.weight_at(now)), signs }
}

fn signs_of(subject: &Subject, token: &Token, caller: &Caller, now: Time) -> Option<(Basis, Vec<Sign>)> {
    signs::of(caller, !token.pod_name.is_empty(), subject.identity.baseline.programs > 0, now)
}

/// Whether an ALERT's evidence has faded to half of what raised it. The margin keeps it from flapping.
pub(crate) fn has_lapsed(subject: &Subject, token: &Token, now: Time) -> bool {
    let stands = |caller: &Caller| {
        let evidence = 2.0 * against(subject, token, caller, now).evidence;
        Scale::of(subject, now).decide(Against { evidence, signs: 0 }) != Decision::Allow
    };
    token.decision(now) == Decision::Alert && !token.callers.iter().any(stands)
}

pub(crate) fn crowd_key(kind: Kind, decision: Decision) -> u64 {
    hash::key(decision as u64, [kind as u8])
}

pub(crate) fn decide(context: Context<'_>, caller: &Caller, occasion: Occasion) -> Decided {
    let (Context { subject, token, .. }, now) = (context, context.event.time);
    let standing = token.grounds().filter(|grounds| !grounds.has_lapsed(now));
    let is_suspect = token.suspect().is_some_and(|suspect| std::ptr::eq(suspect, caller));
    let decision = Scale::of(subject, now).decide(against(subject, token, caller, now));
    let kind = caller.evidence.as_ref().and_then(|evidence| evidence.notes.first()).map(|note| note.kind);
    let own = signs_of(subject, token, caller, now).filter(|_| decision == Decision::Block);
    let candidates = [
        own.map(|(basis, signs)| (kind.unwrap_or_default(), grounds(context, caller, basis, signs, kind))),
        token.inherited().map(|grounds| (Kind::MintedBySuspect, grounds.clone())),
        subject.settings.rogue.then(|| (Kind::Rogue, Grounds { basis: Basis::Declared, ..Grounds::default() })),
    ];
    let finish = |(kind, grounds)| (kind, conclude(context, grounds, occasion.is_past));
    let strongest = candidates.into_iter().flatten().map(finish).max_by_key(|(_, grounds)| strength(context, grounds));
    match (strongest, standing) {
        (Some((kind, new)), Some(old)) if occasion.shows_sign => match strength(context, &new) > strength(context, old)
        {
            true => Decided::Raise { kind, grounds: Some(new), kept: true },
            // A finding from long ago must not hide this one.
            false if now - old.seen >= SIGN_LASTS && old.basis == Basis::TwoSigns => {
                Decided::Raise { kind, grounds: Some(new), kept: false }
            }
            false => Decided::Extend,
        },
        (Some((kind, new)), None) if occasion.shows_sign => Decided::Raise { kind, grounds: Some(new), kept: true },
        (Some(_), _) => Decided::Nothing,
        (None, _)
            if is_suspect && caller.place == Place::Owner && decision == Decision::Allow && rests_on_place(token) =>
        {
            Decided::Withdraw
        }
        (None, _) => {
            let Some(kind) = kind.filter(|_| decision != Decision::Allow) else { return Decided::Nothing };
            let alerted = caller.evidence.as_ref().and_then(|evidence| evidence.alerted);
            let is_told = alerted.is_some_and(|(old, _)| old.gravity() >= kind.gravity() || kind.gravity() < 2);
            let is_shown = token.suspicion.is_some() && !has_lapsed(subject, token, now);
            let is_fresh = standing.is_some_and(|grounds| is_suspect && now - grounds.seen < SIGN_LASTS);
            let is_old = standing.is_some() && alerted.is_some_and(|(_, at)| now - at > 7 * DAY);
            if is_fresh || (is_told && is_shown && !is_old) {
                Decided::Nothing
            } else {
                Decided::Raise { kind, grounds: None, kept: standing.is_none() }
            }
        }
    }
}

fn rests_on_place(token: &Token) -> bool {
    let is_final = token.grounds().is_some_and(|grounds| grounds.basis > Basis::OneSign);
    !is_final
        && token.suspicion.as_ref().is_some_and(|it| matches!(it.kind, Kind::TokenAwayFromPod | Kind::SecondCaller))
}

/// What is enforced, then what could be, then how sure it is.
fn strength(context: Context<'_>, grounds: &Grounds) -> (Response, Response, bool) {
    let (settings, policy) = (&context.subject.settings, context.policy());
    (
        action::derive(grounds, settings, policy).0,
        action::ceiling(grounds, settings, policy).0,
        grounds.basis > Basis::OneSign,
    )
}

fn grounds(context: Context<'_>, caller: &Caller, basis: Basis, signs: Vec<Sign>, kind: Option<Kind>) -> Grounds {
    let (now, acts) =
        (context.event.time, caller.evidence.as_ref().map(|evidence| evidence.acts.clone()).unwrap_or_default());
    let by_annotation = context.subject.settings.is_annotation("expiresAt");
    let at_once = signs.contains(&Sign::Place) || (signs.contains(&Sign::Expiry) && !by_annotation);
    let step = acts.step.filter(|&at| is_recent(Some(at), now)).or(acts.usual_step).unwrap_or(now);
    let crowd = kind.and_then(|kind| context.surroundings().crowds.get(&crowd_key(kind, Decision::Block)));
    let limits = [
        (!at_once && signs.contains(&Sign::Expiry), Withheld::RestsOnAnnotation),
        (!at_once && !context.is_mature_at(step), Withheld::BaselineTooYoung),
        (!at_once && acts.has_cause, Withheld::HasCause),
        (crowd.is_some_and(|crowd| crowd.is_ahead_of(context.event.user, BLOCKED_ALIKE_WITHIN, now)), Withheld::Crowd),
    ];
    // A BLOCK in a crowd stays in it, however often its sign is seen again.
    let was_in_crowd =
        context.token.grounds().is_some_and(|old| old.limits.contains(&Withheld::Crowd) && now - old.seen < SIGN_LASTS);
    let limits = limits.into_iter().filter(|&(holds, limit)| holds || (limit == Withheld::Crowd && was_in_crowd));
    let odds = trust::odds(signs.len().max(if basis == Basis::OneSign { 1 } else { 2 }), acts.calls);
    Grounds {
        basis,
        signs,
        odds: Some(odds).filter(|_| basis != Basis::OneSign),
        limits: limits.map(|(_, limit)| limit).collect(),
        ..Grounds::default()
    }
}

/// Adds what follows from the credential itself and from the moment, and fixes the action.
pub(crate) fn conclude(context: Context<'_>, mut grounds: Grounds, is_past: bool) -> Grounds {
    let (Context { subject, token, .. }, now) = (context, context.event.time);
    let is_shared = match token.credential() {
        Credential::Account => true,
        // Webhooks cannot tell one legacy token from another, and a weekly job still uses its own.
        Credential::Secret(_) => (subject.identity.tokens.values())
            .filter(|legacy| matches!(legacy.credential(), Credential::Secret(_)) && legacy.ended.is_none())
            .flat_map(|legacy| &legacy.callers)
            .any(|caller| caller.place == Place::Owner && now - caller.last < 8 * DAY),
        Credential::Pod(_) | Credential::Id(_) => false,
    };
    let stays = context.pod.is_some_and(|pod| !pod.replaceable && pod.is_running());
    let limits = [(is_past, Withheld::OldLog), (is_shared, Withheld::WholeAccount), (stays, Withheld::NotReplaceable)];
    let is_persons = grounds.basis == Basis::Person;
    grounds.limits.extend(limits.into_iter().filter(|&(holds, _)| holds && !is_persons).map(|(_, limit)| limit));
    (grounds.seen, grounds.at_most) = (now, Response::Revoke);
    grounds.at_most = action::derive(&grounds, &subject.settings, context.policy()).0;
    grounds
}
