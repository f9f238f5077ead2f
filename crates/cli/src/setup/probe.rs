//! The webhooks fail open, so a dead one looks like a quiet one until it is asked something that it must refuse.

use k8s_openapi::api::authorization::v1::{SubjectAccessReview, SubjectAccessReviewStatus};
use kube::Api;
use kube::api::PostParams;
use nhiguard_runtime::objects::{PROBE_ANSWER, PROBE_USER};
use nhiguard_runtime::{chain, now};
use serde_json::{Value, json};

/// Whether the API server calls each, or why that cannot be told.
pub struct Webhooks {
    pub admission: Result<bool, String>,
    pub authorization: Result<bool, String>,
}

pub async fn webhooks(client: &kube::Client) -> Webhooks {
    let anything = json!({"path": "/", "verb": "get"});
    let review = json!({"apiVersion": "authorization.k8s.io/v1", "kind": "SelfSubjectAccessReview", "spec": {"nonResourceAttributes": anything}});
    let request = http::Request::post("/apis/authorization.k8s.io/v1/selfsubjectaccessreviews")
        .header("impersonate-user", PROBE_USER)
        .header("content-type", "application/json");
    let admission = match request.body(review.to_string().into_bytes()) {
        Ok(request) => client
            .request_text(request)
            .await
            .map(|_| false)
            .or_else(|error| Some(true).filter(|_| chain(&error).contains(PROBE_ANSWER)).ok_or(chain(&error))),
        Err(error) => Err(error.to_string()),
    };
    let extra = json!({"authentication.kubernetes.io/credential-id": [now()]});
    let answer = ask(client, json!({"user": PROBE_USER, "extra": extra, "nonResourceAttributes": anything})).await;
    Webhooks { admission, authorization: answer.map(|status| status.reason.unwrap_or_default().contains(PROBE_ANSWER)) }
}

/// The answer to a SubjectAccessReview.
pub async fn ask(client: &kube::Client, spec: Value) -> Result<SubjectAccessReviewStatus, String> {
    let review = serde_json::from_value(json!({"metadata": {}, "spec": spec})).map_err(|error| error.to_string())?;
    let answer = Api::<SubjectAccessReview>::all(client.clone()).create(&PostParams::default(), &review).await;
    answer.map(|review| review.status.unwrap_or_default()).map_err(|error| chain(&error))
}
