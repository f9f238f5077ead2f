//! What the engine holds, and what it can be asked.

use std::sync::Arc;

use compact_str::CompactString;
use foldhash::HashMap;

use crate::context::{Context, Known, Subject, UserKind};
use crate::enforce::gate::Refusal;
use crate::layers::Fit;
use crate::policy::config::Policy;
use crate::policy::rules::Rules;
use crate::policy::settings::Settings;
use crate::show::view::{self, View};
use crate::state::identity::Identity;
use crate::state::token::Caller;
use crate::vocabulary::event::Event;
use crate::vocabulary::finding::Finding;
use crate::vocabulary::hash::Map;
use crate::vocabulary::names;
use crate::vocabulary::operation::Operation;
use crate::vocabulary::spec::Declared;
use crate::vocabulary::time::{HOUR, Time};

/// Events of users beyond this many are counted and not scored.
pub const MAX_IDENTITIES: usize = 200_000;

pub struct Engine {
    pub(super) known: Known,
    pub(super) specs: HashMap<String, Declared>,
    pub(super) horizon: Time,
    pub(super) findings: Vec<Finding>,
    /// If the webhooks are simulated: the first of their refusals, and how many there were.
    pub(super) refusals: Option<(Vec<Refusal>, u64)>,
    pub(super) unscored: u64,
    pub(super) unreported: u64,
    /// Accounts whose view has changed in a way that no finding tells of.
    pub(super) touched: Map<CompactString, ()>,
    /// The UIDs of pods that may have been restarted elsewhere, and since when.
    pub(super) doubted: Map<CompactString, Time>,
    /// The fits that have come due, if the caller wants to run them ahead of need.
    pub(super) fits: Option<Vec<(String, Fit)>>,
}

/// One token of one identity, by their indices.
#[derive(Clone, Copy)]
pub(super) struct At {
    pub(super) subject: usize,
    pub(super) token: usize,
    /// The fact of the pod that the token is bound to, while one event is on its way.
    pub(super) pod: Option<usize>,
}

impl At {
    pub(super) fn new(subject: usize, token: usize) -> Self {
        Self { subject, token, pod: None }
    }
}

/// One event on its way.
#[derive(Clone, Copy)]
pub(super) struct Call<'a> {
    pub at: At,
    pub caller: usize,
    pub event: &'a Event<'a>,
    pub operation: Operation,
}

impl Engine {
    pub fn new(policy: Arc<Policy>) -> Self {
        let (facts, surroundings, subjects) = Default::default();
        let rules = Rules::new(&policy.rules, &policy.disabled_rules);
        let (specs, findings, touched, doubted) = Default::default();
        Self {
            known: Known { policy, rules, facts, surroundings, subjects },
            specs,
            horizon: Time(i64::MIN),
            findings,
            refusals: None,
            unscored: 0,
            unreported: 0,
            touched,
            doubted,
            fits: None,
        }
    }

    pub(super) fn slot(&mut self, user: &str) -> Option<usize> {
        self.known.subjects.get_index_of(user).or_else(|| {
            let subject =
                (self.known.subjects.len() < MAX_IDENTITIES).then(|| self.subject(user, Identity::new(user)))?;
            Some(self.known.subjects.insert_full(user.into(), subject).0)
        })
    }

    pub(super) fn subject(&self, user: &str, identity: Identity) -> Subject {
        let may_be_blocked = identity.tokens.values().any(|token| token.grounds().is_some());
        Subject {
            identity,
            settings: self.settings(user),
            kind: UserKind::of(user, &self.known.policy),
            may_be_blocked,
            ..Subject::default()
        }
    }

    pub(super) fn settings(&self, user: &str) -> Settings {
        let facts = &self.known.facts;
        let home = names::service_account(user).and_then(|(namespace, _)| facts.namespaces.get(namespace));
        Settings::resolve(&self.known.policy, user, self.specs.get(user), facts.accounts.get(user), home)
    }

    pub(super) fn context<'a>(&'a self, at: At, event: &'a Event<'a>, operation: Operation) -> Context<'a> {
        let subject = &self.known.subjects[at.subject];
        let pod = at.pod.map(|index| self.known.facts.pod_at_index(index));
        Context { known: &self.known, event, operation, subject, token: &subject.identity.tokens[at.token], pod }
    }

    pub(super) fn read<'a>(&'a self, call: Call<'a>) -> (Context<'a>, &'a Caller) {
        let context = self.context(call.at, call.event, call.operation);
        (context, &context.token.callers[call.caller])
    }

    pub(super) fn caller(&mut self, call: Call<'_>) -> &mut Caller {
        &mut self.known.subjects[call.at.subject].identity.tokens[call.at.token].callers[call.caller]
    }

    /// The findings made since the last call.
    pub fn take_findings(&mut self) -> Vec<Finding> {
        std::mem::take(&mut self.findings)
    }

    /// The accounts whose views have changed since the last call with no finding to tell of it.
    pub fn take_touched(&mut self) -> impl Iterator<Item = String> {
        self.touched.drain(..).map(|(user, ())| user.into())
    }

    /// The fits that have come due since the last call, to run off the scoring path and then store. Until this is
    /// first called none are collected, and models are fitted when they are first asked.
    pub fn take_fits(&mut self) -> Vec<(String, Fit)> {
        self.fits.replace(Vec::new()).unwrap_or_else(|| {
            let subjects = self.known.subjects.iter().filter(|_| self.known.policy.uses_models());
            let current =
                subjects.filter_map(|(user, it)| Some((user.to_string(), it.identity.layers.learner.fit()?.clone())));
            current.filter(|(_, fit)| !fit.is_done()).collect()
        })
    }

    /// A BLOCK decided by an event from before `horizon` is history, and only annotated.
    pub fn set_horizon(&mut self, horizon: Time) {
        self.horizon = horizon;
    }

    /// How `user` stands at `now`, whether or not it has ever called.
    pub fn view(&self, user: &str, now: Time) -> View {
        match self.known.subjects.get(user) {
            Some(subject) => view::of(&self.known, user, subject, now),
            None => view::of(&self.known, user, &self.subject(user, Identity::new(user)), now),
        }
    }

    /// The credential that an open finding is about. Much cheaper than a view.
    pub fn credential_of(&self, user: &str, finding: &str) -> Option<String> {
        let mut tokens = self.known.subjects.get(user)?.identity.tokens.values();
        let token = tokens.find(|token| token.suspicion.as_ref().is_some_and(|it| it.finding == finding))?;
        Some(token.credential.to_string())
    }

    /// The trust of its worst caller, and its resource entropy in bits. Much cheaper than a view.
    pub fn pulse(&self, user: &str, now: Time) -> Option<(f64, f64)> {
        let subject = self.known.subjects.get(user)?;
        Some((view::worst_trust(subject, now).mean(), subject.identity.layers.entropy.view().latest[1]))
    }

    pub fn users(&self) -> impl Iterator<Item = &str> {
        self.known.subjects.keys().map(CompactString::as_str)
    }

    /// The latest event time.
    pub fn clock(&self) -> Time {
        self.known.surroundings.watch.clock
    }

    /// Whether pods have lately called from the addresses that the cluster says they have.
    pub fn sees_true_addresses(&self) -> bool {
        self.clock() - self.known.surroundings.last_true_address < HOUR
    }

    /// Events that were not scored because of [`MAX_IDENTITIES`].
    pub fn unscored(&self) -> u64 {
        self.unscored
    }

    /// Findings that were left out because their identity made too many at once. Their blocks hold all the same.
    pub fn unreported(&self) -> u64 {
        self.unreported
    }
}
