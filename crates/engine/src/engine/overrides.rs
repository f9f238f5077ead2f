//! What an edit to a profile does to the blocks and evidence that are already there.

use super::core::{At, Call, Engine};
use super::upkeep;
use crate::decide::{self, Occasion};
use crate::policy::settings::Origin;
use crate::state::evidence::Evidence;
use crate::state::identity::{Identity, Lift};
use crate::state::token::{Basis, Grounds, Place, Suspicion};
use crate::vocabulary::credential::Credential;
use crate::vocabulary::finding::{Decision, Kind};
use crate::vocabulary::spec::{self, Declared, MAX_OVERRIDES, Override, OverrideAction};
use crate::vocabulary::time::{HOUR, Time};
use crate::vocabulary::{hash, text};

impl Engine {
    /// Takes an account's spec and overrides, as they are now. They apply at once.
    pub fn declare(&mut self, user: &str, declared: &Declared, overrides: &[Override], now: Time) {
        let before = match *declared == Declared::default() {
            true => self.specs.remove(user),
            false => self.specs.insert(user.to_owned(), declared.clone()),
        };
        if before.unwrap_or_default() != *declared {
            self.refresh(user, now);
        }
        // They may only be unreadable for now, and must not apply again when they are back.
        let Some(slot) = overrides.first().and_then(|_| self.slot(user)) else { return };
        let key = |entry: &Override| {
            let time = Time::from(entry.at).0 as u64;
            hash::key(time.wrapping_add(entry.action as u64), entry.credential.as_deref().unwrap_or_default())
        };
        let subject = &mut self.known.subjects[slot];
        let applied = std::mem::replace(&mut subject.identity.applied, overrides.iter().map(key).collect());
        subject.changed |= applied != subject.identity.applied;
        for entry in overrides.iter().filter(|entry| !applied.contains(&key(entry))) {
            // A date in the future must not grant immunity.
            self.apply_override(slot, entry, now.min(entry.at.into()));
        }
    }

    /// Applies the settings in force to the blocks that stand, and withdraws those that no longer follow.
    pub fn refresh(&mut self, user: &str, now: Time) {
        let Some(slot) = self.known.subjects.get_index_of(user) else { return };
        let (settings, subject) = (self.settings(user), &mut self.known.subjects[slot]);
        // A profile that is deleted and applied again has not changed its mind.
        let is_meant = matches!(settings.origins.get("response"), Some(Origin::Spec | Origin::MaxResponse));
        for token in subject.identity.tokens.values_mut().filter(|token| token.has_evidence()) {
            let has_expired = settings.expired(token.last);
            for evidence in
                token.callers.iter_mut().filter_map(|caller| caller.evidence.as_mut()).filter(|_| !has_expired)
            {
                evidence.withdraw(Kind::UsedAfterExpiry);
                evidence.acts.after_expiry = None;
            }
            token.suspicion.take_if(|it| {
                (it.kind == Kind::Rogue && !settings.rogue) || (it.kind == Kind::UsedAfterExpiry && !has_expired)
            });
            let grounds = token.suspicion.as_mut().and_then(|it| it.grounds.as_mut());
            if let Some(grounds) = grounds.filter(|grounds| is_meant && grounds.basis != Basis::Person) {
                // Lowered for good: raising it again must not fire this BLOCK.
                grounds.at_most = grounds.at_most.min(settings.response);
            }
            subject.changed = true;
        }
        subject.settings = settings;
        subject.permits.take();
        upkeep::lapse(subject, now);
        for token in 0..subject.identity.tokens.len() {
            let subject = &self.known.subjects[slot];
            let held = &subject.identity.tokens[token];
            if held.has_evidence() && held.ended.is_none() && held.suspicion.is_none() && !subject.settings.rogue {
                let callers = held.callers.len();
                self.without_event(At::new(slot, token), now, |engine, call| {
                    (0..callers).for_each(|caller| {
                        engine.apply(Call { caller, ..call }, Occasion { shows_sign: true, is_past: true })
                    });
                });
            }
        }
    }

    fn apply_override(&mut self, slot: usize, entry: &Override, at: Time) {
        let identity = &mut self.known.subjects[slot].identity;
        if matches!(entry.action, OverrideAction::MarkBenign | OverrideAction::MarkConfirmed) {
            // One mark is one label, however many replicas it covers.
            let marked = identity.tokens.values().filter(|token| entry.covers(&token.credential));
            if let Some(evidence) = marked.filter_map(|token| token.suspect()?.evidence.as_ref()).next() {
                self.known
                    .surroundings
                    .feedback
                    .learn(&shares(evidence), entry.action == OverrideAction::MarkConfirmed);
            }
        }
        // A person has answered what enforcement would have done.
        if !matches!(entry.action, OverrideAction::Block | OverrideAction::Close) {
            identity.rehearsal.last_block.take_if(|&mut block| block <= at);
        }
        match entry.action {
            OverrideAction::Block => {
                let credential = entry.credential.as_deref().map_or(Credential::Account, Credential::parse);
                let (token, _) = identity.token(credential, "", at);
                // It is the account as it is now that the person means.
                identity.tokens[token].ended.take_if(|_| credential == Credential::Account);
                let reason = text::printable(entry.reason.as_deref().unwrap_or(Kind::BlockedByPerson.title()), 512);
                let suspicion =
                    Suspicion { kind: Kind::BlockedByPerson, reasons: vec![reason], ..Suspicion::default() };
                self.impose(At::new(slot, token), suspicion, Basis::Person, at);
            }
            OverrideAction::Unblock | OverrideAction::MarkBenign => {
                let lift = Lift {
                    benign: entry.action == OverrideAction::MarkBenign,
                    credential: entry.credential.clone(),
                    at,
                    is_recent: at >= self.horizon,
                };
                let ahead = lift.is_recent || at >= identity.record.last;
                // What is to be learned as benign must first be evidence again.
                identity.lift(&lift, if ahead && lift.benign && !lift.is_recent { identity.record.last } else { at });
                identity.lifts_ahead.extend(ahead.then_some(lift));
                identity.lifts_ahead.drain(..identity.lifts_ahead.len().saturating_sub(MAX_OVERRIDES));
            }
            OverrideAction::Close => {}
            OverrideAction::MarkConfirmed => {
                (0..identity.tokens.len()).for_each(|token| self.confirm(At::new(slot, token), entry, at))
            }
        }
    }

    /// Takes back what a suspect taught, and holds its credential as far as the profile allows.
    fn confirm(&mut self, at: At, entry: &Override, time: Time) {
        let identity = &mut self.known.subjects[at.subject].identity;
        let token = &identity.tokens[at.token];
        // A suspicion from after the person decided is one that they have not seen.
        let Some(suspicion) =
            token.suspicion.as_deref().filter(|it| entry.covers(&token.credential) && it.since <= time).cloned()
        else {
            return;
        };
        let weighed = token
            .suspect()
            .into_iter()
            .flat_map(|caller| &caller.evidence)
            .flat_map(|evidence| evidence.weighed.keys());
        weighed.for_each(|&key| identity.baseline.take_back(key, Time(0)));
        if token.ended.is_none() && suspicion.grounds.as_ref().is_none_or(|grounds| grounds.basis != Basis::Person) {
            self.impose(at, suspicion, Basis::Declared, time);
        }
    }

    /// Blocks a token because a person says so. It is a new finding unless it was already held as hard.
    fn impose(&mut self, at: At, suspicion: Suspicion, basis: Basis, time: Time) {
        self.without_event(at, time, |engine, call| {
            let (context, old) = (engine.context(at, call.event, call.operation), suspicion.grounds.clone());
            let signs = old.as_ref().map(|grounds| grounds.signs.clone()).unwrap_or_default();
            let grounds = decide::conclude(
                context,
                Grounds { basis, signs, ..Grounds::default() },
                basis != Basis::Person && time < engine.horizon,
            );
            match old.filter(|old| old.at_most >= grounds.at_most && !old.has_lapsed(time)) {
                Some(old) => {
                    // It no longer lapses, and does no more than it did.
                    let token = &mut engine.known.subjects[at.subject].identity.tokens[at.token];
                    token.suspicion =
                        Some(Box::new(Suspicion { grounds: Some(Grounds { basis, ..old }), ..suspicion }));
                }
                None => {
                    let finding =
                        engine.suspect(call, Suspicion { since: time, grounds: Some(grounds), ..suspicion }, true);
                    engine.findings.push(finding);
                }
            }
        });
    }
}

/// The share of each kind of evidence, by its position, for the supervised head.
fn shares(evidence: &Evidence) -> Vec<f64> {
    let total = evidence.notes.iter().map(|note| note.weight).sum::<f32>().max(f32::EPSILON);
    let mut shares = vec![0.0; Kind::Crowd as usize + 1];
    evidence.notes.iter().for_each(|note| shares[note.kind as usize] += f64::from(note.weight / total));
    shares
}

impl Identity {
    /// A replayed log may only now have shown the calls that a person had seen, and excused.
    pub(super) fn repeat_lifts(&mut self, time: Time) {
        // One source of events may be well behind another.
        self.lifts_ahead.retain(|lift| !lift.is_recent || time - lift.at < HOUR);
        while let Some(index) = self.lifts_ahead.iter().position(|lift| !lift.is_recent && lift.at < time) {
            let lift = self.lifts_ahead.remove(index);
            self.lift(&lift, lift.at);
        }
    }

    fn lift(&mut self, entry: &Lift, forgiven_until: Time) {
        let (&Lift { benign, at, .. }, covers) = (entry, |name: &str| spec::covers(entry.credential.as_deref(), name));
        if entry.credential.is_none() {
            self.flooded = None;
            self.layers.integrity.clear();
        }
        // A verdict belongs to no credential, so it goes by its finding's id.
        let lifted = self.verdicts.extract_if(.., |verdict| covers(&verdict.finding) && verdict.since <= at);
        self.muted.extend(lifted.map(|verdict| verdict.kind).filter(|_| benign));
        for token in self.tokens.values_mut().filter(|token| covers(&token.credential)) {
            // A block made after the person decided is one that they have not seen.
            if token.decision(at) == Decision::Block && token.suspicion.as_ref().is_some_and(|it| it.since > at) {
                continue;
            }
            if token.suspicion.take().is_some() && token.ended.is_none() || benign {
                self.record.blocked_workload = None;
            }
            (token.forgiven, token.replaces_blocked, token.minted) = (token.forgiven.max(forgiven_until), false, None);
            for caller in &mut token.callers {
                let Some(evidence) = &mut caller.evidence else { continue };
                evidence.forgive();
                if benign {
                    evidence.weighed.values().for_each(|lesson| self.baseline.trust(lesson, at));
                    (caller.place, caller.evidence) = (Place::Owner, None);
                }
            }
        }
    }
}
