//! `Trust` as JSON: for Kyverno's `apiCall`, and as Gatekeeper's external data provider.

use std::sync::Arc;

use axum::Router;
use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, Request, State};
use axum::http::StatusCode;
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use nhiguard_engine::text::printable;
use nhiguard_proto::{self as proto, Subject, Verdict};
use nhiguard_runtime::auth::{AUDIENCE, Authenticator};
use nhiguard_runtime::listener::{Certified, whole_body};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::answer::review::Admission;
use crate::answer::trust::{MAX_REQUEST, MAX_SUBJECTS};
use crate::answer::verdict::normalise;
use crate::answer::webhooks::{MAX_REVIEW, not_a, reply};
use crate::index::Index;

/// Kyverno's chart gives it a token for this audience, which it sends with every service call.
const KYVERNO_AUDIENCE: &str = "kyverno-svc.kyverno.io";

pub(crate) fn routes(client: kube::Client, index: Arc<Index>) -> Router {
    let authenticator = Arc::new(Authenticator::new(client, &[AUDIENCE, KYVERNO_AUDIENCE]));
    Router::new()
        .route("/v1/check", post(check).layer(from_fn_with_state(MAX_REVIEW, whole_body)))
        .route("/v1/gatekeeper", post(provide).layer(from_fn_with_state(MAX_REQUEST, whole_body)))
        .route_layer(from_fn_with_state(authenticator, only_known_callers))
        .layer(DefaultBodyLimit::disable())
        .with_state(index)
}

/// It comes before any of the body is read. Gatekeeper can send no token, only its certificate.
async fn only_known_callers(State(tokens): State<Arc<Authenticator>>, request: Request, next: Next) -> Response {
    if request.extensions().get::<Certified>().is_none()
        && let Err(why) = tokens.caller(request.headers()).await
    {
        let is_ours = why.code() == tonic::Code::Unavailable;
        let status = if is_ours { StatusCode::SERVICE_UNAVAILABLE } else { StatusCode::UNAUTHORIZED };
        return (status, why.message().to_owned()).into_response();
    }
    next.run(request).await
}

/// A `Subject`, or an admission request in its place. A misspelt key would ask about somebody else, so it is refused.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Question<'a> {
    account: String,
    credential: Option<Credential>,
    request: Option<Attributes>,
    #[serde(borrow)]
    review: Option<Admission<'a>>,
}

/// A policy's variable is null where a review lacks the field.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Credential {
    id: Option<String>,
    #[serde(alias = "pod_uid")]
    pod_uid: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Attributes {
    verb: String,
    group: String,
    resource: String,
    subresource: String,
    namespace: String,
    name: String,
}

fn answer(index: &Index, json: &[u8]) -> Result<Value, String> {
    let Question { account, credential, request, review } =
        serde_json::from_slice(json).map_err(|error| error.to_string())?;
    let subject = Subject {
        account,
        credential: credential.map(|Credential { id, pod_uid }| proto::Credential {
            id: id.unwrap_or_default(),
            pod_uid: pod_uid.unwrap_or_default(),
        }),
        request: request.map(|Attributes { verb, group, resource, subresource, namespace, name }| {
            proto::Request { verb, group, resource, subresource, namespace, name }.into()
        }),
    };
    let verdict = match review {
        None => index.verdict(&index.read(), normalise(subject)?),
        Some(review) if subject == Subject::default() => index.verdict_on(&index.read(), &review),
        Some(_) => return Err("a review takes the place of account, credential and request".to_owned()),
    };
    let (decision, action) = (verdict.decision().as_str_name(), verdict.action().as_str_name());
    let Verdict { subject, trust, reason, message, known, learning, refused, refusal, step, .. } = verdict;
    // Every field is always there, since a policy fails on one that is missing.
    Ok(json!({
        "account": subject.unwrap_or_default().account, "decision": decision, "action": action, "trust": trust,
        "reason": reason, "message": message, "known": known, "learning": learning,
        "refused": refused, "refusal": refusal, "step": step,
    }))
}

async fn check(State(index): State<Arc<Index>>, body: Bytes) -> Response {
    answer(&index, &body).map_or_else(|why| not_a("a subject", why), |verdict| reply(verdict.to_string()))
}

/// Each key is what [`check`] takes, as a string.
async fn provide(State(index): State<Arc<Index>>, body: Bytes) -> Response {
    #[derive(Deserialize)]
    struct Body {
        request: Keys,
    }
    #[derive(Deserialize)]
    struct Keys {
        #[serde(default)]
        keys: Vec<String>,
    }
    let item = |key: String| match answer(&index, key.as_bytes()) {
        Ok(verdict) => json!({"key": key, "value": verdict}),
        Err(why) => json!({"key": key, "error": format!("not a subject: {}", printable(&why, 200))}),
    };
    let response = match serde_json::from_slice(&body) {
        Ok(Body { request }) if request.keys.len() <= MAX_SUBJECTS => {
            json!({"idempotent": false, "items": request.keys.into_iter().map(item).collect::<Value>()})
        }
        Ok(_) => json!({"systemError": format!("at most {MAX_SUBJECTS} keys in one request")}),
        Err(error) => return not_a("a ProviderRequest", error),
    };
    let version = "externaldata.gatekeeper.sh/v1beta1";
    reply(json!({"apiVersion": version, "kind": "ProviderResponse", "response": response}).to_string())
}
