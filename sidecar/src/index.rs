//! What the profiles' statuses say, in memory, so that answers need neither the operator nor the API server.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard};

use k8s_openapi::api::core::v1::{ConfigMap, Namespace};
use kube::Api;
use kube::api::PartialObjectMeta;
use nhiguard_config::Config;
use nhiguard_crds::{LenientProfile, LenientSpec, Overflow, Suspect};
use nhiguard_engine::rules::Rules;
use nhiguard_engine::scope::Permits;
use nhiguard_engine::spec::{OptIn, Response};
use nhiguard_engine::{Credential, Decision, Kind, NEW_NAMESPACE, Phase, Time, names};
use nhiguard_runtime::health::Health;
use nhiguard_runtime::objects::{PAUSE, Pause};
use nhiguard_runtime::watch::{self, Change};
use tokio::sync::broadcast;

pub(crate) struct Index {
    pub config: Arc<Config>,
    pub rules: Rules,
    contents: RwLock<Contents>,
    /// The account that changed, or none if all may have.
    pub changes: broadcast::Sender<Option<Arc<str>>>,
}

#[derive(Default)]
pub(crate) struct Contents {
    pub accounts: HashMap<Arc<str>, Account>,
    /// The few accounts with a suspect.
    pub suspected: BTreeSet<Arc<str>>,
    pub pause: Pause,
    /// When each was created.
    namespaces: HashMap<Box<str>, Time>,
}

/// The part of a profile that answers and responses depend on.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Account {
    pub trust: f64,
    pub decision: Decision,
    pub learning: bool,
    pub rogue: bool,
    pub opt_in: Vec<OptIn>,
    pub suspects: Vec<Suspect>,
    pub overflow: Option<Box<Overflow>>,
    pub permits: Option<Box<Permits>>,
}

/// The credential of a request, as `userInfo.extra` gives it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Presented<'a> {
    pub id: &'a str,
    pub pod_uid: &'a str,
    /// Somebody else is calling as the account, with no credential of its own.
    pub impersonated: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Answer {
    pub decision: Decision,
    pub trust: f64,
    pub action: Option<Response>,
    pub kind: Option<Kind>,
    pub learning: bool,
}

impl Index {
    pub fn follow(client: &kube::Client, config: Arc<Config>, health: &Health) -> Arc<Self> {
        let maps: Api<ConfigMap> = Api::namespaced(client.clone(), &config.namespace);
        let index = Arc::new(Self {
            rules: Rules::new(&config.rules, &config.disabled_rules),
            config,
            contents: RwLock::default(),
            changes: broadcast::Sender::new(4096),
        });
        let (for_profiles, for_pause) = (index.clone(), index.clone());
        watch::spawn(Api::all(client.clone()), None, health, move |change| for_profiles.on_profile(change));
        watch::spawn(maps, Some(PAUSE), health, move |change| for_pause.on_pause(&change));
        let for_namespaces = index.clone();
        watch::spawn(Api::all(client.clone()), None, health, move |change| for_namespaces.on_namespace(change));
        let observed = index.clone();
        nhiguard_runtime::telemetry::gauge("nhiguard_paused", "1 while enforcement is paused", move || {
            Some(observed.read().pause.paused.into())
        });
        index
    }

    pub fn read(&self) -> RwLockReadGuard<'_, Contents> {
        self.contents.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn on_profile(&self, change: Change<LenientProfile>) {
        let (user, account) = match change {
            // What was last understood stays in force.
            Change::Applied(LenientProfile { status: Err(_), .. }) => return,
            Change::Applied(profile) => {
                (nhiguard_audit::objects::user_of(&profile.metadata), Account::of(profile, &self.config))
            }
            Change::Deleted(gone) => (names::username(&gone.namespace, &gone.name), None),
        };
        let (user, mut contents) =
            (Arc::<str>::from(user), self.contents.write().unwrap_or_else(PoisonError::into_inner));
        if contents.accounts.get(&user) == account.as_ref() {
            return;
        }
        match account.as_ref().is_some_and(|account| !account.suspects.is_empty()) {
            true => contents.suspected.insert(user.clone()),
            false => contents.suspected.remove(&user),
        };
        match account {
            Some(account) => contents.accounts.insert(user.clone(), account),
            None => contents.accounts.remove(&user),
        };
        _ = self.changes.send(Some(user));
    }

    fn on_namespace(&self, change: Change<PartialObjectMeta<Namespace>>) {
        let namespaces = &mut self.contents.write().unwrap_or_else(PoisonError::into_inner).namespaces;
        match change {
            Change::Applied(PartialObjectMeta { metadata, .. }) => {
                let created = nhiguard_audit::objects::created(&metadata).unwrap_or_default();
                namespaces.insert(metadata.name.unwrap_or_default().into(), created)
            }
            Change::Deleted(gone) => namespaces.remove(&gone.name),
        };
    }

    fn on_pause(&self, change: &Change<ConfigMap>) {
        let pause = match change {
            Change::Applied(map) => Pause::read(map),
            Change::Deleted(_) => Pause { paused: false, changed: nhiguard_runtime::now() },
        };
        tracing::info!("enforcement is {}", if pause.paused { "paused" } else { "on" });
        self.contents.write().unwrap_or_else(PoisonError::into_inner).pause = pause;
        _ = self.changes.send(None);
    }
}

impl Account {
    /// The sidecar applies the caps again, so that even a forged status cannot exceed them.
    pub fn of(profile: LenientProfile, config: &Config) -> Option<Self> {
        let (LenientSpec { readable: spec, fault }, mut status) = (profile.spec, profile.status.ok()??);
        let ceiling = if config.protects(&nhiguard_audit::objects::user_of(&profile.metadata)) {
            Response::Annotate
        } else if fault.is_some() {
            // What cannot be read may be what would have spared the pod.
            config.max_response.min(Response::Deny)
        } else {
            config.max_response
        };
        status
            .suspects
            .iter_mut()
            .for_each(|suspect| suspect.action = suspect.action.map(|action| lower(action, ceiling)));
        if let Some(overflow) = status.overflow.as_mut().filter(|_| ceiling < Response::Deny) {
            overflow.annotated.append(&mut overflow.denied);
        }
        status.permits.take_if(|_| ceiling == Response::Annotate);
        // An edit that the operator has not seen may be a person calling us off, so that much is honoured here.
        if profile.metadata.generation != Some(status.observed_generation) {
            let lifts = || spec.overrides.iter().filter(|entry| entry.lifts());
            let newest = status.suspects.iter().map(|suspect| suspect.since).max().unwrap_or_default();
            let lifted = |credential: &str, since| lifts().any(|entry| entry.covers(credential) && entry.at >= since);
            status.overflow.take_if(|_| lifts().any(|entry| entry.credential.is_none() && entry.at >= newest));
            for list in status
                .overflow
                .iter_mut()
                .flat_map(|overflow| [&mut overflow.denied, &mut overflow.confined, &mut overflow.annotated])
            {
                list.retain(|credential| !lifted(credential, newest));
            }
            status.suspects.retain(|suspect| !lifted(&suspect.credential, suspect.since));
            let lowered = spec.declared.response.unwrap_or(Response::Revoke);
            for suspect in status.suspects.iter_mut().filter(|suspect| suspect.kind != Kind::BlockedByPerson) {
                suspect.action = suspect.action.map(|action| lower(action, lowered));
            }
            if let Some(permits) = &mut status.permits {
                permits.guarded &= spec.declared.guard != Some(false);
                let excepted = spec
                    .declared
                    .exceptions
                    .iter()
                    .map(|exception| &exception.scope)
                    .filter(|scope| scope.names_something());
                [&mut permits.steps, &mut permits.usual]
                    .into_iter()
                    .for_each(|list| list.extend(excepted.clone().cloned()));
            }
            if !status.settings.rogue && status.overflow.is_none() {
                status.decision = status.suspects.iter().map(|suspect| suspect.decision).max().unwrap_or_default();
            }
        }
        Some(Self {
            trust: status.trust,
            decision: status.decision,
            learning: status.phase == Phase::Learning,
            rogue: status.settings.rogue,
            opt_in: status.settings.opt_in,
            suspects: status.suspects,
            overflow: status.overflow.map(Box::new),
            // A copy has none of the spare room that lists are read with.
            permits: status.permits.as_ref().cloned().map(Box::new),
        })
    }

    /// The answer for one credential, or with none for the account's worst.
    fn answer(&self, presented: Option<Presented<'_>>) -> Answer {
        let of = |suspect: &Suspect| Answer {
            decision: suspect.decision,
            trust: suspect.trust,
            action: suspect.action,
            kind: Some(suspect.kind),
            learning: self.learning,
        };
        let worst = |matches: &dyn Fn(&Suspect) -> bool| {
            self.suspects
                .iter()
                .filter(|suspect| matches(suspect))
                .map(of)
                .max_by_key(|answer| (answer.action, answer.decision))
        };
        let unsuspected = Answer {
            decision: if self.rogue { Decision::Block } else { Decision::Allow },
            // The account's trust is its worst credential's, which this one is not.
            trust: if self.suspects.is_empty() || self.rogue { self.trust } else { 1.0 },
            action: None,
            kind: self.rogue.then_some(Kind::Rogue),
            learning: self.learning,
        };
        let Some(presented) = presented else {
            let action = worst(&|suspect| Credential::parse(&suspect.credential) == Credential::Account)
                .and_then(|answer| answer.action);
            return Answer {
                decision: self.decision,
                trust: self.trust,
                action,
                ..worst(&|_| true).unwrap_or(unsuspected)
            };
        };
        let described = worst(&|suspect| {
            presented.is(&suspect.credential)
                || (presented.pod_uid.is_empty() && suspect.credential_id.as_deref() == Some(presented.id))
        });
        let overflowed = self.overflow.as_deref().zip(self.suspects.first()).and_then(|(overflow, first)| {
            let listed = |list: &[String]| list.iter().any(|credential| presented.is(credential));
            let newcomer = presented.pod_uid.is_empty()
                && !presented.id.is_empty()
                && overflow.established.as_deref().is_some_and(|known| !listed(known));
            let action = match overflow.listed().find(|(credential, _)| presented.is(credential)) {
                Some((_, action)) => Some(action),
                None if newcomer => first.action.min(Some(Response::Deny)),
                None => return None,
            };
            Some(Answer { action, ..of(first) })
        });
        described
            .into_iter()
            .chain(overflowed)
            .max_by_key(|answer| (answer.action, answer.decision))
            .unwrap_or(unsuspected)
    }
}

/// Status lists the usual calls only for a credential that the operator has confined.
fn lower(action: Response, ceiling: Response) -> Response {
    if action > ceiling && ceiling == Response::Confine { Response::Annotate } else { action.min(ceiling) }
}

impl Presented<'_> {
    fn is(self, credential: &str) -> bool {
        match Credential::parse(credential) {
            Credential::Pod(uid) => uid == self.pod_uid,
            Credential::Id(id) => id == self.id,
            // A legacy token is the kind with no id.
            Credential::Secret(_) => self.id.is_empty() && self.pod_uid.is_empty() && !self.impersonated,
            Credential::Account => true,
        }
    }
}

impl Contents {
    /// One that the watch has yet to tell of has only just been made.
    pub fn is_new_namespace(&self, name: &str, now: Time) -> bool {
        self.namespaces.get(name).is_none_or(|&created| now - created < NEW_NAMESPACE)
    }

    /// None for an account with no status.
    pub fn answer(&self, user: &str, presented: Option<Presented<'_>>) -> Option<Answer> {
        let answer = self.accounts.get(user)?.answer(presented);
        let ceiling = if self.pause.paused { Response::Annotate } else { Response::Revoke };
        Some(Answer { action: answer.action.map(|action| action.min(ceiling)), ..answer })
    }

    /// The account of which this very credential is a suspect.
    pub fn suspecting(&self, presented: Presented<'_>) -> Option<&Arc<str>> {
        let named = |credential: &String| {
            matches!(Credential::parse(credential), Credential::Pod(_) | Credential::Id(_)) && presented.is(credential)
        };
        self.suspected.iter().find(|&user| {
            let account = &self.accounts[user];
            account
                .suspects
                .iter()
                .any(|suspect| named(&suspect.credential) || suspect.credential_id.as_deref() == Some(presented.id))
                || account
                    .overflow
                    .iter()
                    .flat_map(|overflow| overflow.listed().map(|(credential, _)| credential))
                    .any(named)
        })
    }
}

#[cfg(test)]
mod tests;
