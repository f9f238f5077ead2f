//! `explain` from the profile alone, for whoever cannot ask the operator.

use nhiguard_crds::{NHIProfile, Suspect};
use nhiguard_engine::Time;
use nhiguard_engine::text::{list, word};
use nhiguard_runtime::chain;
use serde_json::json;

use super::Origin;
use super::sections::{print, section};
use crate::act::{profiles, subject};
use crate::cluster::Account;
use crate::output;

async fn find(origin: &Origin, text: &str) -> anyhow::Result<Vec<(Account, NHIProfile)>> {
    let Some(client) = origin.client().await? else { return Ok(Vec::new()) };
    Ok(match text.parse::<Account>() {
        Ok(account) => vec![(account.clone(), profiles::get(&client, &account).await?)],
        Err(_) => {
            let all = subject::profiles(&client).await?.into_iter();
            all.filter(|(_, profile)| !subject::named_in(profile, text).is_empty()).collect()
        }
    })
}

/// `error` is why the operator did not answer.
pub(super) async fn explain(origin: &Origin, text: &str, as_json: bool, error: anyhow::Error) -> anyhow::Result<()> {
    let Some(found) = find(origin, text).await.ok().filter(|found| !found.is_empty()) else { return Err(error) };
    eprintln!(
        "note: this is from the profile alone, with no timeline and nothing to rotate: {}",
        chain(error.as_ref())
    );
    if as_json {
        let each = found.iter().map(|(account, it)| json!({"account": account.to_string(), "status": it.status}));
        return output::print_json(&json!({"profiles": each.collect::<Vec<_>>()}));
    }
    let mut lines = Vec::new();
    for (account, status) in found.iter().filter_map(|(account, profile)| Some((account, profile.status.as_ref()?))) {
        lines.push(format!("{account}: {}, trust {:.2}, {}", status.decision, status.trust, word(status.phase)));
        lines.extend(status.suspects.iter().flat_map(describe));
        lines.extend(section("Verdicts", status.verdicts.iter().map(|it| format!("{}  {}", it.since, it.reason))));
    }
    print(&lines)
}

fn describe(suspect: &Suspect) -> Vec<String> {
    let signs: Vec<_> = suspect.signs.iter().map(word).collect();
    let body = (suspect.incident.iter().map(|id| format!("Incident: {id}")))
        .chain([format!(
            "Token: {}",
            suspect.pod.as_ref().map_or(suspect.credential.clone(), |pod| format!("of pod {pod}"))
        )])
        .chain(suspect.reasons.iter().map(|reason| format!("- {reason}")))
        .chain((!signs.is_empty()).then(|| format!("Signs of theft: {}", list(&signs, 0))))
        .chain(suspect.outcome.iter().map(|outcome| format!("Outcome: {:?}: {}", outcome.result, outcome.message)))
        .chain(suspect.ended_at.map(|ended| format!("The token ended at {}.", Time::from(ended))));
    section(&format!("{} since {}: {}", suspect.decision, Time::from(suspect.since), suspect.kind.title()), body)
}
