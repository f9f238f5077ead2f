//! The few fields of a pod that make its fact. Pods are most of a cluster's objects, and the rest is most of a pod.

use std::collections::BTreeMap;
use std::net::IpAddr;

use k8s_openapi::api::core::v1 as core;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{self as meta, ObjectMeta};
use k8s_openapi::{Metadata, NamespaceResourceScope, Resource};
use nhiguard_engine::facts::{PodFact, Workload};
use nhiguard_engine::{Time, hash, names};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

#[derive(Clone, Debug, Deserialize)]
pub struct SlimPod {
    #[serde(default, deserialize_with = "identifying")]
    metadata: ObjectMeta,
    spec: Option<Spec>,
    status: Option<Status>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Spec {
    service_account_name: Option<String>,
    host_network: Option<bool>,
    automount_service_account_token: Option<bool>,
    containers: Option<Vec<Container>>,
}

#[derive(Clone, Debug, Deserialize)]
struct Container {
    image: Option<String>,
    #[serde(default, deserialize_with = "digest")]
    command: u64,
    #[serde(default, deserialize_with = "digest")]
    args: u64,
    #[serde(default, deserialize_with = "digest")]
    env: u64,
}

/// A key for some JSON, however it is spaced.
fn digest<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u64, D::Error> {
    let json = Box::<RawValue>::deserialize(deserializer)?;
    Ok(hash::key(0, json.get().bytes().filter(|byte| !byte.is_ascii_whitespace()).collect::<Vec<_>>()))
}

#[derive(Clone, Debug, Deserialize)]
struct Status {
    phase: Option<String>,
    #[serde(rename = "podIP")]
    pod_ip: Option<String>,
    #[serde(rename = "podIPs")]
    pod_ips: Option<Vec<core::PodIP>>,
    #[serde(rename = "hostIP")]
    host_ip: Option<String>,
    #[serde(rename = "hostIPs")]
    host_ips: Option<Vec<core::HostIP>>,
    #[serde(rename = "containerStatuses")]
    containers: Option<Vec<ContainerStatus>>,
    /// Sidecar containers are among these, and end after the others.
    #[serde(rename = "initContainerStatuses")]
    init_containers: Option<Vec<ContainerStatus>>,
}

#[derive(Clone, Debug, Deserialize)]
struct ContainerStatus {
    state: Option<core::ContainerState>,
}

/// Leaves out annotations and managed fields.
fn identifying<'de, D: Deserializer<'de>>(deserializer: D) -> Result<ObjectMeta, D::Error> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Kept {
        name: Option<String>,
        namespace: Option<String>,
        uid: Option<String>,
        resource_version: Option<String>,
        creation_timestamp: Option<meta::Time>,
        deletion_timestamp: Option<meta::Time>,
        owner_references: Option<Vec<Owner>>,
        labels: Option<BTreeMap<String, String>>,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Owner {
        api_version: Option<String>,
        kind: Option<String>,
        controller: Option<bool>,
    }
    let Kept {
        name,
        namespace,
        uid,
        resource_version,
        creation_timestamp,
        deletion_timestamp,
        owner_references,
        labels,
    } = Kept::deserialize(deserializer)?;
    let owner = |Owner { api_version, kind, controller }| meta::OwnerReference {
        api_version: api_version.unwrap_or_default(),
        kind: kind.unwrap_or_default(),
        controller,
        ..meta::OwnerReference::default()
    };
    Ok(ObjectMeta {
        name,
        namespace,
        uid,
        resource_version,
        creation_timestamp,
        deletion_timestamp,
        labels,
        owner_references: owner_references.map(|owners| owners.into_iter().map(owner).collect()),
        ..ObjectMeta::default()
    })
}

/// The username that a pod runs as.
pub fn runs_as(metadata: &ObjectMeta, service_account_name: Option<&str>) -> String {
    names::username(metadata.namespace.as_deref().unwrap_or("default"), service_account_name.unwrap_or("default"))
}

/// Whether a ReplicaSet or a DaemonSet would replace a pod.
pub fn is_replaceable(metadata: &ObjectMeta) -> bool {
    let owner = metadata.owner_references.iter().flatten().find(|owner| owner.controller == Some(true));
    owner.is_some_and(|owner| {
        owner.api_version.starts_with("apps/") && matches!(&*owner.kind, "ReplicaSet" | "DaemonSet")
    })
}

/// What a disruption budget selects a pod by.
#[derive(Debug, PartialEq)]
pub struct PodLabels {
    pub user: String,
    pub labels: BTreeMap<String, String>,
}

impl SlimPod {
    pub(crate) fn into_labels(self, fact: &PodFact) -> PodLabels {
        PodLabels { user: fact.user().to_owned(), labels: self.metadata.labels.unwrap_or_default() }
    }

    fn template(&self) -> u64 {
        let containers = self.spec.iter().flat_map(|spec| spec.containers.iter().flatten());
        let parts = containers
            .flat_map(|it| [hash::key(0, it.image.as_deref().unwrap_or_default()), it.command, it.args, it.env]);
        parts.fold(0, |key, part| hash::key(key, part.to_le_bytes()))
    }

    fn workload(&self) -> Workload {
        let spec = self.spec.as_ref();
        let containers = spec.iter().flat_map(|spec| spec.containers.iter().flatten());
        Workload {
            user: runs_as(&self.metadata, spec.and_then(|spec| spec.service_account_name.as_deref())),
            images: containers.filter_map(|container| container.image.clone()).collect(),
            mounts_token: spec.is_none_or(|spec| spec.automount_service_account_token != Some(false)),
        }
    }

    pub fn fact(&self) -> PodFact {
        let (Self { metadata, spec, status }, time) =
            (self, |time: Option<&meta::Time>| time.map(|time| Time::from(time.0)));
        let mut fact = PodFact {
            key: hash::key(0, metadata.uid.as_deref().unwrap_or_default()),
            name: metadata.name.as_deref().unwrap_or_default().into(),
            workload: self.workload().into(),
            host_network: spec.as_ref().is_some_and(|spec| spec.host_network == Some(true)),
            replaceable: is_replaceable(metadata),
            template: self.template(),
            created: time(metadata.creation_timestamp.as_ref()).unwrap_or_default(),
            deleted: time(metadata.deletion_timestamp.as_ref()),
            ..PodFact::default()
        };
        let Some(status) = status else { return fact };
        fact.addresses =
            addresses(status.pod_ip.iter().chain(status.pod_ips.iter().flatten().map(|entry| &entry.ip))).collect();
        fact.host_addresses =
            addresses(status.host_ip.iter().chain(status.host_ips.iter().flatten().map(|entry| &entry.ip))).collect();
        let states =
            status.containers.iter().chain(&status.init_containers).flatten().filter_map(|it| it.state.as_ref());
        let starts = states.flat_map(|state| {
            [state.running.as_ref().map(|it| &it.started_at), state.terminated.as_ref().map(|it| &it.started_at)]
        });
        fact.started = starts.filter_map(|start| time(start?.as_ref())).max();
        // A pod on a lost node is Failed while its containers may still run, so their own reports decide.
        if matches!(status.phase.as_deref(), Some("Succeeded" | "Failed")) {
            let containers = status.containers.iter().chain(&status.init_containers).flatten();
            let ends =
                containers.map(|container| time(container.state.as_ref()?.terminated.as_ref()?.finished_at.as_ref()));
            fact.finished = ends.collect::<Option<Vec<_>>>().and_then(|ends| ends.into_iter().max());
        }
        fact
    }
}

/// Those that are addresses, without the repeat that Kubernetes makes of the first.
pub(crate) fn addresses<'a>(texts: impl Iterator<Item = &'a String>) -> impl Iterator<Item = IpAddr> {
    let mut previous = None;
    texts.filter_map(|text| text.parse().ok()).filter(move |&address| previous.replace(address) != Some(address))
}

impl Resource for SlimPod {
    const API_VERSION: &str = core::Pod::API_VERSION;
    const GROUP: &str = core::Pod::GROUP;
    const KIND: &str = core::Pod::KIND;
    const VERSION: &str = core::Pod::VERSION;
    const URL_PATH_SEGMENT: &str = core::Pod::URL_PATH_SEGMENT;
    type Scope = NamespaceResourceScope;
}

impl Metadata for SlimPod {
    type Ty = ObjectMeta;

    fn metadata(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn metadata_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_pod_has_finished_when_its_sidecar_container_has() {
        let ended = |at: &str| json!([{"state": {"terminated": {"exitCode": 0, "finishedAt": at}}}]);
        let (main, sidecar) = ("2027-01-02T10:00:00Z", "2027-01-02T10:05:00Z");
        let status =
            json!({"phase": "Succeeded", "containerStatuses": ended(main), "initContainerStatuses": ended(sidecar)});
        let pod: SlimPod = serde_json::from_value(json!({"status": status})).unwrap();
        assert_eq!(pod.fact().finished, crate::forms::text::parse_time(sidecar));
    }
}
