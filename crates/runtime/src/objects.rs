//! The objects that nhiguard keeps in its own namespace.

use k8s_openapi::api::core::v1::{ConfigMap, Service};
use kube::api::ObjectMeta;
use nhiguard_engine::Time;

/// The Secret with the CA's key, and the ConfigMap with its public half.
pub const CA: &str = "nhiguard-ca";
pub const CA_KEY: &str = "ca.crt";
/// The ConfigMap in which an administrator names the CA of callers that have a certificate and no token.
pub const CLIENT_CA: &str = "nhiguard-client-ca";
pub const OPERATOR_TLS: &str = "nhiguard-operator-tls";
pub const SIDECAR_TLS: &str = "nhiguard-sidecar-tls";
/// The Services. Their names are in the certificates.
pub const OPERATOR_SERVICE: &str = "nhiguard-operator";
pub const SIDECAR_SERVICE: &str = "nhiguard";
/// Where the operator serves `Query`, on loopback.
pub const QUERY_PORT: u16 = 9490;
/// The Lease that chooses the responder, and the ConfigMap in which it keeps account.
pub const RESPONDER: &str = "nhiguard-responder";
pub const EVICTED_PODS: &str = "nhiguard-evicted-pods";
pub const PAUSE: &str = "nhiguard-pause";

/// The Secret with the token that API servers send to the audit and authorization webhooks, under `token`.
pub const WEBHOOK_TOKEN: &str = "nhiguard-webhook-token";
/// The ValidatingWebhookConfiguration, which Helm owns, and its one webhook.
pub const ADMISSION: (&str, &str) = ("nhiguard", "credentials.nhiguard.io");
/// The ConfigMap in which the operator tells `nhiguard doctor` how it is.
pub const REPORT: &str = "nhiguard-report";
/// A user that does not exist. The webhooks refuse it with [`PROBE_ANSWER`], which shows that they are called.
pub const PROBE_USER: &str = "system:serviceaccount:nhiguard-probe:probe";
pub const PROBE_ANSWER: &str = "nhiguard answers the probe";

pub const MANAGED_BY: (&str, &str) = ("app.kubernetes.io/managed-by", "nhiguard");

pub fn metadata(name: &str) -> ObjectMeta {
    ObjectMeta {
        name: Some(name.to_owned()),
        labels: Some([(MANAGED_BY.0.into(), MANAGED_BY.1.into())].into()),
        ..ObjectMeta::default()
    }
}

/// The cluster address of a Service's named port, as `host:port`.
pub fn address_of(service: &Service, port: &str) -> Option<String> {
    let spec = service.spec.as_ref()?;
    let port = spec.ports.as_ref()?.iter().find(|candidate| candidate.name.as_deref() == Some(port))?.port;
    Some(std::net::SocketAddr::new(spec.cluster_ip.as_ref()?.parse().ok()?, port.try_into().ok()?).to_string())
}

/// The switch that `nhiguard pause` and `resume` set.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Pause {
    pub paused: bool,
    pub changed: Time,
}

impl Pause {
    pub fn read(map: &ConfigMap) -> Self {
        let field = |key: &str| map.data.as_ref().and_then(|data| data.get(key));
        let changed = field("changedAt").and_then(|text| text.parse::<jiff::Timestamp>().ok());
        // Whoever writes this by hand in an emergency means to pause, however they spell it.
        Self {
            paused: field("paused").is_none_or(|text| text != "false"),
            changed: changed.map(Time::from).unwrap_or_default(),
        }
    }

    /// Why it was last set.
    pub fn reason(map: &ConfigMap) -> &str {
        map.data.as_ref().and_then(|data| data.get("reason")).map_or("", String::as_str)
    }

    pub fn write(self, reason: &str) -> ConfigMap {
        let data = [
            ("paused".to_owned(), self.paused.to_string()),
            ("changedAt".to_owned(), self.changed.timestamp().to_string()),
            ("reason".to_owned(), reason.to_owned()),
        ];
        ConfigMap { metadata: metadata(PAUSE), data: Some(data.into()), ..ConfigMap::default() }
    }

    /// Whether a BLOCK from `since` may still end its token. Resuming must not set off what piled up meanwhile.
    pub fn allows_revoking(self, since: Time) -> bool {
        !self.paused && since >= self.changed
    }
}
