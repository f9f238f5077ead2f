//! What the suspect calls of one credential did, object by object.

use std::net::IpAddr;

use compact_str::{CompactString, ToCompactString};
use nhiguard_engine::hash::Map;
use nhiguard_engine::{Action, Credential, Engine, Event, Time, hash, names, target};
use serde::{Deserialize, Serialize};

/// Probes and ordinary reads fill only the first of these, so that they cannot push out what must be rotated.
const MAX_DEEDS: usize = 256;
const MAX_GRAVE_DEEDS: usize = 4096;
const MAX_ORIGINS: usize = 8;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Trail {
    /// As `status.suspects` names it.
    pub credential: CompactString,
    pub pod: CompactString,
    pub last: Time,
    pub calls: u64,
    pub served: u64,
    /// A finding is about it.
    pub is_filed: bool,
    pub origins: Vec<Origin>,
    pub deeds: Map<u64, Deed>,
    /// The calls whose deeds there was no room for, and those of them that were grave.
    pub dropped: u64,
    pub dropped_grave: u64,
}

/// Where calls came from.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Origin {
    pub address: Option<IpAddr>,
    pub agent: CompactString,
    /// The namespace and name of the pod at that address, unless it is the token's own.
    pub pod: Option<(CompactString, CompactString)>,
}

/// One verb on one object, however often.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Deed {
    pub verb: CompactString,
    pub group: CompactString,
    /// `pods`, `pods/exec`, or the start of a path.
    pub resource: CompactString,
    pub namespace: CompactString,
    pub name: CompactString,
    pub action: Action,
    pub served: bool,
    /// Its caller was held not to be the owner. Else the call was only unusual.
    pub by_suspect: bool,
    pub first: Time,
    pub last: Time,
    pub calls: u64,
    /// These two are of the first call.
    pub code: u16,
    #[serde(rename = "auditID")]
    pub audit_id: CompactString,
}

impl Deed {
    /// Whether it may leave something to rotate or to remove.
    pub fn is_grave(&self) -> bool {
        let is_passing =
            self.resource.ends_with("reviews") || matches!(self.resource.as_str(), "events" | "leases" | "");
        self.served && (self.resource == "secrets" || !(self.action.reads() || is_passing))
    }

    /// The account that it got a token for.
    pub fn minted(&self) -> Option<String> {
        (self.served && self.resource == "serviceaccounts/token").then(|| names::username(&self.namespace, &self.name))
    }

    /// `get secrets shop/database`.
    pub fn request(&self) -> String {
        let Self { verb, resource, namespace, name, .. } = self;
        match (namespace.as_str(), name.as_str()) {
            ("", "") => format!("{verb} {resource}"),
            (_, "") => format!("{verb} {resource} in {namespace}"),
            ("", _) => format!("{verb} {resource} {name}"),
            _ => format!("{verb} {resource} {namespace}/{name}"),
        }
    }
}

impl Trail {
    pub(crate) fn note(&mut self, engine: &Engine, event: &Event<'_>, by_suspect: bool) {
        let served = event.succeeded() && !event.is_dry_run();
        (self.last, self.calls, self.served) =
            (self.last.max(event.time), self.calls + 1, self.served + u64::from(served));
        self.note_origin(engine, event, by_suspect);
        let resource = target(event);
        let key =
            [event.verb, event.group, &resource, event.namespace, event.name].iter().fold(served.into(), hash::key);
        if let Some(deed) = self.deeds.get_mut(&key) {
            (deed.last, deed.calls) = (deed.last.max(event.time), deed.calls + 1);
            deed.by_suspect |= by_suspect;
            return;
        }
        let deed = Deed {
            verb: event.verb.into(),
            group: event.group.into(),
            resource: resource[..resource.floor_char_boundary(128)].into(),
            namespace: event.namespace.into(),
            name: event.name.into(),
            // An apply makes what is not there.
            action: if event.code == 201 { Action::Create } else { Action::of(event) },
            served,
            by_suspect,
            first: event.time,
            last: event.time,
            calls: 1,
            code: event.code,
            audit_id: event.audit_id.into(),
        };
        if self.deeds.len() < if deed.is_grave() { MAX_GRAVE_DEEDS } else { MAX_DEEDS } {
            self.deeds.insert(key, deed);
        } else {
            (self.dropped, self.dropped_grave) = (self.dropped + 1, self.dropped_grave + u64::from(deed.is_grave()));
        }
    }

    fn note_origin(&mut self, engine: &Engine, event: &Event<'_>, by_suspect: bool) {
        let agent = event.agent.split(' ').next().unwrap_or_default();
        let is_known = |origin: &Origin| origin.address == event.address && origin.agent == agent;
        if self.origins.len() < MAX_ORIGINS && !self.origins.iter().any(is_known) {
            let resident = event.address.and_then(|address| engine.pod_at(address, event.time));
            let other = resident.filter(|&resident| by_suspect && resident != (event.user, event.pod_name));
            let pod = other.and_then(|(user, pod)| Some((names::service_account(user)?.0.into(), pod.into())));
            self.origins.push(Origin { address: event.address, agent: agent.into(), pod });
        }
    }

    pub(crate) fn of(credential: Credential<'_>, pod: &str) -> Self {
        Self { credential: credential.to_compact_string(), pod: pod.into(), ..Self::default() }
    }
}
