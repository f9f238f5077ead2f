//! Lets go of what no longer matters.

use super::core::Engine;
use crate::context::Subject;
use crate::decide;
use crate::facts::Facts;
use crate::state::identity::SHOWN_AFTER_END;
use crate::vocabulary::credential::Credential;
use crate::vocabulary::time::{DAY, HOUR, Span, Time};

/// Nothing tells when a token with no pod expires. The API server's longest usual life is a year, and a block on one
/// that has not been tried for this long goes.
const BLOCK_OUTLIVES_USE: Span = 400 * DAY;

impl Engine {
    pub(super) fn advance(&mut self, time: Time) {
        let known = &mut self.known;
        known.surroundings.watch.advance(time);
        let now = known.surroundings.watch.clock;
        if now - known.surroundings.swept >= HOUR {
            known.surroundings.swept = now;
            known.surroundings.sweep();
            known.subjects.values_mut().for_each(|subject| sweep(subject, now, &known.facts));
        }
    }

    /// Drops the longest unused half of an identity's baseline, but for its steps, programs and releases, and its idle
    /// tokens that nothing speaks against. Returns whether anything went.
    pub fn shed(&mut self, user: &str) -> bool {
        let now = self.clock();
        let Some(subject) = self.known.subjects.get_mut(user) else { return false };
        let (tokens, entries) = (&mut subject.identity.tokens, subject.identity.baseline.entries.len());
        let before = (tokens.len(), entries);
        tokens.retain(|_, token| token.suspicion.is_some() || token.has_evidence() || now - token.last < HOUR);
        tokens.shrink_to_fit();
        subject.identity.baseline.halve();
        subject.permits.take();
        subject.changed = true;
        (subject.identity.tokens.len(), subject.identity.baseline.entries.len()) != before
    }

    /// Drops all that is known of an identity.
    pub fn forget(&mut self, user: &str) {
        self.known.subjects.swap_remove(user);
    }
}

/// Drops the ALERTs that have faded.
pub(super) fn lapse(subject: &mut Subject, now: Time) {
    for index in 0..subject.identity.tokens.len() {
        if decide::has_lapsed(subject, &subject.identity.tokens[index], now) {
            (subject.identity.tokens[index].suspicion, subject.changed) = (None, true);
        }
    }
    subject.may_be_blocked = subject.identity.tokens.values().any(|token| token.grounds().is_some());
}

fn sweep(subject: &mut Subject, now: Time, facts: &Facts) {
    lapse(subject, now);
    let (before, identity) = (subject.identity.tokens.len(), &mut subject.identity);
    identity.tokens.retain(|_, token| {
        let idle = now - token.last;
        if token.suspicion.is_some() {
            let may_have_expired =
                matches!(token.credential(), Credential::Id(_) | Credential::Pod(_)) && idle > BLOCK_OUTLIVES_USE;
            return token.ended.is_none_or(|ended| now - ended < SHOWN_AFTER_END) && !may_have_expired;
        }
        for caller in &mut token.callers {
            caller.evidence.take_if(|evidence| evidence.is_spent(now) && now - caller.first > DAY);
            caller.windows.take_if(|windows| now - windows.last > 8 * DAY);
        }
        idle < match token.credential() {
            _ if token.ended.is_some() => HOUR,
            _ if token.has_evidence() => return true,
            // A pod that called only at its start is still known by its address.
            Credential::Pod(uid) if facts.pod(uid).is_some_and(|pod| pod.deleted.is_none_or(|at| at > now)) => {
                return true;
            }
            Credential::Pod(_) | Credential::Id(_) => DAY,
            Credential::Secret(_) | Credential::Account => 40 * DAY,
        }
    });
    subject.changed |= identity.baseline.settle(now) | (identity.tokens.len() != before);
    subject.permits.take();
}
