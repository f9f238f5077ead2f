//! Rights that a call needs beside its own, and that no audit record names.

use std::collections::BTreeMap;

use k8s_openapi::api::rbac::v1::PolicyRule;

use crate::record::activity::Use;
use crate::rights::rbac::{Rbac, listed};

const RBAC: &str = "rbac.authorization.k8s.io";
const CERTIFICATES: &str = "certificates.k8s.io";

/// The verbs that a client falls back on for the same work.
pub(crate) fn companions(used: &Use) -> impl Iterator<Item = &'static str> {
    let verbs: &[_] = match (used.resource.as_str(), used.verb.as_str()) {
        // WebSocket upgrades a GET and SPDY a POST, and newer API servers ask for `create` on both.
        ("pods/exec" | "pods/attach" | "pods/portforward", _) => &["get", "create"],
        // An informer lists again when its watch expires.
        (_, "watch") => &["list"],
        _ => &[],
    };
    verbs.iter().copied()
}

/// The verb, group and resource of each further check that the API server may make for this use.
fn checks(used: &Use) -> &'static [(&'static str, &'static str, &'static str)] {
    match (used.group.as_str(), used.resource.as_str(), used.verb.as_str()) {
        _ if used.impersonating => &[
            ("impersonate", "", "groups"),
            ("impersonate", "authentication.k8s.io", "uids"),
            ("impersonate", "authentication.k8s.io", "userextras/"),
        ],
        (.., "get" | "list" | "watch" | "delete" | "deletecollection") => &[],
        (CERTIFICATES, "certificatesigningrequests/approval", _) => &[("approve", CERTIFICATES, "signers")],
        (CERTIFICATES, "certificatesigningrequests/status", _) => &[("sign", CERTIFICATES, "signers")],
        (RBAC, "roles", _) => &[("escalate", RBAC, "roles")],
        (RBAC, "clusterroles", _) => &[("escalate", RBAC, "clusterroles")],
        (RBAC, "rolebindings", _) => &[("bind", RBAC, "roles"), ("bind", RBAC, "clusterroles")],
        (RBAC, "clusterrolebindings", _) => &[("bind", RBAC, "clusterroles")],
        _ => &[],
    }
}

/// The rules of the roles that it wrote or bound, which it may do only if it has them itself. None if one is gone.
fn handed_out<'a>(used: &Use, rbac: &'a Rbac) -> Option<Vec<&'a PolicyRule>> {
    let place = Some(used.namespace.as_str()).filter(|namespace| !namespace.is_empty());
    let rules = |name: &str| {
        let rules = if used.resource.ends_with("bindings") {
            let mut bindings = rbac.bindings().iter().filter(|it| it.metadata.namespace.as_deref() == place);
            let role = &bindings.find(|it| it.metadata.name.as_deref() == Some(name))?.role_ref;
            rbac.rules_of(place.filter(|_| role.kind == "Role"), &role.name)
        } else {
            rbac.rules_of(place, name)
        };
        Some(rules).filter(|rules| !rules.is_empty())
    };
    let all = used.names.iter().map(|(name, _)| rules(name)).collect::<Option<Vec<_>>>()?;
    used.any_name.is_none().then(|| all.into_iter().flatten().collect())
}

/// The further rules by namespace, and what cannot be told. No rule gives more than the account has today.
pub(crate) fn needs(user: &str, uses: &[&Use], rbac: &Rbac) -> (BTreeMap<String, Vec<PolicyRule>>, Vec<String>) {
    let (mut places, mut unknown, grants) = (BTreeMap::<_, Vec<_>>::new(), Vec::new(), rbac.grants(user));
    let mut add = |place: &str, rule: PolicyRule| {
        let rules = places.entry(place.to_owned()).or_default();
        rules.extend((!rules.contains(&rule)).then_some(rule));
    };
    for used in uses.iter().filter(|used| !checks(used).is_empty()) {
        let place = if used.impersonating { "" } else { used.namespace.as_str() };
        let applying = || grants.iter().filter(|grant| grant.namespace.is_none_or(|namespace| namespace == place));
        let mut kept = Vec::new();
        for (grant, &(verb, group, resource)) in
            applying().flat_map(|it| checks(used).iter().map(move |check| (it, check)))
        {
            // Each key of the extras is a subresource, and only the rule can tell which are meant.
            let named = grant.rule.resources.iter().flatten().filter(|it| it.starts_with(resource)).cloned();
            let resources: Vec<_> = if resource.ends_with('/') { named.collect() } else { vec![resource.to_owned()] };
            if resources.first().is_some_and(|resource| grant.covers(verb, group, resource)) {
                let (verbs, api_groups) = (vec![verb.to_owned()], Some(vec![group.to_owned()]));
                let resource_names = grant.rule.resource_names.clone();
                kept.push(PolicyRule {
                    verbs,
                    api_groups,
                    resources: Some(resources),
                    resource_names,
                    non_resource_urls: None,
                });
            }
        }
        let is_rbac = used.group == RBAC && !used.impersonating;
        let is_held = |rule: &&PolicyRule| {
            let kinds = rule
                .api_groups
                .iter()
                .flatten()
                .flat_map(|group| rule.resources.iter().flatten().map(move |it| (group, it)));
            kinds.into_iter().all(|(group, resource)| {
                rule.verbs.iter().all(|verb| {
                    applying().any(|grant| {
                        grant.covers(verb, group, resource)
                            && (grant.names().is_empty() || grant.rule.resource_names == rule.resource_names)
                    })
                })
            })
        };
        // Holding what it hands out is the narrower way: `escalate` and `bind` give every right.
        match is_rbac.then(|| handed_out(used, rbac)).flatten().filter(|rules| rules.iter().all(is_held)) {
            Some(rules) => rules.into_iter().for_each(|rule| add(place, rule.clone())),
            None if kept.is_empty() && (is_rbac || rbac.is_empty()) => unknown.push(match checks(used)[0].0 {
                "impersonate" => "it may need `impersonate` on the groups, UIDs and extras that it names".to_owned(),
                "escalate" | "bind" => "it may need the rights in the roles that it writes or binds".to_owned(),
                verb => format!("it may need `{verb}` on the signers of the requests"),
            }),
            None => {
                for rule in kept {
                    let what = format!("`{}` on any of {}", rule.verbs[0], listed(&rule.resources).join(", "));
                    unknown.extend(
                        rule.resource_names.is_none().then(|| format!("it keeps {what}: name the ones that it uses")),
                    );
                    add(place, rule);
                }
            }
        }
    }
    unknown.sort();
    unknown.dedup();
    (places, unknown)
}
