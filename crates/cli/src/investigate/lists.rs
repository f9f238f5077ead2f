//! `findings` and `inventory`.

use std::collections::HashMap;
use std::time::Duration;

use nhiguard_engine::text::{count, span, word};
use nhiguard_engine::{Finding, names};
use nhiguard_investigate::{Detail, Snapshot, Wanted, inventory};
use serde_json::json;

use super::{Source, known, username};
use crate::output::{self, columns};

#[derive(clap::Args)]
pub struct FindingsArgs {
    /// Only those about this account, or of this incident
    #[arg(value_name = "ACCOUNT|ID", value_parser = username)]
    subject: Option<String>,
    /// Only those of this last stretch of time, such as 24h
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    since: Option<Duration>,
    #[command(flatten)]
    source: Source,
}

pub async fn findings(FindingsArgs { subject, since, source }: &FindingsArgs) -> anyhow::Result<()> {
    let wanted = &Wanted::about(subject.as_deref(), Detail::None);
    let answers = source.ask_each(|origin| async move { origin.snapshot(wanted.clone()).await }).await?;
    if let Some(text) = subject.as_ref().filter(|text| answers.each.iter().all(|(_, it)| known(it, text).is_err())) {
        return known(&answers.each[0].1, text);
    }
    let listed = |snapshot: &Snapshot| -> Vec<(Finding, String)> {
        let filed = snapshot.incidents.iter().flat_map(|it| it.findings.iter().map(move |(_, id)| (id, it)));
        let incidents: HashMap<_, _> = filed.collect();
        let is_wanted = |finding: &&Finding| {
            let is_of = |text: &String| incidents.get(&finding.id).is_some_and(|it| it.has_finding(text));
            since.is_none_or(|since| i128::from(snapshot.now - finding.time) <= since.as_micros() as i128)
                && subject.as_ref().is_none_or(|text| finding.identities.contains(text) || is_of(text))
        };
        let incident = |finding: &Finding| incidents.get(&finding.id).map(|it| it.id.clone()).unwrap_or_default();
        snapshot.findings.iter().filter(is_wanted).map(|finding| (finding.clone(), incident(finding))).collect()
    };
    let object = |(finding, incident): (Finding, String)| {
        let mut object = json!(finding);
        object["incident"] = incident.into();
        object
    };
    let objects = answers.objects(|snapshot| listed(snapshot).into_iter().map(object).collect());
    output::show(source.output, &objects, || {
        let row = |(it, incident): (Finding, String)| {
            let accounts = it.identities.iter().map(|user| names::short(user)).collect::<Vec<_>>().join(", ");
            [it.time.to_string(), it.id, incident, it.decision.to_string(), it.kind.title().to_owned(), accounts]
        };
        let header = ["TIME", "ID", "INCIDENT", "DECISION", "WHAT", "ACCOUNT"];
        let table = answers.columns(header, |snapshot| listed(snapshot).into_iter().map(row).collect());
        format!("{table}{}.", count(objects.len() as u64, "finding"))
    })?;
    answers.finish()
}

pub async fn inventory(source: &Source) -> anyhow::Result<()> {
    let (snapshot, cluster) = source.with_tokens().await?;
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
