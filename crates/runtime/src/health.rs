//! Readiness as a set of named things that the process is waiting for.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::Router;
use axum::http::StatusCode;
use axum::routing::get;
use tokio::sync::watch;

#[derive(Clone, Default)]
pub struct Health(Arc<watch::Sender<BTreeMap<String, Wait>>>);

#[derive(Clone)]
struct Wait {
    why: String,
    /// Whether the part has yet to work for the first time.
    starting: bool,
}

impl Health {
    /// The process is not ready until `part` has been [`fine`](Self::fine) once.
    pub fn require(&self, part: &str) {
        self.0.send_modify(|waits| {
            _ = waits.insert(part.to_owned(), Wait { why: "starting".to_owned(), starting: true })
        });
    }

    /// Notes a fault, and logs it if it is news.
    pub fn failing(&self, part: &str, why: String) {
        self.0.send_if_modified(|waits| {
            let wait = waits.entry(part.to_owned()).or_insert(Wait { why: String::new(), starting: false });
            let news = wait.why != why;
            if news {
                tracing::warn!("{part}: {why}");
                wait.why = why;
            }
            news
        });
    }

    pub fn fine(&self, part: &str) {
        self.0.send_if_modified(|waits| {
            let wait = waits.remove(part);
            if wait.as_ref().is_some_and(|wait| !wait.starting) {
                tracing::info!("{part}: recovered");
            }
            wait.is_some()
        });
    }

    /// Resolves once every required part has worked.
    pub async fn started(&self) {
        _ = self.0.subscribe().wait_for(|waits| waits.values().all(|wait| !wait.starting)).await;
    }

    /// What is wrong now, a line each.
    pub fn faults(&self) -> Vec<String> {
        self.0.borrow().iter().map(|(part, wait)| format!("{part}: {}", wait.why)).collect()
    }

    /// `/metrics`; `/livez`; `/readyz`, which holds through later faults so that answers from memory go on; `/healthz`, which does not.
    pub fn routes(&self) -> Router {
        let report = |health: Self, only_starting: bool| {
            get(async move || {
                let failing = health.0.borrow().values().any(|wait| wait.starting || !only_starting);
                match failing {
                    true => (StatusCode::SERVICE_UNAVAILABLE, health.faults().join("\n") + "\n"),
                    false => (StatusCode::OK, "ok\n".to_owned()),
                }
            })
        };
        let health = self.clone();
        crate::telemetry::gauge(
            "nhiguard_faults",
            "Parts of this process that are failing; /healthz names them",
            move || Some(health.0.borrow().len() as f64),
        );
        Router::new()
            .route("/metrics", get(async || crate::telemetry::prometheus_text()))
            .route("/livez", get("ok\n"))
            .route("/readyz", report(self.clone(), true))
            .route("/healthz", report(self.clone(), false))
    }
}
