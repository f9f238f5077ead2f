//! Serving TLS with a certificate that follows its Secret.

use std::sync::{Arc, PoisonError, RwLock};

use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::Api;
use rustls::RootCertStore;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::danger::ClientCertVerifier;
use rustls::server::{ClientHello, ResolvesServerCert, WebPkiClientVerifier};
use rustls::sign::CertifiedKey;
use tokio_rustls::TlsAcceptor;

use crate::crypto::provider;
use crate::health::Health;
use crate::objects::CA_KEY;
use crate::watch::{self, Change};

/// A serving certificate that is replaced without a restart.
#[derive(Debug, Default)]
pub struct Certificate(RwLock<Option<Arc<CertifiedKey>>>);

impl Certificate {
    /// Follows a `kubernetes.io/tls` Secret. If that goes or is damaged, the last good certificate stays.
    pub fn follow(secrets: Api<Secret>, name: &'static str, health: &Health) -> Arc<Self> {
        let (certificate, part) = (Arc::new(Self::default()), format!("certificate in Secret {name}"));
        health.require(&part);
        let observed = certificate.clone();
        crate::telemetry::gauge(
            "nhiguard_certificate_expiry_seconds",
            "When the serving certificate expires, in Unix time",
            move || {
                let key = observed.0.read().unwrap_or_else(PoisonError::into_inner).clone()?;
                Some(x509_parser::parse_x509_certificate(key.cert.first()?).ok()?.1.validity().not_after.timestamp()
                    as f64)
            },
        );
        let (current, state) = (certificate.clone(), health.clone());
        watch::spawn(secrets, Some(name), health, move |change| match change {
            Change::Applied(secret) => match load(&secret) {
                Ok(key) => {
                    *current.0.write().unwrap_or_else(PoisonError::into_inner) = Some(Arc::new(key));
                    state.fine(&part);
                }
                Err(error) => state.failing(&part, error.to_string()),
            },
            Change::Deleted(_) => {}
        });
        certificate
    }

    pub(crate) fn acceptor(self: &Arc<Self>, clients: Arc<dyn ClientCertVerifier>) -> TlsAcceptor {
        let mut config = rustls::ServerConfig::builder_with_provider(provider().into())
            .with_safe_default_protocol_versions()
            .expect("the provider supports the default versions")
            .with_client_cert_verifier(clients)
            .with_cert_resolver(self.clone());
        config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
        Arc::new(config).into()
    }

    /// Gives the acceptor for each new connection. While the ConfigMap `name` holds a CA, callers may show a
    /// certificate from it.
    pub fn with_clients(
        self: &Arc<Self>,
        maps: Api<ConfigMap>,
        name: &'static str,
        health: &Health,
    ) -> impl Fn() -> TlsAcceptor + use<> {
        let (current, latest) = tokio::sync::watch::channel(self.acceptor(WebPkiClientVerifier::no_client_auth()));
        let (certificate, state, part) = (self.clone(), health.clone(), format!("CA in ConfigMap {name}"));
        watch::spawn(maps, Some(name), health, move |change| {
            let clients = match change {
                Change::Applied(map) => verifier(&map),
                Change::Deleted(_) => Ok(WebPkiClientVerifier::no_client_auth()),
            };
            match &clients {
                Ok(_) => state.fine(&part),
                Err(error) => state.failing(&part, format!("{CA_KEY} must hold a certificate in PEM: {error}")),
            }
            current
                .send_replace(certificate.acceptor(clients.unwrap_or_else(|_| WebPkiClientVerifier::no_client_auth())));
        });
        move || latest.borrow().clone()
    }
}

fn verifier(map: &ConfigMap) -> Result<Arc<dyn ClientCertVerifier>, Box<dyn std::error::Error>> {
    let (mut roots, pem) = (RootCertStore::empty(), map.data.as_ref().and_then(|data| data.get(CA_KEY)));
    for certificate in CertificateDer::pem_slice_iter(pem.map_or(&[], String::as_bytes)) {
        roots.add(certificate?)?;
    }
    Ok(WebPkiClientVerifier::builder_with_provider(roots.into(), provider().into()).allow_unauthenticated().build()?)
}

impl ResolvesServerCert for Certificate {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        self.0.read().unwrap_or_else(PoisonError::into_inner).clone()
    }
}

/// One value of a Secret, or nothing.
pub fn field<'a>(secret: &'a Secret, key: &str) -> &'a [u8] {
    secret.data.as_ref().and_then(|data| data.get(key)).map_or(&[], |bytes| &bytes.0)
}

fn load(secret: &Secret) -> Result<CertifiedKey, Box<dyn std::error::Error>> {
    let chain = CertificateDer::pem_slice_iter(field(secret, "tls.crt")).collect::<Result<_, _>>()?;
    let key = PrivateKeyDer::from_pem_slice(field(secret, "tls.key"))?;
    Ok(CertifiedKey::from_der(chain, key, &provider())?)
}
