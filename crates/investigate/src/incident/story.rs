//! All that is told of an incident. The terminal, the write-up and the page show this, and so agree.

use std::collections::HashSet;

use nhiguard_engine::text::{count, printable};
use nhiguard_engine::time::{DAY, Span};
use nhiguard_engine::{Decision, Finding, Sign, Time, names};
use serde::Serialize;

use super::chores::{self, Chore, Task};
use super::timeline::{self, Moment};
use super::{Incident, State, Token, words};
use crate::record::activity::Activity;
use crate::record::trail::{Deed, Trail};
use crate::snapshot::SITTING;
use crate::{Happening, Snapshot};

/// Evidence can build up for this long before it is a finding.
const LEAD_UP: Span = 8 * DAY;

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Story<'a> {
    #[serde(flatten)]
    pub incident: &'a Incident,
    pub cluster: &'a str,
    pub headline: String,
    pub outcome: String,
    /// A label and a value: each token and its fate, the signs, the callers, the counts and the owners.
    pub facts: Vec<(&'static str, String)>,
    pub signs: Vec<Sign>,
    pub reasons: Vec<String>,
    pub chores: Vec<Chore>,
    /// Why the chores may not be all.
    pub unknown: Vec<String>,
    pub timeline: Vec<Moment>,
    pub next: Vec<Step>,
}

#[derive(Debug, Serialize)]
pub struct Step {
    pub command: String,
    pub why: &'static str,
}

/// A token with what is recorded of it.
struct Traced<'a> {
    token: &'a Token,
    activity: &'a Activity,
    trail: &'a Trail,
    deeds: Vec<&'a Deed>,
}

impl Traced<'_> {
    /// With no address of its own, a thief cannot be told from the owner, who goes on working.
    fn may_be_owners(&self, deed: &Deed) -> bool {
        self.token.address.is_none() && !deed.is_grave() && self.activity.has_used(deed, self.token.since + -SITTING)
    }
}

impl<'a> Story<'a> {
    pub fn of(snapshot: &'a Snapshot, incident: &'a Incident) -> Self {
        let until = incident.closing.as_ref().map_or(Time(i64::MAX), |closing| closing.time);
        let traced: Vec<_> = incident.tokens.iter().flat_map(|token| trace(snapshot, token, incident, until)).collect();
        let findings: Vec<_> = incident.findings.iter().filter_map(|(time, id)| snapshot.finding(*time, id)).collect();
        let mut signs: Vec<_> = findings.iter().flat_map(|finding| finding.signs.clone()).collect();
        signs.sort();
        signs.dedup();
        Self {
            incident,
            cluster: &snapshot.cluster,
            headline: incident.headline(),
            outcome: incident.outcome(),
            facts: facts(incident, &traced, &findings, &signs),
            signs,
            reasons: reasons(snapshot, incident, &findings),
            chores: chores(incident, &traced),
            unknown: unknown(snapshot, incident, &traced),
            timeline: timeline(snapshot, incident, &traced, &findings, until),
            next: next(incident, snapshot.live),
        }
    }
}

fn trace<'a>(snapshot: &'a Snapshot, token: &'a Token, incident: &Incident, until: Time) -> Vec<Traced<'a>> {
    let Some(account) = snapshot.accounts.get(&token.user) else { return Vec::new() };
    let is_its = |trail: &&Trail| {
        [&trail.credential, token.credential.as_str()].contains(&"account") || trail.credential == token.credential
    };
    let is_within = |deed: &&Deed| incident.opened - deed.last < LEAD_UP && deed.first <= until;
    let traced = |trail: &'a Trail| Traced {
        token,
        activity: &account.activity,
        trail,
        deeds: trail.deeds.values().filter(is_within).collect(),
    };
    account.activity.trails.iter().filter(is_its).map(traced).collect()
}

fn distinct<T: PartialEq>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut kept = Vec::new();
    items.into_iter().for_each(|item| kept.extend((!kept.contains(&item)).then_some(item)));
    kept
}

fn facts(
    incident: &Incident,
    traced: &[Traced<'_>],
    findings: &[&Finding],
    signs: &[Sign],
) -> Vec<(&'static str, String)> {
    let token = |token: &Token| ("Token", format!("{}: {}", token.label(), token.fate()));
    let limits = incident.stolen().filter(|token| token.ended.is_none()).filter_map(|token| token.withheld);
    let limits = limits.map(|withheld| ("Limit", format!("no more is done, because {}", withheld.explanation())));
    let mut origins: Vec<_> = traced.iter().flat_map(|traced| &traced.trail.origins).collect();
    origins.sort_by_key(|origin| (origin.address, &origin.agent, origin.pod.is_none()));
    origins.dedup_by_key(|origin| (origin.address, origin.agent.clone()));
    let callers = origins.into_iter().map(|origin| {
        let address = origin.address.map_or("an unknown address".to_owned(), |address| address.to_string());
        let pod = origin.pod.as_ref().map(|(namespace, pod)| format!(" (pod {namespace}/{pod})")).unwrap_or_default();
        ("Caller", printable(&format!("{address}{pod}, with {}", origin.agent), 1000))
    });
    let (calls, served) = traced.iter().fold((0, 0), |sum, it| (sum.0 + it.trail.calls, sum.1 + it.trail.served));
    let usual: u64 = traced
        .iter()
        .map(|it| it.deeds.iter().filter(|deed| it.may_be_owners(deed)).map(|deed| deed.calls).sum::<u64>())
        .sum();
    let usual = if usual > 0 { format!(". {usual} were routine, and may be the owner's") } else { String::new() };
    let calls = (calls > 0).then(|| ("Calls", format!("{}, {served} served{usual}", count(calls, "suspect call"))));
    let signs = words::signs(signs).map(|signs| ("Signs", signs));
    let owners = distinct(findings.iter().flat_map(|finding| &finding.owners).map(|owner| printable(owner, 253)));
    let owners = (!owners.is_empty()).then(|| ("Owners", owners.join(", ")));
    let closed = incident.closing.iter().map(|it| ("Closed", format!("{}: {}", it.time, printable(&it.reason, 512))));
    distinct(
        incident.stolen().map(token).chain(limits).chain(signs).chain(callers).chain(calls).chain(owners).chain(closed),
    )
}

/// Those of each token's latest finding and of the verdicts, with today's figures while the finding stands.
fn reasons(snapshot: &Snapshot, incident: &Incident, findings: &[&Finding]) -> Vec<String> {
    let is_latest =
        |finding: &&&Finding| finding.suspect.is_none() || incident.stolen().any(|token| token.finding == finding.id);
    let told = findings.iter().filter(is_latest).flat_map(|finding| {
        let accounts = finding.identities.iter().filter_map(|user| snapshot.accounts.get(user));
        let standing = accounts.flat_map(|account| &account.suspects).find(|suspect| suspect.finding == finding.id);
        let who = match &finding.identities[..] {
            [user] if incident.accounts.len() > 1 => format!("{}: ", words::name(user)),
            _ => String::new(),
        };
        let reasons = standing.map_or(&finding.reasons, |suspect| &suspect.reasons);
        reasons.iter().map(move |reason| printable(&format!("{who}{reason}"), 2000))
    });
    distinct(told)
}

fn chores(incident: &Incident, traced: &[Traced<'_>]) -> Vec<Chore> {
    // A minted token that was used is in the list already, with what has become of it.
    let is_listed = |user: String| incident.stolen().any(|token| token.user == user && token.pod.is_none());
    let mut chores: Vec<_> = incident.stolen().filter_map(chores::of_token).collect();
    for Traced { activity, trail, deeds, .. } in traced {
        chores.extend(chores::of_origins(trail));
        let deeds = deeds.iter().filter(|deed| !deed.minted().is_some_and(is_listed));
        chores.extend(deeds.filter_map(|deed| chores::of_deed(deed, activity)));
    }
    chores.extend(chores::of_secrets(traced.iter().flat_map(|traced| traced.deeds.iter().copied())));
    chores.retain(|chore| chore.task != Task::End || incident.decision == Decision::Block);
    // What a list exposed comes before single Secrets.
    chores.sort_by_cached_key(|chore| (chore.task, chore.what.to_lowercase()));
    let mut seen = HashSet::new();
    chores.retain(|chore| {
        seen.insert(chore.command.clone().filter(|_| chore.task != Task::Check).unwrap_or_else(|| chore.what.clone()))
    });
    chores
}

fn unknown(snapshot: &Snapshot, incident: &Incident, traced: &[Traced<'_>]) -> Vec<String> {
    let untraced = incident.stolen().filter(|token| traced.iter().all(|traced| traced.token != *token));
    let untraced = untraced.map(|token| format!("No suspect call is on record for {}.", token.label()));
    let full = traced.iter().filter(|traced| traced.trail.dropped > 0).map(|Traced { token, trail, .. }| {
        format!(
            "The record of {} is full. It lacks {}, of which {} read a Secret or changed something: search the audit log.",
            token.label(),
            count(trail.dropped, "call"),
            trail.dropped_grave
        )
    });
    untraced.chain(full).chain(snapshot.gaps.iter().cloned()).collect()
}

fn timeline(
    snapshot: &Snapshot,
    incident: &Incident,
    traced: &[Traced<'_>],
    findings: &[&Finding],
    until: Time,
) -> Vec<Moment> {
    let calls = traced.iter().flat_map(|it| {
        it.deeds.iter().filter(|deed| !it.may_be_owners(deed)).map(|deed| Moment::of_deed(&it.token.user, deed))
    });
    let ended = incident
        .tokens
        .iter()
        .filter_map(|token| Some(Moment::new(token.ended?, "response", &format!("{} ended", token.label()), "")));
    // The switch as it stood when the incident began explains what was not done.
    let switches = snapshot.history.iter().filter(|it| matches!(&*it.what, "Pause" | "Resume"));
    let paused = switches.take_while(|it| it.time < incident.opened).last().filter(|it| it.what == "Pause");
    let is_wanted = |happening: &Happening| {
        let is_its = happening.user.is_empty() || incident.accounts.contains(&happening.user);
        let is_within = (incident.opened..=until).contains(&happening.time);
        (is_its && is_within && (happening.finding.is_empty() || incident.has_finding(&happening.finding)))
            || (happening.what == "Close" && happening.detail.starts_with(&incident.id))
            || paused == Some(happening)
    };
    let mut moments: Vec<_> = calls
        .chain(findings.iter().map(|finding| Moment::of_finding(finding)))
        .chain(timeline::of_history(&snapshot.history, is_wanted))
        .chain(ended)
        .collect();
    moments.sort_by_key(|moment| moment.time);
    moments.dedup();
    moments
}

/// An id is hex digits, so these are safe to paste.
fn next(incident: &Incident, live: bool) -> Vec<Step> {
    let has_profile = incident.accounts.iter().any(|user| names::parse_account(user).is_some());
    let is_open = live && incident.state == State::Open && has_profile;
    let is_block = incident.decision == Decision::Block;
    [
        (is_open && is_block, "revoke", " --dry-run", "how its tokens would be ended"),
        (!incident.tokens.is_empty(), "blast-radius", "", "what else is exposed"),
        (is_open && !incident.tokens.is_empty(), "mark confirmed", "", "it was a thief"),
        (is_open, "mark benign", "", "it was the owner: lift, learn and close"),
        (true, "explain", " -o markdown", "a write-up"),
        (live && !incident.is_closed(), "close", " --reason 'what was done'", "once all is rotated and removed"),
    ]
    .into_iter()
    .filter(|&(applies, ..)| applies)
    .map(|(_, verb, rest, why)| Step { command: format!("nhiguard {verb} {}{rest}", incident.id), why })
    .collect()
}
