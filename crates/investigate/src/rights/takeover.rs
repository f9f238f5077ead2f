//! The ways in which RBAC lets one account become another.

use nhiguard_engine::names;

use crate::cluster::{Cluster, Holdings};
use crate::rights::powers::{Half, Powers};
use crate::rights::rbac::Grant;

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

/// Two rights that lead to every account where both apply.
const PAIRS: [(&str, Half, Half); 5] = [
    // A group can be impersonated only together with a user.
    ("impersonate an administrator over", Half::ImpersonateAdministrators, Half::ImpersonateSomeone),
    ("create a token Secret for", Half::ReadSecrets, Half::CreateSecrets),
    ("bind itself any role over", Half::BindAnyRole, Half::CreateBindings),
    ("escalate a role over", Half::EscalateRoles, Half::EditRoles),
    ("escalate a role over", Half::EscalateClusterRoles, Half::EditClusterRoles),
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
            Through::Pod => holdings.pods.running.iter().any(|pod| named(pod)),
            Through::TokenSecret => holdings.token_secrets.iter().any(|secret| named(secret)),
        };
        cluster.accounts_in(self.namespace).filter(leads_to).map(|(user, _)| user.as_str())
    }
}

/// The ways that `powers` open, alone or together with `common`. Those that `common` opens alone are left out.
pub(crate) fn ways<'a>(powers: &Powers<'a>, common: &Powers<'a>) -> Vec<Way<'a>> {
    let mut ways = Vec::new();
    for &grant in &powers.grants {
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
        }
        if here.is_none() && can(&["get", "create"], "", "nodes/proxy") {
            add("use the node proxy to reach a pod of", None, Through::Pod, &[]);
        }
    }
    for (how, first, second) in PAIRS {
        for (one, other) in [(powers, powers), (powers, common), (common, powers)] {
            let places = one.places(first).zip(other.places(second)).map(|(one, other)| one.shared_with(other));
            ways.extend(places.into_iter().flatten().map(|(namespace, grant)| Way {
                how,
                grant,
                reach: Reach { namespace, through: Through::Account, names: &[] },
            }));
        }
    }
    ways
}
