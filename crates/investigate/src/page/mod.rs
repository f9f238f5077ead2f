//! The page: one file with its data, style and script inside, which asks nothing of the network.

use crate::remedy;
use nhiguard_engine::text::printable;
use nhiguard_engine::{Class, Decision, names};
use serde_json::{Value, json};

use crate::blast::{Contact, Radius};
use crate::{Account, Cluster, Snapshot};

/// The graph is worked out for this many of the worst identities, and has room for this many of each kind of node.
const GRAPHS: usize = 200;
const NODES: usize = 12;
const POINTS: usize = 90;
const FINDINGS: usize = 5000;

pub fn render(snapshot: &Snapshot, cluster: &Cluster) -> String {
    let mut accounts: Vec<_> = snapshot.accounts.iter().filter(|(_, account)| account.class != Class::Human).collect();
    accounts.sort_by(|a, b| {
        b.1.decision
            .cmp(&a.1.decision)
            .then(b.1.seen.is_some().cmp(&a.1.seen.is_some()))
            .then(a.1.trust.total_cmp(&b.1.trust))
    });
    let describe = |(index, (user, account)): (usize, &(&String, &Account))| {
        let graph = (index < GRAPHS).then(|| graph(&Radius::of(snapshot, cluster, user, 4 * NODES)));
        identity(user, account, graph)
    };
    let finding = |finding: &nhiguard_engine::Finding| {
        let names: Vec<_> = finding.identities.iter().map(|user| shown(user)).collect();
        json!({"time": finding.time, "decision": finding.decision, "title": finding.kind.title(), "identities": names, "reasons": finding.reasons})
    };
    let data = json!({
        "cluster": snapshot.cluster,
        "now": snapshot.now,
        "identities": accounts.iter().enumerate().map(describe).collect::<Vec<_>>(),
        "findings": snapshot.findings.iter().rev().take(FINDINGS).map(finding).collect::<Vec<_>>(),
    });
    // With no `<` in it, no text from a log can end the element that holds it.
    let data = data.to_string().replace('<', "\\u003c");
    format!(include_str!("page.html"), style = include_str!("page.css"), data = data, script = include_str!("page.js"))
}

fn shown(user: &str) -> String {
    printable(&names::short(user), 200)
}

fn identity(user: &str, account: &Account, graph: Option<Value>) -> Value {
    let series = &account.activity.series;
    let series = series.widened(series.width.max(1) * series.points.len().div_ceil(POINTS).max(1) as i64);
    let worst =
        account.suspects.first().filter(|suspect| suspect.decision == Decision::Block && suspect.ended.is_none());
    let next = worst.map(|suspect| remedy(user, &suspect.credential, suspect.pod.as_deref()));
    let namespace = names::service_account(user).map_or("outside service accounts", |(namespace, _)| namespace);
    json!({
        "name": shown(user),
        "team": printable(account.owners.first().map_or(namespace, String::as_str), 80),
        "decision": account.decision,
        "trust": account.trust,
        "phase": if account.seen.is_some() { json!(account.phase) } else { json!("Never used") },
        "events": account.events,
        "usual": account.usual,
        "reason": account.suspects.first().map(|suspect| suspect.kind).or(account.verdicts.first().map(|verdict| verdict.kind)).filter(|_| account.decision != Decision::Allow).map(|kind| kind.title()),
        "shares": account.suspects.first().map(|suspect| &suspect.shares),
        "next": next.map(|remedy| json!({"effect": remedy.effect, "command": remedy.command})),
        "series": {"start": series.start * series.width / 1000, "width": series.width / 1000, "points": series.points},
        "graph": graph,
    })
}

fn graph(radius: &Radius) -> Value {
    let hops = &radius.identities[..radius.identities.len().min(NODES)];
    let identities = hops.iter().map(|hop| json!({"label": shown(&hop.account), "kind": hop.decision, "from": hop.from, "how": hop.how, "touched": hop.contact == Contact::Touched}));
    let data = radius.data.iter().filter(|data| data.by < hops.len()).take(NODES).map(|data| {
        let touched = data.contact == Contact::Touched;
        json!({"label": data.label(), "kind": "DATA", "from": data.by, "how": if touched { data.verb.clone() } else { format!("can {}", data.verb) }, "touched": touched})
    });
    json!({"nodes": identities.chain(data).collect::<Vec<_>>(), "more": radius.identities.len() > NODES, "owners": radius.direct_owners, "indirectOwners": radius.indirect_owners.iter().take(20).collect::<Vec<_>>()})
}
