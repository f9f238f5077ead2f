//! A set of requests. Exceptions, the steps that an account may take and a confined credential's usual calls are all
//! lists of these.
//!
//! The doc comments on [`Scope`] are the CRD's field descriptions.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::event::Event;
use super::time::Time;
use super::{names, operation, pattern};

/// A request is within this when it matches all that is given. `*` in an entry matches any text.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Scope {
    /// When this ends.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expires_at: Option<Timestamp>,
    /// Takeover steps, by the id of their rule, such as exec.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = MAX_ENTRIES), inner(length(max = 253)))]
    pub steps: Vec<String>,
    /// Verbs as RBAC spells them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = MAX_ENTRIES), inner(length(max = 253)))]
    pub verbs: Vec<String>,
    /// Resources as RBAC spells them, such as secrets or pods/exec.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = MAX_ENTRIES), inner(length(max = 253)))]
    pub resources: Vec<String>,
    /// The namespaces of the objects. An empty entry is a request for the whole cluster.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = MAX_ENTRIES), inner(length(max = 253)))]
    pub namespaces: Vec<String>,
    /// Only in namespaces of this kind.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub only_in: Option<Namespaces>,
    /// The names of the objects.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = MAX_ENTRIES), inner(length(max = 253)))]
    pub names: Vec<String>,
}

/// The most entries in one list of a [`Scope`].
pub const MAX_ENTRIES: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub enum Namespaces {
    OrdinaryNamespaces,
    NewNamespaces,
}

/// A request, with what a [`Scope`] may ask beyond its fields.
#[derive(Clone, Copy, Debug)]
pub struct Request<'a> {
    pub event: &'a Event<'a>,
    /// Other verbs that it may have had. Admission cannot tell a patch from an update, or from a creation.
    pub other_verbs: &'a [&'a str],
    /// Its namespace was made a moment ago.
    pub in_new_namespace: bool,
}

impl<'a> Request<'a> {
    pub fn of(event: &'a Event<'a>) -> Self {
        Self { event, other_verbs: &[], in_new_namespace: false }
    }
}

impl Scope {
    /// Whether it restricts anything but time.
    pub fn names_something(&self) -> bool {
        *self != Self { expires_at: self.expires_at, ..Self::default() }
    }

    /// Whether it covers a request that takes `steps`.
    pub fn covers(&self, request: Request<'_>, steps: &[&str]) -> bool {
        let (event, admits) = (request.event, |list: &[String], text: &str| pattern::admits(list, text));
        let ordinary = !event.namespace.is_empty() && !names::is_system(event.namespace);
        (self.steps.is_empty() || steps.iter().any(|step| admits(&self.steps, step)))
            && self.expires_at.is_none_or(|end| event.time <= Time::from(end))
            && match self.only_in {
                None => true,
                Some(Namespaces::OrdinaryNamespaces) => ordinary,
                Some(Namespaces::NewNamespaces) => ordinary && request.in_new_namespace,
            }
            && [event.verb].iter().chain(request.other_verbs).any(|verb| admits(&self.verbs, verb))
            && admits(&self.namespaces, event.namespace)
            && admits(&self.names, event.name)
            && admits(&self.resources, &operation::target(event))
    }
}

/// What an account may do where the webhooks are strict.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Permits {
    /// The guard is armed: no credential of the account may take a step that is not listed.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub guarded: bool,
    /// The takeover steps that it may take, and where.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub steps: Vec<Scope>,
    /// All that a confined credential may do, beside discovery, Leases and Events.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub usual: Vec<Scope>,
}
