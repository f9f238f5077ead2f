//! The way to the store and back.

use super::core::Engine;
use crate::layers::Models;
use crate::show::view::Suspect;
use crate::state::identity::Identity;
use crate::state::surroundings::Surroundings;
use crate::state::token::{Basis, Grounds, Suspicion, Token};
use crate::vocabulary::credential::Credential;
use crate::vocabulary::finding::{Kind, Withheld};
use crate::vocabulary::spec::Response;
use crate::vocabulary::time::Time;

impl Grounds {
    /// For a block of which only this much is known. It stays as it is enforced.
    pub fn as_enforced(kind: Kind, action: Response, withheld: Option<Withheld>, seen: Time) -> Self {
        let basis = match withheld {
            _ if kind == Kind::BlockedByPerson => Basis::Person,
            Some(Withheld::OneSign) => Basis::OneSign,
            _ => Basis::Declared,
        };
        Self { basis, seen, limits: withheld.into_iter().collect(), at_most: action, ..Self::default() }
    }
}

impl Engine {
    /// The state to store that belongs to no one identity.
    pub fn surroundings(&self) -> &Surroundings {
        &self.known.surroundings
    }

    pub fn identity(&self, user: &str) -> Option<&Identity> {
        self.known.subjects.get(user).map(|subject| &subject.identity)
    }

    pub fn identities(&self) -> impl Iterator<Item = (&str, &Identity)> {
        self.known.subjects.iter().map(|(user, subject)| (user.as_str(), &subject.identity))
    }

    /// The users whose identities have changed since the last call.
    pub fn take_changed(&mut self) -> impl Iterator<Item = &str> {
        let subjects = self.known.subjects.iter_mut();
        subjects.filter_map(|(user, subject)| std::mem::take(&mut subject.changed).then_some(user.as_str()))
    }

    pub fn restore_models(&mut self, user: &str, models: Models) {
        if let Some(subject) = self.known.subjects.get(user) {
            subject.identity.layers.learner.restore(models);
        }
    }

    pub fn restore_surroundings(&mut self, surroundings: Surroundings) {
        self.known.surroundings = surroundings;
    }

    /// Takes back a stored identity. Give the engine its facts and specs first, or their absence reads as an edit.
    pub fn restore(&mut self, user: &str, identity: Identity, now: Time) {
        let subject = self.subject(user, identity);
        self.known.subjects.insert(user.into(), subject);
        self.refresh(user, now);
    }

    /// For a store restored from a copy, whose blocks may have been lifted since: they are only annotated, unless
    /// [`restore_block`](Self::restore_block) bears them out.
    pub fn disarm_blocks(&mut self) {
        for subject in self.known.subjects.values_mut().filter(|subject| subject.may_be_blocked) {
            let grounds =
                subject.identity.tokens.values_mut().filter_map(|token| token.suspicion.as_mut()?.grounds.as_mut());
            grounds
                .filter(|grounds| grounds.at_most > Response::Annotate)
                .for_each(|grounds| grounds.limits.push(Withheld::OldLog));
            subject.changed = true;
        }
    }

    /// Takes back a block that status still shows, if the store has lost it.
    pub fn restore_block(&mut self, user: &str, suspect: Suspect, now: Time) {
        let Some(slot) = self.slot(user) else { return };
        let (subject, credential) = (&mut self.known.subjects[slot], Credential::parse(&suspect.credential));
        let (tokens, keys) = (&mut subject.identity.tokens, [credential.key(), credential.held_key()]);
        let is_disarmed =
            |grounds: &Grounds| grounds.limits.contains(&Withheld::OldLog) && suspect.action > Some(Response::Annotate);
        let shown = Grounds {
            signs: suspect.signs.clone(),
            ..Grounds::as_enforced(suspect.kind, suspect.action.unwrap_or_default(), suspect.withheld, now)
        };
        for key in keys {
            let same = tokens
                .get_mut(&key)
                .and_then(|token| token.suspicion.as_mut())
                .filter(|it| it.finding == suspect.finding);
            if let Some(grounds) = same.and_then(|it| it.grounds.as_mut()).filter(|grounds| is_disarmed(grounds)) {
                *grounds = shown.clone();
            }
        }
        let is_settled = |token: &Token| {
            let is_enough = |grounds: &Grounds| !is_disarmed(grounds) && Some(grounds.at_most) >= suspect.action;
            let is_later = token.suspicion.as_ref().is_some_and(|it| it.grounds.is_some() && it.since > suspect.since);
            let is_same = token.suspicion.as_ref().is_some_and(|it| it.finding == suspect.finding);
            is_same || is_later || token.grounds().is_some_and(is_enough) || token.forgiven >= suspect.since
        };
        if keys.iter().any(|key| tokens.get(key).is_some_and(is_settled)) {
            return;
        }
        let token = Token::new(credential, suspect.pod.as_deref().unwrap_or_default(), suspect.since);
        let Suspect { since, kind, finding, credential_id, address, trust, reasons, ended, .. } = suspect.clone();
        let suspicion = Suspicion {
            since,
            kind,
            finding,
            credential_id,
            address,
            trust,
            reasons,
            grounds: Some(shown),
            other_program: false,
        };
        tokens.insert(credential.held_key(), Token { ended, suspicion: Some(Box::new(suspicion)), ..token });
        (subject.changed, subject.may_be_blocked) = (true, true);
    }
}
