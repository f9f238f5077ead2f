//! Keeps the state in step with the cluster's accounts, profiles, pods and nodes.

use std::sync::Arc;

use k8s_openapi::api::core::v1::{Node, ServiceAccount};
use kube::Api;
use kube::api::PartialObjectMeta;
use nhiguard_audit::objects;
use nhiguard_audit::pod::SlimPod;
use nhiguard_crds::{LenientProfile, NHIProfileSpec};
use nhiguard_engine::facts::Fact;
use nhiguard_engine::spec::Declared;
use nhiguard_engine::time::{DAY, MINUTE, Span};
use nhiguard_engine::{Credential, Decision, Time, names};
use nhiguard_investigate::Happening;
use nhiguard_runtime::health::Health;
use nhiguard_runtime::now;
use nhiguard_runtime::objects::MANAGED_BY;
use nhiguard_runtime::watch::{self, Change};

use crate::state::{Profile, Shared, State};
use crate::status;

/// Managed clusters deliver events up to ten minutes late.
const POD_FACT_OUTLIVES: Span = 15 * MINUTE;
/// An account that comes back within this time, as after a reinstall, finds its baseline.
const BASELINE_OUTLIVES: Span = 30 * DAY;

pub(crate) fn watch(client: &kube::Client, shared: &Arc<Shared>, health: &Health) {
    macro_rules! follow {
        ($method:ident) => {
            let shared = shared.clone();
            watch::spawn(Api::all(client.clone()), None, health, move |change| {
                shared.change(|state| state.$method(change))
            });
        };
    }
    follow!(on_account);
    follow!(on_profile);
    follow!(on_pod);
    follow!(on_node);
}

impl State {
    fn on_account(&mut self, change: Change<PartialObjectMeta<ServiceAccount>>) {
        let user = match change {
            Change::Applied(account) => {
                let user = objects::user_of(&account.metadata);
                self.engine.learn(objects::account(&account.metadata), now());
                self.accounts.entry(user.clone()).or_default().uid = account.metadata.uid;
                user
            }
            Change::Deleted(gone) => {
                let user = names::username(&gone.namespace, &gone.name);
                self.engine.end_account(&user, now());
                self.accounts.entry(user.clone()).or_default().uid = None;
                user
            }
        };
        self.urgent.insert(user);
    }

    fn on_profile(&mut self, change: Change<LenientProfile>) {
        let LenientProfile { metadata: meta, spec, status } = match change {
            Change::Applied(profile) => profile,
            Change::Deleted(gone) => {
                let user = names::username(&gone.namespace, &gone.name);
                self.engine.declare(&user, &Declared::default(), &[], now());
                self.accounts.entry(user.clone()).or_default().profile = None;
                self.urgent.insert(user);
                return;
            }
        };
        let user = objects::user_of(&meta);
        let profile = self.accounts.entry(user.clone()).or_default().profile.get_or_insert_with(Profile::default);
        let edited = profile.generation != meta.generation.unwrap_or_default();
        let ours =
            meta.labels.as_ref().and_then(|labels| labels.get(MANAGED_BY.0)).is_some_and(|by| by == MANAGED_BY.1);
        profile.uid = meta.uid.unwrap_or_default();
        profile.resource_version = meta.resource_version.unwrap_or_default();
        profile.generation = meta.generation.unwrap_or_default();
        // One that cannot be read is written again.
        let before = std::mem::replace(&mut profile.status, status.unwrap_or_default());
        match spec {
            Ok(NHIProfileSpec { declared, overrides }) => {
                profile.disposable = ours && declared == Declared::default() && meta.annotations.is_none();
                (profile.declared, profile.overrides, profile.malformed) = (declared, overrides, None);
            }
            // What was last understood stays in force.
            Err(why) => (profile.malformed, profile.disposable) = (Some(why), false),
        }
        if edited {
            // Storing one again changes nothing.
            self.happenings.extend(profile.overrides.iter().map(|entry| Happening::of_override(&user, entry)));
            self.engine.declare(&user, &profile.declared, if self.loaded { &profile.overrides } else { &[] }, now());
        }
        // Our own writes come back here too, and find nothing more to do.
        if edited || profile.status != before {
            self.urgent.insert(user);
        }
    }

    fn on_pod(&mut self, change: Change<SlimPod>) {
        match change {
            Change::Applied(pod) => self.engine.learn(Fact::Pod(pod.fact()), now()),
            Change::Deleted(gone) => {
                self.urgent.extend(self.engine.end_pod(&gone.uid, now()));
                self.deleted_pods.push_back((now(), gone.uid));
            }
        }
        while let Some((_, uid)) = self.deleted_pods.pop_front_if(|&mut (at, _)| now() - at > POD_FACT_OUTLIVES) {
            self.engine.forget_pod(&uid);
        }
    }

    fn on_node(&mut self, change: Change<Node>) {
        match change {
            Change::Applied(node) => self.engine.learn(Fact::Node(objects::node(&node)), now()),
            Change::Deleted(gone) => self.engine.forget_node(&gone.name),
        }
    }

    /// Catches up with what happened while the operator was away. Status outlives even a lost store, so its
    /// blocks are taken back before the overrides that may lift them.
    pub fn catch_up(&mut self, restored: bool) {
        let now = now();
        if restored {
            self.engine.disarm_blocks();
        }
        for (user, account) in &mut self.accounts {
            let Some(profile) = &account.profile else { continue };
            if let Some(status) = &profile.status {
                status::blocks(status, now).for_each(|suspect| self.engine.restore_block(user, suspect));
                account.outcomes.extend(
                    status
                        .suspects
                        .iter()
                        .filter_map(|suspect| Some((suspect.finding.clone(), suspect.outcome.clone()?))),
                );
            }
            self.engine.refresh(user, now);
            self.engine.declare(user, &profile.declared, &profile.overrides, now);
            for suspect in
                self.engine.view(user, now).suspects.iter().filter(|suspect| suspect.decision == Decision::Block)
            {
                let credential = Credential::parse(&suspect.credential);
                if matches!(credential, Credential::Pod(uid) if !self.engine.knows_pod(uid)) {
                    self.engine.end(user, credential, now);
                }
            }
        }
        self.loaded = true;
    }

    /// Drops activity from before `cutoff`, people not seen since, and the identities of accounts that are long gone.
    pub fn tidy(&mut self, now: Time, cutoff: Time) {
        self.recorder.retain(cutoff);
        let exists = |user: &str| self.accounts.get(user).is_some_and(|account| account.uid.is_some());
        let departed = self.engine.users().filter(|user| !exists(user));
        let idle = |user: &&str| {
            self.engine.view(user, now).seen.is_none_or(|(first, last)| match names::service_account(user) {
                Some(_) => now - last > (last - first).clamp(DAY, BASELINE_OUTLIVES),
                None => last < cutoff,
            })
        };
        let departed: Vec<_> = departed.filter(idle).map(str::to_owned).collect();
        for user in &departed {
            self.engine.forget(user);
            self.recorder.forget(user);
        }
        self.forgotten.extend(departed);
    }
}
