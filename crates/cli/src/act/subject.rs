//! What a command acts on: an account, or the id of an incident or a finding.

use anyhow::{Context, ensure};
use kube::Api;
use kube::api::ListParams;
use nhiguard_crds::{NHIProfile, Suspect};
use nhiguard_engine::Decision;
use nhiguard_investigate::incident::is_id;
use nhiguard_runtime::refusal;

use crate::cluster::{Account, Connection};

pub struct Target {
    pub account: Account,
    pub credential: Option<String>,
    pub reason: Option<String>,
    pub connection: Connection,
}

#[derive(Clone)]
pub enum Subject {
    Account(Account),
    Id(String),
}

impl std::str::FromStr for Subject {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let account = || text.parse().map_err(|_| "write NAMESPACE/NAME, its username, or the id of an incident");
        Ok(if is_id(text) { Self::Id(text.to_owned()) } else { Self::Account(account()?) })
    }
}

#[derive(clap::Args)]
pub struct Named {
    /// A service account, as NAMESPACE/NAME or its username; or the id of an incident or a finding
    #[arg(value_name = "ACCOUNT|ID")]
    pub subject: Subject,
    /// Only this credential: as status.suspects names it, or its pod's name, credential id or finding id
    #[arg(long, visible_alias = "finding")]
    pub credential: Option<String>,
    /// Why, for whoever reads the incident later
    #[arg(long)]
    pub reason: Option<String>,
    #[command(flatten)]
    pub connection: Connection,
}

pub fn is_of(suspect: &Suspect, id: &str) -> bool {
    suspect.finding == id || suspect.incident.as_deref() == Some(id)
}

/// The profiles of the cluster or, for someone who may not list them all, of their context's namespace.
pub async fn profiles(client: &kube::Client) -> anyhow::Result<Vec<(Account, NHIProfile)>> {
    let listed = match Api::<NHIProfile>::all(client.clone()).list(&ListParams::default()).await {
        Err(error) if refusal(&error) == Some(403) => {
            Api::default_namespaced(client.clone()).list(&ListParams::default()).await
        }
        listed => listed,
    };
    let named = |it: NHIProfile| {
        Some((Account { namespace: it.metadata.namespace.clone()?, name: it.metadata.name.clone()? }, it))
    };
    Ok(listed.context("cannot list the profiles")?.into_iter().filter_map(named).collect())
}

/// The credentials and verdicts of a profile that `id` names.
pub fn named_in(profile: &NHIProfile, id: &str) -> Vec<String> {
    let Some(status) = &profile.status else { return Vec::new() };
    let suspects = status.suspects.iter().filter(|suspect| is_of(suspect, id)).map(|it| it.credential.clone());
    suspects.chain(status.verdicts.iter().map(|it| it.finding.clone()).filter(|finding| finding == id)).collect()
}

impl Named {
    /// One for an account, and one for each credential of an id. Status tells, so it works with the operator down.
    pub async fn targets(&self) -> anyhow::Result<Vec<Target>> {
        let target = |account, credential| Target {
            account,
            credential,
            reason: self.reason.clone(),
            connection: self.connection.clone(),
        };
        let id = match &self.subject {
            Subject::Account(account) => return Ok(vec![target(account.clone(), self.credential.clone())]),
            Subject::Id(id) => id,
        };
        ensure!(self.credential.is_none(), "--credential goes with an account, as NAMESPACE/NAME");
        let profiles = profiles(&self.connection.client().await?).await?;
        // Replicas that shared an ALERT with a stolen token are not meant along with it.
        let was_blocked = |suspect: &Suspect| suspect.decision == Decision::Block || suspect.outcome.is_some();
        let all = profiles.iter().flat_map(|(_, profile)| &profile.status).flat_map(|status| &status.suspects);
        let (blocked, others): (Vec<_>, Vec<_>) = all.filter(|it| is_of(it, id)).partition(|it| was_blocked(it));
        let is_meant = |name: &String| blocked.is_empty() || others.iter().all(|other| other.credential != *name);
        let mut targets = Vec::new();
        for (account, profile) in &profiles {
            let meant = named_in(profile, id).into_iter().filter(is_meant);
            targets.extend(meant.map(|credential| target(account.clone(), Some(credential))));
        }
        ensure!(
            !targets.is_empty(),
            "no profile has a suspect of {id} now: `nhiguard explain {id}` tells what became of it"
        );
        Ok(targets)
    }
}
