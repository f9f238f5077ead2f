//! `status` and `incidents`.

use nhiguard_engine::text::{count, list, span, word};
use nhiguard_engine::{Decision, names};
use nhiguard_investigate::incident::{Incident, State};
use nhiguard_investigate::{Account, Snapshot, Wanted};
use serde_json::{Value, json};

use super::Source;
use super::clusters::Answers;
use crate::output::{self, argument};

#[derive(clap::Args)]
pub struct Args {
    /// With the closed ones
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    source: Source,
}

async fn ask(source: &Source) -> anyhow::Result<Answers<Snapshot>> {
    source.ask_each(|origin| async move { origin.snapshot(Wanted::default()).await }).await
}

fn object(incident: &Incident) -> Value {
    let mut object = json!(incident);
    (object["headline"], object["outcome"]) = (incident.headline().into(), incident.outcome().into());
    object
}

fn open(snapshot: &Snapshot) -> impl Iterator<Item = &Incident> {
    snapshot.incidents.iter().filter(|incident| !incident.is_closed())
}

fn summary(answers: &Answers<Snapshot>) -> String {
    let with = |state| answers.sum(|snapshot| snapshot.incidents.iter().filter(|it| it.state == state).count());
    let all = answers.each.iter().flat_map(|(name, snapshot)| open(snapshot).map(move |incident| (name, incident)));
    let next = all.min_by_key(|(_, incident)| incident.urgency()).map(|(name, incident)| {
        let context = name.as_ref().map(|name| format!(" --context {}", argument(name))).unwrap_or_default();
        format!(" Start with: nhiguard explain {}{context}", incident.id)
    });
    let (contained, closed) = (with(State::Contained), with(State::Closed));
    let open = count(with(State::Open) as u64, "open incident");
    format!("{open}, {contained} contained, {closed} closed.{}", next.unwrap_or_default())
}

pub async fn run(Args { all, source }: &Args) -> anyhow::Result<()> {
    let (answers, is_shown) = (ask(source).await?, |incident: &&Incident| *all || !incident.is_closed());
    let objects = answers.objects(|snapshot| snapshot.incidents.iter().filter(is_shown).map(object).collect());
    let rows = |snapshot: &Snapshot| {
        let row = |incident: &Incident| {
            let accounts: Vec<_> = incident.accounts.iter().take(2).map(|user| names::short(user)).collect();
            [
                incident.id.clone(),
                word(incident.state),
                incident.decision.to_string(),
                span(snapshot.now - incident.opened) + " ago",
                list(&accounts, incident.accounts.len()),
                incident.kind.title().to_owned(),
                incident.outcome(),
            ]
        };
        snapshot.incidents.iter().filter(is_shown).map(row).collect()
    };
    let header = ["INCIDENT", "STATE", "DECISION", "OPENED", "ACCOUNTS", "WHAT", "OUTCOME"];
    output::show(source.output, &objects, || answers.columns(header, rows) + &summary(&answers))?;
    answers.finish()
}

fn worrying(snapshot: &Snapshot) -> Vec<(&String, &Account)> {
    let mut worrying: Vec<_> = snapshot.accounts.iter().filter(|(_, it)| it.decision != Decision::Allow).collect();
    worrying.sort_by_key(|(_, account)| std::cmp::Reverse(account.decision));
    worrying
}

fn status_row(snapshot: &Snapshot, user: &str, account: &Account) -> [String; 7] {
    let suspect = account.suspects.first();
    let latest = suspect.map(|it| (it.kind, it.since, &it.finding));
    let latest = latest.or(account.verdicts.first().map(|it| (it.kind, it.since, &it.finding)));
    let incident = latest.and_then(|(.., id)| snapshot.incidents.iter().find(|incident| incident.has_finding(id)));
    let is_its = |token: &&nhiguard_investigate::incident::Token| {
        token.user == user && token.was_blocked && suspect.is_some_and(|it| it.credential == token.credential)
    };
    [
        names::short(user),
        account.decision.to_string(),
        format!("{:.2}", account.trust),
        latest.map(|(_, since, _)| span(snapshot.now - since) + " ago").unwrap_or_default(),
        incident.map(|incident| incident.id.clone()).unwrap_or_default(),
        latest.map_or("declared rogue", |(kind, ..)| kind.title()).to_owned(),
        incident.and_then(|it| it.tokens.iter().find(is_its)).map(|token| token.fate()).unwrap_or_default(),
    ]
}

pub async fn status(source: &Source) -> anyhow::Result<()> {
    let answers = ask(source).await?;
    let with = |decision| answers.sum(|it| it.accounts.values().filter(|account| account.decision == decision).count());
    let (block, alert, allow) = (with(Decision::Block), with(Decision::Alert), with(Decision::Allow));
    let account = |(user, it): (&String, &Account)| json!({"account": user, "decision": it.decision, "trust": it.trust, "suspects": it.suspects, "verdicts": it.verdicts});
    let accounts = answers.objects(|snapshot| worrying(snapshot).into_iter().map(account).collect());
    let incidents = answers.objects(|snapshot| open(snapshot).map(object).collect());
    let all = json!({"block": block, "alert": alert, "allow": allow, "accounts": accounts, "incidents": incidents});
    output::show(source.output, &all, || {
        let header = ["ACCOUNT", "DECISION", "TRUST", "SINCE", "INCIDENT", "REASON", "TOKEN"];
        let rows =
            |it: &Snapshot| worrying(it).into_iter().map(|(user, account)| status_row(it, user, account)).collect();
        format!("{}{block} BLOCK, {alert} ALERT, {allow} ALLOW. {}", answers.columns(header, rows), summary(&answers))
    })?;
    answers.finish()
}
