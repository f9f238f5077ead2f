//! An API server's reviews, as the events that the engine's rules are written for.

use std::borrow::Cow;

use nhiguard_audit::body;
use nhiguard_engine::rules::Rules;
use nhiguard_engine::scope::Request;
use nhiguard_engine::{Event, Time};
use serde::Deserialize;
use serde::de::{IgnoredAny, SeqAccess, Visitor};
use serde_json::value::RawValue;

use crate::index::Presented;

/// No API server takes a larger object.
const MAX_OBJECT: usize = 3 << 20;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Extra {
    #[serde(rename = "authentication.kubernetes.io/credential-id", deserialize_with = "first")]
    pub id: String,
    #[serde(rename = "authentication.kubernetes.io/pod-uid", deserialize_with = "first")]
    pub pod_uid: String,
}

/// The first of a list. Keeping them all would take many times the bytes that a caller sent.
fn first<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    struct First;
    impl<'de> Visitor<'de> for First {
        type Value = String;

        fn expecting(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            formatter.write_str("a list of strings")
        }

        fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<String, A::Error> {
            let first = list.next_element()?.unwrap_or_default();
            IgnoredAny.visit_seq(list).map(|_| first)
        }
    }
    deserializer.deserialize_seq(First)
}

impl Extra {
    fn presented(&self, uid: &str) -> Presented<'_> {
        // Every token's user has its account's UID. One that is impersonated has none.
        Presented { id: &self.id, pod_uid: &self.pod_uid, impersonated: self.id.is_empty() && uid.is_empty() }
    }
}

/// What the two webhooks are asked.
pub(crate) trait Review {
    fn user(&self) -> (&str, Presented<'_>);

    /// Calls `judge` with the request. Only accounts that are guarded or confined need that, and it may read a body.
    fn judge<T>(&self, rules: &Rules, now: Time, judge: impl Fn(Request<'_>) -> Option<T>) -> Option<T>;
}

/// The `request` of an AdmissionReview.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Admission<'a> {
    pub uid: &'a RawValue,
    #[serde(borrow)]
    user_info: UserInfo<'a>,
    #[serde(borrow, default)]
    resource: Resource<'a>,
    #[serde(borrow, default)]
    sub_resource: Cow<'a, str>,
    #[serde(borrow, default)]
    namespace: Cow<'a, str>,
    #[serde(borrow, default)]
    name: Cow<'a, str>,
    #[serde(borrow, default)]
    operation: Cow<'a, str>,
    object: Option<&'a RawValue>,
    old_object: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct UserInfo<'a> {
    #[serde(borrow)]
    username: Cow<'a, str>,
    #[serde(borrow)]
    uid: Cow<'a, str>,
    extra: Extra,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Resource<'a> {
    #[serde(borrow)]
    group: Cow<'a, str>,
    #[serde(borrow)]
    resource: Cow<'a, str>,
}

/// The object of a CONNECT.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Connection {
    command: Vec<String>,
    path: String,
}

impl Admission<'_> {
    pub fn resource(&self) -> &str {
        &self.resource.resource
    }
}

impl Review for Admission<'_> {
    fn user(&self) -> (&str, Presented<'_>) {
        (&self.user_info.username, self.user_info.extra.presented(&self.user_info.uid))
    }

    fn judge<T>(&self, rules: &Rules, time: Time, judge: impl Fn(Request<'_>) -> Option<T>) -> Option<T> {
        let [object, old] =
            [self.object, self.old_object].map(|json| json.map(RawValue::get).filter(|json| json.len() <= MAX_OBJECT));
        let (Resource { group, resource }, subresource) = (&self.resource, &*self.sub_resource);
        let (verb, other_verbs): (_, &[_]) = match &*self.operation {
            "CREATE" => ("create", &["patch", "update"]),
            "UPDATE" => ("update", &["patch"]),
            "DELETE" => ("delete", &["deletecollection"]),
            _ => ("create", &["get"]),
        };
        let (mut contents, mut uri) = (body::Contents::default(), String::new());
        match object {
            Some(options) if self.operation == "CONNECT" => {
                let Connection { command, path } = serde_json::from_str(options).unwrap_or_default();
                let query = form_urlencoded::Serializer::new(String::new())
                    .extend_pairs(command.iter().map(|word| ("command", word)))
                    .finish();
                uri = format!("/{subresource}/{}?{query}", path.trim_start_matches('/'));
            }
            Some(object) if rules.step_reads_body(resource) => {
                contents = body::added(resource, subresource, object, old)
            }
            _ => {}
        }
        let (user, Presented { id: credential_id, pod_uid, .. }) = self.user();
        let (namespace, name, signals, images, uri) =
            (&*self.namespace, &*self.name, contents.signals, &*contents.images, &*uri);
        let event = Event {
            time,
            user,
            credential_id,
            pod_uid,
            verb,
            group,
            resource,
            subresource,
            namespace,
            name,
            signals,
            images,
            uri,
            ..Event::default()
        };
        let ask =
            |namespace| judge(Request { event: &Event { namespace, ..event }, other_verbs, in_new_namespace: false });
        // The log has a Namespace as being in itself or in none, by how it was written.
        if resource == "namespaces" { ask("").and_then(|_| ask(name)) } else { ask(namespace) }
    }
}

/// The `spec` of a SubjectAccessReview.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Authorization<'a> {
    #[serde(borrow)]
    user: Cow<'a, str>,
    #[serde(borrow)]
    uid: Cow<'a, str>,
    extra: Extra,
    #[serde(borrow, alias = "nonResourceAttributes")]
    resource_attributes: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Attributes {
    pub verb: String,
    pub group: String,
    pub resource: String,
    pub subresource: String,
    pub namespace: String,
    pub name: String,
    pub path: String,
}

impl Attributes {
    pub fn judge<T>(
        &self,
        user: &str,
        presented: Presented<'_>,
        time: Time,
        judge: impl Fn(Request<'_>) -> Option<T>,
    ) -> Option<T> {
        let Self { verb, group, resource, subresource, namespace, name, path: uri } = self;
        let (credential_id, pod_uid, impersonated) =
            (presented.id, presented.pod_uid, if verb == "impersonate" { name.as_str() } else { "" });
        let event = Event {
            time,
            user,
            credential_id,
            pod_uid,
            verb,
            group,
            resource,
            subresource,
            namespace,
            name,
            uri,
            impersonated,
            ..Event::default()
        };
        // An apply that creates its object is authorized a second time, as a creation with a name.
        let is_second = verb == "create" && !name.is_empty() && subresource.is_empty();
        judge(Request {
            event: &event,
            other_verbs: if is_second { &["patch", "update"] } else { &[] },
            in_new_namespace: false,
        })
    }
}

impl Review for Authorization<'_> {
    fn user(&self) -> (&str, Presented<'_>) {
        (&self.user, self.extra.presented(&self.uid))
    }

    fn judge<T>(&self, _: &Rules, time: Time, judge: impl Fn(Request<'_>) -> Option<T>) -> Option<T> {
        let (attributes, (user, presented)) =
            (serde_json::from_str::<Attributes>(self.resource_attributes?.get()).ok()?, self.user());
        attributes.judge(user, presented, time, judge)
    }
}
