//! Makes the CA and the webhook token once, publishes the CA's public half, and renews the two serving certificates early.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use k8s_openapi::ByteString;
use k8s_openapi::api::admissionregistration::v1::ValidatingWebhookConfiguration;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::Api;
use kube::api::{Patch, PatchParams, PostParams};
use nhiguard_engine::hash;
use nhiguard_runtime::health::Health;
use nhiguard_runtime::objects::{
    self, ADMISSION, CA, CA_KEY, OPERATOR_SERVICE, OPERATOR_TLS, SIDECAR_SERVICE, SIDECAR_TLS, WEBHOOK_TOKEN,
};
use nhiguard_runtime::tls::field;
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair, KeyUsagePurpose,
};

/// API servers pin the CA in files that only an administrator can change, so it outlasts the cluster.
const CA_LIFETIME: Duration = Duration::from_secs(30 * 365 * 86_400);
const BACKDATED: Duration = Duration::from_secs(3600);
const CHECK_EVERY: Duration = Duration::from_secs(10);
const RETRY_AFTER: Duration = Duration::from_secs(2);
const PART: &str = "issuing certificates";

/// Annotations of a serving Secret: what it was issued for, and when to issue it again.
const ISSUED_FOR: &str = "nhiguard.io/issued-for";
const RENEW_AT: &str = "nhiguard.io/renew-at";

pub(crate) struct Plan {
    pub namespace: String,
    pub lifetime: Option<Duration>,
}

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error(transparent)]
    Api(#[from] kube::Error),
    #[error("the CA in Secret {CA} cannot sign")]
    Sign(#[from] rcgen::Error),
    #[error("Secret {OPERATOR_TLS} has no {CA_KEY} yet: its issuer must provide one")]
    NoExternalCa,
}

impl Plan {
    fn names(&self, service: &str) -> Vec<String> {
        let host = format!("{service}.{}.svc", self.namespace);
        [format!("{host}.cluster.local"), host, "localhost".to_owned(), "127.0.0.1".to_owned()].into()
    }
}

pub(crate) async fn maintain(client: kube::Client, plan: Plan, health: Health) {
    loop {
        let wait = match renew(&client, &plan).await {
            Ok(()) => {
                health.fine(PART);
                plan.lifetime.map_or(CHECK_EVERY, |lifetime| CHECK_EVERY.min(lifetime / 10))
            }
            Err(error) => {
                health.failing(PART, nhiguard_runtime::chain(&error));
                RETRY_AFTER
            }
        };
        tokio::time::sleep(wait).await;
    }
}

async fn renew(client: &kube::Client, plan: &Plan) -> Result<(), Error> {
    let secrets: Api<Secret> = Api::namespaced(client.clone(), &plan.namespace);
    let text = |secret: &Secret, key| String::from_utf8_lossy(field(secret, key)).into_owned();
    if secrets.get_opt(WEBHOOK_TOKEN).await?.is_none() {
        let token = hex::encode(rand::random::<[u8; 32]>());
        let secret = Secret {
            metadata: objects::metadata(WEBHOOK_TOKEN),
            string_data: Some([("token".to_owned(), token)].into()),
            ..Secret::default()
        };
        secrets.create(&PostParams::default(), &secret).await?;
    }
    let Some(lifetime) = plan.lifetime else {
        let public =
            secrets.get_opt(OPERATOR_TLS).await?.map(|secret| text(&secret, CA_KEY)).filter(|pem| !pem.is_empty());
        return publish(client, plan, public.ok_or(Error::NoExternalCa)?).await;
    };
    let ca = match secrets.get_opt(CA).await? {
        Some(ca) => ca,
        None => secrets.create(&PostParams::default(), &new_ca()?).await?,
    };
    let public = text(&ca, "tls.crt");
    publish(client, plan, public.clone()).await?;

    for (name, hosts) in [(OPERATOR_TLS, plan.names(OPERATOR_SERVICE)), (SIDECAR_TLS, plan.names(SIDECAR_SERVICE))] {
        let issued_for = format!("{:016x}", hosts.iter().fold(hash::key(lifetime.as_secs(), &public), hash::key));
        let notes = secrets.get_opt(name).await?.and_then(|secret| secret.metadata.annotations).unwrap_or_default();
        let renew_at = notes.get(RENEW_AT).and_then(|at| at.parse::<jiff::Timestamp>().ok());
        if notes.get(ISSUED_FOR) == Some(&issued_for) && renew_at.is_some_and(|at| at > jiff::Timestamp::now()) {
            continue;
        }
        let (key, mut params) = (KeyPair::generate()?, params(name, hosts, lifetime)?);
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        params.use_authority_key_identifier_extension = true;
        let issuer = Issuer::from_ca_cert_pem(&public, KeyPair::from_pem(&text(&ca, "tls.key"))?)?;
        let mut secret = tls_secret(name, params.signed_by(&key, &issuer)?.pem(), &key);
        // With two thirds left, so that the sidecars stay valid through a long absence of the operator.
        let renew_at = (jiff::Timestamp::now() + lifetime / 3).to_string();
        secret.metadata.annotations =
            Some([(ISSUED_FOR.to_owned(), issued_for), (RENEW_AT.to_owned(), renew_at)].into());
        secrets.patch(name, &PatchParams::apply("nhiguard").force(), &Patch::Apply(secret)).await?;
        tracing::info!("issued the certificate in Secret {name}");
    }
    Ok(())
}

async fn publish(client: &kube::Client, plan: &Plan, public: String) -> Result<(), Error> {
    let maps: Api<ConfigMap> = Api::namespaced(client.clone(), &plan.namespace);
    // Helm owns this object. If we made it again, it would outlive an uninstall.
    let (configurations, bundle) =
        (Api::<ValidatingWebhookConfiguration>::all(client.clone()), ByteString(public.clone().into()));
    let webhooks = configurations.get_opt(ADMISSION.0).await?.and_then(|configuration| configuration.webhooks);
    if webhooks.into_iter().flatten().any(|webhook| webhook.client_config.ca_bundle.as_ref() != Some(&bundle)) {
        let patch = serde_json::json!({"webhooks": [{"name": ADMISSION.1, "clientConfig": {"caBundle": bundle}}]});
        configurations.patch(ADMISSION.0, &PatchParams::default(), &Patch::Strategic(patch)).await?;
    }
    let data = Some([(CA_KEY.to_owned(), public)].into());
    if maps.get_opt(CA).await?.is_none_or(|map| map.data != data) {
        let map = ConfigMap { metadata: objects::metadata(CA), data, ..ConfigMap::default() };
        maps.patch(CA, &PatchParams::apply("nhiguard").force(), &Patch::Apply(map)).await?;
    }
    Ok(())
}

fn params(name: &str, hosts: Vec<String>, lifetime: Duration) -> Result<CertificateParams, rcgen::Error> {
    let mut params = CertificateParams::new(hosts)?;
    params.distinguished_name.push(DnType::CommonName, name);
    params.not_before = (SystemTime::now() - BACKDATED).into();
    params.not_after = (SystemTime::now() + lifetime).into();
    Ok(params)
}

fn new_ca() -> Result<Secret, rcgen::Error> {
    let (key, mut params) = (KeyPair::generate()?, params(CA, Vec::new(), CA_LIFETIME)?);
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
    Ok(tls_secret(CA, params.self_signed(&key)?.pem(), &key))
}

fn tls_secret(name: &str, certificate: String, key: &KeyPair) -> Secret {
    let data = [("tls.crt", certificate), ("tls.key", key.serialize_pem())]
        .map(|(key, pem)| (key.to_owned(), ByteString(pem.into())));
    Secret {
        metadata: objects::metadata(name),
        type_: Some("kubernetes.io/tls".to_owned()),
        data: Some(BTreeMap::from(data)),
        ..Secret::default()
    }
}
