//! `status`, `findings` and `inventory`.

use std::time::Duration;

use nhiguard_engine::text::{count, span, word};
use nhiguard_engine::{Decision, names};
use nhiguard_investigate::{Wanted, inventory};
use serde_json::json;

use super::{Source, username};
use crate::output::{self, columns};

#[derive(clap::Args)]
pub struct FindingsArgs {
    /// Only those about this account
    #[arg(value_name = "ACCOUNT", value_parser = username)]
    user: Option<String>,
    /// Only those of this last stretch of time, such as 24h
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    since: Option<Duration>,
    #[command(flatten)]
    source: Source,
}

pub async fn status(source: &Source) -> anyhow::Result<()> {
    let snapshot = source.snapshot(Wanted::default()).await?;
    let mut worrying: Vec<_> =
        snapshot.accounts.iter().filter(|(_, account)| account.decision != Decision::Allow).collect();
    worrying.sort_by_key(|(_, account)| std::cmp::Reverse(account.decision));
    let with = |decision| snapshot.accounts.values().filter(|account| account.decision == decision).count();
    let (block, alert, allow) = (with(Decision::Block), with(Decision::Alert), with(Decision::Allow));
    let rows = worrying.iter().map(|(user, account)| json!({"account": user, "decision": account.decision, "trust": account.trust, "suspects": account.suspects, "verdicts": account.verdicts}));
    output::show(
        source.output,
        &json!({"block": block, "alert": alert, "allow": allow, "accounts": rows.collect::<Vec<_>>()}),
        || {
            let rows = worrying.iter().map(|(user, account)| {
                let latest = account
                    .suspects
                    .first()
                    .map(|suspect| (suspect.kind, suspect.since))
                    .or(account.verdicts.first().map(|verdict| (verdict.kind, verdict.since)));
                let (reason, since) = latest.map_or(("declared rogue", String::new()), |(kind, since)| {
                    (kind.title(), span(snapshot.now - since) + " ago")
                });
                let action = account.suspects.first().and_then(|suspect| suspect.action).map(word).unwrap_or_default();
                [
                    names::short(user),
                    account.decision.to_string(),
                    format!("{:.2}", account.trust),
                    since,
                    action,
                    reason.to_owned(),
                ]
            });
            let next = worrying
                .first()
                .map(|(user, _)| format!(" Start with: nhiguard explain {}", output::argument(&names::short(user))));
            format!(
                "{}{block} BLOCK, {alert} ALERT, {allow} ALLOW.{}",
                columns(["ACCOUNT", "DECISION", "TRUST", "SINCE", "ACTION", "REASON"], rows),
                next.unwrap_or_default()
            )
        },
    )
}

pub async fn findings(args: &FindingsArgs) -> anyhow::Result<()> {
    let snapshot = args.source.snapshot(Wanted { user: args.user.clone(), activity: false }).await?;
    let recent = |time| args.since.is_none_or(|since| i128::from(snapshot.now - time) <= since.as_micros() as i128);
    let findings: Vec<_> = snapshot
        .findings
        .iter()
        .filter(|finding| {
            recent(finding.time) && args.user.as_ref().is_none_or(|user| finding.identities.contains(user))
        })
        .collect();
    output::show(args.source.output, &findings, || {
        let rows = findings.iter().map(|finding| {
            let accounts = finding.identities.iter().map(|user| names::short(user)).collect::<Vec<_>>().join(", ");
            [
                finding.time.to_string(),
                finding.id.clone(),
                finding.decision.to_string(),
                finding.kind.title().to_owned(),
                accounts,
            ]
        });
        format!(
            "{}{}.",
            columns(["TIME", "ID", "DECISION", "WHAT", "ACCOUNT"], rows),
            count(findings.len() as u64, "finding")
        )
    })
}

pub async fn inventory(source: &Source) -> anyhow::Result<()> {
    let (snapshot, cluster) = source.all().await?;
    let rows = inventory::rows(&snapshot, &cluster);
    output::show(source.output, &rows, || {
        let cells = rows.iter().map(|row| {
            let last = row.last_used.map_or("never".to_owned(), |last| span(snapshot.now - last) + " ago");
            [
                names::short(row.account),
                word(row.class),
                word(row.lifecycle),
                row.decision.to_string(),
                last,
                row.owners.join(", "),
                row.flags.join(", "),
            ]
        });
        let flagged = ["expired", "long-lived", "never-used", "ownerless"]
            .map(|flag| format!("{} {flag}", rows.iter().filter(|row| row.flags.contains(&flag)).count()));
        format!(
            "{}{} in all: {}.",
            columns(["ACCOUNT", "CLASS", "LIFECYCLE", "DECISION", "LAST USED", "OWNERS", "FLAGS"], cells),
            rows.len(),
            flagged.join(", ")
        )
    })
}
