//! `nhiguard operator` and `nhiguard sidecar`.

use std::io::IsTerminal;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use nhiguard_sidecar::source::{AuditFile, Source};
use tracing_subscriber::EnvFilter;

use crate::cluster::Connection;
use crate::offline::read_config;

#[derive(clap::Args)]
pub struct Common {
    /// The configuration file
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    #[command(flatten)]
    connection: Connection,
}

#[derive(clap::Args)]
pub struct OperatorArgs {
    #[command(flatten)]
    common: Common,
    /// The folder of the store
    #[arg(long, value_name = "DIR", default_value = "/var/lib/nhiguard")]
    data: PathBuf,
    /// Where to serve Score
    #[arg(long, value_name = "ADDRESS", default_value = "0.0.0.0:9443")]
    listen: SocketAddr,
    /// Where to serve the probes
    #[arg(long, value_name = "ADDRESS", default_value = "0.0.0.0:9480")]
    health_listen: SocketAddr,
    /// Another name or address for the sidecars' certificate
    #[arg(long, value_name = "NAME")]
    sidecar_name: Vec<String>,
    /// How long a serving certificate lasts. It is renewed after a third of that
    #[arg(long, value_name = "DURATION", default_value = "180d", value_parser = humantime::parse_duration)]
    certificate_lifetime: Duration,
    /// Issue no certificates: something else, such as cert-manager, fills the two TLS Secrets
    #[arg(long)]
    external_certificates: bool,
}

#[derive(clap::Args)]
pub struct SidecarArgs {
    #[command(flatten)]
    common: Common,
    /// An audit file to follow, with its rotated forms
    #[arg(long, value_name = "FILE")]
    audit_log: Vec<PathBuf>,
    /// The node that this runs on. Positions in its files are kept under this name
    #[arg(long, env = "NODE_NAME")]
    node: String,
    /// The operator's Score service
    #[arg(long, value_name = "HOST:PORT")]
    operator: String,
    /// A token of the sidecar's account for the audience nhiguard
    #[arg(long, value_name = "FILE", default_value = "/var/run/secrets/nhiguard/token")]
    token_file: PathBuf,
    /// Where to serve Trust
    #[arg(long, value_name = "ADDRESS", default_value = "0.0.0.0:9444")]
    listen: SocketAddr,
    /// Where to serve the probes
    #[arg(long, value_name = "ADDRESS", default_value = "0.0.0.0:9481")]
    health_listen: SocketAddr,
}

fn start_logging() {
    let filter =
        EnvFilter::try_from_default_env().unwrap_or_else(|_| EnvFilter::new("warn,nhiguard=info,kube_client=off"));
    tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_target(false)
        .with_ansi(std::io::stderr().is_terminal())
        .with_writer(std::io::stderr)
        .init();
}

pub async fn operator(args: OperatorArgs) -> anyhow::Result<()> {
    start_logging();
    let options = nhiguard_operator::Options {
        config: read_config(args.common.config.as_deref())?,
        data: args.data,
        listen: args.listen,
        health_listen: args.health_listen,
        sidecar_names: args.sidecar_name,
        certificate_lifetime: (!args.external_certificates).then_some(args.certificate_lifetime),
    };
    Ok(nhiguard_operator::run(args.common.connection.client().await?, options).await?)
}

pub async fn sidecar(args: SidecarArgs) -> anyhow::Result<()> {
    start_logging();
    let files =
        args.audit_log.into_iter().map(|path| Arc::new(AuditFile { node: args.node.clone(), path }) as Arc<dyn Source>);
    let options = nhiguard_sidecar::Options {
        config: read_config(args.common.config.as_deref())?,
        sources: files.collect(),
        // Two sidecars may share a node, if only during an update.
        name: format!("{}-{:x}", args.node, nhiguard_runtime::now().0),
        operator: args.operator,
        token_file: args.token_file,
        listen: args.listen,
        health_listen: args.health_listen,
    };
    Ok(nhiguard_sidecar::run(args.common.connection.client().await?, options).await?)
}
