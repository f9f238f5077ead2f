//! The engine: events and facts in, findings and views out.

use std::sync::Arc;

use compact_str::CompactString;
use foldhash::HashMap;

use crate::assess::Call;
use crate::config::Config;
use crate::credential::Credential;
use crate::decide::Moment;
use crate::event::{Event, Signals};
use crate::facts::{AccountFact, Fact, Facts, PodFact};
use crate::finding::{Finding, Withheld};
use crate::hash::{self, Map};
use crate::identity::Identity;
use crate::operation::Operation;
use crate::rules::Rules;
use crate::settings::Settings;
use crate::spec::{Declared, Override};
use crate::surroundings::{Minted, Surroundings};
use crate::time::{HOUR, Time};
use crate::trust::Decision;
use crate::view::{Suspect, VALID_AFTER_END, View};

/// Events of users beyond this many are counted and not scored.
pub const MAX_IDENTITIES: usize = 200_000;

pub struct Engine {
    config: Arc<Config>,
    rules: Rules,
    facts: Facts,
    accounts: HashMap<String, AccountFact>,
    specs: HashMap<String, Declared>,
    surroundings: Surroundings,
    identities: Map<CompactString, Identity>,
    horizon: Time,
    findings: Vec<Finding>,
    unscored: u64,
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
        }
    }

    /// Scores one event. Returns the evidence that it added, in anomalous events.
    pub fn observe(&mut self, event: &Event<'_>) -> f32 {
        // A long request is logged twice, and a failed authentication names nobody.
        self.surroundings.logs_openings |= event.signals.contains(Signals::OPENED);
        if event.user.is_empty() || (self.surroundings.logs_openings && event.signals.contains(Signals::CLOSED)) {
            return 0.0;
        }
        self.advance(event.time);
        let Some(slot) = self.slot(event.user) else {
            self.unscored += 1;
            return 0.0;
        };
        let identity = &mut self.identities[slot];
        let pod = Some(event.pod_uid).filter(|uid| !uid.is_empty()).and_then(|uid| self.facts.pod(uid));
        if identity.record.events == 0 {
            let watched_since = pod.map(|pod| pod.created.max(self.surroundings.resumed));
            identity.record.was_silent = event.verb != "watch"
                && watched_since.is_some_and(|since| event.time - since > 10 * crate::time::MINUTE);
        }
        identity.meet_account(event);
        identity.record.advance(event.time, self.surroundings.resumed);
        identity.changed = true;

        let (index, token_is_new) = identity.token(Credential::of(event), event.pod_name, event.time);
        let token = &mut identity.tokens[index];
        token.last = token.last.max(event.time);
        // A Secret that is made again under the same name can bring the same token back.
        token.ended.take_if(|&mut ended| event.time - ended > VALID_AFTER_END && !event.legacy_secret.is_empty());
        let (operation, key) = (Operation::of(event), hash::key(0, event.user));
        let mints_for_new_account = !event.issued_id.is_empty() && !identity.baseline.trusts_target(operation, event);
        let mut call = Call {
            event,
            operation,
            config: &self.config,
            facts: &self.facts,
            settings: &identity.settings,
            excused: identity.settings.excuses(event),
            pod,
            identity: key,
            surroundings: &mut self.surroundings,
            record: &mut identity.record,
            calls_before: identity.baseline.calls,
            baseline: &mut identity.baseline,
            token,
            caller: 0,
            added: 0.0,
        };
        call.assess(&mut self.rules, token_is_new);
        let Call { caller, added, .. } = call;

        let past = (event.time < self.horizon).then_some(Withheld::OldLog);
        let moment = Moment {
            user: event.user,
            config: &self.config,
            time: event.time,
            past,
            credential_id: event.credential_id,
        };
        if added > 0.0 || identity.settings.rogue {
            identity.record.anomalous += 1;
            self.findings.extend(identity.decide(index, moment));
        }
        if let Some((weight, proven)) = mints_for_new_account.then(|| identity.taint(index, caller, moment)).flatten() {
            self.surroundings
                .mint(event.issued_id, Minted { by: event.user.to_owned(), time: event.time, weight, proven });
        }
        // What a suspect does excuses nobody's reaction to it.
        if !operation.action.reads() && event.succeeded() && identity.tokens[index].decision() == Decision::Allow {
            self.surroundings.wrote(event, operation, key);
        }
        added
    }

    fn advance(&mut self, time: Time) {
        self.surroundings.advance(time);
        let now = self.surroundings.clock;
        if now - self.surroundings.swept >= HOUR {
            self.surroundings.swept = now;
            self.surroundings.sweep();
            self.identities.values_mut().for_each(|identity| identity.sweep(now, &self.facts));
        }
    }

    fn slot(&mut self, user: &str) -> Option<usize> {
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
        self.facts.remove_pod(uid);
    }

    pub fn knows_pod(&self, uid: &str) -> bool {
        self.facts.pod(uid).is_some_and(|pod| pod.deleted.is_none())
    }

    pub fn forget_node(&mut self, name: &str) {
        self.facts.remove_node(name);
    }

    /// Notes that a credential is no longer valid. Returns whether it was suspect.
    pub fn end(&mut self, user: &str, credential: Credential<'_>, now: Time) -> bool {
        let Some(identity) = self.identities.get_mut(user) else { return false };
        identity.changed = true;
        identity.tokens.get_mut(&credential.key()).is_some_and(|token| {
            token.ended.get_or_insert(now);
            token.charge.is_some()
        })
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
            self.identities[slot].apply_overrides(overrides, moment, &mut self.findings);
        }
    }

    fn refresh(&mut self, user: &str, now: Time) {
        if let Some(slot) = self.identities.get_index_of(user) {
            let (settings, moment) =
                (self.settings(user), Moment { user, config: &self.config, time: now, past: None, credential_id: "" });
            self.identities[slot].apply_settings(settings, moment, &mut self.findings);
        }
    }

    /// Takes back a block that status still shows, if the store has lost it.
    pub fn restore_block(&mut self, user: &str, suspect: Suspect) {
        let Some(slot) = self.slot(user) else { return };
        let identity = &mut self.identities[slot];
        let (index, _) = identity.token(
            Credential::parse(&suspect.credential),
            suspect.pod.as_deref().unwrap_or_default(),
            suspect.since,
        );
        let token = &mut identity.tokens[index];
        if token.decision() != Decision::Block && token.forgiven < suspect.since {
            token.ended = suspect.ended;
            token.charge = Some(Box::new(suspect.into_charge()));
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

    pub fn users(&self) -> impl Iterator<Item = &str> {
        self.identities.keys().map(CompactString::as_str)
    }

    /// The latest event time.
    pub fn clock(&self) -> Time {
        self.surroundings.clock
    }

    /// Events that were not scored because of [`MAX_IDENTITIES`].
    pub fn unscored(&self) -> u64 {
        self.unscored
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

    pub fn restore_surroundings(&mut self, surroundings: Surroundings) {
        self.surroundings = surroundings;
    }

    /// Takes back a stored identity. Give the engine its facts and specs first, or their absence reads as an edit.
    pub fn restore(&mut self, user: &str, identity: Identity, now: Time) {
        self.identities.insert(user.into(), identity);
        self.refresh(user, now);
    }
}
