//! An admission controller that asks nhiguard, and refuses whatever a suspect credential writes.
//!
//! admission-example LISTEN NAMESPACE TLS_SECRET TRUST_URL CA_FILE TOKEN_FILE

use std::fs::read_to_string;

use axum::body::Bytes;
use nhiguard_proto::trust_client::TrustClient;
use nhiguard_proto::{Credential, Decision, Subject, Verdict};
use nhiguard_runtime::health::Health;
use nhiguard_runtime::{listener, tls};
use serde_json::{Value, json};
use tonic::transport::{Certificate, Channel, ClientTlsConfig};

async fn ask(trust: Channel, token_file: &str, user: &Value) -> anyhow::Result<Verdict> {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let extra = |key: &str| text(&user["extra"][format!("authentication.kubernetes.io/{key}")][0]);
    let credential = Credential { id: extra("credential-id"), pod_uid: extra("pod-uid") };
    let subject = Subject { account: text(&user["username"]), credential: Some(credential), request: None };
    let mut request = tonic::Request::new(subject);
    request.metadata_mut().insert("authorization", format!("Bearer {}", read_to_string(token_file)?.trim()).parse()?);
    request.set_timeout(std::time::Duration::from_secs(1));
    Ok(TrustClient::new(trust).check(request).await?.into_inner())
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let [listen, namespace, secret, url, ca_file, token_file] = std::env::args()
        .skip(1)
        .collect::<Vec<_>>()
        .try_into()
        .map_err(|_| anyhow::anyhow!("six arguments are needed"))?;
    let secrets = kube::Api::namespaced(nhiguard_runtime::connect(None, None).await?, &namespace);
    let ca = ClientTlsConfig::new().ca_certificate(Certificate::from_pem(read_to_string(ca_file)?));
    let trust = Channel::from_shared(url)?.tls_config(ca)?.connect_lazy();

    let admit = async move |body: Bytes| {
        let request = &serde_json::from_slice::<Value>(&body).unwrap_or_default()["request"];
        // If nhiguard cannot be asked, the request goes through.
        let verdict = ask(trust, &token_file, &request["userInfo"]).await.unwrap_or_default();
        let allowed = !matches!(verdict.decision(), Decision::Alert | Decision::Block);
        let response = json!({"uid": request["uid"], "allowed": allowed, "status": {"message": verdict.message}});
        (
            [("content-type", "application/json")],
            json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}).to_string(),
        )
    };
    let certificate = tls::Certificate::follow(secrets, secret.leak(), &Health::default());
    let (socket, routes) = (tokio::net::TcpListener::bind(listen).await?, axum::Router::new().fallback(admit));
    listener::serve(&certificate, socket, listener::Limits::default(), routes).await;
    Ok(())
}
