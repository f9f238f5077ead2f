//! The calls that annotate, isolate, evict and delete.

use k8s_openapi::api::core::v1::{ConfigMap, Pod, Secret, ServiceAccount};
use k8s_openapi::api::networking::v1::NetworkPolicy;
use kube::Api;
use kube::api::{DeleteParams, ObjectMeta, Patch, PatchParams, PostParams, Preconditions};
use nhiguard_audit::objects::TOKEN_ACCOUNT;
use nhiguard_crds::Suspect;
use nhiguard_engine::{Credential, Time, names};
use nhiguard_runtime::objects::EVICTED_PODS;
use nhiguard_runtime::{chain, refusal};
use serde_json::{Value, json};

use super::ledger::Fenced;
use super::plan::Target;

/// The oldest saved pods go when there are more bytes than this. A ConfigMap holds 1 MiB.
const SAVED_PODS_BUDGET: usize = 700 << 10;

const ISOLATED: &str = "nhiguard.io/isolated";

/// How the chart's admission policy answers a rehearsed deletion. The account and the UID follow, with a space between.
const TOKEN_OF: &str = "nhiguard's sidecar may delete this token of ";
/// How it refuses to delete any other Secret.
const NOT_A_TOKEN: &str = "nhiguard's sidecar may delete only";

/// The right that whoever responds has over Secrets.
#[derive(Clone, Copy)]
pub(super) enum Secrets {
    Readable,
    Deletable,
    Closed,
}

/// One account's namespace.
pub(super) struct Place<'a> {
    pub client: &'a kube::Client,
    pub namespace: &'a str,
    pub account: &'a str,
}

impl Place<'_> {
    fn api<K: kube::Resource<DynamicType = (), Scope = kube::core::NamespaceResourceScope>>(&self) -> Api<K> {
        Api::namespaced(self.client.clone(), self.namespace)
    }

    pub async fn find(&self, suspect: &Suspect, secrets: Secrets) -> kube::Result<Target> {
        Ok(match (Credential::parse(&suspect.credential), suspect.pod.as_deref()) {
            (Credential::Pod(_), Some(name)) if names::is_name(name) => {
                self.api::<Pod>().get_opt(name).await?.map_or(Target::Missing, |pod| Target::Pod(pod.into()))
            }
            (Credential::Secret(name), _) if names::is_name(name) => match secrets {
                Secrets::Readable => {
                    let secret = self.api::<Secret>().get_metadata_opt(name).await?;
                    secret.map_or(Target::Missing, |secret| Target::Secret(secret.metadata.into()))
                }
                Secrets::Deletable => self.rehearse_deletion(name).await?,
                Secrets::Closed => Target::Unknown,
            },
            _ => Target::Unknown,
        })
    }

    /// Learns whose token a Secret is with no right to read it, since RBAC cannot grant the metadata alone. The
    /// admission policy sees the Secret, and tells that much when it refuses a dry run.
    async fn rehearse_deletion(&self, name: &str) -> kube::Result<Target> {
        let Err(error) = self.api::<Secret>().delete(name, &DeleteParams::default().dry_run()).await else {
            // The policy is not installed.
            return Ok(Target::Unknown);
        };
        let answer = chain(&error);
        match answer.split_once(TOKEN_OF).and_then(|(_, rest)| rest.rsplit_once(' ')) {
            Some((account, uid)) => Ok(Target::Secret(Box::new(ObjectMeta {
                annotations: Some([(TOKEN_ACCOUNT.to_owned(), account.to_owned())].into()),
                uid: Some(uid.to_owned()),
                ..ObjectMeta::default()
            }))),
            None if answer.contains(NOT_A_TOKEN) => Ok(Target::Secret(Box::default())),
            None if refusal(&error) == Some(404) => Ok(Target::Missing),
            None => Err(error),
        }
    }

    /// Annotates the account with a BLOCK, or with none takes our annotations off.
    pub async fn mark_account(&self, suspect: Option<&Suspect>) -> kube::Result<()> {
        gone_is_fine(
            self.api::<ServiceAccount>().patch_metadata(self.account, &PatchParams::default(), &marks(suspect)).await,
        )
    }

    pub async fn mark_pod(&self, name: &str, suspect: Option<&Suspect>) -> kube::Result<()> {
        gone_is_fine(self.api::<Pod>().patch_metadata(name, &PatchParams::default(), &marks(suspect)).await)
    }

    /// The API server checks disruption budgets, and that this is still the same pod.
    pub async fn evict(&self, name: &str, uid: &str, grace_seconds: u32) -> kube::Result<()> {
        let eviction = json!({
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"name": name},
            "deleteOptions": {"gracePeriodSeconds": grace_seconds, "preconditions": {"uid": uid}},
        });
        self.api::<Pod>()
            .create_subresource::<_, Value>("eviction", name, &PostParams::default(), &eviction)
            .await
            .map(drop)
    }

    /// The policy belongs to the pod, so it goes with it even if we are gone by then.
    pub async fn isolate(&self, name: &str, uid: &str, finding: &str) -> kube::Result<()> {
        let policy = json!({
            "metadata": {"name": format!("nhiguard-isolated-{finding}"), "ownerReferences": [{"apiVersion": "v1", "kind": "Pod", "name": name, "uid": uid}]},
            "spec": {"podSelector": {"matchLabels": {ISOLATED: finding}}, "policyTypes": ["Ingress", "Egress"]},
        });
        match self
            .api::<NetworkPolicy>()
            .create(&PostParams::default(), &serde_json::from_value(policy).map_err(kube::Error::SerdeError)?)
            .await
        {
            Err(error) if refusal(&error) != Some(409) => return Err(error),
            _ => {}
        }
        let label = Patch::Merge(json!({"metadata": {"uid": uid, "labels": {ISOLATED: finding}}}));
        self.api::<Pod>().patch_metadata(name, &PatchParams::default(), &label).await.map(drop)
    }

    pub async fn release(&self, name: &str, finding: &str) -> kube::Result<()> {
        let label = Patch::Merge(json!({"metadata": {"labels": {ISOLATED: null}}}));
        gone_is_fine(self.api::<Pod>().patch_metadata(name, &PatchParams::default(), &label).await)?;
        match self
            .api::<NetworkPolicy>()
            .delete(&format!("nhiguard-isolated-{finding}"), &DeleteParams::default())
            .await
        {
            // With no right to make the policy there is none, and without the label it selects nothing.
            Err(error) if refusal(&error) == Some(403) => Ok(()),
            other => gone_is_fine(other),
        }
    }

    pub async fn delete_secret(&self, name: &str, uid: Option<String>) -> kube::Result<()> {
        let params = DeleteParams::default().preconditions(Preconditions { uid, resource_version: None });
        gone_is_fine(self.api::<Secret>().delete(name, &params).await)
    }
}

fn marks(suspect: Option<&Suspect>) -> Patch<Value> {
    Patch::Merge(json!({"metadata": {"annotations": {
        "nhiguard.io/decision": suspect.map(|suspect| suspect.decision),
        "nhiguard.io/reason": suspect.map(|suspect| suspect.kind.title()),
        "nhiguard.io/finding": suspect.map(|suspect| &suspect.finding),
    }}}))
}

fn gone_is_fine<T>(result: kube::Result<T>) -> kube::Result<()> {
    match result {
        Err(error) if refusal(&error) != Some(404) => Err(error),
        _ => Ok(()),
    }
}

/// Keeps what an investigation will want of a pod, before it is evicted.
pub(super) async fn save_pod(maps: &Api<ConfigMap>, pod: &Pod, suspect: &Suspect) -> kube::Result<()> {
    let mut saved = json!(pod);
    // Literal values may be secrets, and the annotations may repeat them.
    if let Some(metadata) = saved["metadata"].as_object_mut() {
        metadata.retain(|key, _| !matches!(key.as_str(), "managedFields" | "annotations"));
    }
    for list in ["containers", "initContainers", "ephemeralContainers"] {
        let containers = saved["spec"].get_mut(list).and_then(Value::as_array_mut).into_iter().flatten();
        for container in containers.filter_map(Value::as_object_mut) {
            container
                .retain(|key, _| !(matches!(key.as_str(), "command" | "args" | "lifecycle") || key.ends_with("Probe")));
            let variables = container.get_mut("env").and_then(Value::as_array_mut).into_iter().flatten();
            variables.filter_map(|variable| variable.get_mut("value")).for_each(|value| *value = "(not kept)".into());
        }
    }
    let mut text = saved.to_string();
    if text.len() > SAVED_PODS_BUDGET / 4 {
        // A huge spec must not be a way to escape eviction.
        let images: Vec<_> =
            pod.spec.iter().flat_map(|spec| &spec.containers).take(100).map(|container| &container.image).collect();
        text = json!({"name": pod.metadata.name, "node": saved["spec"]["nodeName"], "images": images}).to_string();
        text.truncate(text.floor_char_boundary(SAVED_PODS_BUDGET / 4));
    }
    let mut stored = Fenced::read(maps, EVICTED_PODS).await?;
    let pods = stored.map.data.get_or_insert_default();
    let key = format!("{}.{}.json", Time::from(suspect.since).to_string().replace(':', "-"), suspect.finding);
    while pods.values().map(String::len).sum::<usize>() + text.len() > SAVED_PODS_BUDGET && pods.pop_first().is_some() {
    }
    pods.insert(key, text);
    stored.write().await
}
