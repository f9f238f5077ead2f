//! The operator and a sidecar, as real processes under their own accounts.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::Context;
use k8s_openapi::api::core::v1::ConfigMap;
use nhiguard_crds::{Done, NHIProfile, Status, Suspect};
use nhiguard_engine::Finding;
use nhiguard_engine::names::{OPERATOR_ACCOUNT, SIDECAR_ACCOUNT};
use nhiguard_runtime::auth::AUDIENCE;
use nhiguard_runtime::objects::{CA, CA_KEY};
use serde_json::json;
use tonic::transport::{Certificate, Channel, ClientTlsConfig};

use crate::process::{Process, built, free_port, run, tool};
use crate::{Cluster, NAMESPACE, repository, until};

const OWN_NAMESPACE: &str = "nhiguard";

pub fn nhiguard() -> Command {
    Command::new(built("nhiguard"))
}

/// Runs Helm as the cluster's administrator, for nhiguard's namespace.
pub async fn helm(cluster: &Cluster, arguments: &str, input: &str) -> anyhow::Result<String> {
    let mut helm = cluster.as_admin(tool("helm"), arguments);
    helm.args(["--namespace", OWN_NAMESPACE]).current_dir(repository());
    helm.envs(["HELM_CACHE_HOME", "HELM_CONFIG_HOME", "HELM_DATA_HOME"].map(|name| (name, cluster.path("helm"))));
    run(helm, input).await
}

/// The sum of the wanted series in Prometheus' text format.
pub fn sum_of(metrics: &str, wanted: impl Fn(&str) -> bool) -> f64 {
    let series = metrics.lines().filter_map(|line| line.rsplit_once(' ')).filter(|(series, _)| wanted(series));
    series.filter_map(|(_, value)| value.parse::<f64>().ok()).sum()
}

pub struct Guard {
    pub sidecar: Process,
    pub operator: Process,
    pub score_port: u16,
    pub trust_port: u16,
    pub webhook_port: u16,
    pub query_port: u16,
    /// The ports of the operator's and the sidecar's metrics.
    pub metrics_ports: [u16; 2],
    /// It trusts nhiguard's CA.
    pub https: reqwest::Client,
    pub cluster: Cluster,
}

impl Guard {
    /// A cluster, with nhiguard reading its audit log under this configuration.
    pub async fn start(config: &str) -> anyhow::Result<Self> {
        let cluster = Cluster::start().await?;
        let log = cluster.audit_log();
        Self::install(cluster, config, &log).await
    }

    pub async fn install(cluster: Cluster, config: &str, log: &Path) -> anyhow::Result<Self> {
        // The chart's own accounts, rights and confinement, but not its workloads.
        let parts = ["crd", "operator-rbac", "sidecar-rbac", "sidecar-confinement"]
            .map(|part| format!(" --show-only templates/{part}.yaml"))
            .concat();
        let most = if config.contains("maxResponse: Revoke") { "Revoke" } else { "Deny" };
        let template =
            format!("template nhiguard charts/nhiguard --set config.maxResponse={most},isolation.enabled=true{parts}");
        cluster.apply(&format!("apiVersion: v1\nkind: Namespace\nmetadata: {{name: {OWN_NAMESPACE}}}")).await?;
        cluster.apply(&helm(&cluster, &template, "").await?).await?;
        fs::write(cluster.path("config.yaml"), config)?;
        fs::write(cluster.path("sidecar.token"), cluster.token(OWN_NAMESPACE, SIDECAR_ACCOUNT, Some(AUDIENCE)).await?)?;
        for (name, account) in [("operator", OPERATOR_ACCOUNT), ("sidecar", SIDECAR_ACCOUNT)] {
            cluster.kubeconfig(name, &cluster.token(OWN_NAMESPACE, account, None).await?)?;
        }
        let [score_port, trust_port, webhook_port, operator_metrics, sidecar_metrics] = [(); 5].map(|()| free_port());
        let mut operator = service(&cluster, "operator", score_port, operator_metrics);
        let query_port = free_port();
        operator.arg(format!("--query-port={query_port}")).arg("--data").arg(cluster.path("data"));
        let mut operator = Process::start(operator, cluster.folder(), "operator")?;
        let mut sidecar =
            start_sidecar(&cluster, "node-1", log, score_port, [trust_port, webhook_port, sidecar_metrics])?;
        until("nhiguard to start", async || {
            operator.check().and(sidecar.check())?;
            Ok((operator.log().contains("ready:") && sidecar.log().contains("now the responder")).then_some(()))
        })
        .await
        .with_context(|| format!("{}\n{}", operator.end_of_log(), sidecar.end_of_log()))?;
        let ca = reqwest::Certificate::from_pem(cluster.ca().await?.as_bytes())?;
        Ok(Self {
            https: reqwest::Client::builder()
                .tls_certs_only([ca])
                .http1_only()
                .no_proxy()
                .timeout(crate::PATIENCE)
                .build()?,
            sidecar,
            operator,
            score_port,
            trust_port,
            webhook_port,
            query_port,
            metrics_ports: [operator_metrics, sidecar_metrics],
            cluster,
        })
    }

    /// One more sidecar, as on another node with its own log.
    pub fn add_sidecar(&self, node: &str, log: &Path) -> anyhow::Result<Process> {
        start_sidecar(&self.cluster, node, log, self.score_port, [(); 3].map(|()| free_port()))
    }

    /// The findings that the operator has printed.
    pub fn findings(&self) -> Vec<Finding> {
        self.operator
            .stdout()
            .lines()
            .filter(|line| line.contains(r#""state":"firing""#))
            .filter_map(|line| serde_json::from_str(line).ok())
            .collect()
    }

    /// The sum of the operator's series of this name.
    pub async fn metric(&self, name: &str) -> anyhow::Result<f64> {
        Ok(sum_of(&self.probe("metrics").await?, |series| series.split('{').next() == Some(name)))
    }

    /// The sum of the sidecar's series of this name.
    pub async fn sidecar_metric(&self, name: &str) -> anyhow::Result<f64> {
        let metrics = self.https.get(format!("http://127.0.0.1:{}/metrics", self.metrics_ports[1])).send().await?;
        Ok(sum_of(&metrics.text().await?, |series| series.split('{').next() == Some(name)))
    }

    /// What the operator answers at `/metrics`, `/readyz` or `/healthz`.
    pub async fn probe(&self, path: &str) -> anyhow::Result<String> {
        Ok(self.https.get(format!("http://127.0.0.1:{}/{path}", self.metrics_ports[0])).send().await?.text().await?)
    }

    /// Whether the sidecar's admission webhook refuses a pod's token. It needs no API server.
    pub async fn refuses(&self, user: &str, pod_uid: &str) -> anyhow::Result<bool> {
        Ok(self.review(user, pod_uid).await?.contains("nhiguard has blocked"))
    }

    /// What that webhook answers to a request that no account has ever made.
    pub async fn review(&self, user: &str, pod_uid: &str) -> anyhow::Result<String> {
        let user = json!({"username": user, "uid": "1", "extra": {"authentication.kubernetes.io/pod-uid": [pod_uid]}});
        let request = self.https.post(format!("https://127.0.0.1:{}/admit", self.webhook_port));
        let answer = request.body(json!({"request": {"uid": "1", "userInfo": user}}).to_string()).send().await?;
        Ok(answer.error_for_status()?.text().await?)
    }

    pub async fn channel(&self, port: u16) -> anyhow::Result<Channel> {
        let tls = ClientTlsConfig::new().ca_certificate(Certificate::from_pem(self.ca().await?));
        Ok(Channel::from_shared(format!("https://127.0.0.1:{port}"))?.tls_config(tls)?.connect().await?)
    }
}

impl Cluster {
    pub async fn ca(&self) -> anyhow::Result<String> {
        self.api::<ConfigMap>(OWN_NAMESPACE)
            .get(CA)
            .await?
            .data
            .and_then(|mut data| data.remove(CA_KEY))
            .context("no CA")
    }

    /// Waits for an account's status to be as wanted.
    pub async fn status(&self, account: &str, wanted: impl Fn(&Status) -> bool) -> anyhow::Result<Status> {
        until(&format!("the status of {account}"), async || {
            let status = self.api::<NHIProfile>(NAMESPACE).get(account).await?.status.context("no status")?;
            anyhow::ensure!(wanted(&status), "it is {status:#?}");
            Ok(Some(status))
        })
        .await
    }

    /// Waits for the responder to report this result for an account.
    pub async fn outcome(&self, account: &str, result: Done) -> anyhow::Result<(Suspect, String)> {
        let find = |status: &Status| {
            status.suspects.iter().find_map(|suspect| {
                Some((suspect.clone(), suspect.outcome.clone().filter(|outcome| outcome.result == result)?.message))
            })
        };
        find(&self.status(account, |status| find(status).is_some()).await?).context("no outcome")
    }

    /// Runs a command of `nhiguard` as the cluster's administrator.
    pub async fn cli(&self, arguments: &str) -> anyhow::Result<String> {
        run(self.as_admin(nhiguard(), arguments), "").await
    }
}

impl std::ops::Deref for Guard {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.cluster
    }
}

fn service(cluster: &Cluster, name: &str, port: u16, metrics: u16) -> Command {
    let mut command = nhiguard();
    command
        .arg(name)
        .arg("--kubeconfig")
        .arg(cluster.path(&format!("{name}.conf")))
        .arg("--config")
        .arg(cluster.path("config.yaml"));
    command.args([format!("--listen=127.0.0.1:{port}"), format!("--health-listen=127.0.0.1:{metrics}")]);
    command
}

fn start_sidecar(
    cluster: &Cluster,
    node: &str,
    log: &Path,
    score_port: u16,
    [trust, webhooks, metrics]: [u16; 3],
) -> anyhow::Result<Process> {
    let mut sidecar = service(cluster, "sidecar", trust, metrics);
    sidecar.args([
        format!("--node={node}"),
        format!("--webhook-listen=127.0.0.1:{webhooks}"),
        format!("--operator=127.0.0.1:{score_port}"),
    ]);
    sidecar.arg(format!("--audit-log={}", log.display())).arg("--token-file").arg(cluster.path("sidecar.token"));
    Process::start(sidecar, cluster.folder(), &format!("sidecar-{node}"))
}

impl Drop for Guard {
    fn drop(&mut self) {
        // The test runner shows this only for a test that failed.
        if std::thread::current().name() != Some("main") {
            println!("operator:\n{}\nsidecar:\n{}", self.operator.end_of_log(), self.sidecar.end_of_log());
            for finding in self.findings().iter().take(20) {
                println!("{} {:?}: {}", finding.decision, finding.identities, finding.reasons.join("; "));
            }
        }
    }
}
