//! The sidecar: it sees and it acts, and the operator decides in between.
//!
//! ```text
//! source ─ feed ─▶ operator ─▶ NHIProfile.status ─▶ index ─┬─ trust (gRPC), policy engines (JSON), webhooks
//!                                                          └─ respond (while it holds the Lease)
//! ```

mod answer;
mod feed;
mod index;
mod operator;
mod respond;
pub mod source;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use kube::Api;
use nhiguard_config::Config;
use nhiguard_runtime::health::Health;
use nhiguard_runtime::{listener, objects, tls};
use tokio::net::TcpListener;

use crate::answer::{policy_engines, trust, webhooks};
use crate::index::Index;
use crate::operator::Operator;
pub use crate::respond::revoke;
use crate::source::{Source, Spool};

/// How long requests are still answered after SIGTERM, until callers have heard that we are going.
const DRAIN: Duration = Duration::from_secs(3);

pub struct Options {
    pub config: Config,
    /// Tells this sidecar from the others, in the Lease.
    pub name: String,
    pub sources: Vec<Arc<dyn Source>>,
    /// The operator's `Score` service, as `host:port`, if not at the address of its Service.
    pub operator: Option<String>,
    /// Where the audit webhook keeps what it has acknowledged, if it is on.
    pub spool: Option<Arc<Spool>>,
    /// A token of the sidecar's account for the audience `nhiguard`.
    pub token_file: PathBuf,
    pub listen: SocketAddr,
    pub webhook_listen: SocketAddr,
    pub health_listen: SocketAddr,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot listen on {0}")]
    Listen(SocketAddr, #[source] std::io::Error),
    #[error("cannot describe the gRPC API")]
    Reflection(#[from] tonic_reflection::server::Error),
    #[error("cannot start a thread")]
    Thread(#[source] std::io::Error),
    #[error("cannot wait for signals")]
    Signals(#[from] std::io::Error),
}

/// Runs until SIGTERM.
pub async fn run(client: kube::Client, options: Options) -> Result<(), Error> {
    let listen = async |address| TcpListener::bind(address).await.map_err(|error| Error::Listen(address, error));
    let (grpc, probes) = (listen(options.listen).await?, listen(options.health_listen).await?);
    let https = listen(options.webhook_listen).await?;
    let (health, config) = (Health::default(), Arc::new(options.config));
    let certificate =
        tls::Certificate::follow(Api::namespaced(client.clone(), &config.namespace), objects::SIDECAR_TLS, &health);
    let with_clients =
        certificate.with_clients(Api::namespaced(client.clone(), &config.namespace), objects::CLIENT_CA, &health);
    let index = Index::follow(&client, config.clone(), &health);
    let webhooks = webhooks::routes(&client, &config.namespace, index.clone(), options.spool.clone(), &health);
    tokio::spawn(axum::serve(probes, health.routes()).into_future());

    let operator = Arc::new(Operator::new(&client, &config.namespace, options.operator, options.token_file));
    // Until the profiles are listed, every answer would be a false ALLOW.
    tokio::select! {
        () = health.started() => {}
        signal = nhiguard_runtime::terminated() => return Ok(signal?),
    }
    let lease = Arc::new(respond::Lease::new(&client, &config.namespace, options.name));
    let drains = options.spool.is_some();
    let mut feeds = tokio::task::JoinSet::new();
    for source in options.sources.into_iter().chain(options.spool.map(|spool| spool as Arc<dyn Source>)) {
        feeds.spawn(feed::run(source, operator.clone(), lease.clone(), health.clone()));
    }
    tracing::info!("ready: answering for trust on {}", options.listen);

    let trust = trust::routes(client.clone(), index.clone()).await?;
    let trust = trust.merge(policy_engines::routes(client.clone(), index.clone()));
    // API servers wait for these answers, so neither a watch nor a source may hold them up.
    let mut serve = std::pin::pin!(nhiguard_runtime::on_own_thread("answers", async move {
        let (grpc, https) = (move_here(grpc, options.listen)?, move_here(https, options.webhook_listen)?);
        let limits = listener::Limits::default();
        tokio::join!(
            listener::serve_with(with_clients, grpc, limits, trust),
            listener::serve(&certificate, https, limits, webhooks)
        );
        Ok::<_, Error>(())
    }));
    tokio::select! {
        served = &mut serve => served.map_err(Error::Thread)??,
        () = lease.contend(&health) => {}
        () = respond::run(client, &config, &index, &lease, &operator, &health) => {}
        signal = nhiguard_runtime::terminated() => signal?,
    }
    // A successor may already be reading the same file. Only our own spool is ours to drain.
    if !drains {
        feeds.abort_all();
    }
    _ = tokio::join!(lease.release(), tokio::time::timeout(DRAIN, serve));
    Ok(())
}

/// Has the current thread's runtime wait for the listener.
fn move_here(listener: TcpListener, address: SocketAddr) -> Result<TcpListener, Error> {
    listener.into_std().and_then(TcpListener::from_std).map_err(|error| Error::Listen(address, error))
}
