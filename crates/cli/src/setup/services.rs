//! `nhiguard operator` and `nhiguard sidecar`.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use nhiguard_runtime::telemetry::Telemetry;
use nhiguard_sidecar::source::{self, Source, Spool};

use crate::cluster::Connection;
use crate::config::{read_config, scoring_config};

#[derive(clap::Args)]
pub struct Common {
    /// The configuration file
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    #[command(flatten)]
    connection: Connection,
}

#[derive(clap::Args)]
pub struct Data {
    /// The folder of the store
    #[arg(long, value_name = "DIR", default_value = "/var/lib/nhiguard")]
    pub data: PathBuf,
}

#[derive(clap::Args)]
pub struct OperatorArgs {
    #[command(flatten)]
    common: Common,
    #[command(flatten)]
    data: Data,
    /// Where to serve Score
    #[arg(long, value_name = "ADDRESS", default_value = "0.0.0.0:9443")]
    listen: SocketAddr,
    /// Where to serve the probes
    #[arg(long, value_name = "ADDRESS", default_value = "0.0.0.0:9480")]
    health_listen: SocketAddr,
    /// The loopback port to serve Query on
    #[arg(long, value_name = "PORT", default_value_t = nhiguard_runtime::objects::QUERY_PORT)]
    query_port: u16,
    /// The memory that it may use. Beyond a share of that, it sheds what matters least
    #[arg(long, value_name = "BYTES", env = "NHIGUARD_MEMORY_LIMIT", default_value_t = 1 << 30)]
    memory_limit: u64,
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
    /// A CloudWatch log group to read, such as /aws/eks/CLUSTER/cluster
    #[cfg(feature = "cloudwatch")]
    #[arg(long, value_name = "NAME")]
    cloudwatch_group: Option<String>,
    /// A Pub/Sub subscription to read, as projects/PROJECT/subscriptions/NAME
    #[cfg(feature = "pubsub")]
    #[arg(long, value_name = "NAME")]
    pubsub_subscription: Option<String>,
    /// A Kafka topic to read
    #[cfg(feature = "kafka")]
    #[arg(long, value_name = "NAME", requires = "kafka_properties")]
    kafka_topic: Option<String>,
    /// A file of librdkafka's properties: the brokers, TLS and SASL
    #[cfg(feature = "kafka")]
    #[arg(long, value_name = "FILE", requires = "kafka_topic")]
    kafka_properties: Option<PathBuf>,
    /// The node that this runs on. Positions in its files are kept under this name
    #[arg(long, env = "NODE_NAME")]
    node: String,
    /// Take audit events at /audit, and keep them in this folder until the operator has stored them
    #[arg(long, value_name = "DIR")]
    spool: Option<PathBuf>,
    /// The spool's size. Events beyond it are dropped and counted
    #[arg(long, value_name = "MIB", default_value_t = 512, requires = "spool")]
    spool_mib: u64,
    /// The operator's Score service. The default is the address of its Service
    #[arg(long, value_name = "HOST:PORT")]
    operator: Option<String>,
    /// Where to serve the admission, authorization and audit webhooks
    #[arg(long, value_name = "ADDRESS", default_value = "0.0.0.0:9445")]
    webhook_listen: SocketAddr,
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

pub async fn operator(args: OperatorArgs) -> anyhow::Result<()> {
    let _telemetry = Telemetry::start("nhiguard-operator")?;
    let (config, pseudonyms) = scoring_config(args.common.config.as_deref())?;
    let options = nhiguard_operator::Options {
        config,
        pseudonyms,
        query_port: args.query_port,
        data: args.data.data,
        listen: args.listen,
        health_listen: args.health_listen,
        memory_limit: args.memory_limit,
        certificate_lifetime: (!args.external_certificates).then_some(args.certificate_lifetime),
    };
    Ok(nhiguard_operator::run(args.common.connection.client().await?, options).await?)
}

pub async fn sidecar(args: SidecarArgs) -> anyhow::Result<()> {
    let _telemetry = Telemetry::start("nhiguard-sidecar")?;
    let open = |folder: &PathBuf| {
        Spool::open(folder, &args.node, args.spool_mib << 20)
            .with_context(|| format!("cannot use {}", folder.display()))
    };
    let spool = args.spool.as_ref().map(open).transpose()?.map(Arc::new);
    let mut sources = Vec::<Arc<dyn Source>>::new();
    sources.extend(
        args.audit_log.into_iter().map(|path| Arc::new(source::AuditFile { node: args.node.clone(), path }) as _),
    );
    #[cfg(feature = "cloudwatch")]
    sources.extend(args.cloudwatch_group.map(|group| Arc::new(source::CloudWatch { group }) as _));
    #[cfg(feature = "pubsub")]
    sources.extend(args.pubsub_subscription.map(|name| Arc::new(source::PubSub::new(name)) as _));
    #[cfg(feature = "kafka")]
    sources.extend(
        args.kafka_topic.zip(args.kafka_properties).map(|(topic, file)| Arc::new(source::Kafka::new(topic, file)) as _),
    );
    let options = nhiguard_sidecar::Options {
        config: read_config(args.common.config.as_deref())?,
        sources,
        // Two sidecars may share a node, if only during an update.
        name: format!("{}-{:x}", args.node, nhiguard_runtime::now().0),
        operator: args.operator,
        spool,
        webhook_listen: args.webhook_listen,
        token_file: args.token_file,
        listen: args.listen,
        health_listen: args.health_listen,
    };
    Ok(nhiguard_sidecar::run(args.common.connection.client().await?, options).await?)
}
