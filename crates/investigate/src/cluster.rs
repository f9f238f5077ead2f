//! The cluster's objects, indexed by account.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::net::IpAddr;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use nhiguard_audit::objects::{self, Objects};
use nhiguard_audit::pod::PodTraits;
use nhiguard_engine::facts::Fact;
use nhiguard_engine::names;

use crate::rbac::{Rbac, selects};

#[derive(Default)]
pub struct Cluster {
    pub rbac: Rbac,
    /// Every service account, by username.
    pub accounts: BTreeMap<String, Holdings>,
    /// The account of the last pod to have each address.
    pub(crate) addresses: HashMap<IpAddr, String>,
}

/// Where an account's tokens lie.
#[derive(Default)]
pub struct Holdings {
    /// The pods that have not ended.
    pub pods: Vec<String>,
    pub token_secrets: Vec<String>,
    pub images: BTreeSet<String>,
    /// Its annotation says that it is meant to be powerful.
    pub declared_privileged: bool,
    pub mounts_token: bool,
    /// A disruption budget allows no eviction of some pod of it.
    pub budget_forbids: bool,
}

impl Cluster {
    pub fn new(objects: Objects) -> Self {
        let mut cluster = Self { rbac: Rbac::new(objects.roles, objects.bindings), ..Self::default() };
        for fact in &objects.facts {
            if let Fact::Account { user, account } = fact {
                let declared_privileged =
                    account.annotations.get("nhiguard.io/privileged").is_some_and(|value| value == "true");
                cluster.accounts.insert(user.clone(), Holdings { declared_privileged, ..Holdings::default() });
            }
        }
        for pod in objects.facts.iter().filter_map(|fact| if let Fact::Pod(pod) = fact { Some(pod) } else { None }) {
            cluster.addresses.extend(
                pod.addresses.iter().filter(|_| !pod.host_network).map(|&address| (address, pod.user.to_string())),
            );
            if let Some(holdings) =
                cluster.accounts.get_mut(pod.user.as_str()).filter(|_| pod.finished.or(pod.deleted).is_none())
            {
                holdings.pods.push(pod.name.to_string());
            }
        }
        for (user, image) in objects.images {
            cluster.accounts.get_mut(&user).map(|holdings| holdings.images.insert(image));
        }
        let mut strict = HashMap::<_, Vec<_>>::new();
        for budget in objects
            .budgets
            .into_iter()
            .filter(|it| it.status.as_ref().is_some_and(|status| status.disruptions_allowed == 0))
        {
            strict
                .entry(budget.metadata.namespace.unwrap_or_default())
                .or_default()
                .extend(budget.spec.and_then(|spec| spec.selector));
        }
        for PodTraits { user, labels, mounts_token } in objects.pods {
            let pod = ObjectMeta { labels: Some(labels), ..ObjectMeta::default() };
            let budgets = names::service_account(&user).and_then(|(namespace, _)| strict.get(namespace));
            if let Some(holdings) = cluster.accounts.get_mut(&user) {
                holdings.mounts_token |= mounts_token;
                holdings.budget_forbids |= budgets.into_iter().flatten().any(|selector| selects(selector, &pod));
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

    /// The accounts of one namespace, or with none of all.
    pub(crate) fn accounts_in(&self, namespace: Option<&str>) -> impl Iterator<Item = (&String, &Holdings)> {
        let prefix = namespace.map_or_else(String::new, |namespace| names::username(namespace, ""));
        self.accounts.range(prefix.clone()..).take_while(move |(user, _)| user.starts_with(&prefix))
    }
}
