//! The ways in which RBAC lets one account become another.

use nhiguard_engine::names;

use crate::cluster::{Cluster, Holdings};
use crate::rbac::Grant;

const RBAC: &str = "rbac.authorization.k8s.io";
const WORKLOADS: [(&str, &str); 8] = [
    ("", "pods"),
    ("", "replicationcontrollers"),
    ("apps", "deployments"),
    ("apps", "replicasets"),
    ("apps", "statefulsets"),
    ("apps", "daemonsets"),
    ("batch", "jobs"),
    ("batch", "cronjobs"),
];

/// What a way leads to. Many accounts have the same ones, so each is followed once.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Reach<'a> {
    pub namespace: Option<&'a str>,
    pub through: Through,
    /// The accounts, pods or Secrets that it is limited to, if it is.
    pub names: &'a [String],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Through {
    Account,
    Pod,
    TokenSecret,
}

pub(crate) struct Way<'a> {
    /// Completes "can ...".
    pub how: &'static str,
    pub grant: Grant<'a>,
    pub reach: Reach<'a>,
}

impl<'a> Reach<'a> {
    pub fn accounts(self, cluster: &'a Cluster) -> impl Iterator<Item = &'a str> {
        let named = move |name: &str| self.names.is_empty() || self.names.iter().any(|listed| listed == name);
        let leads_to = move |(user, holdings): &(&String, &Holdings)| match self.through {
            Through::Account => names::service_account(user).is_some_and(|(_, name)| named(name)),
            Through::Pod => holdings.pods.iter().any(|pod| named(pod)),
            Through::TokenSecret => holdings.token_secrets.iter().any(|secret| named(secret)),
        };
        cluster.accounts_in(self.namespace).filter(leads_to).map(|(user, _)| user.as_str())
    }
}

/// A user's grants, with those of the named roles that it may bind to itself.
pub(crate) fn powers<'a>(cluster: &'a Cluster, user: &str) -> Vec<Grant<'a>> {
    let mut grants = cluster.rbac.grants(user);
    for bind in grants.clone().into_iter().filter(|bind| !bind.names().is_empty()) {
        let binders: Vec<_> = grants.iter().filter_map(|other| binding_scope(bind, *other)).collect();
        for (namespace, name) in
            binders.into_iter().flat_map(|namespace| bind.names().iter().map(move |name| (namespace, name)))
        {
            let kinds = [("clusterroles", None), ("roles", namespace)]
                .into_iter()
                .filter(|(kind, _)| bind.covers("bind", RBAC, kind));
            grants.extend(kinds.flat_map(|(_, place)| cluster.rbac.rules_of(place, name)).map(|rule| Grant {
                namespace,
                rule,
                ..bind
            }));
        }
    }
    grants
}

/// Where both grants apply, if anywhere.
fn overlap<'a>(a: Grant<'a>, b: Grant<'a>) -> Option<Option<&'a str>> {
    (a.namespace.is_none() || b.namespace.is_none() || a.namespace == b.namespace)
        .then_some(a.namespace.or(b.namespace))
}

/// Where `other` lets its holder make a binding that `bind` permits.
fn binding_scope<'a>(bind: Grant<'a>, other: Grant<'a>) -> Option<Option<&'a str>> {
    let makes = other.names().is_empty()
        && (other.covers("create", RBAC, "rolebindings")
            || (other.namespace.is_none() && other.covers("create", RBAC, "clusterrolebindings")));
    overlap(bind, other).filter(|_| makes)
}

pub(crate) fn ways<'a>(grants: &[Grant<'a>]) -> Vec<Way<'a>> {
    let mut ways = Vec::new();
    for &grant in grants {
        let can = |verbs: &[&str], group, resource| verbs.iter().any(|verb| grant.covers(verb, group, resource));
        let mut add =
            |how, namespace, through, names| ways.push(Way { how, grant, reach: Reach { namespace, through, names } });
        let (here, limited, any) = (grant.namespace, grant.names(), grant.names().is_empty());
        if can(&["create"], "", "serviceaccounts/token") {
            add("mint a token for", here, Through::Account, limited);
        }
        if can(&["impersonate"], "", "serviceaccounts") {
            add("impersonate", here, Through::Account, limited);
        }
        // A group can be impersonated only together with a user.
        let as_someone = || {
            grants.iter().any(|other| {
                other.covers("impersonate", "", "serviceaccounts")
                    || (other.namespace.is_none() && other.covers("impersonate", "", "users"))
            })
        };
        if here.is_none()
            && can(&["impersonate"], "", "groups")
            && (any || limited.iter().any(|group| group == "system:masters"))
            && as_someone()
        {
            add("impersonate an administrator over", None, Through::Account, &[]);
        }
        // A pod's account cannot be changed, but a workload's can.
        if WORKLOADS.iter().any(|&(group, kind)| {
            (any && can(&["create"], group, kind)) || (kind != "pods" && can(&["update", "patch"], group, kind))
        }) {
            add("run a pod as", here, Through::Account, &[]);
        }
        if can(&["create", "get"], "", "pods/exec")
            || can(&["create", "get"], "", "pods/attach")
            || can(&["update", "patch"], "", "pods/ephemeralcontainers")
        {
            add("exec into a pod of", here, Through::Pod, limited);
        }
        if can(&["get", "list", "watch"], "", "secrets") {
            add("read a token Secret of", here, Through::TokenSecret, limited);
            for other in
                grants.iter().filter(|other| any && other.names().is_empty() && other.covers("create", "", "secrets"))
            {
                overlap(grant, *other)
                    .into_iter()
                    .for_each(|both| add("create a token Secret for", both, Through::Account, &[]));
            }
        }
        if here.is_none() && can(&["get", "create"], "", "nodes/proxy") {
            add("use the node proxy to reach a pod of", None, Through::Pod, &[]);
        }
        if any && can(&["bind"], RBAC, "clusterroles") {
            grants
                .iter()
                .filter_map(|other| binding_scope(grant, *other))
                .for_each(|both| add("bind itself any role over", both, Through::Account, &[]));
        }
        for kind in ["roles", "clusterroles"]
            .into_iter()
            .filter(|&kind| can(&["escalate"], RBAC, kind) && (kind == "roles" || here.is_none()))
        {
            let editors =
                grants.iter().filter(|other| other.covers("update", RBAC, kind) || other.covers("patch", RBAC, kind));
            editors
                .filter_map(|other| overlap(grant, *other))
                .for_each(|both| add("escalate a role over", both, Through::Account, &[]));
        }
    }
    ways
}
