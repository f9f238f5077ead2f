//! Chooses the one sidecar that responds.
//!
//! No two clocks are compared: a holder stops well before its lease ends by its own, and a rival takes over only
//! after seeing the lease unchanged for its whole length by its own.

use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use k8s_openapi::api::coordination::v1 as api;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::Api;
use kube::api::PostParams;
use nhiguard_runtime::health::Health;
use nhiguard_runtime::objects::{self, RESPONDER};
use nhiguard_runtime::refusal;

const LENGTH: Duration = Duration::from_secs(15);
const ACTS_FOR: Duration = Duration::from_secs(8);
const RENEW_EVERY: Duration = Duration::from_secs(3);
const PART: &str = "the responder's Lease";

pub(crate) struct Lease {
    leases: Api<api::Lease>,
    holder: String,
    /// When the last renewal that succeeded was begun.
    renewed: Mutex<Option<Instant>>,
}

impl Lease {
    pub fn new(client: &kube::Client, namespace: &str, holder: String) -> Self {
        Self { leases: Api::namespaced(client.clone(), namespace), holder, renewed: Mutex::default() }
    }

    pub fn is_held(&self) -> bool {
        self.renewed.lock().unwrap_or_else(PoisonError::into_inner).is_some_and(|at| at.elapsed() < ACTS_FOR)
    }

    pub async fn contend(&self, health: &Health) {
        let mut observed = (None, Instant::now());
        loop {
            let (started, was_held) = (Instant::now(), self.is_held());
            match tokio::time::timeout(ACTS_FOR, self.renew(&mut observed)).await {
                Ok(Ok(held)) => {
                    *self.renewed.lock().unwrap_or_else(PoisonError::into_inner) = held.then_some(started);
                    health.fine(PART);
                }
                Ok(Err(error)) if refusal(&error) == Some(409) => {}
                Ok(Err(error)) => health.failing(PART, nhiguard_runtime::chain(&error)),
                Err(_) => health.failing(PART, nhiguard_runtime::NO_ANSWER.to_owned()),
            }
            if self.is_held() != was_held {
                tracing::info!("this sidecar is {} the responder", if was_held { "no longer" } else { "now" });
            }
            tokio::time::sleep(RENEW_EVERY).await;
        }
    }

    async fn renew(&self, observed: &mut (Option<String>, Instant)) -> kube::Result<bool> {
        let spec = Some(api::LeaseSpec {
            holder_identity: Some(self.holder.clone()),
            lease_duration_seconds: Some(LENGTH.as_secs() as i32),
            renew_time: Some(MicroTime(jiff::Timestamp::now())),
            ..api::LeaseSpec::default()
        });
        let Some(lease) = self.leases.get_opt(RESPONDER).await? else {
            self.leases
                .create(&PostParams::default(), &api::Lease { metadata: objects::metadata(RESPONDER), spec })
                .await?;
            return Ok(true);
        };
        if observed.0 != lease.metadata.resource_version {
            *observed = (lease.metadata.resource_version.clone(), Instant::now());
        }
        if holder(&lease).is_some_and(|holder| holder != self.holder) && observed.1.elapsed() < LENGTH {
            return Ok(false);
        }
        // The resourceVersion in the metadata lets only one of two rivals through.
        self.leases.replace(RESPONDER, &PostParams::default(), &api::Lease { spec, ..lease }).await?;
        Ok(true)
    }

    /// Lets another sidecar take over at once.
    pub async fn release(&self) {
        let release = async {
            let lease = self.leases.get(RESPONDER).await.ok().filter(|lease| holder(lease) == Some(&self.holder))?;
            self.leases.replace(RESPONDER, &PostParams::default(), &api::Lease { spec: None, ..lease }).await.ok()
        };
        _ = tokio::time::timeout(Duration::from_secs(2), release).await;
    }
}

fn holder(lease: &api::Lease) -> Option<&str> {
    lease.spec.as_ref()?.holder_identity.as_deref()
}
