//! Keeps the state in step with the cluster's objects.

use std::sync::Arc;

use k8s_openapi::api::core::v1::{ConfigMap, Namespace, Node, ServiceAccount};
use k8s_openapi::api::rbac::v1::{ClusterRole, ClusterRoleBinding, Role, RoleBinding};
use kube::Api;
use kube::api::PartialObjectMeta;
use nhiguard_audit::pod::SlimPod;
use nhiguard_audit::{objects, rights};
use nhiguard_crds::{LenientProfile, LenientSpec, NHIProfileSpec};
use nhiguard_engine::facts::{Fact, ObjectName, PodFact};
use nhiguard_engine::settings::Origin;
use nhiguard_engine::spec::Declared;
use nhiguard_engine::time::{MINUTE, Span};
use nhiguard_engine::{Gone, Time, names};
use nhiguard_investigate::Happening;
use nhiguard_runtime::health::Health;
use nhiguard_runtime::now;
use nhiguard_runtime::objects::{MANAGED_BY, PAUSE, Pause};
use nhiguard_runtime::watch::{self, Change};

use crate::state::{Profile, Shared, State};

/// Managed clusters deliver events up to ten minutes late.
const POD_FACT_OUTLIVES: Span = 15 * MINUTE;

pub(crate) fn start(client: &kube::Client, shared: &Arc<Shared>, health: &Health) {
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
    follow!(on_namespace);
    let (own, maps) = (shared.clone(), Api::namespaced(client.clone(), &shared.config.namespace));
    watch::spawn(maps, Some(PAUSE), health, move |change| own.change(|state| state.on_pause(change)));
    follow_rights(client, shared, health, Gone::Role, |it: &Role| {
        rights::role(&it.metadata, it.rules.as_deref(), false)
    });
    follow_rights(client, shared, health, Gone::Role, |it: &ClusterRole| {
        rights::role(&it.metadata, it.rules.as_deref(), it.aggregation_rule.is_some())
    });
    follow_rights(client, shared, health, Gone::Binding, |it: &RoleBinding| {
        rights::binding(&it.metadata, &it.role_ref, it.subjects.as_deref())
    });
    follow_rights(client, shared, health, Gone::Binding, |it: &ClusterRoleBinding| {
        rights::binding(&it.metadata, &it.role_ref, it.subjects.as_deref())
    });
}

fn follow_rights<K>(
    client: &kube::Client,
    shared: &Arc<Shared>,
    health: &Health,
    gone: fn(ObjectName) -> Gone<'static>,
    fact: fn(&K) -> Fact,
) where
    K: kube::Resource<DynamicType = ()> + Clone + serde::de::DeserializeOwned + std::fmt::Debug + Send + 'static,
{
    let shared = shared.clone();
    watch::spawn(Api::all(client.clone()), None, health, move |change| {
        shared.change(|state| match change {
            Change::Applied(object) => state.engine.learn(fact(&object), now()),
            Change::Deleted(object) => state.engine.forget_object(&gone(rights::name(&object.namespace, &object.name))),
        })
    });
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
        self.preserve(&user);
        let profile = self.accounts.entry(user.clone()).or_default().profile.get_or_insert_with(Profile::default);
        let edited = profile.generation != meta.generation.unwrap_or_default();
        let ours =
            meta.labels.as_ref().and_then(|labels| labels.get(MANAGED_BY.0)).is_some_and(|by| by == MANAGED_BY.1);
        profile.uid = meta.uid.unwrap_or_default();
        profile.resource_version = meta.resource_version.unwrap_or_default();
        profile.generation = meta.generation.unwrap_or_default();
        // One that cannot be read is written again.
        let before = std::mem::replace(&mut profile.status, status.unwrap_or_default());
        let LenientSpec { readable: NHIProfileSpec { mut declared, overrides }, fault } = spec;
        // Losing either of these would free the blocked for good.
        if let Some(settings) = profile.status.as_ref().map(|status| &status.settings).filter(|_| fault.is_some()) {
            let from_spec = |field| settings.origins.get(field) == Some(&Origin::Spec);
            declared.response = declared.response.or(from_spec("response").then_some(settings.response));
            declared.rogue = declared.rogue.or(from_spec("rogue").then_some(settings.rogue));
        }
        profile.disposable = ours && declared == Declared::default() && fault.is_none() && meta.annotations.is_none();
        (profile.declared, profile.overrides, profile.malformed) = (declared, overrides, fault);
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

    /// Only for the timeline: the sidecars obey the switch themselves.
    fn on_pause(&mut self, change: Change<ConfigMap>) {
        let Change::Applied(map) = change else { return };
        let Pause { paused, changed } = Pause::read(&map);
        self.happenings.push(Happening {
            time: if changed == Time(0) { now() } else { changed },
            what: if paused { "Pause" } else { "Resume" }.to_owned(),
            detail: nhiguard_engine::text::printable(Pause::reason(&map), 512),
            ..Happening::default()
        });
    }

    fn on_pod(&mut self, change: Change<SlimPod>) {
        match change {
            // Nothing tells how far behind a watch is.
            Change::Applied(pod) => {
                self.engine.learn(Fact::Pod(PodFact { current_at: Some(Time(0)), ..pod.fact() }), now())
            }
            Change::Deleted(gone) => {
                self.urgent.extend(self.engine.end_pod(&gone.uid, now()));
                self.deleted_pods.push_back((now(), gone.uid));
            }
        }
        while let Some((_, uid)) = self.deleted_pods.pop_front_if(|&mut (at, _)| now() - at > POD_FACT_OUTLIVES) {
            self.engine.forget_object(&Gone::Pod(&uid));
        }
    }

    fn on_namespace(&mut self, change: Change<PartialObjectMeta<Namespace>>) {
        match change {
            Change::Applied(namespace) => self.engine.learn(objects::namespace(&namespace.metadata), now()),
            Change::Deleted(gone) => self.engine.forget_object(&Gone::Namespace(&gone.name)),
        }
    }

    fn on_node(&mut self, change: Change<Node>) {
        match change {
            Change::Applied(node) => self.engine.learn(Fact::Node(objects::node(&node)), now()),
            Change::Deleted(gone) => self.engine.forget_object(&Gone::Node(&gone.name)),
        }
    }
}
