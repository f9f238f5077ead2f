//! The control plane.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use kube::{Api, Resource};
use rcgen::{CertificateParams, KeyPair};
use serde_json::json;
use tempfile::TempDir;
use tokio::task::AbortHandle;

use crate::process::{Process, free_port, run, tool};
use crate::{kubelet, until};

/// The usual shape of a policy: bodies only where rules need them.
const POLICY: &str = "
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
- {level: Request, verbs: [create], resources: [{resources: [pods]}, {group: rbac.authorization.k8s.io}]}
- {level: Metadata}
";

pub struct Cluster {
    pub client: kube::Client,
    pub port: u16,
    pub etcd_url: String,
    /// The API server's certificate, which is its own issuer.
    pub certificate: String,
    pub api_server: Process,
    /// The rest, stopped in this order.
    processes: Vec<Process>,
    kubelet: Option<AbortHandle>,
    folder: TempDir,
}

impl Cluster {
    /// The whole control plane, with one node.
    pub async fn start() -> anyhow::Result<Self> {
        let mut cluster = Self::start_api_server().await?;
        let mut manager = tool("kube-controller-manager");
        manager.args(["--leader-elect=false", "--secure-port=0", "--use-service-account-credentials"]).args([
            // No kubelet reports for the node, and the fewer controllers the quicker the start.
            "--controllers=deployment,replicaset,daemonset,job,disruption,serviceaccount,serviceaccount-token,garbagecollector,namespace,clusterrole-aggregation".to_owned(),
            format!("--kubeconfig={}", cluster.kubeconfig("manager", &cluster.token_of("manager")?)?.display()),
            format!("--service-account-private-key-file={}", cluster.path("accounts.key").display()),
            format!("--flex-volume-plugin-dir={}", cluster.path("flex").display()),
        ]);
        cluster.processes.insert(0, Process::start(manager, cluster.folder(), "controller-manager")?);
        cluster.kubelet = Some(kubelet::start(&cluster).await?);
        Ok(cluster)
    }

    /// Only etcd and the API server: nothing changes an object unless the test does.
    pub async fn start_api_server() -> anyhow::Result<Self> {
        let folder = tempfile::Builder::new().prefix("nhiguard-").tempdir()?;
        let file = |name: &str, text: &str| {
            fs::write(folder.path().join(name), text).map(|()| folder.path().join(name).display().to_string())
        };
        let (key, accounts, port) = (KeyPair::generate()?, KeyPair::generate()?, free_port());
        let certificate = CertificateParams::new(["127.0.0.1".to_owned()])?.self_signed(&key)?.pem();
        // Other users of this machine can reach the port, so even these tokens are secret.
        let secret = || {
            KeyPair::generate().map(|key| {
                key.serialize_der().iter().rev().take(16).map(|byte| format!("{byte:02x}")).collect::<String>()
            })
        };
        let (admin, manager) = (secret()?, secret()?);
        file("admin.token", &admin)?;
        file("manager.token", &manager)?;

        let (etcd_url, peer_url) =
            (format!("http://127.0.0.1:{}", free_port()), format!("http://127.0.0.1:{}", free_port()));
        let mut etcd = tool("etcd");
        etcd.arg("--data-dir").arg(folder.path().join("etcd")).args([
            format!("--listen-client-urls={etcd_url}"),
            format!("--advertise-client-urls={etcd_url}"),
            format!("--listen-peer-urls={peer_url}"),
            "--unsafe-no-fsync".to_owned(),
            // Without these notices, this etcd fails watches on quiet resources.
            "--experimental-watch-progress-notify-interval=1s".to_owned(),
        ]);
        let mut etcd = Process::start(etcd, folder.path(), "etcd")?;

        let mut server = tool("kube-apiserver");
        server.args(["--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none"]);
        server
            .args(["--authorization-mode=Node,RBAC", "--service-cluster-ip-range=10.96.0.0/16", "--allow-privileged"])
            .args([
                format!("--etcd-servers={etcd_url}"),
                format!("--secure-port={port}"),
                format!("--tls-cert-file={}", file("server.crt", &certificate)?),
                format!("--tls-private-key-file={}", file("server.key", &key.serialize_pem())?),
                format!(
                    "--token-auth-file={}",
                    file(
                        "tokens.csv",
                        &format!("{admin},admin,1,system:masters\n{manager},system:kube-controller-manager,2\n")
                    )?
                ),
                "--service-account-issuer=https://kubernetes.default.svc".to_owned(),
                format!("--service-account-key-file={}", file("accounts.pub", &accounts.public_key_pem())?),
                format!("--service-account-signing-key-file={}", file("accounts.key", &accounts.serialize_pem())?),
                format!("--audit-policy-file={}", file("policy.yaml", POLICY)?),
                format!("--audit-log-path={}", folder.path().join("audit/audit.log").display()),
                // In megabytes, so that rotation really happens.
                "--audit-log-maxsize=1".to_owned(),
            ]);
        let mut api_server = Process::start(server, folder.path(), "apiserver")?;

        let client =
            nhiguard_runtime::connect(Some(&write_kubeconfig(folder.path(), port, "admin", &admin)?), None).await?;
        until("the API server", async || {
            etcd.check().and(api_server.check())?;
            Ok(Some(client.request_text(http::Request::get("/readyz").body(Vec::new())?).await?))
        })
        .await?;
        Ok(Self { client, port, etcd_url, certificate, api_server, processes: vec![etcd], kubelet: None, folder })
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder().join(name)
    }

    pub fn audit_log(&self) -> PathBuf {
        self.path("audit/audit.log")
    }

    fn token_of(&self, user: &str) -> std::io::Result<String> {
        fs::read_to_string(self.path(&format!("{user}.token")))
    }

    pub fn kubeconfig(&self, name: &str, token: &str) -> std::io::Result<PathBuf> {
        write_kubeconfig(self.folder(), self.port, name, token)
    }

    pub fn api<K: Resource<DynamicType = (), Scope = kube::core::NamespaceResourceScope>>(
        &self,
        namespace: &str,
    ) -> Api<K> {
        Api::namespaced(self.client.clone(), namespace)
    }

    /// Points a command at this cluster, as its administrator.
    pub fn as_admin(&self, mut command: Command, arguments: &str) -> Command {
        command
            .args(arguments.split_whitespace())
            .env("KUBECONFIG", self.path("admin.conf"))
            .env("KUBECACHEDIR", self.path("cache"));
        command
    }

    pub async fn kubectl(&self, arguments: &str) -> anyhow::Result<String> {
        run(self.as_admin(tool("kubectl"), arguments), "").await
    }

    pub async fn apply(&self, yaml: &str) -> anyhow::Result<String> {
        run(self.as_admin(tool("kubectl"), "apply -f -"), yaml).await
    }
}

fn write_kubeconfig(folder: &Path, port: u16, name: &str, token: &str) -> std::io::Result<PathBuf> {
    let config = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "test", "cluster": {"server": format!("https://127.0.0.1:{port}"), "certificate-authority": folder.join("server.crt")}}],
        "users": [{"name": name, "user": {"token": token}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": name}}],
        "current-context": "test",
    });
    let path = folder.join(format!("{name}.conf"));
    fs::write(&path, config.to_string()).map(|()| path)
}

impl Drop for Cluster {
    fn drop(&mut self) {
        self.kubelet.iter().for_each(AbortHandle::abort);
    }
}
