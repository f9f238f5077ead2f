//! What the page is told of one cluster. `js/data.js` has the same shapes.

use std::collections::{BTreeSet, HashMap};

use nhiguard_engine::text::printable;
use nhiguard_engine::{Class, Decision, Finding, names};
use serde_json::{Value, json};

use crate::answers::blast::{Contact, Radius};
use crate::answers::readiness;
use crate::incident::{Incident, Story};
use crate::record::activity::Use;
use crate::{Account, Cluster, Snapshot};

/// Reach is worked out for this many of the worst accounts, and followed to this many others.
const REACHES: usize = 200;
const REACHED: usize = 200;
const POINTS: usize = 90;
const FINDINGS: usize = 5000;
const CLOSED: usize = 1000;

fn shown(user: &str) -> String {
    printable(&names::short(user), 320)
}

pub(super) fn of(context: Option<&str>, snapshot: &Snapshot, cluster: &Cluster) -> Value {
    let involved: BTreeSet<_> = snapshot.incidents.iter().flat_map(|incident| &incident.accounts).collect();
    let mut accounts: Vec<_> = snapshot.accounts.iter().collect();
    accounts.sort_by_key(|&(user, it)| {
        (std::cmp::Reverse(it.decision), !involved.contains(user), it.seen.is_none(), (it.trust * 100.0) as u8)
    });
    let describe = |(index, &(user, it)): (usize, &(&String, &Account))| {
        let limit = if index < REACHES { REACHED } else { 0 };
        account(snapshot, cluster, user, it, reach(&Radius::of(snapshot, cluster, user, limit), limit))
    };
    let unclosed = snapshot.incidents.iter().filter(|incident| !incident.is_closed()).count();
    let filed = snapshot.incidents.iter().flat_map(|it| it.findings.iter().map(move |(_, id)| (id, &it.id)));
    let filed: HashMap<_, _> = filed.collect();
    let finding = |it: &Finding| {
        let accounts: Vec<_> = it.identities.iter().map(|user| shown(user)).collect();
        json!({"id": it.id, "incident": filed.get(&it.id), "time": it.time, "decision": it.decision,
               "title": it.kind.title(), "accounts": accounts, "pod": it.pod.as_ref().map(|pod| printable(pod, 253)),
               "address": it.address})
    };
    let story = |it: &Incident| {
        let mut story = json!(Story::of(snapshot, it));
        story["accounts"] = it.accounts.iter().map(|user| shown(user)).collect();
        (story["title"], story["tokens"]) = (it.kind.title().into(), Value::Null);
        story["findings"] = it.findings.iter().map(|(_, id)| id.as_str()).collect();
        story
    };
    let left_out = [
        ("findings", snapshot.findings.len(), FINDINGS),
        ("closed incidents", snapshot.incidents.len() - unclosed, CLOSED),
    ];
    let left_out = left_out.into_iter().filter(|(_, all, most)| all > most);
    let left_out =
        left_out.map(|(what, all, most)| format!("The page has {most} of {all} {what}. The terminal lists all."));
    json!({
        "name": printable(context.unwrap_or(&snapshot.cluster), 253),
        "context": context,
        "now": snapshot.now,
        "live": snapshot.live,
        "hasRbac": !cluster.rbac.is_empty(),
        "gaps": snapshot.gaps.iter().cloned().chain(left_out).collect::<Vec<_>>(),
        "incidents": snapshot.incidents.iter().take(unclosed + CLOSED).map(story).collect::<Vec<_>>(),
        "accounts": accounts.iter().enumerate().map(describe).collect::<Vec<_>>(),
        "findings": snapshot.findings.iter().rev().take(FINDINGS).map(finding).collect::<Vec<_>>(),
    })
}

fn account(snapshot: &Snapshot, cluster: &Cluster, user: &str, it: &Account, reach: Value) -> Value {
    let series = &it.activity.series;
    let series = series.widened(series.width.max(1) * series.points.len().div_ceil(POINTS).max(1) as i64);
    let (holdings, namespace) =
        (cluster.accounts.get(user), names::service_account(user).map(|(namespace, _)| namespace));
    let advice =
        readiness::advise(&it.readiness, it.protected, holdings.is_some_and(|it| it.budget_forbids), snapshot.now);
    let setting = |response, guard| format!("{response:?}{}", if guard { " + guard" } else { "" });
    let reason = it.suspects.first().map(|it| it.kind).or(it.verdicts.first().map(|it| it.kind));
    let pods =
        holdings.iter().flat_map(|it| &it.pods.running).chain(it.suspects.iter().filter_map(|it| it.pod.as_ref()));
    json!({
        "name": shown(user),
        "user": printable(user, 400),
        "isSafe": names::parse_account(user).is_some(),
        "team": printable(it.owners.first().map(String::as_str).or(namespace).unwrap_or(if it.class == Class::Human { "people" } else { "other users" }), 253),
        "decision": it.decision,
        "trust": it.trust,
        "phase": if it.seen.is_some() { json!(it.phase) } else { json!("Never used") },
        "events": it.events,
        "reason": reason.filter(|_| it.decision != Decision::Allow).map(|kind| kind.title()),
        "action": it.suspects.first().and_then(|suspect| suspect.action),
        "response": setting(it.response, it.guard),
        "advice": namespace.map(|_| format!("{}, since {}", setting(advice.response, advice.guard), advice.reason)),
        "pods": pods.map(|pod| printable(pod, 253)).collect::<BTreeSet<_>>(),
        "addresses": it.activity.clients.iter().filter_map(|&(address, _)| address).collect::<BTreeSet<_>>(),
        "usual": usual(it, snapshot.first_deviation(user).filter(|_| it.decision != Decision::Allow)),
        "shares": it.suspects.first().map(|suspect| &suspect.shares),
        "series": {"start": series.start * series.width / 1000, "width": series.width / 1000, "points": series.points},
        "reach": reach,
    })
}

/// Every kind of call that the owner made before the trouble, with its namespaces.
fn usual(account: &Account, until: Option<nhiguard_engine::Time>) -> Vec<String> {
    let is_usual = |used: &&Use| until.is_none_or(|until| used.first < until) && !used.resource.starts_with('/');
    let mut kinds = std::collections::BTreeMap::<_, (BTreeSet<_>, BTreeSet<_>)>::new();
    for used in account.activity.uses.values().filter(is_usual) {
        let (verbs, places) = kinds.entry(used.resource.as_str()).or_default();
        verbs.insert(used.verb.as_str());
        places.insert(if used.namespace.is_empty() { "the whole cluster" } else { used.namespace.as_str() });
    }
    let joined = |words: BTreeSet<&str>| words.into_iter().collect::<Vec<_>>().join(", ");
    let line = |(resource, (verbs, places))| format!("{resource}: {} in {}", joined(verbs), joined(places));
    kinds.into_iter().map(|kind| printable(&line(kind), usize::MAX)).collect()
}

/// What was touched is all there. What is within reach is followed to `limit` accounts.
fn reach(radius: &Radius, limit: usize) -> Value {
    let part = |touched: bool| {
        let hops = radius
            .identities
            .iter()
            .enumerate()
            .skip(1)
            .filter(|(_, hop)| (hop.contact == Contact::Touched) == touched);
        let hop = |(index, hop): (usize, &crate::answers::blast::Hop)| {
            let via = hop.via.as_ref().map(|via| format!(", through {}", printable(via, 600))).unwrap_or_default();
            json!({"name": shown(&hop.account), "decision": hop.decision, "from": hop.from, "how": hop.how,
                   "path": radius.path(index) + &via})
        };
        let data = radius.data.iter().filter(|data| (data.contact == Contact::Touched) == touched).map(|data| {
            let holder =
                if touched { String::new() } else { format!(", as {}", shown(&radius.identities[data.by].account)) };
            json!({"by": data.by, "what": format!("{} {}{holder}", printable(&data.verb, 40), data.label())})
        });
        json!({"accounts": hops.map(hop).collect::<Vec<_>>(), "data": data.collect::<Vec<_>>()})
    };
    let owners: Vec<_> = radius.indirect_owners.iter().map(|owner| printable(owner, 253)).collect();
    json!({"touched": part(true), "possible": part(false), "isWhole": radius.identities.len() < limit, "owners": owners})
}
