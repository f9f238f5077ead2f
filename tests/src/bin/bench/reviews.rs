//! Admission, authorization and `Trust` under load, beside OPA with the same lists.

use std::collections::HashMap;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use k8s_openapi::api::core::v1::Secret;
use nhiguard_crds::NHIProfile;
use nhiguard_engine::names::SIDECAR_ACCOUNT;
use nhiguard_engine::scope::Scope;
use nhiguard_proto::trust_client::TrustClient;
use nhiguard_proto::{Credential, Subject};
use nhiguard_runtime::objects::{SIDECAR_TLS, WEBHOOK_TOKEN};
use nhiguard_runtime::{auth, tls};
use nhiguard_sim::Pod;
use nhiguard_tests::{Guard, Process, free_port, until};
use serde_json::{Value, json};

use crate::{cost, peer};

const CONNECTIONS: usize = 4;
const LENGTH: Duration = Duration::from_secs(4);

const POLICY: &str = include_str!("reviews.rego");

/// What a row is called, the webhook's path, and the review of a pod's request.
type Kind = (&'static str, &'static str, fn(&Pod) -> String);

pub const GUARDED: &[Kind] = &[
    ("admit a ConfigMap", "admit", config_map),
    ("authorize a read", "authorize", |pod| authorization(pod, "get", "configmaps", "settings")),
    ("admit a pod", "admit", new_pod),
    ("authorize a step", "authorize", |pod| authorization(pod, "list", "secrets", "")),
];
pub const ORDINARY: &[Kind] = GUARDED.split_at(2).0;

pub struct Reviews<'a> {
    guard: &'a Guard,
    pods: Vec<&'a Pod>,
    token: String,
    pub opa: Option<(Process, u16)>,
}

fn extra(pod: &Pod) -> Value {
    let fields = [
        ("credential-id", &pod.credential_id),
        ("pod-uid", &pod.uid),
        ("pod-name", &pod.name),
        ("node-name", &pod.node),
    ];
    fields.into_iter().map(|(key, value)| (format!("authentication.kubernetes.io/{key}"), json!([value]))).collect()
}

fn groups(pod: &Pod) -> Value {
    json!(["system:serviceaccounts", format!("system:serviceaccounts:{}", pod.namespace), "system:authenticated"])
}

fn config_map(pod: &Pod) -> String {
    let metadata = json!({"name": "state", "namespace": pod.namespace, "labels": {"app": pod.name}});
    let object = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"cursor": "0123456789".repeat(30)}});
    admission(pod, "configmaps", &object, Some(&object))
}

/// Its body must be read. One in sixteen is privileged.
fn new_pod(pod: &Pod) -> String {
    let container = json!({
        "name": "main", "image": "worker:1.0", "args": ["--queue", "jobs"], "env": [{"name": "MODE", "value": "batch"}],
        "resources": {"requests": {"cpu": "100m", "memory": "64Mi"}}, "securityContext": {"privileged": pod.uid.ends_with('0')},
        "volumeMounts": [{"name": "scratch", "mountPath": "/tmp"}],
    });
    let metadata = json!({"name": "worker", "namespace": pod.namespace, "labels": {"app": pod.name}});
    let spec =
        json!({"containers": [container], "volumes": [{"name": "scratch", "emptyDir": {}}], "restartPolicy": "Never"});
    admission(pod, "pods", &json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}), None)
}

fn admission(pod: &Pod, resource: &str, object: &Value, old: Option<&Value>) -> String {
    let request = json!({
        "uid": pod.uid, "operation": if old.is_some() { "UPDATE" } else { "CREATE" }, "dryRun": false,
        "namespace": pod.namespace, "name": object["metadata"]["name"],
        "kind": {"group": "", "version": "v1", "kind": object["kind"]}, "resource": {"group": "", "version": "v1", "resource": resource},
        "userInfo": {"username": pod.user, "groups": groups(pod), "extra": extra(pod)}, "object": object, "oldObject": old,
    });
    json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request}).to_string()
}

fn authorization(pod: &Pod, verb: &str, resource: &str, name: &str) -> String {
    let attributes =
        json!({"namespace": pod.namespace, "verb": verb, "version": "v1", "resource": resource, "name": name});
    let spec = json!({"resourceAttributes": attributes, "user": pod.user, "groups": groups(pod), "extra": extra(pod)});
    json!({"apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview", "spec": spec}).to_string()
}

/// The steps that each guarded account may take, from its profile.
pub async fn allow_lists(guard: &Guard) -> Result<HashMap<String, Vec<Scope>>> {
    let profiles = kube::Api::<NHIProfile>::all(guard.client.clone()).list(&Default::default()).await?;
    let list = |profile: NHIProfile| {
        let permits = profile.status?.permits.filter(|permits| permits.guarded)?;
        Some((nhiguard_audit::objects::user_of(&profile.metadata), permits.steps))
    };
    Ok(profiles.into_iter().filter_map(list).collect())
}

impl<'a> Reviews<'a> {
    /// `pods` has one pod of each account.
    pub async fn new(guard: &'a Guard, pods: Vec<&'a Pod>) -> Result<Self> {
        let secrets = guard.api::<Secret>("nhiguard");
        let token = String::from_utf8(tls::field(&secrets.get(WEBHOOK_TOKEN).await?, "token").into())?;
        let mut reviews = Self { guard, pods, token, opa: None };
        if let Some(opa) = peer("opa") {
            reviews.start_opa(opa, &secrets.get(SIDECAR_TLS).await?, guard.folder()).await?;
        }
        Ok(reviews)
    }

    async fn start_opa(&mut self, mut opa: std::process::Command, certificate: &Secret, folder: &Path) -> Result<()> {
        let lists = allow_lists(self.guard).await?;
        let entry = |(index, pod): (usize, &&Pod)| {
            let account = match lists.get(&pod.user) {
                Some(steps) => json!({"steps": steps}),
                None if index % 100 == 0 => json!({"denied": {&pod.uid: true}}),
                None => json!({"denied": {}}),
            };
            (pod.user.clone(), account)
        };
        let accounts: Value = self.pods.iter().enumerate().map(entry).collect();
        std::fs::write(folder.join("data.json"), json!({"accounts": accounts}).to_string())?;
        std::fs::write(folder.join("policy.rego"), POLICY)?;
        for key in ["tls.crt", "tls.key"] {
            std::fs::write(folder.join(key), tls::field(certificate, key))?;
        }
        let port = free_port();
        let flags = "run --server --skip-version-check --log-level=error --tls-cert-file=tls.crt --tls-private-key-file=tls.key";
        opa.args(flags.split(' '))
            .args([&format!("--addr=127.0.0.1:{port}"), "policy.rego", "data.json"])
            .current_dir(folder);
        self.opa = Some((Process::start(opa, folder, "opa")?, port));
        let url = format!("https://127.0.0.1:{port}/v0/data/nhiguard/admit");
        let answer = until("OPA", async || self.post(&url, config_map(self.pods[0])).await.map(Some)).await?;
        ensure!(refuses(&answer)? != lists.contains_key(&self.pods[0].user), "OPA answered {answer}");
        Ok(())
    }

    /// Fails unless the guard refuses some of the requests and not all, and OPA the very same.
    pub async fn compare(&self) -> Result<()> {
        let (mut asked, mut refused) = (0, 0);
        for (pod, (name, path, body)) in
            self.pods.iter().take(200).flat_map(|pod| GUARDED.iter().map(move |kind| (pod, kind)))
        {
            let ask = async |url: String| refuses(&self.post(&url, body(pod)).await?);
            let ours = ask(format!("https://127.0.0.1:{}/{path}", self.guard.webhook_port)).await?;
            if let Some((_, port)) = self.opa {
                let theirs = ask(format!("https://127.0.0.1:{port}/v0/data/nhiguard/{path}")).await?;
                ensure!(ours == theirs, "OPA disagrees on whether to {name} of {}", pod.user);
            }
            (asked, refused) = (asked + 1, refused + usize::from(ours));
        }
        ensure!((1..asked).contains(&refused), "{refused} of {asked} requests were refused");
        Ok(())
    }

    async fn post(&self, url: &str, body: String) -> Result<String> {
        let request = self.guard.https.post(url).bearer_auth(&self.token).header("content-type", "application/json");
        Ok(request.body(body).send().await?.error_for_status()?.text().await?)
    }

    /// Prints a row for each interface, and for OPA doing the same.
    pub async fn measure(&self, kinds: &[Kind], circumstance: &str) -> Result<()> {
        let (sidecar, mut opa_rate) = (self.guard.sidecar.id()?, None);
        let row = |name: &str, (rate, [p50, p99]): (f64, [f64; 2]), opa_rate: Option<f64>| {
            let against = opa_rate.map(|opa| format!("{:.1}", rate / opa)).unwrap_or_default();
            println!("| {name}{circumstance} | {rate:.0} | {against} | {p50:.2} ms | {p99:.2} ms |");
        };
        for (name, path, body) in kinds {
            let bodies: Vec<_> = self.pods.iter().map(|pod| body(pod)).collect();
            let load_at = async |process, url: String| {
                load(process, async |turn| self.post(&url, bodies[turn % bodies.len()].clone()).await.map(drop)).await
            };
            if let Some((opa, port)) = &self.opa {
                let url = format!("https://127.0.0.1:{port}/v0/data/nhiguard/{path}");
                let theirs = load_at(opa.id()?, url).await?;
                row(&format!("OPA, {name}"), theirs, None);
                opa_rate = Some(theirs.0);
            }
            row(
                name,
                load_at(sidecar, format!("https://127.0.0.1:{}/{path}", self.guard.webhook_port)).await?,
                opa_rate,
            );
        }
        let client = TrustClient::new(self.guard.channel(self.guard.trust_port).await?);
        let token = self.guard.token("nhiguard", SIDECAR_ACCOUNT, Some(auth::AUDIENCE)).await?;
        let bearer: tonic::metadata::AsciiMetadataValue = format!("Bearer {token}").parse()?;
        let check = async |turn: usize| {
            let pod = self.pods[turn % self.pods.len()];
            let credential = Some(Credential { id: pod.credential_id.clone(), pod_uid: pod.uid.clone() });
            let mut request = tonic::Request::new(Subject { account: pod.user.clone(), credential, request: None });
            request.metadata_mut().insert("authorization", bearer.clone());
            ensure!(client.clone().check(request).await?.into_inner().known, "{} has no profile", pod.user);
            Ok(())
        };
        row("Trust.Check", load(sidecar, check).await?, opa_rate);
        Ok(())
    }
}

fn refuses(answer: &str) -> Result<bool> {
    let answer: Value = serde_json::from_str(answer)?;
    Ok(answer["response"]["allowed"] == false || answer["status"]["denied"] == true)
}

/// Requests a CPU-second of the server, and the percentiles of their times.
async fn load(server: u32, ask: impl AsyncFn(usize) -> Result<()>) -> Result<(f64, [f64; 2])> {
    let (started, before) = (Instant::now(), cost::cpu(server)?);
    let connection = async |first: usize| {
        let mut times = Vec::new();
        while started.elapsed() < LENGTH {
            let asked = Instant::now();
            ask(first + CONNECTIONS * times.len()).await?;
            times.push(asked.elapsed());
        }
        anyhow::Ok(times)
    };
    let times = futures::future::try_join_all((0..CONNECTIONS).map(connection)).await?.concat();
    Ok((times.len() as f64 / (cost::cpu(server)? - before), cost::percentiles(times)))
}
