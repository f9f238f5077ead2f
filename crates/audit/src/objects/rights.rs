//! Roles and bindings as facts. A Role has the fields of a ClusterRole, and a namespace.

use k8s_openapi::api::rbac::v1::{PolicyRule, RoleRef, Subject};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use nhiguard_engine::facts::{BindingFact, Fact, ObjectName, Right, RoleFact};
use nhiguard_engine::{Time, names};

pub fn name(namespace: &str, name: &str) -> ObjectName {
    ObjectName { namespace: namespace.into(), name: name.into() }
}

/// Its name, its creation, and when it last changed if its managed fields tell.
fn describe(metadata: &ObjectMeta) -> (ObjectName, Time, Option<Time>) {
    let [namespace, own] = [&metadata.namespace, &metadata.name].map(|text| text.as_deref().unwrap_or_default());
    let changed =
        metadata.managed_fields.iter().flatten().filter_map(|entry| Some(Time::from(entry.time.as_ref()?.0))).max();
    (name(namespace, own), super::meta::created(metadata).unwrap_or_default(), changed)
}

/// An aggregated role is nobody's choice of rights, so it has none here.
pub fn role(metadata: &ObjectMeta, rules: Option<&[PolicyRule]>, is_aggregated: bool) -> Fact {
    let list = |texts: Option<&[String]>| texts.into_iter().flatten().map(Into::into).collect();
    let right = |rule: &PolicyRule| Right {
        verbs: list(Some(&rule.verbs)),
        groups: list(rule.api_groups.as_deref()),
        resources: list(rule.resources.as_deref()),
        names: list(rule.resource_names.as_deref()),
    };
    let rules = rules
        .into_iter()
        .flatten()
        .filter(|rule| !is_aggregated && rule.resources.as_ref().is_some_and(|it| !it.is_empty()));
    let (name, created, changed) = describe(metadata);
    Fact::Role(RoleFact { name, rules: rules.map(right).collect(), created, changed })
}

pub fn binding(metadata: &ObjectMeta, role: &RoleRef, subjects: Option<&[Subject]>) -> Fact {
    let (own, created, changed) = describe(metadata);
    let user = |subject: &Subject| match subject.kind.as_str() {
        "ServiceAccount" => {
            Some(names::username(subject.namespace.as_deref().unwrap_or(&own.namespace), &subject.name))
        }
        "User" => names::service_account(&subject.name).map(|_| subject.name.clone()),
        _ => None,
    };
    let users = subjects.into_iter().flatten().filter_map(user).map(Into::into).collect();
    let role = name(if role.kind == "Role" { &own.namespace } else { "" }, &role.name);
    Fact::Binding(BindingFact { name: own, role, users, created, changed })
}
