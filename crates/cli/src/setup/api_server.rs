//! `nhiguard api-server-files`. An API server reads these from disk and cannot resolve a Service's name.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;

use anyhow::Context;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::{Secret, Service};
use kube::Api;
use nhiguard_engine::names;
use nhiguard_engine::names::{OPERATOR_ACCOUNT, SIDECAR_ACCOUNT};
use nhiguard_runtime::objects::{self, CA, CA_KEY, SIDECAR_SERVICE, WEBHOOK_TOKEN};
use serde_json::json;

use crate::cluster::Installation;
use crate::output;

const POLICY: &str = include_str!("../../../../deploy/audit-policy.yaml");
const AUTHORIZATION: &str = include_str!("../../../../deploy/authorization.yaml");
/// Where `deploy/authorization.yaml` expects its files.
const USUAL_FOLDER: &str = "/etc/kubernetes/nhiguard";

#[derive(clap::Args)]
pub struct Args {
    /// The folder to write into
    #[arg(long, value_name = "DIR", default_value = "nhiguard")]
    out: PathBuf,
    /// Where the API server will find that folder
    #[arg(long, value_name = "DIR", default_value = USUAL_FOLDER)]
    mounted_at: String,
    /// Where the API server reaches a sidecar, such as 127.0.0.1:9445 with hostNetwork. The default is the Service's address
    #[arg(long, value_name = "HOST:PORT")]
    address: Option<String>,
    /// The oldest version among the API servers, such as 1.30. The default is that of the one that answers
    #[arg(long, value_name = "VERSION", value_parser = minor_version)]
    kubernetes_version: Option<u32>,
    #[command(flatten)]
    installation: Installation,
}

/// The 30 of `1.30` or of `v1.30.3-eks-a737599`.
fn minor_version(version: &str) -> anyhow::Result<u32> {
    let rest = version.trim_start_matches('v').strip_prefix("1.");
    let minor = rest.and_then(|rest| rest.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok());
    minor.with_context(|| format!("{version} is not a version such as 1.30"))
}

/// An API server does not start with a version of the kind, or a field, that it does not know.
fn authorization_for(minor: u32) -> String {
    let known = |line: &&str| !line.starts_with('#') && (minor >= 34 || !line.contains("cacheUnauthorizedRequests"));
    let text: String = AUTHORIZATION.split_inclusive('\n').filter(known).collect();
    if minor >= 32 { text } else { text.replace("config.k8s.io/v1\n", "config.k8s.io/v1beta1\n") }
}

pub async fn run(args: &Args) -> anyhow::Result<()> {
    let (maps, namespace) = (args.installation.config_maps().await?, &args.installation.nhiguard_namespace);
    let ca = maps
        .get(CA)
        .await?
        .data
        .and_then(|mut data| data.remove(CA_KEY))
        .context("the CA has not been published yet")?;
    let client = maps.into_client();
    let minor = match args.kubernetes_version {
        Some(minor) => minor,
        None => minor_version(&client.apiserver_version().await?.git_version)?,
    };
    let secret = Api::<Secret>::namespaced(client.clone(), namespace)
        .get(WEBHOOK_TOKEN)
        .await
        .context("cannot read the webhook token")?;
    let token = str::from_utf8(nhiguard_runtime::tls::field(&secret, "token"))?;
    let address = match &args.address {
        Some(address) => address.clone(),
        None => {
            objects::address_of(&Api::<Service>::namespaced(client, namespace).get(SIDECAR_SERVICE).await?, "webhooks")
                .context("the Service has no address")?
        }
    };
    let kubeconfig = |path: &str| {
        let server = json!({
            "server": format!("https://{address}/{path}"),
            "tls-server-name": format!("{SIDECAR_SERVICE}.{namespace}.svc"),
            "certificate-authority-data": ByteString(ca.clone().into()),
        });
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "nhiguard", "cluster": server}],
            "users": [{"name": "api-server", "user": {"token": token}}],
            "contexts": [{"name": "nhiguard", "context": {"cluster": "nhiguard", "user": "api-server"}}],
            "current-context": "nhiguard",
        });
        format!("{config:#}\n")
    };
    let own = [OPERATOR_ACCOUNT, SIDECAR_ACCOUNT].map(|account| names::username(namespace, account));
    let exempt: Vec<_> =
        own.into_iter().chain(names::control_plane().map(|account| names::username("kube-system", account))).collect();
    let authorization = authorization_for(minor)
        .replace(USUAL_FOLDER, &args.mounted_at)
        .replace("in []", &format!("in {}", json!(exempt)));

    fs::create_dir_all(&args.out).with_context(|| format!("cannot create {}", args.out.display()))?;
    let files = [
        ("audit-policy.yaml", POLICY.to_owned()),
        ("audit.kubeconfig", kubeconfig("audit")),
        ("authorization.yaml", authorization),
        ("authorization.kubeconfig", kubeconfig("authorize")),
    ];
    for (name, text) in files {
        let file = File::options().write(true).create(true).truncate(true).mode(0o600).open(args.out.join(name));
        file.and_then(|mut file| file.write_all(text.as_bytes())).with_context(|| format!("cannot write {name}"))?;
    }
    let at = &args.mounted_at;
    Ok(output::print(&format!(
        "Wrote {}, for Kubernetes 1.{minor}. The kubeconfigs hold a secret. Copy the folder to {at} on each control-plane node, and add the flags that you want.

To send audit events over the network, in place of a file:
  --audit-policy-file={at}/audit-policy.yaml
  --audit-webhook-config-file={at}/audit.kubeconfig
  --audit-webhook-batch-max-wait=1s

To refuse a blocked credential's reads, in place of --authorization-mode=Node,RBAC:
  --authorization-config={at}/authorization.yaml",
        args.out.display()
    ))?)
}
