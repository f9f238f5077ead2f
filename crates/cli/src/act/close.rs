//! `nhiguard close`: a person says that an incident has been dealt with.

use anyhow::{Context, bail, ensure};
use kube::Api;
use nhiguard_crds::NHIProfile;
use nhiguard_engine::names::OPERATOR_ACCOUNT;
use nhiguard_engine::spec::OverrideAction;
use nhiguard_engine::{Decision, Time};
use nhiguard_investigate::{Detail, Wanted};
use serde_json::json;

use crate::act::profiles;
use crate::cluster::{Account, Operator};
use crate::investigate::{known, username};
use crate::output;

#[derive(clap::Args)]
pub struct Args {
    /// The id of an incident or of one of its findings, or an account that has one incident to close
    #[arg(value_name = "ID|ACCOUNT", value_parser = username)]
    subject: String,
    /// What was done, for whoever reads the incident later
    #[arg(long)]
    reason: String,
    /// Close it although a blocked token still works. Its block stays
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    operator: Operator,
}

pub async fn run(args: &Args) -> anyhow::Result<()> {
    let snapshot = args.operator.snapshot(Wanted::about(Some(&args.subject), Detail::None)).await?;
    known(&snapshot, &args.subject)?;
    let incident = match snapshot.incidents.iter().filter(|it| !it.is_closed()).collect::<Vec<_>>()[..] {
        [] => return Ok(output::print("Nothing is open.")?),
        [incident] => incident,
        ref several => {
            bail!("name one of its incidents: {}", several.iter().map(|it| &*it.id).collect::<Vec<_>>().join(", "))
        }
    };
    let id = &incident.id;
    let valid = incident.stolen().find(|token| token.ended.is_none() && incident.decision == Decision::Block);
    if let Some(token) = valid.filter(|_| !args.force) {
        bail!(
            "{} is {}. End it with `nhiguard revoke {id}`, lift it with `nhiguard mark benign {id}`, or pass --force",
            token.label(),
            token.fate()
        );
    }
    ensure!(!args.reason.trim().is_empty(), "--reason must say what was done");

    // A user that is no service account, or one that is gone, has no profile. The operator's own then keeps the word.
    let (installation, own) =
        (&args.operator.installation, incident.accounts.first().and_then(|user| user.parse().ok()));
    let client = installation.connection.client().await?;
    let mut account = Account { namespace: installation.nhiguard_namespace.clone(), name: OPERATOR_ACCOUNT.to_owned() };
    if let Some(own @ Account { .. }) = own
        && Api::<NHIProfile>::namespaced(client.clone(), &own.namespace).get_opt(&own.name).await?.is_some()
    {
        account = own;
    }
    let change = |profile: &NHIProfile| {
        let mut overrides =
            profiles::with_overrides(profile, OverrideAction::Close, [Some(id.clone())], Some(&args.reason));
        let entry = overrides.last_mut().context("no override")?;
        // It covers every finding that was just shown, even if this machine's clock is behind.
        entry.at = Time::from(entry.at).max(incident.latest()).timestamp();
        Ok(json!({"overrides": overrides}))
    };
    profiles::edit(&client, &account, change).await?;
    Ok(output::print(&format!("Closed incident {id}. For a write-up: nhiguard explain {id} -o markdown"))?)
}
