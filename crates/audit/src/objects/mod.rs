//! Kubernetes objects as facts, whether they come from `kubectl get` or from a watch.

mod meta;
pub mod pod;
pub mod rights;
mod yaml;

use std::path::{Path, PathBuf};

use k8s_openapi::api::core::v1::Node;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use k8s_openapi::api::rbac::v1::{AggregationRule, ClusterRole, ClusterRoleBinding, PolicyRule, RoleRef, Subject};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, ObjectMeta};
use nhiguard_engine::facts::{AccountFact, Fact, NamespaceFact, NodeFact};
use nhiguard_engine::spec::{Declared, Override};
use nhiguard_engine::{Engine, Time};
use rayon::prelude::*;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use serde_json::value::RawValue;

pub use self::meta::{TOKEN_ACCOUNT, TOKEN_SECRET, account_of_token, created, user_of};
use self::pod::{PodLabels, SlimPod};
use crate::bytes::input;

#[derive(Debug, thiserror::Error)]
#[error("cannot read objects from {}: {why}", path.display())]
pub struct ObjectsError {
    path: PathBuf,
    why: String,
}

/// What a file of objects says.
#[derive(Debug, Default)]
pub struct Objects {
    pub facts: Vec<Fact>,
    /// NHIProfile specs, by username.
    pub profiles: Vec<(String, ProfileSpec)>,
    /// Roles have a namespace here, and ClusterRoles none. So with bindings.
    pub roles: Vec<ClusterRole>,
    pub bindings: Vec<ClusterRoleBinding>,
    /// The Secrets that hold legacy tokens, without their data.
    pub token_secrets: Vec<ObjectMeta>,
    /// Replicas are alike, and stand once.
    pub pods: Vec<PodLabels>,
    budgets: Vec<PodDisruptionBudget>,
    count: usize,
}

#[derive(Debug, Default, Deserialize)]
pub struct ProfileSpec {
    #[serde(flatten)]
    pub declared: Declared,
    #[serde(default)]
    pub overrides: Vec<Override>,
}

#[derive(Deserialize)]
struct Header<'a> {
    kind: Option<String>,
    #[serde(borrow)]
    items: Option<Vec<&'a RawValue>>,
}

#[derive(Deserialize)]
struct Parts<Spec> {
    metadata: ObjectMeta,
    spec: Option<Spec>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Access {
    metadata: ObjectMeta,
    rules: Option<Vec<PolicyRule>>,
    aggregation_rule: Option<AggregationRule>,
    role_ref: Option<RoleRef>,
    subjects: Option<Vec<Subject>>,
    #[serde(default)]
    r#type: String,
}

impl Objects {
    /// Adds the output of `kubectl get -o json` or `-o yaml`.
    pub fn read(&mut self, path: &Path) -> Result<(), ObjectsError> {
        let before = self.count;
        let read = input::read_to_string(path).map_err(|error| error.to_string()).and_then(|text| self.add_text(&text));
        let found = || {
            (self.count > before)
                .then_some(())
                .ok_or("it holds no Kubernetes object; write it with `kubectl get sa,pods,nodes -A -o json`".to_owned())
        };
        read.and_then(|()| found()).map_err(|why| ObjectsError { path: path.to_owned(), why })
    }

    pub fn add_text(&mut self, text: &str) -> Result<(), String> {
        if text.trim_start().starts_with('{') {
            let (mut documents, mut start) = (serde_json::Deserializer::from_str(text).into_iter(), 0);
            while let Some(header) = documents.next() {
                let json = &text[std::mem::replace(&mut start, documents.byte_offset())..start];
                header.and_then(|header| self.add_known(json, header, "")).map_err(|error| error.to_string())?;
            }
            return Ok(());
        }
        let documents = yaml::to_json(text).map_err(|error| error.to_string())?;
        let mut objects = documents.iter().filter(|json| json.starts_with('{'));
        objects.try_for_each(|json| self.add(json, "")).map_err(|error| error.to_string())
    }

    fn add(&mut self, json: &str, listed_kind: &str) -> serde_json::Result<()> {
        self.add_known(json, serde_json::from_str(json)?, listed_kind)
    }

    fn add_known(&mut self, json: &str, header: Header<'_>, listed_kind: &str) -> serde_json::Result<()> {
        let kind = header.kind.as_deref().filter(|kind| !kind.is_empty()).unwrap_or(listed_kind);
        if let Some(items) = header.items {
            self.count += usize::from(items.is_empty());
            let read = |items: &[&RawValue]| {
                let mut part = Self::default();
                items.iter().try_for_each(|item| part.add(item.get(), kind.trim_end_matches("List"))).map(|()| part)
            };
            let parts: Vec<_> = items.par_chunks(512).map(read).collect();
            return parts.into_iter().try_for_each(|part| part.map(|part| self.append(part)));
        }
        self.add_object(json, kind).or_else(|_| {
            let mut object = serde_json::from_str(json)?;
            yaml::fill_in(&mut object);
            self.add_object(&object.to_string(), kind).map_err(|error| blame(&object, kind, &error))
        })
    }

    fn add_object(&mut self, json: &str, kind: &str) -> serde_json::Result<()> {
        match kind {
            "Pod" => {
                let object: SlimPod = serde_json::from_str(json)?;
                let fact = object.fact();
                self.pods.extend(Some(object.into_labels(&fact)).filter(|labels| self.pods.last() != Some(labels)));
                self.facts.push(Fact::Pod(fact));
            }
            "Role" | "ClusterRole" | "RoleBinding" | "ClusterRoleBinding" | "Secret" => {
                let Access { mut metadata, rules, aggregation_rule, role_ref, subjects, r#type } =
                    serde_json::from_str(json)?;
                metadata.namespace =
                    if kind.starts_with("Cluster") { None } else { metadata.namespace.or(Some("default".to_owned())) };
                match role_ref {
                    Some(role_ref) => self.bindings.push(ClusterRoleBinding { metadata, role_ref, subjects }),
                    None if kind != "Secret" => self.roles.push(ClusterRole { metadata, rules, aggregation_rule }),
                    None => self.token_secrets.extend((r#type == TOKEN_SECRET).then_some(metadata)),
                }
            }
            "Node" => self.facts.push(Fact::Node(node(&serde_json::from_str(json)?))),
            "ServiceAccount" => self.facts.push(account(&serde_json::from_str::<Parts<()>>(json)?.metadata)),
            "PodDisruptionBudget" => self.budgets.push(serde_json::from_str(json)?),
            "Namespace" => self.facts.push(namespace(&serde_json::from_str::<Parts<IgnoredAny>>(json)?.metadata)),
            "NHIProfile" => {
                let profile: Parts<ProfileSpec> = serde_json::from_str(json)?;
                self.profiles.push((user_of(&profile.metadata), profile.spec.unwrap_or_default()));
            }
            "" | "Event" => return Ok(()),
            _ => {}
        }
        self.count += 1;
        Ok(())
    }

    pub fn append(&mut self, later: Self) {
        let Self { facts, profiles, roles, bindings, token_secrets, pods, budgets, count } = later;
        self.pods.extend(pods);
        self.budgets.extend(budgets);
        self.facts.extend(facts);
        self.profiles.extend(profiles);
        self.roles.extend(roles);
        self.bindings.extend(bindings);
        self.token_secrets.extend(token_secrets);
        self.count += count;
    }

    /// The namespace and the selector of each disruption budget that allows no eviction.
    pub fn strict_budgets(&self) -> impl Iterator<Item = (&str, &LabelSelector)> {
        let strict = self.budgets.iter().filter(|it| it.status.as_ref().is_some_and(|it| it.disruptions_allowed == 0));
        strict.filter_map(|it| Some((it.metadata.namespace.as_deref()?, it.spec.as_ref()?.selector.as_ref()?)))
    }

    /// Tells the engine the facts and specs. Overrides happen at a time, so the caller applies those.
    pub fn teach(&self, engine: &mut Engine) {
        self.facts.iter().for_each(|fact| engine.learn(fact.clone(), Time(0)));
        let roles =
            self.roles.iter().map(|it| rights::role(&it.metadata, it.rules.as_deref(), it.aggregation_rule.is_some()));
        let bindings =
            self.bindings.iter().map(|it| rights::binding(&it.metadata, &it.role_ref, it.subjects.as_deref()));
        roles.chain(bindings).for_each(|fact| engine.learn(fact, Time(0)));
        self.profiles.iter().for_each(|(user, spec)| engine.declare(user, &spec.declared, &[], Time(0)));
    }
}

/// Names the object, in place of a line and column that are not the file's.
fn blame(object: &Value, kind: &str, error: &serde_json::Error) -> serde_json::Error {
    let name: Vec<_> = ["namespace", "name"].iter().filter_map(|key| object["metadata"][key].as_str()).collect();
    let error = error.to_string();
    let why = error.rsplit_once(" at line ").map_or(&*error, |(why, _)| why);
    serde::de::Error::custom(nhiguard_engine::text::printable(&format!("{kind} {}: {why}", name.join("/")), 500))
}

pub fn account(metadata: &ObjectMeta) -> Fact {
    // What nhiguard writes there itself changes with every block, and says nothing of the account.
    let is_setting = |key: &str| {
        key.strip_prefix("nhiguard.io/").is_some_and(|name| !matches!(name, "decision" | "reason" | "finding"))
    };
    let ours = metadata.annotations.iter().flatten().filter(|(key, _)| is_setting(key));
    let annotations = ours.map(|(key, value)| (key.clone(), value.clone())).collect();
    Fact::Account {
        user: user_of(metadata),
        account: AccountFact {
            labels: metadata.labels.clone().unwrap_or_default(),
            annotations,
            created: created(metadata),
        },
    }
}

pub fn namespace(metadata: &ObjectMeta) -> Fact {
    let (name, labels) =
        (metadata.name.as_deref().unwrap_or_default().into(), metadata.labels.clone().unwrap_or_default());
    Fact::Namespace(NamespaceFact { name, labels, created: created(metadata) })
}

pub fn node(node: &Node) -> NodeFact {
    let listed = node.status.iter().flat_map(|status| status.addresses.iter().flatten());
    let ranges = node.spec.iter().flat_map(|spec| spec.pod_cidrs.iter().flatten());
    NodeFact {
        name: node.metadata.name.as_deref().unwrap_or_default().into(),
        addresses: pod::addresses(listed.map(|entry| &entry.address)).collect(),
        pod_ranges: ranges.filter_map(|range| range.parse().ok()).collect(),
    }
}
