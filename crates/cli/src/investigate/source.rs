//! Where an investigation's snapshot and objects come from: log files, or the cluster.

use std::path::PathBuf;

use anyhow::bail;
use nhiguard_investigate::{Cluster, Detail, Snapshot, Wanted};

use super::listing::{self, Kind};
use crate::cluster::Operator;
use crate::logs::offline::{self, Inputs};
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

    pub async fn all(&self) -> anyhow::Result<(Snapshot, Cluster)> {
        self.load(Wanted::ALL, &[Kind::Accounts, Kind::Rbac, Kind::TokenSecrets]).await
    }

    /// With what tells whether an account has a long-lived token.
    pub async fn with_tokens(&self) -> anyhow::Result<(Snapshot, Cluster)> {
        self.load(Wanted::about(None, Detail::Brief), &[Kind::Accounts, Kind::TokenSecrets]).await
    }

    /// With the pods, and the disruption budgets of one namespace or with none of all.
    pub async fn with_workloads(&self, namespace: Option<&str>) -> anyhow::Result<(Snapshot, Cluster)> {
        anyhow::ensure!(namespace.is_none_or(nhiguard_engine::names::is_name), "that is not the name of a namespace");
        self.load(Wanted { pods: true, ..Wanted::default() }, &[Kind::AccountsAndBudgets(namespace)]).await
    }

    /// None offline.
    pub async fn client(&self) -> anyhow::Result<Option<kube::Client>> {
        Ok(if self.is_live() { Some(self.operator.installation.connection.client().await?) } else { None })
    }

    /// For a question that only RBAC can answer: everything, or one identity and RBAC alone.
    pub async fn with_rbac(&self, only: Option<&str>) -> anyhow::Result<(Snapshot, Cluster)> {
        let (wanted, kinds): (_, &[_]) = match only {
            Some(_) => (Wanted::about(only, Detail::Full), &[Kind::Rbac, Kind::TokenSecrets]),
            None => {
                (Wanted { activity: Detail::Brief, ..Wanted::ALL }, &[Kind::Accounts, Kind::Rbac, Kind::TokenSecrets])
            }
        };
        let (snapshot, cluster) = self.load(wanted, kinds).await?;
        if cluster.rbac.is_empty() {
            eprintln!(
                "warning: no RBAC objects, so only what the log shows is known. Offline, pass --objects with the output of\n  {}",
                offline::DUMP_COMMAND
            );
        }
        Ok((snapshot, cluster))
    }

    async fn load(&self, wanted: Wanted, kinds: &[Kind<'_>]) -> anyhow::Result<(Snapshot, Cluster)> {
        if !self.is_live() {
            return Ok(offline::replay(&self.log, &self.inputs, true)?.into_snapshot(&wanted));
        } else if self.inputs.are_given() {
            bail!("--objects and --config go with --log. Without --log, the cluster is asked");
        }
        let (mut snapshot, mut cluster) = tokio::try_join!(self.operator.snapshot(wanted), async {
            Ok(match kinds {
                [] => Cluster::default(),
                _ => {
                    Cluster::new(listing::objects(&self.operator.installation.connection.client().await?, kinds).await?)
                }
            })
        })?;
        cluster.take_pods(&mut snapshot);
        Ok((snapshot, cluster))
    }
}
