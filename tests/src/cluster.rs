//! The control plane.

use std::fs;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::Command;

use kube::{Api, Resource};
use rcgen::{CertificateParams, KeyPair};
use serde_json::json;
use tempfile::TempDir;
use tokio::task::AbortHandle;

use crate::process::{Process, free_port, run, tool};
use crate::{kubelet, until};

const POLICY: &str = include_str!("../../deploy/audit-policy.yaml");
/// The fewer controllers, the quicker the start. No kubelet reports for the node, so its controller is left out.
const CONTROLLERS: &str = "deployment,replicaset,daemonset,statefulset,job,disruption,serviceaccount,serviceaccount-token,garbagecollector,namespace,clusterrole-aggregation";

pub(crate) struct Shape {
    pub address: &'static str,
    pub audit_log: Option<&'static str>,
}

pub struct Cluster {
    pub client: kube::Client,
    pub server: SocketAddr,
    pub etcd_url: String,
    /// The API server's certificate, which is its own issuer.
    pub certificate: String,
    pub api_server: Process,
    /// The rest, stopped in this order.
    pub(crate) processes: Vec<Process>,
    kubelet: Option<AbortHandle>,
    folder: TempDir,
}

impl Cluster {
    /// The whole control plane, with one node.
    pub async fn start() -> anyhow::Result<Self> {
        let mut cluster = Self::start_api_server().await?;
        cluster.start_controllers(CONTROLLERS)?;
        cluster.kubelet = Some(kubelet::start(&cluster).await?);
        Ok(cluster)
    }

    pub(crate) fn start_controllers(&mut self, controllers: &str) -> anyhow::Result<()> {
        let mut manager = tool("kube-controller-manager");
        manager.args(["--leader-elect=false", "--secure-port=0", "--use-service-account-credentials"]).args([
            format!("--controllers={controllers}"),
            format!("--kubeconfig={}", self.kubeconfig("manager", &self.token_of("manager")?)?.display()),
            format!("--service-account-private-key-file={}", self.path("accounts.key").display()),
            format!("--root-ca-file={}", self.path("server.crt").display()),
            format!("--flex-volume-plugin-dir={}", self.path("flex").display()),
        ]);
        self.processes.insert(0, Process::start(manager, self.folder(), "controller-manager")?);
        Ok(())
    }

    /// Only etcd and the API server: nothing changes an object unless the test does.
    pub async fn start_api_server() -> anyhow::Result<Self> {
        Self::start_shaped(Shape { address: "127.0.0.1", audit_log: None }).await
    }

    pub(crate) async fn start_shaped(Shape { address, audit_log }: Shape) -> anyhow::Result<Self> {
        let folder = tempfile::Builder::new().prefix("nhiguard-").tempdir()?;
        let file = |name: &str, text: &str| {
            fs::write(folder.path().join(name), text).map(|()| folder.path().join(name).display().to_string())
        };
        let (key, accounts, port) = (KeyPair::generate()?, KeyPair::generate()?, free_port());
        let certificate =
            CertificateParams::new([address.to_owned(), "10.96.0.1".to_owned()])?.self_signed(&key)?.pem();
        // Other users of this machine can reach the port, so even these tokens are secret.
        let secret = || {
            KeyPair::generate().map(|key| {
                key.serialize_der().iter().rev().take(16).map(|byte| format!("{byte:02x}")).collect::<String>()
            })
        };
        let (admin, manager, kubelet) = (secret()?, secret()?, secret()?);
        file("kubelet.token", &kubelet)?;
        file("admin.token", &admin)?;
        file("manager.token", &manager)?;

        let (etcd_url, peer_url) =
            (format!("http://127.0.0.1:{}", free_port()), format!("http://127.0.0.1:{}", free_port()));
        let mut etcd = tool("etcd");
        etcd.arg("--data-dir").arg(folder.path().join("etcd")).args([
            format!("--listen-client-urls={etcd_url}"),
            format!("--advertise-client-urls={etcd_url}"),
            format!("--listen-peer-urls={peer_url}"),
            format!("--max-txn-ops={}", crate::load::MAX_PUTS),
            "--unsafe-no-fsync".to_owned(),
            // Without these notices, this etcd fails watches on quiet resources.
            "--experimental-watch-progress-notify-interval=1s".to_owned(),
        ]);
        let etcd = Process::start(etcd, folder.path(), "etcd")?;

        let mut server = tool("kube-apiserver");
        // The `kubernetes` Service may not point at loopback.
        let endpoints = if audit_log.is_some() { "lease" } else { "none" };
        server.args([
            format!("--bind-address={address}"),
            format!("--advertise-address={address}"),
            format!("--endpoint-reconciler-type={endpoints}"),
            "--kubelet-preferred-address-types=InternalIP".to_owned(),
        ]);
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
                        &format!("{admin},admin,1,system:masters\n{manager},system:kube-controller-manager,2\n{kubelet},system:node:node-1,3,system:nodes\n")
                    )?
                ),
                "--service-account-issuer=https://kubernetes.default.svc".to_owned(),
                format!("--service-account-key-file={}", file("accounts.pub", &accounts.public_key_pem())?),
                format!("--service-account-signing-key-file={}", file("accounts.key", &accounts.serialize_pem())?),
                format!("--audit-policy-file={}", file("policy.yaml", POLICY)?),
                format!("--audit-log-path={}", folder.path().join(audit_log.unwrap_or("audit/audit.log")).display()),
                // In megabytes, so that rotation really happens.
                "--audit-log-maxsize=1".to_owned(),
            ]);
        let api_server = Process::start(server, folder.path(), "apiserver")?;

        let server = SocketAddr::new(address.parse()?, port);
        let client =
            nhiguard_runtime::connect(Some(&write_kubeconfig(folder.path(), server, "admin", &admin)?), None).await?;
        let mut cluster =
            Self { client, server, etcd_url, certificate, api_server, processes: vec![etcd], kubelet: None, folder };
        cluster.until_ready().await?;
        Ok(cluster)
    }

    pub async fn until_ready(&mut self) -> anyhow::Result<()> {
        until("the API server", async || {
            self.check()?;
            self.client.request_text(http::Request::get("/readyz").body(Vec::new())?).await?;
            Ok(Some(()))
        })
        .await
    }

    /// An error if any part has stopped.
    pub(crate) fn check(&mut self) -> anyhow::Result<()> {
        self.processes.iter_mut().chain([&mut self.api_server]).try_for_each(Process::check)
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

    pub(crate) fn token_of(&self, user: &str) -> std::io::Result<String> {
        fs::read_to_string(self.path(&format!("{user}.token")))
    }

    pub fn kubeconfig(&self, name: &str, token: &str) -> std::io::Result<PathBuf> {
        write_kubeconfig(self.folder(), self.server, name, token)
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

fn write_kubeconfig(folder: &Path, server: SocketAddr, name: &str, token: &str) -> std::io::Result<PathBuf> {
    let config = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "test", "cluster": {"server": format!("https://{server}"), "certificate-authority": folder.join("server.crt")}}],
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
