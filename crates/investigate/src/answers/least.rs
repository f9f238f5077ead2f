//! The least that an account needs: Roles for what it really did.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::rbac::v1::PolicyRule;
use nhiguard_engine::{Time, names};
use serde::Serialize;
use serde_json::{Value, json};

use crate::record::activity::Use;
use crate::record::trail::Deed;
use crate::rights::rbac::{Grant, Request, listed};
use crate::rights::unlogged;
use crate::{Account, Cluster};

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Suggestion {
    /// From its first call to `until`, or to its last.
    pub observed: Option<(Time, Time)>,
    pub until: Option<Time>,
    /// It did more kinds of thing than are recorded, so the Roles may be too narrow.
    pub truncated: bool,
    pub objects: Vec<Value>,
    /// What it first did after `until`, or only a suspect caller did, to review.
    pub later: Vec<String>,
    /// Where the Roles may be too narrow or too wide, since the log does not show it.
    pub unknown: Vec<String>,
    pub unused: Vec<String>,
}

/// Every user may do these.
fn is_everyones(used: &Use) -> bool {
    let open = ["/api", "/version", "/openapi", "/healthz", "/livez", "/readyz", "/.well-known", "/openid"];
    used.resource.starts_with("selfsubject") || open.iter().any(|prefix| used.resource.starts_with(prefix))
}

/// The names that a rule for this use can be limited to.
fn limit(used: &Use, before: impl Fn(Time) -> bool) -> BTreeSet<String> {
    let names: BTreeSet<_> =
        used.names.iter().filter(|&&(_, first)| before(first)).map(|(name, _)| name.to_string()).collect();
    // An object has no name yet when its creation is authorized, and a generated name will not come again.
    let unlimited = used.any_name.is_some_and(&before)
        || (used.verb == "create" && !used.resource.contains('/'))
        || names.iter().any(|name| name.is_empty() || names::stem(name) != name);
    if unlimited { BTreeSet::new() } else { names }
}

fn describe(used: &Use) -> String {
    let resource =
        if used.group.is_empty() { used.resource.to_string() } else { format!("{} ({})", used.resource, used.group) };
    format!(
        "{} {resource}{}",
        used.verb,
        if used.namespace.is_empty() { String::new() } else { format!(" in {}", used.namespace) }
    )
}

fn rule(((group, resource, names), verbs): ((&str, &str, BTreeSet<String>), BTreeSet<String>)) -> PolicyRule {
    let (one, verbs) = (|text: &str| Some(vec![text.to_owned()]), verbs.into_iter().collect());
    let resource_names = (!names.is_empty()).then(|| names.into_iter().collect());
    match resource.starts_with('/') {
        true => PolicyRule { verbs, non_resource_urls: one(resource), ..PolicyRule::default() },
        false => PolicyRule {
            verbs,
            api_groups: one(group),
            resources: one(resource),
            resource_names,
            non_resource_urls: None,
        },
    }
}

pub fn suggest(namespace: &str, name: &str, account: &Account, cluster: &Cluster, until: Option<Time>) -> Suggestion {
    let before = |time: Time| until.is_none_or(|until| time < until);
    let uses = || account.activity.uses.values();
    let mut verbs = BTreeMap::<&str, BTreeMap<(&str, &str, BTreeSet<String>), BTreeSet<String>>>::new();
    let mut later = Vec::new();
    for used in uses().filter(|used| !is_everyones(used) && !used.impersonating) {
        let names = limit(used, before);
        let newer: Vec<_> =
            used.names.iter().filter(|&&(_, first)| !before(first)).map(|(name, _)| name.as_str()).collect();
        if !before(used.first) {
            later.push(describe(used));
            continue;
        } else if !names.is_empty() && (!newer.is_empty() || used.any_name.is_some()) {
            later.push(format!("{}, of other names: {}", describe(used), newer.join(", ")));
        }
        // A Role would go with its namespace, and cannot be there before it.
        let place = if used.resource.split('/').next() == Some("namespaces") { "" } else { &used.namespace };
        let rule = verbs.entry(place).or_default().entry((&used.group, &used.resource, names)).or_default();
        rule.extend(unlogged::companions(used).map(str::to_owned).chain([used.verb.to_string()]));
    }
    let by_suspects = account.activity.trails.iter().flat_map(|trail| trail.deeds.values());
    let is_owners = |deed: &Deed| account.activity.has_used(deed, Time(i64::MAX));
    let by_suspects = by_suspects.filter(|deed| deed.by_suspect && deed.served && !is_owners(deed));
    later.extend(by_suspects.map(|deed| format!("{}, by a suspect caller", deed.request())));
    for acted in account.activity.acted_as.iter().filter(|acted| !acted.minted) {
        let (place, resource, name) = match names::service_account(&acted.user) {
            Some((namespace, name)) => (namespace, "serviceaccounts", name),
            None => ("", "users", acted.user.as_str()),
        };
        if acted.never_by_owner || (acted.suspect && until.is_some()) {
            later.push(format!("impersonate {}", acted.user));
        } else {
            let rule = verbs.entry(place).or_default().entry(("", resource, BTreeSet::from([name.to_owned()])));
            rule.or_default().insert("impersonate".to_owned());
        }
    }

    let earlier: Vec<_> = uses().filter(|used| before(used.first)).collect();
    let (mut places, unknown) = unlogged::needs(&names::username(namespace, name), &earlier, &cluster.rbac);
    for (place, rules) in verbs {
        places.entry(place.to_owned()).or_default().splice(..0, rules.into_iter().map(rule));
    }

    let role_name = format!("{namespace}-{name}-observed");
    let subjects = json!([{"kind": "ServiceAccount", "namespace": namespace, "name": name}]);
    let objects = places.into_iter().flat_map(|(place, rules)| {
        let (kind, metadata) = if place.is_empty() { ("ClusterRole", json!({"name": role_name})) } else { ("Role", json!({"name": role_name, "namespace": place})) };
        let (version, reference) = ("rbac.authorization.k8s.io/v1", json!({"apiGroup": "rbac.authorization.k8s.io", "kind": kind, "name": role_name}));
        [
            json!({"apiVersion": version, "kind": kind, "metadata": metadata, "rules": rules}),
            json!({"apiVersion": version, "kind": format!("{kind}Binding"), "metadata": metadata, "roleRef": reference, "subjects": subjects}),
        ]
    });
    let grants = cluster.rbac.personal_grants(&names::username(namespace, name));
    Suggestion {
        observed: account.seen.map(|(first, last)| (first, until.map_or(last, |until| until.clamp(first, last)))),
        until,
        truncated: account.activity.truncated,
        objects: objects.collect(),
        later,
        unknown,
        unused: grants.into_iter().flat_map(|grant| unused(grant, &earlier)).collect(),
    }
}

/// The verbs of a grant, resource by resource, that no call needed. A wildcard always gives more than was used.
fn unused(grant: Grant<'_>, uses: &[&Use]) -> Vec<String> {
    let needs = |verb: &str, resource: &str| {
        uses.iter().filter(|used| used.verb == verb && used.resource == resource).any(|used| {
            let request = Request { verb, group: &used.group, resource, namespace: &used.namespace, name: "" };
            used.names.iter().any(|(name, _)| grant.allows(Request { name, ..request }))
        })
    };
    let idle = |resource: &String| {
        let verbs: Vec<_> = grant.rule.verbs.iter().map(String::as_str).filter(|verb| !needs(verb, resource)).collect();
        (!verbs.is_empty()).then(|| format!("{} {resource}, from {}", verbs.join(","), grant.source()))
    };
    listed(&grant.rule.resources).iter().chain(listed(&grant.rule.non_resource_urls)).filter_map(idle).collect()
}
