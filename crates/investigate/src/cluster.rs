//! The cluster's objects, indexed by account.

use std::collections::{BTreeMap, HashMap};
use std::net::IpAddr;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use nhiguard_audit::objects::{self, Objects};
use nhiguard_audit::pod::PodLabels;
use nhiguard_engine::facts::Fact;
use nhiguard_engine::names;

use crate::pods::Pods;
use crate::rights::rbac::{Rbac, selects};
use crate::snapshot::{Account, Snapshot};

#[derive(Default)]
pub struct Cluster {
    pub rbac: Rbac,
    /// Every service account, by username.
    pub accounts: BTreeMap<String, Holdings>,
}

/// Where an account's tokens lie.
#[derive(Default)]
pub struct Holdings {
    pub pods: Pods,
    pub token_secrets: Vec<String>,
    /// Its annotation says that it is meant to be powerful.
    pub declared_privileged: bool,
    /// A disruption budget allows no eviction of some pod of it.
    pub budget_forbids: bool,
}

pub(crate) fn has_long_lived_token(account: &Account, holdings: Option<&Holdings>) -> bool {
    account.activity.used_legacy_token || holdings.is_some_and(|holdings| !holdings.token_secrets.is_empty())
}

impl Cluster {
    /// Its pods are left to [`take_pods`](Self::take_pods).
    pub fn new(mut objects: Objects) -> Self {
        let rbac = Rbac::new(std::mem::take(&mut objects.roles), std::mem::take(&mut objects.bindings));
        let mut cluster = Self { rbac, ..Self::default() };
        for fact in &objects.facts {
            if let Fact::Account { user, account } = fact {
                let declared_privileged =
                    account.annotations.get("nhiguard.io/privileged").is_some_and(|value| value == "true");
                cluster.accounts.insert(user.clone(), Holdings { declared_privileged, ..Holdings::default() });
            }
        }
        let mut strict = HashMap::<_, Vec<_>>::new();
        objects.strict_budgets().for_each(|(namespace, selector)| strict.entry(namespace).or_default().push(selector));
        for PodLabels { user, labels } in &objects.pods {
            let budgets = names::service_account(user).and_then(|(namespace, _)| strict.get(namespace));
            if let Some((budgets, holdings)) = budgets.zip(cluster.accounts.get_mut(user)) {
                let pod = ObjectMeta { labels: Some(labels.clone()), ..ObjectMeta::default() };
                holdings.budget_forbids |= budgets.iter().any(|selector| selects(selector, &pod));
            }
        }
        for secret in objects.token_secrets {
            let account = objects::account_of_token(&secret);
            let user =
                secret.namespace.as_ref().zip(account).map(|(namespace, account)| names::username(namespace, account));
            if let Some(holdings) = user.and_then(|user| cluster.accounts.get_mut(&user)) {
                holdings.token_secrets.extend(secret.name);
            }
        }
        cluster
    }

    pub fn take_pods(&mut self, snapshot: &mut Snapshot) {
        for (user, account) in &mut snapshot.accounts {
            if let Some(holdings) = self.accounts.get_mut(user) {
                holdings.pods = std::mem::take(&mut account.pods);
            }
        }
    }

    /// The account of the last pod to have each address.
    pub(crate) fn addresses(&self) -> HashMap<IpAddr, &String> {
        let held = self.accounts.iter().flat_map(|(user, it)| it.pods.addresses.iter().map(move |held| (held, user)));
        let mut held: Vec<_> = held.collect();
        held.sort_by_key(|&(&(_, since), _)| since);
        held.into_iter().map(|(&(address, _), user)| (address, user)).collect()
    }

    /// The accounts of one namespace, or with none of all.
    pub(crate) fn accounts_in(&self, namespace: Option<&str>) -> impl Iterator<Item = (&String, &Holdings)> {
        let prefix = namespace.map_or_else(String::new, |namespace| names::username(namespace, ""));
        self.accounts.range(prefix.clone()..).take_while(move |(user, _)| user.starts_with(&prefix))
    }
}
