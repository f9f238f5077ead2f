//! `explain`: one account's story.

use nhiguard_engine::text::{count, printable, word};
use nhiguard_engine::{Decision, Suspect, Time, names};
use nhiguard_investigate::remedy;
use nhiguard_investigate::{Account, Snapshot, Wanted};
use serde_json::json;

use super::About;
use crate::output::{self, argument};

pub async fn run(about: &About) -> anyhow::Result<()> {
    let snapshot = about.source.snapshot(Wanted { user: Some(about.user.clone()), activity: true }).await?;
    let (user, account) = (&about.user, about.account(&snapshot)?);
    let (timeline, next) = (timeline(&snapshot, user, account), next_commands(user, account, about.source.is_live()));
    let steps: Vec<_> = timeline.iter().map(|(time, what)| json!({"time": time, "what": what})).collect();
    output::show(
        about.source.output,
        &json!({"name": user, "account": account, "timeline": steps, "next": next}),
        || {
            let owners = if account.owners.is_empty() {
                "no owners".to_owned()
            } else {
                format!("owned by {}", account.owners.join(", "))
            };
            let mut lines = vec![
                format!(
                    "{}: {}, trust {:.2}, {}, {}, {owners}",
                    names::short(user),
                    account.decision,
                    account.trust,
                    word(account.phase),
                    count(account.events, "call")
                ),
                format!("Usual: {}.", account.usual),
            ];
            lines.extend(account.suspects.iter().flat_map(describe));
            lines.extend(
                account
                    .verdicts
                    .iter()
                    .flat_map(|verdict| [String::new(), format!("Verdict {}: {}", verdict.finding, verdict.reason)]),
            );
            let mut section = |title: &str, body: Vec<String>| {
                lines.extend(
                    [String::new(), title.to_owned()]
                        .into_iter()
                        .chain(body.iter().map(|line| format!("  {line}")))
                        .filter(|_| !body.is_empty()),
                )
            };
            section("Timeline", timeline.iter().map(|(time, what)| format!("{time}  {what}")).collect());
            section("Next", next.clone());
            lines.iter().map(|line| printable(line, 1200)).collect::<Vec<_>>().join("\n")
        },
    )
}

fn describe(suspect: &Suspect) -> Vec<String> {
    let known_as = [
        suspect.pod.as_ref().map(|pod| format!("pod {pod}")),
        suspect.credential_id.clone().filter(|id| *id != suspect.credential),
    ];
    let known_as: String = known_as.into_iter().flatten().map(|name| format!(", {name}")).collect();
    let mut shares: Vec<_> = suspect.shares.iter().collect();
    shares.sort_by(|a, b| b.1.total_cmp(a.1));
    let mut lines = vec![
        String::new(),
        format!("{} since {}: {}", suspect.decision, suspect.since, suspect.kind.title()),
        format!("  Credential: {}{known_as}", suspect.credential),
    ];
    lines.extend(suspect.reasons.iter().map(|reason| format!("  - {reason}")));
    lines.push(format!(
        "  Evidence by layer: {}",
        shares.iter().map(|(layer, share)| format!("{} {share:+.1}", word(layer))).collect::<Vec<_>>().join(", ")
    ));
    let because = suspect.withheld.map(|withheld| format!(", because {}", withheld.explanation())).unwrap_or_default();
    lines.extend(suspect.action.map(|action| format!("  Action: {}{because}", word(action))));
    lines.extend(suspect.ended.map(|ended| format!("  The credential ended at {ended}.")));
    lines
}

fn timeline(snapshot: &Snapshot, user: &str, account: &Account) -> Vec<(Time, String)> {
    let deviations = account.activity.deviations.iter().map(|deviation| {
        let from = deviation.address.map(|address| format!(" from {address}")).unwrap_or_default();
        (
            deviation.time,
            format!(
                "{} ({}){from} with {}, evidence +{:.1}",
                deviation.request, deviation.code, deviation.agent, deviation.evidence
            ),
        )
    });
    let findings = snapshot.findings_about(user).map(|finding| {
        (finding.time, format!("{}: {} (finding {})", finding.decision, finding.kind.title(), finding.id))
    });
    let history = snapshot
        .history
        .iter()
        .filter(|happening| happening.user == user)
        .map(|happening| (happening.time, format!("{}: {}", happening.what, happening.detail)));
    let mut timeline: Vec<_> = account
        .seen
        .map(|(first, _)| (first, "first seen".to_owned()))
        .into_iter()
        .chain(deviations)
        .chain(findings)
        .chain(history)
        .collect();
    timeline.sort_by_key(|&(time, _)| time);
    let request = |line: &str| line.rsplit_once(", evidence").map_or(line, |(request, _)| request).to_owned();
    let fold = |run: &[(Time, String)]| match run {
        [only] => only.clone(),
        _ => (run[0].0, format!("{}, and {} more like it", run[0].1, run.len() - 1)),
    };
    timeline.chunk_by(|a, b| request(&a.1) == request(&b.1)).map(fold).collect()
}

fn next_commands(user: &str, account: &Account, live: bool) -> Vec<String> {
    let name = argument(&names::short(user));
    let mut commands = vec![format!("nhiguard blast-radius {name}  # what else is exposed")];
    if names::service_account(user).is_none() {
        return commands;
    }
    commands.push(format!("nhiguard rbac {name}  # the rights that it really needs"));
    let blocked =
        account.suspects.iter().filter(|suspect| suspect.decision == Decision::Block && suspect.ended.is_none());
    let remedies = blocked.map(|suspect| remedy(user, &suspect.credential, suspect.pod.as_deref()));
    if !live {
        commands.extend(remedies.filter_map(|remedy| Some(format!("{}  # {}", remedy.command?, remedy.effect))));
    } else if account.decision != Decision::Allow {
        commands.extend(remedies.take(1).map(|_| format!("nhiguard revoke {name} --dry-run  # how to end the token")));
        commands.extend([
            format!("nhiguard mark confirmed {name}  # it was a thief"),
            format!("nhiguard mark benign {name}  # it was the owner: lift, and learn"),
        ]);
    }
    commands
}
