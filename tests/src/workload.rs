//! Applications to protect: each has an account that reads one ConfigMap, and may do a little more.

use anyhow::Context;
use k8s_openapi::api::authentication::v1::{BoundObjectReference, TokenRequest, TokenRequestSpec};
use k8s_openapi::api::core::v1::{Pod, ServiceAccount};
use kube::api::{ListParams, PostParams};
use kube::{Api, Client, ResourceExt};

use crate::{Caller, Cluster, until};

pub const NAMESPACE: &str = "shop";

pub struct Replica {
    pub name: String,
    pub uid: String,
    /// Calls from the pod's address with the pod's token.
    pub caller: Caller,
}

impl Replica {
    /// The HTTP status of each call that a real pod has made.
    pub fn statuses(&self) -> anyhow::Result<Vec<u16>> {
        let log = std::fs::read_to_string(format!("/var/log/pods/{NAMESPACE}_{}_{}/app/0.log", self.name, self.uid))?;
        Ok(log.lines().filter_map(|line| line.rsplit(' ').next()?.parse().ok()).collect())
    }
}

impl Cluster {
    /// Creates an account, with a profile of this spec.
    pub async fn account(&self, name: &str, spec: &str) -> anyhow::Result<()> {
        let profile = format!(
            "{{apiVersion: nhiguard.io/v1alpha1, kind: NHIProfile, metadata: {{name: {name}, namespace: {NAMESPACE}}}, spec: {spec}}}"
        );
        let yaml = format!(
            "---
{{apiVersion: v1, kind: Namespace, metadata: {{name: {NAMESPACE}}}}}
---
{{apiVersion: v1, kind: ConfigMap, metadata: {{name: settings, namespace: {NAMESPACE}}}}}
---
{}
---
{{apiVersion: v1, kind: ServiceAccount, metadata: {{name: {name}, namespace: {NAMESPACE}}}}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{name: {name}, namespace: {NAMESPACE}}}
rules: [{{apiGroups: [''], resources: [configmaps, pods/exec, serviceaccounts], verbs: [get, create, impersonate]}}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{name: {name}, namespace: {NAMESPACE}}}
roleRef: {{apiGroup: rbac.authorization.k8s.io, kind: Role, name: {name}}}
subjects: [{{kind: ServiceAccount, name: {name}, namespace: {NAMESPACE}}}]",
            if spec.is_empty() { "" } else { &profile }
        );
        self.apply(&yaml).await.map(drop)
    }

    /// An account and a Deployment that runs as it. With an empty `spec`, the operator makes the profile.
    pub async fn deploy(&self, name: &str, replicas: usize, spec: &str) -> anyhow::Result<Vec<Replica>> {
        self.workload("Deployment", name, replicas, spec).await
    }

    /// An account and a StatefulSet of one pod.
    pub async fn stateful_set(&self, name: &str, spec: &str) -> anyhow::Result<Replica> {
        Ok(self.workload("StatefulSet", name, 1, spec).await?.remove(0))
    }

    async fn workload(&self, kind: &str, name: &str, replicas: usize, spec: &str) -> anyhow::Result<Vec<Replica>> {
        self.account(name, spec).await?;
        let template = format!("{{metadata: {{labels: {{app: {name}}}}}, spec: {}}}", pod_spec(name));
        self.apply(&format!(
            "apiVersion: apps/v1\nkind: {kind}\nmetadata: {{name: {name}, namespace: {NAMESPACE}}}
spec: {{replicas: {replicas}, selector: {{matchLabels: {{app: {name}}}}}, template: {template}}}"
        ))
        .await?;
        self.replicas(name, replicas).await
    }

    /// An account and one pod that nothing would replace.
    pub async fn bare_pod(&self, name: &str, spec: &str) -> anyhow::Result<Replica> {
        self.account(name, spec).await?;
        let metadata = format!("{{name: {name}, namespace: {NAMESPACE}, labels: {{app: {name}}}}}");
        self.apply(&format!("apiVersion: v1\nkind: Pod\nmetadata: {metadata}\nspec: {}", pod_spec(name))).await?;
        Ok(self.replicas(name, 1).await?.remove(0))
    }

    /// Waits until the application has this many running pods, and lets each make its first calls.
    pub async fn replicas(&self, app: &str, count: usize) -> anyhow::Result<Vec<Replica>> {
        let address = |pod: &Pod| pod.status.as_ref()?.pod_ip.as_ref()?.parse().ok();
        let pods = until(&format!("{count} pods of {app}"), async || {
            let pods = self.api::<Pod>(NAMESPACE).list(&ListParams::default().labels(&format!("app={app}"))).await?;
            let running: Vec<_> = pods
                .into_iter()
                .filter(|pod| pod.metadata.deletion_timestamp.is_none() && address(pod).is_some())
                .collect();
            Ok((running.len() == count).then_some(running))
        })
        .await?;
        let mut replicas = Vec::new();
        for pod in pods {
            let (name, uid) = (pod.name_any(), pod.uid().context("a pod with no UID")?);
            let bound = BoundObjectReference {
                api_version: Some("v1".into()),
                kind: Some("Pod".into()),
                name: Some(name.clone()),
                uid: Some(uid.clone()),
            };
            if !self.server.ip().is_loopback() {
                replicas.push(self.real_replica(name, uid).await?);
                continue;
            }
            let spec = TokenRequestSpec { bound_object_ref: Some(bound), ..TokenRequestSpec::default() };
            let kubelet = self.kubeconfig(&format!("kubelet-{uid}"), &self.token_of("kubelet")?)?;
            let kubelet = nhiguard_runtime::connect(Some(&kubelet), None).await?;
            // A kubelet may mint once the API server has seen that the pod is its own.
            let token = until("a token", async || mint(&kubelet, NAMESPACE, app, spec.clone()).await.map(Some)).await?;
            let caller = Caller::new(self, address(&pod).context("a pod with no address")?, token)?;
            for _ in 0..10 {
                until("a call to succeed", async || Ok((caller.work().await? == 200).then_some(()))).await?;
            }
            replicas.push(Replica { name, uid, caller });
        }
        Ok(replicas)
    }

    /// A caller on the node, with the token that the kubelet gave a real pod.
    pub fn holder_of(&self, pod_uid: &str) -> anyhow::Result<Caller> {
        let volume = std::fs::read_dir(format!("/var/lib/kubelet/pods/{pod_uid}/volumes/kubernetes.io~projected"))?
            .next()
            .context("no token volume")??;
        Caller::new(self, self.server.ip(), std::fs::read_to_string(volume.path().join("token"))?)
    }

    /// A pod that makes its own calls.
    async fn real_replica(&self, name: String, uid: String) -> anyhow::Result<Replica> {
        let replica = Replica { caller: self.holder_of(&uid)?, name, uid };
        until("its first calls", async || {
            Ok((replica.statuses()?.iter().filter(|&&status| status == 200).count() >= 5).then_some(()))
        })
        .await?;
        Ok(replica)
    }

    /// A token that is bound to nothing. With no audience it is for the API server.
    pub async fn token(&self, namespace: &str, account: &str, audience: Option<&str>) -> anyhow::Result<String> {
        let audiences = audience.map(str::to_owned).into_iter().collect();
        mint(&self.client, namespace, account, TokenRequestSpec { audiences, ..TokenRequestSpec::default() }).await
    }
}

async fn mint(client: &Client, namespace: &str, account: &str, spec: TokenRequestSpec) -> anyhow::Result<String> {
    let (accounts, request) = (
        Api::<ServiceAccount>::namespaced(client.clone(), namespace),
        TokenRequest { spec, ..TokenRequest::default() },
    );
    let minted = accounts.create_token_request(account, &PostParams::default(), &request).await?;
    Ok(minted.status.context("no token was issued")?.token)
}

fn pod_spec(account: &str) -> String {
    format!(
        "{{serviceAccountName: {account}, containers: [{{name: app, image: 'shop-app:1.4.0', livenessProbe: {{exec: {{command: [hunter2]}}, initialDelaySeconds: 3600}}, env: [{{name: PASSWORD, value: hunter2}}]}}]}}"
    )
}
