//! What a request does, with the differences that mean nothing removed.

use std::borrow::Cow;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::event::Event;
use super::{hash, names, text};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    #[default]
    Get,
    /// `list` and `watch`: an informer does both, but a log may start between them.
    List,
    Create,
    /// `update` and `patch`.
    Update,
    Delete,
    /// Exec, attach, port-forward and proxy, whichever verb the client's protocol uses.
    Connect,
}

impl Action {
    pub fn of(event: &Event<'_>) -> Self {
        match (event.subresource, event.verb) {
            ("exec" | "attach" | "portforward" | "proxy", _) => Self::Connect,
            (_, "list" | "watch") => Self::List,
            (_, "create" | "post") => Self::Create,
            (_, "update" | "patch" | "put") => Self::Update,
            (_, "delete" | "deletecollection") => Self::Delete,
            _ => Self::Get,
        }
    }

    pub fn reads(self) -> bool {
        matches!(self, Self::Get | Self::List)
    }

    /// The verbs that it stands for. None for a connection, which may have any.
    pub fn verbs(self) -> &'static [&'static str] {
        match self {
            Self::Get => &["get"],
            Self::List => &["get", "list", "watch"],
            Self::Create => &["create"],
            Self::Update => &["update", "patch"],
            Self::Delete => &["delete", "deletecollection"],
            Self::Connect => &[],
        }
    }

    /// What it does to a [`target`], in the past tense: `listed secrets`.
    pub fn phrase(self, target: &str) -> String {
        match target {
            DISCOVERY => "read the API's index".to_owned(),
            "selfsubjectrulesreviews" | "selfsubjectaccessreviews" => "asked what it may do".to_owned(),
            "selfsubjectreviews" => "asked who it is".to_owned(),
            "tokenreviews" => "checked tokens".to_owned(),
            "pods/exec" => "ran commands in pods".to_owned(),
            "pods/eviction" => "evicted pods".to_owned(),
            "serviceaccounts/token" => "minted tokens".to_owned(),
            _ => format!("{} {}", self.past_tense(), text::printable(target, 64)),
        }
    }

    fn past_tense(self) -> &'static str {
        match self {
            Self::Get => "read",
            Self::List => "listed",
            Self::Create => "created",
            Self::Update => "changed",
            Self::Delete => "deleted",
            Self::Connect => "opened",
        }
    }
}

/// `pods`, `pods/exec`, or the first segment of a path.
pub fn target<'a>(event: &Event<'a>) -> Cow<'a, str> {
    match (event.resource, event.subresource) {
        ("", _) => path(event.uri).into(),
        (resource, "") => resource.into(),
        (resource, subresource) => format!("{resource}/{subresource}").into(),
    }
}

const DISCOVERY: &str = "/apis";

fn path(uri: &str) -> &str {
    let end = uri.char_indices().skip(1).find(|&(_, c)| matches!(c, '/' | '?')).map_or(uri.len(), |(at, _)| at);
    match &uri[..end] {
        "/api" | "/apis" | "/version" | "/openapi" | "/healthz" | "/livez" | "/readyz" => DISCOVERY,
        other => other,
    }
}

/// An action on a kind of object.
#[derive(Clone, Copy, Debug)]
pub struct Operation {
    pub action: Action,
    /// The key of the group and resource.
    pub kind: u64,
    pub key: u64,
}

impl Operation {
    pub fn of(event: &Event<'_>) -> Self {
        let action = Action::of(event);
        let resource = if event.resource.is_empty() { path(event.uri) } else { event.resource };
        let kind = hash::key(hash::key(0, event.group), resource);
        Self { action, kind, key: Self::key(kind, action, event.subresource) }
    }

    fn key(kind: u64, action: Action, subresource: &str) -> u64 {
        hash::key(kind.wrapping_add(action as u64), subresource)
    }

    /// The key of this operation in the event's namespace.
    pub fn in_namespace(self, event: &Event<'_>) -> u64 {
        hash::key(self.key, event.namespace)
    }

    /// The key of this operation on the event's object, or on any whose name differs only in generated parts.
    pub fn on_object(self, event: &Event<'_>) -> u64 {
        hash::key(self.in_namespace(event), names::stem(event.name))
    }

    /// The key of the event's object, whatever is done to it.
    pub fn object(self, event: &Event<'_>) -> u64 {
        hash::key(hash::key(self.kind, event.namespace), event.name)
    }

    /// The key of listing or watching `kind`.
    pub fn listing(kind: u64) -> u64 {
        Self::key(kind, Action::List, "")
    }

    /// The key of reading the event's object by name.
    pub fn reading(self, event: &Event<'_>) -> u64 {
        Self { action: Action::Get, key: Self::key(self.kind, Action::Get, ""), ..self }.on_object(event)
    }

    /// Housekeeping that any client library may start doing.
    pub fn is_routine(self, event: &Event<'_>) -> bool {
        match event.resource {
            "" => path(event.uri) == DISCOVERY,
            "events" => matches!(self.action, Action::Create | Action::Update),
            "leases" => self.action != Action::Delete,
            _ => false,
        }
    }
}
