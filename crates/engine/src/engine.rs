//! The engine: events and facts in, findings and views out.

use std::sync::Arc;

use compact_str::CompactString;
use foldhash::HashMap;

use crate::config::Config;
use crate::credential::Credential;
use crate::decide::Moment;
use crate::facts::{AccountFact, Fact, Facts, PodFact};
use crate::finding::{Finding, Withheld};
use crate::hash::{self, Map};
use crate::identity::Identity;
use crate::layers::{Fit, Models};
use crate::rules::Rules;
use crate::settings::Settings;
use crate::spec::{Declared, Override, Response};
use crate::surroundings::Surroundings;
use crate::time::Time;
use crate::token::{Charge, Token};
use crate::trust::Decision;
use crate::view::{Suspect, View};

/// Events of users beyond this many are counted and not scored.
pub const MAX_IDENTITIES: usize = 200_000;

pub struct Engine {
    pub(crate) config: Arc<Config>,
    pub(crate) rules: Rules,
    pub(crate) facts: Facts,
    accounts: HashMap<String, AccountFact>,
    specs: HashMap<String, Declared>,
    pub(crate) surroundings: Surroundings,
    pub(crate) identities: Map<CompactString, Identity>,
    pub(crate) horizon: Time,
    pub(crate) findings: Vec<Finding>,
    pub(crate) unscored: u64,
    pub(crate) unreported: u64,
    pub(crate) unreported_users: Map<CompactString, ()>,
    /// The fits that have come due, if the caller wants to run them ahead of need.
    pub(crate) fits: Option<Vec<(String, Fit)>>,
    pub(crate) consult_always: bool,
}

impl Engine {
    pub fn new(config: Arc<Config>) -> Self {
        Self {
            rules: Rules::new(&config.rules, &config.disabled_rules),
            config,
            facts: Facts::default(),
            accounts: HashMap::default(),
            specs: HashMap::default(),
            surroundings: Surroundings::default(),
            identities: Map::default(),
            horizon: Time(i64::MIN),
            findings: Vec::new(),
            unscored: 0,
            unreported: 0,
            unreported_users: Map::default(),
            fits: None,
            consult_always: false,
        }
    }

    pub(crate) fn slot(&mut self, user: &str) -> Option<usize> {
        self.identities.get_index_of(user).or_else(|| {
            let identity =
                (self.identities.len() < MAX_IDENTITIES).then(|| Identity::new(user, self.settings(user)))?;
            Some(self.identities.insert_full(user.into(), identity).0)
        })
    }

    fn settings(&self, user: &str) -> Settings {
        Settings::resolve(&self.config, user, self.specs.get(user), self.accounts.get(user))
    }

    /// The findings made since the last call.
    pub fn take_findings(&mut self) -> Vec<Finding> {
        std::mem::take(&mut self.findings)
    }

    /// The fits that have come due since the last call, to run off the scoring path and then store. Until this is
    /// first called none are collected, and models are fitted when they are first asked.
    pub fn take_fits(&mut self) -> Vec<(String, Fit)> {
        self.fits.replace(Vec::new()).unwrap_or_else(|| {
            let current = self
                .identities
                .iter()
                .filter_map(|(user, identity)| Some((user.to_string(), identity.layers.learner.fit()?.clone())));
            current.filter(|(_, fit)| !fit.is_done()).collect()
        })
    }

    /// Asks the learned layers about every event, to study them. It changes no finding.
    pub fn consult_always(&mut self) {
        self.consult_always = true;
    }

    /// A BLOCK decided by an event from before `horizon` is history, and only annotated.
    pub fn set_horizon(&mut self, horizon: Time) {
        self.horizon = horizon;
    }

    pub fn learn(&mut self, fact: Fact, now: Time) {
        match fact {
            Fact::Pod(pod) => self.facts.add_pod(pod),
            Fact::Node(node) => self.facts.add_node(&node),
            Fact::Account { user, account } => {
                if self.accounts.insert(user.clone(), account.clone()) != Some(account) {
                    self.refresh(&user, now);
                }
            }
        }
    }

    /// Notes that a pod is gone, and its tokens with it. Its fact stays, for events that arrive late.
    /// Returns its account if the tokens were suspect.
    pub fn end_pod(&mut self, uid: &str, now: Time) -> Option<String> {
        let pod = PodFact { deleted: Some(now), ..self.facts.pod(uid)?.clone() };
        let suspect = self.end(&pod.user, Credential::Pod(uid), now).then(|| pod.user.to_string());
        self.facts.add_pod(pod);
        suspect
    }

    pub fn forget_pod(&mut self, uid: &str) {
        self.facts.remove_pod(hash::key(0, uid));
    }

    pub fn knows_pod(&self, uid: &str) -> bool {
        self.facts.pod(uid).is_some()
    }

    pub fn forget_node(&mut self, name: &str) {
        self.facts.remove_node(name);
    }

    /// Notes that a credential is no longer valid. Returns whether it was suspect.
    pub fn end(&mut self, user: &str, credential: Credential<'_>, now: Time) -> bool {
        let Some(identity) = self.identities.get_mut(user) else { return false };
        identity.changed = true;
        let suspect = [credential.key(), credential.held_key()].map(|key| {
            identity.tokens.get_mut(&key).is_some_and(|token| {
                token.ended.get_or_insert(now);
                token.charge.is_some()
            })
        });
        suspect.contains(&true)
    }

    /// Notes that an account was deleted, which ends all its tokens. Its baseline stays for a namesake.
    pub fn end_account(&mut self, user: &str, now: Time) {
        self.accounts.remove(user);
        if let Some(identity) = self.identities.get_mut(user) {
            identity.end_tokens(now);
        }
    }

    /// Drops all that is known of an identity.
    pub fn forget(&mut self, user: &str) {
        self.identities.swap_remove(user);
    }

    /// Takes an account's spec and overrides, as they are now. They apply at once.
    pub fn declare(&mut self, user: &str, declared: &Declared, overrides: &[Override], now: Time) {
        let before = match *declared == Declared::default() {
            true => self.specs.remove(user),
            false => self.specs.insert(user.to_owned(), declared.clone()),
        };
        if before.unwrap_or_default() != *declared {
            self.refresh(user, now);
        }
        if let Some(slot) = if overrides.is_empty() { self.identities.get_index_of(user) } else { self.slot(user) } {
            let moment = Moment { user, config: &self.config, time: now, past: None, credential_id: "" };
            self.identities[slot].apply_overrides(
                overrides,
                moment,
                self.horizon,
                &mut self.surroundings.feedback,
                &mut self.findings,
            );
        }
    }

    /// Applies the settings in force to the blocks that stand, and withdraws those that no longer follow.
    pub fn refresh(&mut self, user: &str, now: Time) {
        if let Some(slot) = self.identities.get_index_of(user) {
            let (settings, moment) =
                (self.settings(user), Moment { user, config: &self.config, time: now, past: None, credential_id: "" });
            self.identities[slot].apply_settings(settings, moment, &mut self.findings);
        }
    }

    /// For a store restored from a copy, whose blocks may have been lifted since: they are only annotated, unless
    /// [`restore_block`](Self::restore_block) bears them out.
    pub fn disarm_blocks(&mut self) {
        for identity in self.identities.values_mut().filter(|identity| identity.blocked().next().is_some()) {
            let charges = identity.tokens.values_mut().filter_map(|token| token.charge.as_mut());
            for charge in charges.filter(|charge| charge.action > Response::Annotate) {
                (charge.action, charge.withheld) = (Response::Annotate, Some(Withheld::OldLog));
            }
            identity.changed = true;
        }
    }

    /// Takes back a block that status still shows, if the store has lost it.
    pub fn restore_block(&mut self, user: &str, suspect: Suspect) {
        let Some(slot) = self.slot(user) else { return };
        let identity = &mut self.identities[slot];
        let credential = Credential::parse(&suspect.credential);
        let keys = [credential.key(), credential.held_key()];
        let disarmed =
            |charge: &Charge| charge.withheld == Some(Withheld::OldLog) && Some(charge.action) < suspect.action;
        for key in keys {
            let charge = identity.tokens.get_mut(&key).and_then(|token| token.charge.as_mut());
            if let Some(charge) = charge.filter(|charge| charge.finding == suspect.finding && disarmed(charge)) {
                (charge.action, charge.withheld) = (suspect.action.unwrap_or_default(), suspect.withheld);
            }
        }
        let blocks = |charge: &Charge| charge.decision == Decision::Block && !disarmed(charge);
        let settled = |token: &Token| token.charge.as_deref().is_some_and(blocks) || token.forgiven >= suspect.since;
        if !keys.iter().any(|key| identity.tokens.get(key).is_some_and(settled)) {
            let (key, token) = (
                credential.held_key(),
                Token::new(credential, suspect.pod.as_deref().unwrap_or_default(), suspect.since),
            );
            identity
                .tokens
                .insert(key, Token { ended: suspect.ended, charge: Some(Box::new(suspect.into_charge())), ..token });
            identity.changed = true;
        }
    }

    /// How `user` stands at `now`, whether or not it has ever called.
    pub fn view(&self, user: &str, now: Time) -> View {
        match self.identities.get(user) {
            Some(identity) => identity.view(&self.config, now),
            None => Identity::new(user, self.settings(user)).view(&self.config, now),
        }
    }

    /// The trust of its worst caller, and its resource entropy in bits. Much cheaper than a view.
    pub fn pulse(&self, user: &str, now: Time) -> Option<(f64, f64)> {
        self.identities
            .get(user)
            .map(|identity| (identity.worst_trust(now).mean(), identity.layers.entropy.view().latest[1]))
    }

    pub fn users(&self) -> impl Iterator<Item = &str> {
        self.identities.keys().map(CompactString::as_str)
    }

    /// The latest event time.
    pub fn clock(&self) -> Time {
        self.surroundings.clock
    }

    /// Whether pods have lately called from the addresses that the cluster says they have.
    pub fn sees_true_addresses(&self) -> bool {
        self.surroundings.clock - self.surroundings.last_true_address < crate::time::HOUR
    }

    /// Events that were not scored because of [`MAX_IDENTITIES`].
    pub fn unscored(&self) -> u64 {
        self.unscored
    }

    /// Findings that were left out because their identity made too many at once. Their blocks hold all the same.
    pub fn unreported(&self) -> u64 {
        self.unreported
    }

    /// The identities of those since the last call.
    pub fn take_unreported(&mut self) -> impl Iterator<Item = String> {
        self.unreported_users.drain(..).map(|(user, ())| user.into())
    }

    /// The state to store that belongs to no one identity.
    pub fn surroundings(&self) -> &Surroundings {
        &self.surroundings
    }

    /// The identities that changed since the last call, to store.
    pub fn take_changed(&mut self) -> impl Iterator<Item = (&str, &Identity)> {
        let changed = self
            .identities
            .iter_mut()
            .filter_map(|(user, identity)| std::mem::take(&mut identity.changed).then_some((user, identity)));
        changed.map(|(user, identity)| (user.as_str(), &*identity))
    }

    pub fn restore_models(&mut self, user: &str, models: Models) {
        if let Some(identity) = self.identities.get(user) {
            identity.layers.learner.restore(models);
        }
    }

    pub fn restore_surroundings(&mut self, surroundings: Surroundings) {
        self.surroundings = surroundings;
    }

    /// Takes back a stored identity. Give the engine its facts and specs first, or their absence reads as an edit.
    pub fn restore(&mut self, user: &str, identity: Identity, now: Time) {
        self.identities.insert(user.into(), identity);
        self.refresh(user, now);
    }
}
