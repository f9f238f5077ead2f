//! What one event is judged against. All of it is read-only.

use std::cell::RefCell;
use std::net::IpAddr;
use std::sync::Arc;

use compact_str::CompactString;

use crate::enforce::gate::Gate;
use crate::facts::{Facts, PodFact};
use crate::policy::config::Policy;
use crate::policy::rules::Rules;
use crate::policy::settings::Settings;
use crate::state::baseline::Baseline;
use crate::state::identity::{Identity, Record};
use crate::state::surroundings::Surroundings;
use crate::state::token::Token;
use crate::tuning::cause;
use crate::vocabulary::event::Event;
use crate::vocabulary::finding::Class;
use crate::vocabulary::hash::Map;
use crate::vocabulary::names;
use crate::vocabulary::operation::Operation;
use crate::vocabulary::scope::Permits;
use crate::vocabulary::time::{Span, Time};

/// An identity, with what is derived for it and not stored.
#[derive(Debug, Default)]
pub(crate) struct Subject {
    pub identity: Identity,
    pub settings: Settings,
    pub kind: UserKind,
    /// Some token of it may be blocked.
    pub may_be_blocked: bool,
    /// It has yet to be stored as it is.
    pub changed: bool,
    /// Its permits, with the moment and the baseline's revision that they were made for.
    pub permits: RefCell<Option<(MadeFor, Arc<Permits>)>>,
}

type MadeFor = (i64, u32);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum UserKind {
    #[default]
    Workload,
    /// Part of Kubernetes or of nhiguard. It does what others ask for, so only a stranger with its credential is news.
    BuiltIn,
    /// Anybody at all: only rules apply.
    Anonymous,
    Provider,
}

impl UserKind {
    pub fn of(user: &str, policy: &Policy) -> Self {
        match user {
            names::ANONYMOUS => Self::Anonymous,
            _ if names::is_built_in(user) || policy.is_own(user) => Self::BuiltIn,
            _ if names::is_providers(user) => Self::Provider,
            _ => Self::Workload,
        }
    }
}

impl Subject {
    /// People and providers give context, and get no findings.
    pub fn is_judged(&self) -> bool {
        self.identity.record.class != Class::Human && self.kind != UserKind::Provider
    }
}

/// What is known apart from any one event.
#[derive(Debug)]
pub(crate) struct Known {
    pub policy: Arc<Policy>,
    pub rules: Rules,
    pub facts: Facts,
    pub surroundings: Surroundings,
    pub subjects: Map<CompactString, Subject>,
}

impl Known {
    pub fn gate(&self) -> Gate<'_> {
        Gate { policy: &self.policy, rules: &self.rules }
    }

    /// When an account came to life and when a start of it was first seen, from its record and today's facts.
    pub fn beginnings(&self, user: &str, record: &Record, has_pod: bool, now: Time) -> (Option<Time>, Option<Time>) {
        let (watch, earlier) =
            (&self.surroundings.watch, |a: Option<Time>, b: Option<Time>| a.into_iter().chain(b).min());
        let (mut since, mut first_start) = (record.since, record.first_start);
        for pod in self.facts.pods_of(user).filter(|pod| pod.created <= now) {
            since = earlier(since, Some(pod.created));
            let covered = [pod.created, pod.start_before(now)].into_iter().find(|&start| watch.covers(start));
            first_start = earlier(first_start, covered);
        }
        if since.is_none() && !has_pod {
            since = self.facts.accounts.get(user).and_then(|account| account.created).filter(|&created| created <= now);
        }
        (since, first_start)
    }

    /// For how long the log has covered what came to life at `since`.
    pub fn age(&self, since: Option<Time>, now: Time) -> Span {
        since.map_or(0, |since| self.surroundings.watch.observed(since, now))
    }

    pub fn is_new_namespace(&self, namespace: &str, now: Time) -> bool {
        let logged = self.surroundings.namespaces_created.within(
            crate::vocabulary::hash::key(0, namespace),
            cause::NEW_NAMESPACE,
            now,
        );
        let created = self.facts.namespaces.get(namespace).and_then(|namespace| namespace.created);
        logged.is_some() || created.is_some_and(|created| (0..cause::NEW_NAMESPACE).contains(&(now - created)))
    }

    /// The account whose pod is at `address`, and that pod if the cluster has told of it.
    pub fn resident(&self, address: IpAddr, now: Time) -> Option<(&str, Option<&PodFact>)> {
        let reported = self.facts.pods_at(address, now).max_by_key(|pod| pod.created);
        let seen = || self.surroundings.addresses.get(&address).map(|usage| usage.resident.as_str());
        reported.map(|pod| (pod.user(), Some(pod))).or_else(|| Some((seen().filter(|user| !user.is_empty())?, None)))
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Context<'a> {
    pub known: &'a Known,
    pub event: &'a Event<'a>,
    pub operation: Operation,
    pub subject: &'a Subject,
    pub token: &'a Token,
    /// The pod that the token is bound to, if the cluster has told of it.
    pub pod: Option<&'a PodFact>,
}

impl<'a> Context<'a> {
    pub fn policy(self) -> &'a Policy {
        &self.known.policy
    }

    pub fn surroundings(self) -> &'a Surroundings {
        &self.known.surroundings
    }

    pub fn record(self) -> &'a Record {
        &self.subject.identity.record
    }

    pub fn baseline(self) -> &'a Baseline {
        &self.subject.identity.baseline
    }

    /// For how long the account had been watched at `time`.
    pub fn age_at(self, time: Time) -> Span {
        self.known.age(self.record().since, time)
    }

    /// Whether the account has had time to show its habits.
    pub fn is_warm(self) -> bool {
        self.age_at(self.event.time) >= self.policy().warm_up()
    }

    pub fn is_mature_at(self, time: Time) -> bool {
        self.age_at(time) >= self.policy().learning_period
    }
}
