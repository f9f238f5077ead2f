//! What the operator and the sidecar both need: listeners, authentication, watches and readiness.

pub mod auth;
pub mod backoff;
pub mod crypto;
pub mod health;
pub mod json;
#[cfg(feature = "kafka")]
pub mod kafka;
pub mod listener;
pub mod objects;
pub mod report;
pub mod telemetry;
pub mod tls;
pub mod watch;

use std::error::Error;
use std::path::Path;

use kube::config::{KubeConfigOptions, Kubeconfig};
use tokio::signal::unix::{SignalKind, signal};

pub const NO_ANSWER: &str = "the API server did not answer";

#[derive(Debug, thiserror::Error)]
pub enum ConnectError {
    #[error("cannot use the kubeconfig")]
    Kubeconfig(#[from] kube::config::KubeconfigError),
    #[error("no kubeconfig, and not in a pod")]
    Infer(#[from] kube::config::InferConfigError),
    #[error("cannot set up the Kubernetes client")]
    Client(#[from] kube::Error),
}

/// A client from `kubeconfig`, or else from the environment as kubectl would find it.
pub async fn connect(kubeconfig: Option<&Path>, context: Option<String>) -> Result<kube::Client, ConnectError> {
    crypto::install_provider();
    let options = KubeConfigOptions { context, ..KubeConfigOptions::default() };
    let mut config = match kubeconfig {
        Some(path) => kube::Config::from_custom_kubeconfig(Kubeconfig::read_from(path)?, &options).await?,
        None if options.context.is_some() => kube::Config::from_kubeconfig(&options).await?,
        None => kube::Config::infer().await?,
    };
    let agent = concat!("nhiguard/", env!("CARGO_PKG_VERSION"));
    config.headers.push((http::header::USER_AGENT, http::HeaderValue::from_static(agent)));
    // A disruption budget answers 429 too, and the responder must hear that rather than wait.
    config.default_retry = false;
    Ok(config.try_into()?)
}

/// Resolves on SIGTERM or SIGINT.
pub async fn terminated() -> std::io::Result<()> {
    let (mut term, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    tokio::select! {
        _ = term.recv() => Ok(()),
        _ = interrupt.recv() => Ok(()),
    }
}

/// Runs `work` and the tasks that it spawns on a thread of their own, until it ends or this future is dropped.
///
/// It is for work that blocks, or that nothing else may hold up. `block_in_place` would move the first kind among many
/// threads, and the allocator keeps memory for each of them.
pub async fn on_own_thread<T: Send + 'static>(
    name: &str,
    work: impl Future<Output = T> + Send + 'static,
) -> std::io::Result<T> {
    let (mut sender, result) = tokio::sync::oneshot::channel();
    std::thread::Builder::new().name(name.to_owned()).spawn(move || {
        let until_dropped = async {
            tokio::select! {
                done = work => Some(done),
                () = sender.closed() => None,
            }
        };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        runtime.map(|runtime| runtime.block_on(until_dropped)).transpose().map(|outcome| sender.send(outcome).is_ok())
    })?;
    // It panicked. A restart resumes from the last checkpoint.
    result.await.unwrap_or_else(|_| std::process::abort())
}

/// An error with its causes, for a log line or a status.
pub fn chain(error: &(dyn Error + 'static)) -> String {
    let mut text = String::new();
    for cause in std::iter::successors(Some(error), |&error| error.source()) {
        let message = match cause.downcast_ref::<kube::Error>() {
            Some(kube::Error::Api(status)) => {
                return if text.is_empty() { status.message.clone() } else { format!("{text}: {}", status.message) };
            }
            _ => cause.to_string(),
        };
        if !text.contains(&message) {
            text += if text.is_empty() { "" } else { ": " };
            text += &message;
        }
    }
    text
}

/// The HTTP status with which the API server refused.
pub fn refusal(error: &kube::Error) -> Option<u16> {
    match error {
        kube::Error::Api(status) => Some(status.code),
        _ => None,
    }
}

pub fn now() -> nhiguard_engine::Time {
    jiff::Timestamp::now().into()
}
