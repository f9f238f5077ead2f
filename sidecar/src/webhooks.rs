//! What API servers call: admission, authorization and the audit backend.

use std::borrow::Cow;
use std::sync::{Arc, PoisonError, RwLock};

use axum::Router;
use axum::body::{Body, Bytes};
use axum::extract::{DefaultBodyLimit, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use futures::StreamExt;
use kube::Api;
use nhiguard_engine::spec::Response as Action;
use nhiguard_engine::{Kind, names};
use nhiguard_runtime::health::Health;
use nhiguard_runtime::objects::{PROBE_ANSWER, PROBE_USER, WEBHOOK_TOKEN};
use nhiguard_runtime::telemetry::KeyValue;
use nhiguard_runtime::watch::{self, Change};
use nhiguard_runtime::{counter, tls};
use ring::digest::{SHA256, digest};
use serde::Deserialize;
use serde_json::json;
use tokio::sync::Semaphore;

use crate::index::{Index, Presented};
use crate::source::Spool;

/// Two objects of the API server's largest size, and then some.
const MAX_REVIEW: usize = 8 << 20;
/// The bytes of all the audit batches that are being received at once.
const AUDIT_MEMORY: usize = 48 << 20;

counter!(REVIEWS, "nhiguard_reviews", "Admission and authorization requests, by what was answered");

struct Webhooks {
    index: Arc<Index>,
    /// A digest of the header, so that comparing takes no time that depends on the token.
    authorization: RwLock<Vec<u8>>,
    spool: Option<Arc<Spool>>,
    audit_memory: Semaphore,
}

pub(crate) fn routes(
    client: &kube::Client,
    namespace: &str,
    index: Arc<Index>,
    spool: Option<Arc<Spool>>,
    health: &Health,
) -> Router {
    let webhooks = Arc::new(Webhooks {
        index,
        authorization: RwLock::default(),
        spool,
        audit_memory: Semaphore::new(AUDIT_MEMORY),
    });
    let watching = webhooks.clone();
    watch::spawn(Api::namespaced(client.clone(), namespace), Some(WEBHOOK_TOKEN), health, move |change| {
        *watching.authorization.write().unwrap_or_else(PoisonError::into_inner) = match change {
            Change::Applied(secret) if !tls::field(&secret, "token").is_empty() => {
                digest(&SHA256, &[b"Bearer ", tls::field(&secret, "token")].concat()).as_ref().into()
            }
            _ => Vec::new(),
        };
    });
    Router::new()
        .route("/admit", post(admit))
        .route("/authorize", post(authorize))
        .route("/audit", post(audit))
        .layer(DefaultBodyLimit::max(MAX_REVIEW))
        .with_state(webhooks)
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct User<'a> {
    /// Admission and authorization spell it differently.
    #[serde(borrow, alias = "user")]
    username: Cow<'a, str>,
    extra: Extra,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Extra {
    #[serde(rename = "authentication.kubernetes.io/credential-id")]
    id: Vec<String>,
    #[serde(rename = "authentication.kubernetes.io/pod-uid")]
    pod_uid: Vec<String>,
}

enum Ruling {
    Pass,
    Warn(String),
    Refuse(String),
}

impl Webhooks {
    fn is_api_server(&self, headers: &HeaderMap) -> bool {
        let expected = self.authorization.read().unwrap_or_else(PoisonError::into_inner);
        headers.get(header::AUTHORIZATION).is_some_and(|value| digest(&SHA256, value.as_bytes()).as_ref() == *expected)
    }

    /// The caller may be the thief, so it learns the kind of reason and no more.
    fn rule(&self, webhook: &'static str, user: &User<'_>) -> Ruling {
        let first = |values: &'_ [String]| values.first().cloned().unwrap_or_default();
        let answer = self.index.read().answer(
            &user.username,
            Some(Presented { id: &first(&user.extra.id), pod_uid: &first(&user.extra.pod_uid) }),
        );
        let why = || {
            format!(
                "{}; see NHIProfile {}",
                answer.and_then(|answer| answer.kind).map_or("", Kind::title),
                names::short(&user.username)
            )
        };
        let (ruling, result) = match answer.and_then(|answer| answer.action) {
            None => (Ruling::Pass, "passed"),
            Some(Action::Annotate) => {
                (Ruling::Warn(format!("nhiguard would block this credential: {}", why())), "flagged")
            }
            Some(Action::Deny | Action::Revoke) => {
                (Ruling::Refuse(format!("nhiguard has blocked this credential: {}", why())), "refused")
            }
        };
        REVIEWS.add(1, &[KeyValue::new("webhook", webhook), KeyValue::new("result", result)]);
        ruling
    }
}

fn reply(body: String) -> Response {
    ([(header::CONTENT_TYPE, "application/json")], body).into_response()
}

/// API servers call this with no credentials, so it has no side effects.
async fn admit(State(webhooks): State<Arc<Webhooks>>, body: Bytes) -> Response {
    #[derive(Deserialize)]
    struct Review<'a> {
        #[serde(borrow)]
        request: Request<'a>,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Request<'a> {
        uid: &'a serde_json::value::RawValue,
        #[serde(borrow)]
        user_info: User<'a>,
    }
    let Request { uid, user_info } = match serde_json::from_slice::<Review<'_>>(&body) {
        Ok(review) => review.request,
        Err(error) => return (StatusCode::BAD_REQUEST, format!("not an AdmissionReview: {error}")).into_response(),
    };
    let ruling = if user_info.username == PROBE_USER {
        Ruling::Refuse(PROBE_ANSWER.to_owned())
    } else {
        webhooks.rule("admission", &user_info)
    };
    let outcome = match ruling {
        Ruling::Pass => Cow::Borrowed("true"),
        Ruling::Warn(warning) => format!(r#"true,"warnings":{}"#, json!([warning])).into(),
        Ruling::Refuse(message) => {
            format!(r#"false,"status":{}"#, json!({"code": 403, "reason": "Forbidden", "message": message})).into()
        }
    };
    reply(format!(
        r#"{{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","response":{{"uid":{uid},"allowed":{outcome}}}}}"#
    ))
}

/// It denies, or has no opinion. It never allows.
async fn authorize(State(webhooks): State<Arc<Webhooks>>, headers: HeaderMap, body: Bytes) -> Response {
    #[derive(Deserialize)]
    struct Review<'a> {
        #[serde(borrow)]
        spec: User<'a>,
    }
    if !webhooks.is_api_server(&headers) {
        return StatusCode::UNAUTHORIZED.into_response();
    }
    let user = match serde_json::from_slice::<Review<'_>>(&body) {
        Ok(review) => review.spec,
        Err(error) => return (StatusCode::BAD_REQUEST, format!("not a SubjectAccessReview: {error}")).into_response(),
    };
    // The probe of admission must get past authorization, so this one is told apart by its credential.
    let probe = user.username == PROBE_USER && !user.extra.id.is_empty();
    let denial =
        match if probe { Ruling::Refuse(PROBE_ANSWER.to_owned()) } else { webhooks.rule("authorization", &user) } {
            Ruling::Refuse(reason) => format!(r#","denied":true,"reason":{}"#, json!(reason)),
            Ruling::Pass | Ruling::Warn(_) => String::new(),
        };
    reply(format!(
        r#"{{"apiVersion":"authorization.k8s.io/v1","kind":"SubjectAccessReview","status":{{"allowed":false{denial}}}}}"#
    ))
}

async fn audit(State(webhooks): State<Arc<Webhooks>>, headers: HeaderMap, body: Body) -> Response {
    if !webhooks.is_api_server(&headers) {
        return StatusCode::UNAUTHORIZED.into_response();
    }
    let Some(spool) = webhooks.spool.clone() else {
        return (StatusCode::NOT_FOUND, "the audit webhook is off").into_response();
    };
    let (mut pieces, mut batch, mut permits) = (body.into_data_stream(), Vec::new(), Vec::new());
    while let Some(piece) = pieces.next().await {
        let Ok(piece) = piece else { return StatusCode::BAD_REQUEST.into_response() };
        let Ok(permit) = webhooks.audit_memory.try_acquire_many(piece.len() as u32) else {
            spool.count_shed();
            return reply("{}".to_owned());
        };
        permits.push(permit);
        batch.extend(piece);
    }
    _ = tokio::task::spawn_blocking(move || spool.keep(&batch)).await;
    reply("{}".to_owned())
}
