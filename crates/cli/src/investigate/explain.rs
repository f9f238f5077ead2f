//! `explain`: the story of an incident, or of an account.

use nhiguard_engine::text::{count, word};
use nhiguard_engine::{Decision, Suspect, names};
use nhiguard_investigate::incident::{self, Moment, Step, Story};
use nhiguard_investigate::{Account, Detail, Snapshot, Wanted};
use serde_json::json;

use super::sections::{print, section};
use super::{Origin, known, tenant, username};
use crate::output::{self, argument};

/// Of a longer timeline, a table shows the first and the last calls.
const CALLS_SHOWN: usize = 40;

#[derive(clap::Args)]
pub struct Args {
    /// The id of an incident or a finding; NAMESPACE/NAME; or any username
    #[arg(value_name = "ID|ACCOUNT", value_parser = username)]
    subject: String,
    /// How to print. markdown gives a write-up of each incident
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
    #[command(flatten)]
    origin: Origin,
}

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
enum Format {
    #[default]
    Table,
    Json,
    Markdown,
}

pub async fn run(Args { subject, output, origin }: &Args) -> anyhow::Result<()> {
    let snapshot = match origin.snapshot(Wanted::about(Some(subject), Detail::Full)).await {
        Err(error) if origin.is_live() && *output != Format::Markdown => {
            return tenant::explain(origin, subject, *output == Format::Json, error).await;
        }
        other => other?,
    };
    known(&snapshot, subject)?;
    let stories: Vec<_> = snapshot.incidents.iter().map(|incident| Story::of(&snapshot, incident)).collect();
    let lines = match (output, snapshot.accounts.get(subject)) {
        (Format::Markdown, _) => {
            anyhow::ensure!(!stories.is_empty(), "it has no incident to write up");
            return Ok(output::print(&stories.iter().map(Story::markdown).collect::<Vec<_>>().join("\n\n"))?);
        }
        (Format::Json, None) => return output::print_json(&stories.first()),
        (Format::Json, Some(account)) => {
            let steps = stories.iter().filter(|story| !story.incident.is_closed()).flat_map(|story| &story.next);
            let own = next(subject);
            let next: Vec<_> = steps.chain(&own).map(step).collect();
            let timeline = incident::timeline_of_account(&snapshot, subject);
            return output::print_json(
                &json!({"name": subject, "account": account, "incidents": stories, "timeline": timeline, "next": next}),
            );
        }
        (Format::Table, None) => stories.iter().flat_map(tell).collect(),
        (Format::Table, Some(account)) => tell_account(&snapshot, subject, account, &stories),
    };
    print(&lines)
}

fn step(step: &Step) -> String {
    format!("{}  # {}", step.command, step.why)
}

fn tell(story: &Story<'_>) -> Vec<String> {
    let incident = story.incident;
    let head =
        format!("Incident {}: {}, {} since {}", incident.id, word(incident.state), incident.decision, incident.opened);
    let facts = story.facts.iter().map(|(label, value)| format!("{:8}{value}", format!("{label}:")));
    let chores = story.chores.iter().flat_map(|chore| {
        [format!("{:?} {}", chore.task, chore.what)]
            .into_iter()
            .chain(chore.command.iter().map(|it| format!("    {it}")))
    });
    [
        vec![head, story.headline.clone()],
        section(&format!("Outcome: {}", story.outcome), facts),
        section("Why", story.reasons.iter().map(|reason| format!("- {reason}"))),
        section(
            if incident.decision == Decision::Block { "To rotate and remove" } else { "If it was not the owner" },
            chores,
        ),
        section("Unknown", story.unknown.clone()),
        section("Timeline", timeline(&story.timeline)),
        section("Next", story.next.iter().map(step)),
    ]
    .concat()
}

fn timeline(moments: &[Moment]) -> Vec<String> {
    let (calls, mut number) = (moments.iter().filter(|moment| moment.kind == "call").count(), 0);
    let line = |moment: &Moment| {
        number += usize::from(moment.kind == "call");
        if moment.kind == "call" && number > CALLS_SHOWN / 2 && number + CALLS_SHOWN / 2 <= calls {
            let left_out = format!("... {} more, which -o markdown and -o json have", calls - CALLS_SHOWN);
            return (number == CALLS_SHOWN / 2 + 1).then_some(left_out);
        }
        let id = if moment.audit_id.is_empty() { String::new() } else { format!("  [{}]", moment.audit_id) };
        Some(format!("{}  {}{id}", moment.time, moment.what))
    };
    moments.iter().filter_map(line).collect()
}

fn tell_account(snapshot: &Snapshot, user: &str, account: &Account, stories: &[Story<'_>]) -> Vec<String> {
    let owners = match &account.owners[..] {
        [] => "no owners".to_owned(),
        owners => format!("owned by {}", owners.join(", ")),
    };
    let (decision, phase, calls) = (account.decision, word(account.phase), count(account.events, "call"));
    let mut lines =
        vec![format!("{}: {decision}, trust {:.2}, {phase}, {calls}, {owners}", names::short(user), account.trust)];
    let (closed, open): (Vec<_>, Vec<_>) = stories.iter().partition(|story| story.incident.is_closed());
    if !open.iter().flat_map(|story| &story.reasons).any(|reason| reason.ends_with(&account.usual)) {
        lines.push(format!("Usual: {}.", account.usual));
    }
    let mut shares: Vec<_> = account.suspects.iter().take(1).flat_map(|suspect| &suspect.shares).collect();
    shares.sort_by(|a, b| b.1.total_cmp(a.1));
    let shares: Vec<_> = shares.iter().map(|(layer, share)| format!("{} {share:+.1}", word(layer))).collect();
    lines.extend((!shares.is_empty()).then(|| format!("Evidence by layer: {}", shares.join(", "))));
    open.iter().for_each(|story| lines.extend([String::new()].into_iter().chain(tell(story))));
    // In a flood, a suspect may have no finding, and so no incident.
    let is_told = |id: &str| open.iter().any(|story| story.incident.has_finding(id));
    lines.extend(account.suspects.iter().filter(|suspect| !is_told(&suspect.finding)).flat_map(describe));
    let verdicts = account.verdicts.iter().filter(|verdict| !is_told(&verdict.finding));
    lines.extend(section("Verdicts", verdicts.map(|it| format!("{}  {}  {}", it.since, it.finding, it.reason))));
    let past = closed.iter().map(|it| format!("{}  {}  {}", it.incident.opened, it.incident.id, it.headline));
    lines.extend(section("Closed incidents", past));
    if open.is_empty() {
        lines.extend(section("Timeline", timeline(&incident::timeline_of_account(snapshot, user))));
        lines.extend(section("Next", next(user).iter().map(step)));
    }
    lines
}

fn describe(suspect: &Suspect) -> Vec<String> {
    let pod = suspect.pod.as_ref().map(|pod| format!(", pod {pod}")).unwrap_or_default();
    let body = [format!("Credential: {}{pod}", suspect.credential)]
        .into_iter()
        .chain(suspect.reasons.iter().map(|reason| format!("- {reason}")))
        .chain(suspect.action.map(|action| format!("Action: {action:?}")))
        .chain(suspect.ended.map(|ended| format!("The credential ended at {ended}.")));
    section(&format!("{} since {}: {}", suspect.decision, suspect.since, suspect.kind.title()), body)
}

fn next(user: &str) -> Vec<Step> {
    let name = argument(&names::short(user));
    let steps = [("blast-radius", "what a thief could reach"), ("rbac", "the rights that it really needs")];
    let steps = steps.into_iter().take(1 + usize::from(names::service_account(user).is_some()));
    steps.map(|(verb, why)| Step { command: format!("nhiguard {verb} {name}"), why }).collect()
}
