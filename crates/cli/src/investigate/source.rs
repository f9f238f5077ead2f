//! Where an investigation's snapshot and objects come from: log files, or the cluster.

use std::path::PathBuf;

use anyhow::{Context, bail};
use k8s_openapi::api::core::v1::Secret;
use kube::Api;
use kube::api::ListParams;
use nhiguard_audit::objects::{Objects, TOKEN_SECRET};
use nhiguard_investigate::{Cluster, Snapshot, Wanted};
use nhiguard_runtime::{chain, refusal};

use crate::cluster::Operator;
use crate::offline::{self, Inputs};
use crate::output::Format;

#[derive(Clone, clap::Args)]
pub struct Source {
    /// How to print
    #[arg(short, long, value_enum, default_value_t)]
    pub output: Format,
    #[command(flatten)]
    origin: Origin,
}

impl std::ops::Deref for Source {
    type Target = Origin;

    fn deref(&self) -> &Origin {
        &self.origin
    }
}

#[derive(Clone, clap::Args)]
pub struct Origin {
    /// Work offline on these audit logs: files, folders, or - for standard input
    #[arg(long, value_name = "PATH")]
    log: Vec<PathBuf>,
    #[command(flatten)]
    pub inputs: Inputs,
    #[command(flatten)]
    operator: Operator,
}

const COLLECTIONS: [&str; 6] = [
    "/api/v1/serviceaccounts",
    "/api/v1/pods",
    "/apis/rbac.authorization.k8s.io/v1/roles",
    "/apis/rbac.authorization.k8s.io/v1/clusterroles",
    "/apis/rbac.authorization.k8s.io/v1/rolebindings",
    "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings",
];

impl Origin {
    pub fn is_live(&self) -> bool {
        self.log.is_empty()
    }

    /// One for each context, with its name if there are several.
    pub(super) fn split(&self) -> anyhow::Result<Vec<(Option<String>, Self)>> {
        let each = self.operator.split()?;
        anyhow::ensure!(self.is_live() || each.len() == 1, "--log reads the logs of one cluster, and asks no context");
        Ok(each.into_iter().map(|(name, operator)| (name, Self { operator, ..self.clone() })).collect())
    }

    /// The snapshot alone, which needs no right to list objects.
    pub async fn snapshot(&self, wanted: Wanted) -> anyhow::Result<Snapshot> {
        Ok(self.load(wanted, &[]).await?.0)
    }

    /// Everything.
    pub async fn all(&self) -> anyhow::Result<(Snapshot, Cluster)> {
        self.load(Wanted { user: None, activity: true }, &COLLECTIONS).await
    }

    /// The snapshot with the pods and disruption budgets of one namespace, or with none of all.
    pub async fn with_workloads(&self, namespace: Option<&str>) -> anyhow::Result<(Snapshot, Cluster)> {
        anyhow::ensure!(namespace.is_none_or(nhiguard_engine::names::is_name), "that is not the name of a namespace");
        let place = namespace.map(|namespace| format!("/namespaces/{namespace}")).unwrap_or_default();
        let paths = [("/api/v1", "serviceaccounts"), ("/api/v1", "pods"), ("/apis/policy/v1", "poddisruptionbudgets")];
        let paths = paths.map(|(root, plural)| format!("{root}{place}/{plural}"));
        self.load(Wanted::default(), &paths.each_ref().map(String::as_str)).await
    }

    /// None offline.
    pub async fn client(&self) -> anyhow::Result<Option<kube::Client>> {
        Ok(if self.is_live() { Some(self.operator.installation.connection.client().await?) } else { None })
    }

    /// For a question that only RBAC can answer: everything, or one identity and RBAC alone.
    pub async fn with_rbac(&self, only: Option<&str>) -> anyhow::Result<(Snapshot, Cluster)> {
        let collections = COLLECTIONS.into_iter().filter(|path| only.is_none() || path.contains("rbac"));
        let wanted = Wanted { user: only.map(str::to_owned), activity: true };
        let (snapshot, cluster) = self.load(wanted, &collections.collect::<Vec<_>>()).await?;
        if cluster.rbac.is_empty() {
            eprintln!(
                "warning: no RBAC objects, so only what the log shows is known. Offline, pass --objects with the output of\n  {}",
                offline::DUMP_COMMAND
            );
        }
        Ok((snapshot, cluster))
    }

    async fn load(&self, wanted: Wanted, collections: &[&str]) -> anyhow::Result<(Snapshot, Cluster)> {
        if !self.is_live() {
            return Ok(offline::replay(&self.log, &self.inputs, true)?.into_snapshot(&wanted));
        } else if self.inputs.are_given() {
            bail!("--objects and --config go with --log. Without --log, the cluster is asked");
        }
        tokio::try_join!(self.operator.snapshot(wanted), async {
            let client = self.operator.installation.connection.client();
            Ok(Cluster::new(if collections.is_empty() {
                Objects::default()
            } else {
                list(&client.await?, collections).await?
            }))
        })
    }
}

async fn list(client: &kube::Client, collections: &[&str]) -> anyhow::Result<Objects> {
    #[derive(serde::Deserialize)]
    struct Page {
        metadata: kube::core::ListMeta,
    }
    let mut objects = Objects::default();
    for &path in collections {
        let mut params = ListParams::default().limit(2000);
        loop {
            let page = client
                .request_text(kube::core::Request::new(path).list(&params)?)
                .await
                .with_context(|| format!("cannot list {path}"))?;
            objects.add_text(&page).map_err(anyhow::Error::msg)?;
            params.continue_token =
                serde_json::from_str::<Page>(&page)?.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                break;
            }
        }
    }
    if !collections.iter().any(|path| path.contains("rbac")) {
        return Ok(objects);
    }
    // Metadata only: no token reaches this machine.
    match Api::<Secret>::all(client.clone())
        .list_metadata(&ListParams::default().fields(&format!("type={TOKEN_SECRET}")))
        .await
    {
        Ok(secrets) => objects.token_secrets.extend(secrets.into_iter().map(|secret| secret.metadata)),
        Err(error) if refusal(&error) == Some(403) => {
            eprintln!("warning: legacy token Secrets are left out: {}", chain(&error))
        }
        Err(error) => return Err(error.into()),
    }
    Ok(objects)
}
