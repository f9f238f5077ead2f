//! A node with a real kubelet and containerd. It needs what `tests/on-a-node.sh` sets up.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::ensure;
use serde_json::json;

use crate::cluster::Shape;
use crate::process::{Process, built, run, tool};
use crate::{Cluster, repository, until};

const ADDRESS: &str = "10.99.0.1";
const SOCKET: &str = "/run/containerd/containerd.sock";
const PAUSE: &str = "localhost/pause:1";

impl Cluster {
    /// A control plane that logs where kubeadm's does, and one node with the images of nhiguard and of the workload.
    pub async fn start_with_node() -> anyhow::Result<Self> {
        ensure!(std::env::var_os("NODE_STATE").is_some(), "run this through `make test-cluster`");
        let mut cluster =
            Self::start_shaped(Shape { address: ADDRESS, audit_log: Some("/var/log/kubernetes/audit/audit.log") })
                .await?;
        cluster.start_controllers("*")?;
        let folder = cluster.folder().to_owned();
        let file = |name: &str, text: String| {
            fs::write(folder.join(name), text).map(|()| folder.join(name).display().to_string())
        };
        let as_admin = format!("--kubeconfig={}", cluster.path("admin.conf").display());

        let bridge = json!({"type": "bridge", "bridge": "pods", "isDefaultGateway": true, "hairpinMode": true, "ipam": {"type": "host-local", "subnet": "10.244.0.0/24"}});
        fs::create_dir(folder.join("cni"))?;
        file("cni/pods.conflist", json!({"cniVersion": "1.0.0", "name": "pods", "plugins": [bridge]}).to_string())?;
        let runtime = format!(
            "version = 2
plugins.'io.containerd.internal.v1.opt'.path = '{0}/opt'
[plugins.'io.containerd.grpc.v1.cri']
sandbox_image = '{PAUSE}'
restrict_oom_score_adj = true
cni = {{ bin_dir = '/usr/lib/cni', conf_dir = '{0}/cni' }}",
            folder.display()
        );
        cluster.start_part("containerd", &[format!("--config={}", file("containerd.toml", runtime)?)])?;
        cluster.start_part(
            "kube-scheduler",
            &[as_admin.clone(), "--leader-elect=false".into(), "--secure-port=0".into()],
        )?;
        let proxy = [
            "--hostname-override=node-1",
            "--cluster-cidr=10.244.0.0/24",
            "--conntrack-max-per-core=0",
            "--oom-score-adj=0",
            &as_admin,
        ];
        cluster.start_part("kube-proxy", &proxy.map(str::to_owned))?;

        let entry = |arguments: &str| {
            file("Containerfile", format!("FROM scratch\nCOPY . /\nENTRYPOINT [\"/workload\"{arguments}]"))
        };
        load(&folder, "workload", &entry(", \"pause\"")?, PAUSE).await?;
        load(&folder, "workload", &entry("")?, "docker.io/library/shop-app:1.4.0").await?;
        load(&folder, "nhiguard", "deploy/Containerfile", concat!("localhost/nhiguard:", env!("CARGO_PKG_VERSION")))
            .await?;

        let kubelet = json!({
            "apiVersion": "kubelet.config.k8s.io/v1beta1",
            "kind": "KubeletConfiguration",
            "containerRuntimeEndpoint": format!("unix://{SOCKET}"),
            "volumePluginDir": folder.join("flex"),
            "cgroupRoot": "/nhiguard-test",
            "failCgroupV1": false,
            "failSwapOn": false,
            "oomScoreAdj": 0,
            "resolvConf": "",
            // For port-forwards. Our API server has no client certificate, and nothing else is on this network.
            "authentication": {"anonymous": {"enabled": true}},
            "authorization": {"mode": "AlwaysAllow"},
            // Nothing could be pulled again, and the disk is not ours.
            "imageGCHighThresholdPercent": 100,
            "evictionHard": {"memory.available": "100Mi"},
        });
        let config = format!("--config={}", file("kubelet.json", kubelet.to_string())?);
        let identity =
            format!("--kubeconfig={}", cluster.kubeconfig("kubelet", &cluster.token_of("kubelet")?)?.display());
        cluster.start_part(
            "kubelet",
            &[config, identity, "--hostname-override=node-1".into(), format!("--node-ip={ADDRESS}")],
        )?;
        until("the node", async || {
            cluster.check()?;
            cluster.kubectl("wait node/node-1 --for condition=Ready --timeout 2s").await.map(Some)
        })
        .await?;
        cluster.kubectl("label node/node-1 node-role.kubernetes.io/control-plane=").await?;
        Ok(cluster)
    }

    fn start_part(&mut self, program: &str, arguments: &[String]) -> anyhow::Result<()> {
        let mut command = tool(program);
        command.args(arguments);
        self.processes.insert(0, Process::start(command, self.folder(), program)?);
        Ok(())
    }
}

/// Builds an image of one of this build's binaries, and hands it to containerd.
async fn load(folder: &Path, binary: &str, containerfile: &str, tag: &str) -> anyhow::Result<()> {
    let archive = folder.join("image.tar");
    _ = fs::remove_file(&archive);
    let mut make = Command::new("make");
    make.current_dir(repository()).env("BUILDAH_ISOLATION", "chroot").args([
        "image".to_owned(),
        "BUILDER=buildah --storage-driver=vfs".to_owned(),
        format!("BINARY={}", built(binary).display()),
        format!("CONTAINERFILE={containerfile}"),
        format!("TARGET={}", folder.display()),
        format!("IMAGE=docker-archive:{}:{tag}", archive.display()),
    ]);
    run(make, "").await?;
    until("containerd", async || {
        let mut import = tool("ctr");
        import.args(["--address", SOCKET, "--namespace=k8s.io", "images", "import"]).arg(&archive);
        run(import, "").await.map(|_| Some(()))
    })
    .await
}
