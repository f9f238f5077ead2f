//! `nhiguard allow`: turns a refusal or a false alarm into the narrowest lasting exception.

use std::time::Duration;

use anyhow::{Context, bail, ensure};
use nhiguard_crds::{NHIProfile, Suspect};
use nhiguard_engine::scope::Scope;
use nhiguard_engine::spec::{Exception, MAX_EXCEPTIONS, OverrideAction};
use nhiguard_engine::text::printable;
use nhiguard_engine::{Sign, text};
use serde_json::json;

use crate::act::profiles;
use crate::cluster::{Account, Connection};
use crate::output;

/// A refusal reaches status through the audit log, a moment after its caller has heard of it.
const LOOKS: u32 = 20;
const LOOK_EVERY: Duration = Duration::from_millis(150);

#[derive(clap::Args)]
pub struct Args {
    /// The id of a finding or an incident, or an account as NAMESPACE/NAME for its latest finding
    #[arg(value_name = "FINDING|ACCOUNT")]
    subject: String,
    /// Allow this step to the account, with no finding to go by. It works with the operator down
    #[arg(long, value_name = "ID")]
    step: Vec<String>,
    /// With --step: only in this namespace
    #[arg(long = "in", value_name = "NAMESPACE", requires = "step")]
    namespaces: Vec<String>,
    /// Why, for whoever reads the profile later
    #[arg(long)]
    reason: Option<String>,
    /// Print the exceptions, for Git, and change nothing
    #[arg(long)]
    print: bool,
    #[command(flatten)]
    connection: Connection,
}

pub async fn run(args: &Args) -> anyhow::Result<()> {
    let client = args.connection.client().await?;
    let (account, suspects, mut wanted) = match args.subject.parse::<Account>() {
        Ok(account) if !args.step.is_empty() => {
            let scope = Scope { steps: args.step.clone(), namespaces: args.namespaces.clone(), ..Scope::default() };
            (
                account,
                Vec::new(),
                vec![Exception { reason: "allowed by hand".to_owned(), scope, ..Exception::default() }],
            )
        }
        named => {
            ensure!(args.step.is_empty(), "--step goes with an account, as NAMESPACE/NAME");
            let (account, suspects) = find(&client, named.ok(), &args.subject).await?;
            let reason = format!("{} (finding {})", suspects[0].kind.title(), suspects[0].finding);
            let wanted = suspects
                .iter()
                .flat_map(|suspect| &suspect.exceptions)
                .map(|it| Exception { reason: reason.clone(), ..it.clone() })
                .collect();
            (account, suspects, wanted)
        }
    };
    ensure!(
        !wanted.is_empty(),
        "no exception can describe this finding. `nhiguard mark benign {account}` teaches it instead"
    );
    wanted.iter_mut().for_each(|exception| exception.reason = args.reason.clone().unwrap_or(exception.reason.clone()));
    let wanted = merged(&[], &wanted);
    let shown = serde_saphyr::to_string(&json!({"exceptions": wanted}))?;
    if args.print {
        return Ok(output::print(&format!("# For spec in the NHIProfile {account}\n{}", shown.trim_end()))?);
    }
    let profile = profiles::get(&client, &account).await?;
    let change = |profile: &NHIProfile| {
        let exceptions = merged(&profile.spec.declared.exceptions, &wanted);
        ensure!(
            exceptions.len() <= MAX_EXCEPTIONS,
            "a profile holds at most {MAX_EXCEPTIONS} exceptions: merge some of {account}'s first"
        );
        let credentials = suspects.iter().map(|suspect| Some(suspect.credential.clone()));
        Ok(
            json!({"exceptions": exceptions, "overrides": profiles::with_overrides(profile, OverrideAction::Unblock, credentials, args.reason.as_deref())}),
        )
    };
    profiles::edit(&client, &account, change).await?;
    output::print(&format!("{account} may now do this:\n{}", shown.trim_end()))?;
    if let Some(manager) = other_manager(&profile) {
        eprintln!(
            "warning: {} manages this profile's exceptions, and its next sync will undo these. Commit them too",
            printable(manager, 80)
        );
    }
    Ok(())
}

/// The account and the suspects of one finding.
async fn find(client: &kube::Client, account: Option<Account>, text: &str) -> anyhow::Result<(Account, Vec<Suspect>)> {
    let suspects = |profile: NHIProfile| {
        profile.status.into_iter().flat_map(|status| status.suspects).filter(|suspect| suspect.ended_at.is_none())
    };
    let Some(account) = account else {
        let of_finding = |(account, profile)| {
            (account, suspects(profile).filter(|suspect| crate::act::subject::is_of(suspect, text)).collect::<Vec<_>>())
        };
        let mut found = profiles::suspected(client, None)
            .await?
            .into_iter()
            .map(of_finding)
            .filter(|(_, suspects)| !suspects.is_empty());
        let first = found.next().with_context(|| {
            format!("{text:?} is neither NAMESPACE/NAME nor the id of an open finding about a credential")
        })?;
        ensure!(found.next().is_none(), "this finding is about several accounts: name each, such as {}", first.0);
        return Ok(first);
    };
    for _ in 0..LOOKS {
        let mut all: Vec<_> = suspects(profiles::get(client, &account).await?).collect();
        if let Some(latest) = all.iter().max_by_key(|suspect| suspect.since).cloned() {
            // Whoever follows the advice in a refusal must not let a thief in by the way.
            if latest.signs.len() > 1 || latest.signs.contains(&Sign::Place) {
                let signs = text::list(&latest.signs.iter().map(text::word).collect::<Vec<_>>(), 0);
                bail!(
                    "its latest finding looks like theft ({signs}). Read `nhiguard explain {account}`; if it is rightful, run `nhiguard allow {}`",
                    latest.finding
                );
            }
            all.retain(|suspect| suspect.finding == latest.finding);
            return Ok((account, all));
        }
        tokio::time::sleep(LOOK_EVERY).await;
    }
    bail!("{account} has no open finding yet. To allow a step without one, add --step ID --in NAMESPACE")
}

/// `old`, and those of `new` that say something else.
fn merged(old: &[Exception], new: &[Exception]) -> Vec<Exception> {
    let mut all = old.to_vec();
    for exception in new {
        if !all.iter().any(|known| *known == Exception { reason: known.reason.clone(), ..exception.clone() }) {
            all.push(exception.clone());
        }
    }
    all
}

fn other_manager(profile: &NHIProfile) -> Option<&str> {
    let mut entries = profile
        .metadata
        .managed_fields
        .iter()
        .flatten()
        .filter(|entry| entry.manager.as_deref() != Some(profiles::MANAGER));
    entries
        .find(|entry| entry.fields_v1.as_ref().is_some_and(|fields| !fields.0["f:spec"]["f:exceptions"].is_null()))?
        .manager
        .as_deref()
}
