//! What RBAC allows, evaluated as the API server does.

use std::collections::HashMap;

use k8s_openapi::api::rbac::v1::{ClusterRole, ClusterRoleBinding, PolicyRule};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, ObjectMeta};
use nhiguard_engine::names;

#[derive(Default)]
pub struct Rbac {
    /// By namespace, which a ClusterRole has none of, and name.
    roles: HashMap<(Option<String>, String), Vec<PolicyRule>>,
    bindings: Vec<ClusterRoleBinding>,
    /// The bindings of each user, and of each group, which `true` marks.
    subjects: HashMap<(bool, String), Vec<usize>>,
}

/// A rule that applies to someone.
#[derive(Clone, Copy)]
pub struct Grant<'a> {
    /// None for all namespaces, and for what is in none.
    pub namespace: Option<&'a str>,
    pub rule: &'a PolicyRule,
    pub binding: &'a ClusterRoleBinding,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Request<'a> {
    pub verb: &'a str,
    pub group: &'a str,
    /// `pods`, `pods/exec`, or a path.
    pub resource: &'a str,
    pub namespace: &'a str,
    pub name: &'a str,
}

pub(crate) fn listed(list: &Option<Vec<String>>) -> &[String] {
    list.as_deref().unwrap_or_default()
}

impl<'a> Grant<'a> {
    /// Whether the rule has this verb on this resource, for some object.
    pub fn covers(&self, verb: &str, group: &str, resource: &str) -> bool {
        let has = |list: &[String], wanted: &str| list.iter().any(|item| item == "*" || item == wanted);
        let rule = self.rule;
        if resource.starts_with('/') {
            let matches = |url: &String| {
                url == resource || (url.ends_with('*') && resource.starts_with(url.trim_end_matches('*')))
            };
            return self.namespace.is_none()
                && has(&rule.verbs, verb)
                && listed(&rule.non_resource_urls).iter().any(matches);
        }
        let any_parent = |item: &String| {
            item.strip_prefix("*/").is_some_and(|sub| resource.split_once('/').is_some_and(|(_, own)| own == sub))
        };
        has(&rule.verbs, verb)
            && has(listed(&rule.api_groups), group)
            && (has(listed(&rule.resources), resource) || listed(&rule.resources).iter().any(any_parent))
    }

    /// The objects that it is limited to, if it is.
    pub fn names(&self) -> &'a [String] {
        listed(&self.rule.resource_names)
    }

    pub fn allows(&self, request: Request<'_>) -> bool {
        self.namespace.is_none_or(|namespace| namespace == request.namespace)
            && self.covers(request.verb, request.group, request.resource)
            && (self.names().is_empty() || self.names().iter().any(|name| name == request.name))
    }

    /// `RoleBinding shop/deployer (ClusterRole edit)`.
    pub fn source(&self) -> String {
        let (name, role) = (self.binding.metadata.name.as_deref().unwrap_or_default(), &self.binding.role_ref);
        match self.namespace {
            Some(namespace) => format!("RoleBinding {namespace}/{name} ({} {})", role.kind, role.name),
            None => format!("ClusterRoleBinding {name} (ClusterRole {})", role.name),
        }
    }
}

impl Rbac {
    pub fn new(mut roles: Vec<ClusterRole>, bindings: Vec<ClusterRoleBinding>) -> Self {
        aggregate(&mut roles);
        let mut subjects = HashMap::<_, Vec<_>>::new();
        for (index, binding) in bindings.iter().enumerate() {
            for subject in binding.subjects.iter().flatten() {
                let namespace = subject
                    .namespace
                    .as_deref()
                    .filter(|namespace| !namespace.is_empty())
                    .or(binding.metadata.namespace.as_deref());
                let name = if subject.kind == "ServiceAccount" {
                    names::username(namespace.unwrap_or_default(), &subject.name)
                } else {
                    subject.name.clone()
                };
                subjects.entry((subject.kind == "Group", name)).or_default().push(index);
            }
        }
        let roles = roles.into_iter().map(|role| {
            ((role.metadata.namespace, role.metadata.name.unwrap_or_default()), role.rules.unwrap_or_default())
        });
        Self { roles: roles.collect(), bindings, subjects }
    }

    pub fn is_empty(&self) -> bool {
        self.bindings.is_empty()
    }

    pub(crate) fn rules_of(&self, namespace: Option<&str>, name: &str) -> &[PolicyRule] {
        self.roles.get(&(namespace.map(str::to_owned), name.to_owned())).map_or(&[], Vec::as_slice)
    }

    pub(crate) fn bindings(&self) -> &[ClusterRoleBinding] {
        &self.bindings
    }

    /// The rules of a user, with those of the groups that every user, or every service account, is in.
    pub fn grants(&self, user: &str) -> Vec<Grant<'_>> {
        [self.common_grants(names::service_account(user).is_some()), self.own_grants(user)].concat()
    }

    /// The rules of every user, and with `of_accounts` those of every service account too.
    pub(crate) fn common_grants(&self, of_accounts: bool) -> Vec<Grant<'_>> {
        let groups = of_accounts.then_some("system:serviceaccounts").into_iter().chain(["system:authenticated"]);
        self.grants_to(groups.map(|group| (true, group.to_owned())))
    }

    /// The rest of a user's rules.
    pub(crate) fn own_grants(&self, user: &str) -> Vec<Grant<'_>> {
        let neighbours =
            names::service_account(user).map(|(namespace, _)| format!("system:serviceaccounts:{namespace}"));
        self.grants_to(neighbours.map(|group| (true, group)).into_iter().chain([(false, user.to_owned())]))
    }

    /// The rules of the bindings that name the user itself.
    pub(crate) fn personal_grants(&self, user: &str) -> Vec<Grant<'_>> {
        self.grants_to([(false, user.to_owned())].into_iter())
    }

    /// Each subject says whether it is a group.
    fn grants_to(&self, subjects: impl Iterator<Item = (bool, String)>) -> Vec<Grant<'_>> {
        let bindings = subjects.filter_map(|subject| self.subjects.get(&subject)).flatten();
        let rules = bindings.map(|&index| &self.bindings[index]).flat_map(|binding| {
            let namespace = binding.metadata.namespace.as_deref();
            let rules = self.rules_of(namespace.filter(|_| binding.role_ref.kind == "Role"), &binding.role_ref.name);
            rules.iter().map(move |rule| Grant { namespace, rule, binding })
        });
        rules.collect()
    }

    pub fn allows(&self, user: &str, request: Request<'_>) -> bool {
        self.grants(user).iter().any(|grant| grant.allows(request))
    }
}

/// Fills aggregated ClusterRoles, as a controller does in a cluster. Manifests come without that.
fn aggregate(roles: &mut [ClusterRole]) {
    let aggregated: Vec<_> = (0..roles.len()).filter(|&index| roles[index].aggregation_rule.is_some()).collect();
    // One aggregate may take in another, and no chain is longer than their number.
    for _ in 0..aggregated.len() {
        let mut grew = false;
        for &index in &aggregated {
            let selectors =
                roles[index].aggregation_rule.iter().flat_map(|rule| rule.cluster_role_selectors.iter().flatten());
            let members = roles.iter().filter(|role| {
                role.metadata.namespace.is_none() && selectors.clone().any(|selector| selects(selector, &role.metadata))
            });
            let offered: Vec<_> = members.flat_map(|role| role.rules.iter().flatten()).cloned().collect();
            let rules = roles[index].rules.get_or_insert_default();
            for rule in offered {
                if !rules.contains(&rule) {
                    rules.push(rule);
                    grew = true;
                }
            }
        }
        if !grew {
            break;
        }
    }
}

pub(crate) fn selects(selector: &LabelSelector, metadata: &ObjectMeta) -> bool {
    let label = |key: &String| metadata.labels.as_ref().and_then(|labels| labels.get(key));
    selector.match_labels.iter().flatten().all(|(key, value)| label(key) == Some(value))
        && selector.match_expressions.iter().flatten().all(|expression| {
            let among = label(&expression.key).is_some_and(|value| listed(&expression.values).contains(value));
            match expression.operator.as_str() {
                "In" => among,
                "NotIn" => !among,
                operator => label(&expression.key).is_some() == (operator == "Exists"),
            }
        })
}
