//! How commands find the cluster, and nhiguard in it.

use std::path::PathBuf;

use anyhow::{Context, bail, ensure};
use hyper_util::rt::TokioIo;
use k8s_openapi::api::core::v1::{ConfigMap, Pod};
use kube::Api;
use nhiguard_engine::names;
use nhiguard_investigate::{Detail, Snapshot, Wanted};
use nhiguard_proto::SnapshotRequest;
use nhiguard_proto::query_client::QueryClient;
use nhiguard_runtime::objects::{CA, OPERATOR_SERVICE, QUERY_PORT};
use tonic::transport::Channel;

const ONE_CONTEXT: &str = "this command works on one cluster: give --context and --query once";

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Cluster")]
pub struct Connection {
    /// The kubeconfig to use, in place of KUBECONFIG or ~/.kube/config
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context to use. Repeat it for status, incidents, findings, readiness and ui
    #[arg(long, value_name = "NAME")]
    context: Vec<String>,
}

#[derive(Clone, clap::Args)]
pub struct Installation {
    #[command(flatten)]
    pub connection: Connection,
    /// The namespace that nhiguard is installed in
    #[arg(long, value_name = "NAME", env = "NHIGUARD_NAMESPACE", default_value = "nhiguard")]
    pub nhiguard_namespace: String,
}

/// The way to the operator's `Query` service.
#[derive(Clone, clap::Args)]
pub struct Operator {
    #[command(flatten)]
    pub installation: Installation,
    /// The operator's Query service, if you forward its port yourself. Give one for each --context
    #[arg(long, value_name = "HOST:PORT", env = "NHIGUARD_QUERY")]
    query: Vec<String>,
}

impl Connection {
    pub async fn client(&self) -> anyhow::Result<kube::Client> {
        ensure!(self.context.len() < 2, ONE_CONTEXT);
        Ok(nhiguard_runtime::connect(self.kubeconfig.as_deref(), self.context.first().cloned()).await?)
    }
}

impl Operator {
    /// One for each context, with its name if there are several.
    pub fn split(&self) -> anyhow::Result<Vec<(Option<String>, Self)>> {
        let contexts = &self.installation.connection.context;
        if contexts.len() < 2 {
            return Ok(vec![(None, self.clone())]);
        }
        ensure!([0, contexts.len()].contains(&self.query.len()), "give one --query for each --context, or none");
        let one = |(index, name): (usize, &String)| {
            let mut one = Self { query: self.query.get(index).cloned().into_iter().collect(), ..self.clone() };
            one.installation.connection.context = vec![name.clone()];
            (Some(name.clone()), one)
        };
        Ok(contexts.iter().enumerate().map(one).collect())
    }

    pub async fn snapshot(&self, wanted: Wanted) -> anyhow::Result<Snapshot> {
        let request = SnapshotRequest {
            user: wanted.user.unwrap_or_default(),
            activity: wanted.activity != Detail::None,
            brief: wanted.activity == Detail::Brief,
            pods: wanted.pods,
        };
        let mut pieces = self.query().await?.snapshot(request).await?.into_inner();
        let mut compressed = Vec::new();
        while let Some(piece) = pieces.message().await? {
            compressed.extend(piece.bytes);
        }
        serde_json::from_slice(&zstd::decode_all(&compressed[..])?)
            .context("cannot read the operator's answer: is it of another release?")
    }

    pub async fn query(&self) -> anyhow::Result<QueryClient<Channel>> {
        self.channel().await.map(QueryClient::new)
    }

    /// By default through a port-forward that needs no local port.
    pub async fn channel(&self) -> anyhow::Result<Channel> {
        ensure!(self.query.len() < 2 && self.installation.connection.context.len() < 2, ONE_CONTEXT);
        if let Some(address) = self.query.first() {
            return Channel::from_shared(format!("http://{address}"))?
                .connect()
                .await
                .with_context(|| format!("cannot reach {address}"));
        }
        let (namespace, pod) = (&self.installation.nhiguard_namespace, format!("{OPERATOR_SERVICE}-0"));
        let context = || {
            format!(
                "cannot port-forward to the operator, pod {namespace}/{pod}. Is it running there, and may you? To work on log files, pass --log"
            )
        };
        let mut forwarder = Api::<Pod>::namespaced(self.installation.connection.client().await?, namespace)
            .portforward(&pod, &[QUERY_PORT])
            .await
            .with_context(context)?;
        let mut stream = forwarder.take_stream(QUERY_PORT);
        let connect = tower::service_fn(move |_| {
            std::future::ready(stream.take().map(TokioIo::new).ok_or("the port-forward has closed"))
        });
        Channel::from_static("http://operator").connect_with_connector(connect).await.with_context(context)
    }
}

impl Installation {
    /// The ConfigMaps of nhiguard's namespace, once it is certain that nhiguard is there.
    pub async fn config_maps(&self) -> anyhow::Result<Api<ConfigMap>> {
        let namespace = &self.nhiguard_namespace;
        let maps: Api<ConfigMap> = Api::namespaced(self.connection.client().await?, namespace);
        if maps.get_opt(CA).await.context("cannot reach the cluster")?.is_none() {
            bail!(
                "nhiguard is not in the namespace {namespace} (it has no ConfigMap {CA}): name the right one with --nhiguard-namespace"
            );
        }
        Ok(maps)
    }
}

/// A service account, named on the command line.
#[derive(Clone)]
pub struct Account {
    pub namespace: String,
    pub name: String,
}

impl std::str::FromStr for Account {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (namespace, name) =
            names::parse_account(text).ok_or("write it as NAMESPACE/NAME or system:serviceaccount:NAMESPACE:NAME")?;
        Ok(Self { namespace: namespace.to_owned(), name: name.to_owned() })
    }
}

impl std::fmt::Display for Account {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}
