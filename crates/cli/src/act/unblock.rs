//! `nhiguard unblock`, for one account or for many.

use std::time::Duration;

use futures::StreamExt;
use nhiguard_crds::{NHIProfile, Suspect};
use nhiguard_engine::spec::OverrideAction;
use nhiguard_engine::text::count;
use nhiguard_engine::time::Span;
use nhiguard_engine::{Decision, Kind, Time};
use nhiguard_runtime::{chain, now};
use serde_json::json;

use crate::act::control;
use crate::act::profiles;
use crate::act::subject::{Named, Subject, Target};
use crate::cluster::Connection;
use crate::output;

const AT_ONCE: usize = 16;

#[derive(clap::Args)]
pub struct Args {
    /// A service account, as NAMESPACE/NAME or its username; or the id of an incident or a finding
    #[arg(value_name = "ACCOUNT|ID", required_unless_present = "all", conflicts_with_all = ["all", "kind", "since", "namespace"])]
    account: Option<Subject>,
    /// Only this credential: as status.suspects names it, or its pod's name, credential id or finding id
    #[arg(long, visible_alias = "finding", conflicts_with = "all")]
    credential: Option<String>,
    /// Every block that the filters leave, but those that a person made
    #[arg(long)]
    all: bool,
    /// With --all: only blocks of this kind, such as token_away_from_pod
    #[arg(long, value_parser = kind)]
    kind: Option<Kind>,
    /// With --all: only blocks of this last stretch of time, such as 30m
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    since: Option<Duration>,
    /// With --all: only the accounts of this namespace
    #[arg(short, long)]
    namespace: Option<String>,
    /// Why, for whoever reads the profile later
    #[arg(long)]
    reason: Option<String>,
    #[command(flatten)]
    connection: Connection,
}

fn kind(text: &str) -> serde_json::Result<Kind> {
    serde_json::from_value(text.into())
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let Some(subject) = args.account else { return all(&args).await };
    let named = Named { subject, credential: args.credential, reason: args.reason, connection: args.connection };
    for target in named.targets().await? {
        one(&target).await?;
    }
    Ok(())
}

async fn one(target: &Target) -> anyhow::Result<()> {
    let profile = control::add_override(target, OverrideAction::Unblock).await?;
    let entry = profile.spec.overrides.last();
    let suspects = profile.status.iter().flat_map(|status| &status.suspects);
    let lifted = suspects.filter(|suspect| entry.is_some_and(|entry| entry.covers(&suspect.credential))).count();
    output::print(&format!(
        "{}: cleared {} and the evidence so far.",
        target.account,
        count(lifted as u64, "suspect credential")
    ))?;
    if profile.status.is_some_and(|status| status.settings.rogue) {
        eprintln!("warning: the account is declared rogue, so its next call blocks it again. Remove `rogue` too");
    }
    Ok(())
}

impl Args {
    fn is_wanted(&self, suspect: &Suspect) -> bool {
        let is_recent =
            |span: Duration| now() - Time::from(suspect.since) <= Span::try_from(span.as_micros()).unwrap_or(Span::MAX);
        self.kind.map_or(suspect.kind != Kind::BlockedByPerson, |kind| kind == suspect.kind)
            && self.since.is_none_or(is_recent)
    }

    /// One override for the whole account if every block is meant, which also reaches those that status only counts.
    fn credentials(&self, profile: &NHIProfile) -> Vec<Option<String>> {
        let blocks = profile
            .status
            .iter()
            .flat_map(|status| &status.suspects)
            .filter(|suspect| suspect.decision == Decision::Block);
        match blocks.partition::<Vec<_>, _>(|suspect| self.is_wanted(suspect)) {
            (wanted, others) if others.is_empty() && !wanted.is_empty() => vec![None],
            (wanted, _) => wanted.into_iter().map(|suspect| Some(suspect.credential.clone())).collect(),
        }
    }
}

async fn all(args: &Args) -> anyhow::Result<()> {
    let client = args.connection.client().await?;
    let mut blocked = profiles::suspected(&client, args.namespace.as_deref()).await?;
    blocked.retain(|(_, profile)| !args.credentials(profile).is_empty());
    let lift = |profile: &NHIProfile| {
        Ok(
            json!({"overrides": profiles::with_overrides(profile, OverrideAction::Unblock, args.credentials(profile), args.reason.as_deref())}),
        )
    };
    let edits = blocked.iter().map(async |(account, _)| {
        profiles::edit(&client, account, lift).await.map_err(|error| format!("{account}: {}", chain(error.as_ref())))
    });
    let outcomes: Vec<_> = futures::stream::iter(edits).buffer_unordered(AT_ONCE).collect().await;
    let failures: Vec<_> = outcomes.into_iter().filter_map(Result::err).collect();
    output::print(&format!("Lifted the blocks of {}.", count((blocked.len() - failures.len()) as u64, "account")))?;
    anyhow::ensure!(
        failures.is_empty(),
        "{} could not be edited. The first is {}",
        count(failures.len() as u64, "profile"),
        failures[0]
    );
    Ok(())
}
