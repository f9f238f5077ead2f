//! What API servers call: admission, authorization and the audit backend.

use std::borrow::Cow;
use std::sync::{Arc, PoisonError, RwLock};
use std::time::Duration;

use axum::body::Body;
use axum::extract::Request;
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use futures::StreamExt;
use kube::Api;
use nhiguard_engine::text;
use nhiguard_runtime::health::Health;
use nhiguard_runtime::listener::{Routes, Tab, answer_body};
use nhiguard_runtime::objects::{PROBE_ANSWER, PROBE_USER, WEBHOOK_TOKEN};
use nhiguard_runtime::telemetry::{self, KeyValue};
use nhiguard_runtime::watch::{self, Change};
use nhiguard_runtime::{counter, tls};
use ring::digest::{SHA256, digest};
use serde::Deserialize;
use serde_json::json;
use tokio::sync::Semaphore;

use crate::answer::review::{Admission, Authorization, Review};
use crate::answer::ruling::Ruling;
use crate::index::Index;
use crate::source::Spool;

/// Two objects of the API server's largest size, and then some.
pub(crate) const MAX_REVIEW: usize = 8 << 20;
/// An API server's is a UUID. It is repeated in the answer, which must stay small.
const MAX_UID: usize = 128;
/// The bytes of all the audit batches that are being received at once.
const AUDIT_MEMORY: usize = 48 << 20;
const AUDIT_TIMEOUT: Duration = Duration::from_secs(30);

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
) -> impl Routes + use<> {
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
    let labels = |values: &[&str]| values.iter().map(|&value| value.to_owned()).collect();
    telemetry::start_at_zero(
        &REVIEWS,
        &[("webhook", labels(&["admission", "authorization"])), ("result", labels(&["passed", "flagged", "refused"]))],
    );
    Paths(webhooks)
}

/// Every request to the API server waits for one of these, so they go through no router or middleware.
#[derive(Clone)]
struct Paths(Arc<Webhooks>);

impl Routes for Paths {
    async fn answer(self, request: Request, tab: Tab, _: bool) -> Response {
        let (Self(webhooks), (head, body)) = (self, request.into_parts());
        // It is asked before any of the body is read.
        let is_api_server = || webhooks.is_api_server(&head.headers).then(|| tab.waive()).is_some();
        match head.uri.path() {
            "/authorize" | "/audit" if !is_api_server() => StatusCode::UNAUTHORIZED.into_response(),
            "/admit" | "/authorize" | "/audit" if head.method != Method::POST => {
                (StatusCode::METHOD_NOT_ALLOWED, [(header::ALLOW, "POST")]).into_response()
            }
            "/admit" => answer_body(body, MAX_REVIEW, &tab, |body| admit(&webhooks, body)).await,
            "/authorize" => answer_body(body, MAX_REVIEW, &tab, |body| authorize(&webhooks, body)).await,
            "/audit" => Box::pin(audit(&webhooks, body)).await,
            _ => StatusCode::NOT_FOUND.into_response(),
        }
    }
}

impl Webhooks {
    fn is_api_server(&self, headers: &HeaderMap) -> bool {
        let expected = self.authorization.read().unwrap_or_else(PoisonError::into_inner);
        headers.get(header::AUTHORIZATION).is_some_and(|value| digest(&SHA256, value.as_bytes()).as_ref() == *expected)
    }

    fn rule(&self, webhook: &'static str, review: &impl Review, is_probe: bool) -> Ruling {
        if is_probe {
            return Ruling::Refuse { message: PROBE_ANSWER.to_owned(), step: None };
        }
        let ruling = self.index.rule(review);
        let result = match ruling {
            Ruling::Pass => "passed",
            Ruling::Warn(_) => "flagged",
            Ruling::Refuse { .. } => "refused",
        };
        REVIEWS.add(1, &[KeyValue::new("webhook", webhook), KeyValue::new("result", result)]);
        ruling
    }
}

pub(crate) fn reply(body: String) -> Response {
    let mut response = Response::new(body.into());
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
    response
}

/// As text, which is checked at once and not string by string.
fn parse<'a, T: Deserialize<'a>>(body: &'a [u8]) -> serde_json::Result<T> {
    serde_json::from_str(str::from_utf8(body).map_err(serde::de::Error::custom)?)
}

pub(crate) fn not_a(kind: &str, why: impl ToString) -> Response {
    (StatusCode::BAD_REQUEST, format!("not {kind}: {}", text::printable(&why.to_string(), 200))).into_response()
}

/// API servers call this with no credentials, so it has no side effects.
fn admit(webhooks: &Webhooks, body: &[u8]) -> Response {
    #[derive(Deserialize)]
    struct Body<'a> {
        #[serde(borrow)]
        request: Admission<'a>,
    }
    let review = match parse(body) {
        Ok(Body { request }) if request.uid.get().len() <= MAX_UID => request,
        Ok(_) => return not_a("an AdmissionReview", "its uid is too long"),
        Err(error) => return not_a("an AdmissionReview", error),
    };
    let (uid, is_probe) = (review.uid, review.user().0 == PROBE_USER);
    let outcome = match webhooks.rule("admission", &review, is_probe) {
        Ruling::Pass => Cow::Borrowed("true"),
        Ruling::Warn(warning) => format!(r#"true,"warnings":{}"#, json!([warning])).into(),
        Ruling::Refuse { message, step } => {
            // The audit record may lack the body that showed the step.
            let notes = step
                .map(|step| format!(r#","auditAnnotations":{}"#, json!({"refused-step": step})))
                .unwrap_or_default();
            format!(r#"false,"status":{}{notes}"#, json!({"code": 403, "reason": "Forbidden", "message": message}))
                .into()
        }
    };
    reply(format!(
        r#"{{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","response":{{"uid":{uid},"allowed":{outcome}}}}}"#
    ))
}

/// It denies, or has no opinion. It never allows.
fn authorize(webhooks: &Webhooks, body: &[u8]) -> Response {
    #[derive(Deserialize)]
    struct Body<'a> {
        #[serde(borrow)]
        spec: Authorization<'a>,
    }
    let review = match parse(body) {
        Ok(Body { spec }) => spec,
        Err(error) => return not_a("a SubjectAccessReview", error),
    };
    // The probe of admission must get past authorization, so this one is told apart by its credential.
    let (user, presented) = review.user();
    let denial = match webhooks.rule("authorization", &review, user == PROBE_USER && !presented.id.is_empty()) {
        Ruling::Refuse { message, .. } => format!(r#","denied":true,"reason":{}"#, json!(message)),
        Ruling::Pass | Ruling::Warn(_) => String::new(),
    };
    reply(format!(
        r#"{{"apiVersion":"authorization.k8s.io/v1","kind":"SubjectAccessReview","status":{{"allowed":false{denial}}}}}"#
    ))
}

async fn audit(webhooks: &Webhooks, body: Body) -> Response {
    let Some(spool) = webhooks.spool.clone() else {
        return (StatusCode::NOT_FOUND, "the audit webhook is off").into_response();
    };
    let (mut pieces, mut batch, mut permits) = (body.into_data_stream(), Vec::new(), Vec::new());
    let deadline = tokio::time::Instant::now() + AUDIT_TIMEOUT;
    while let Some(piece) = tokio::time::timeout_at(deadline, pieces.next()).await.transpose() {
        let Ok(Ok(piece)) = piece else { return StatusCode::BAD_REQUEST.into_response() };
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
