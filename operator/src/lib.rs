//! The operator: it scores every event, and writes what it decides to NHIProfile status.
//!
//! ```text
//! watches ───────────┐                 ┌─ reconcile (profiles, status)
//!                    ├─ State(engine) ─┼─ announce (Events), notify
//! score (gRPC) ──────┘                 └─ checkpoint ─ store
//! ```

mod chores;
mod cluster;
mod codec;
mod notify;
mod serve;
mod state;
pub mod store;

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use kube::Api;
use nhiguard_audit::Pseudonyms;
use nhiguard_config::Config;
use nhiguard_runtime::health::Health;
use nhiguard_runtime::{listener, objects, tls};
use tokio::net::TcpListener;

use crate::chores::{checkpoint, gauges, incidents, train};
use crate::cluster::{admission, announce, certificates, recheck, reconcile, report, watches};
use crate::serve::{import, query, score};
use crate::state::Shared;
use crate::store::{Store, StoreError};

const LOOK_FOR_RESTORE: Duration = Duration::from_secs(1);
const RETRY_STORE_AFTER: Duration = Duration::from_secs(30);

pub struct Options {
    pub config: Config,
    pub pseudonyms: Pseudonyms,
    pub query_port: u16,
    /// The folder of the store.
    pub data: PathBuf,
    pub listen: SocketAddr,
    pub health_listen: SocketAddr,
    /// In bytes. The accounts are kept within a share of it.
    pub memory_limit: u64,
    /// How long a serving certificate lasts, or none if something else issues them.
    pub certificate_lifetime: Option<Duration>,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("cannot listen on {0}")]
    Listen(SocketAddr, #[source] std::io::Error),
    #[error("cannot serve gRPC")]
    Serve(#[from] tonic::transport::Error),
    #[error("cannot start a thread")]
    Thread(#[source] std::io::Error),
    #[error("cannot wait for signals")]
    Signals(#[from] std::io::Error),
}

/// Runs until SIGTERM or a restore, then stores what it has.
pub async fn run(client: kube::Client, mut options: Options) -> Result<(), Error> {
    let listen = async |address| TcpListener::bind(address).await.map_err(|error| Error::Listen(address, error));
    let (grpc, probes) = (listen(options.listen).await?, listen(options.health_listen).await?);
    let queries = listen((std::net::Ipv4Addr::LOCALHOST, options.query_port).into()).await?;
    let (health, config) = (Health::default(), Arc::new(options.config.clone()));
    let (to_fit, fits) = std::sync::mpsc::channel();
    let shared = Arc::new(Shared::new(config.clone(), std::mem::take(&mut options.pseudonyms), to_fit));
    shared.lock().budget.set_limit(options.memory_limit);
    train::spawn(shared.clone(), fits);

    tokio::spawn(certificates::maintain(
        client.clone(),
        certificates::Plan { namespace: config.namespace.clone(), lifetime: options.certificate_lifetime },
        health.clone(),
    ));
    let certificate =
        tls::Certificate::follow(Api::namespaced(client.clone(), &config.namespace), objects::OPERATOR_TLS, &health);
    health.require(checkpoint::PART);
    watches::start(&client, &shared, &health);
    tokio::spawn(axum::serve(probes, health.routes()).into_future());
    let mut terminated = Box::pin(nhiguard_runtime::terminated());
    let (store, ()) = tokio::select! {
        biased;
        signal = &mut terminated => return Ok(signal?),
        started = async { tokio::join!(open_store(&options.data, &health), health.started()) } => started,
    };
    store.load(&mut shared.lock())?;
    tracing::info!("ready: {} accounts, scoring on {}", shared.lock().accounts.len(), options.listen);

    let answer = tonic::transport::Server::builder()
        .add_routes(import::routes(client.clone(), shared.clone()))
        .add_service(query::service(shared.clone(), store.clone()))
        .serve_with_incoming(tonic::transport::server::TcpIncoming::from(queries).with_nodelay(Some(true)));
    let checkpoints = checkpoint::Checkpoints::new(shared.clone(), store, health.clone());
    let checkpoints =
        nhiguard_runtime::on_own_thread("store", checkpoints.run(until_stopped(terminated, options.data.clone())));
    let serve = listener::serve(&certificate, grpc, score::LIMITS, score::routes(client.clone(), shared.clone()));
    tokio::select! {
        () = serve => {}
        served = answer => served?,
        () = reconcile::run(client.clone(), &shared, &health) => {}
        () = admission::run(client.clone(), &shared, options.data.clone(), &health) => {}
        () = recheck::run(client.clone(), &shared) => {}
        () = announce::run(client.clone(), &shared) => {}
        () = incidents::run(&shared) => {}
        () = notify::run(&shared, &health) => {}
        () = report::run(client.clone(), &shared, &health) => {}
        () = gauges::run(&shared) => {}
        saved = checkpoints => saved.map_err(Error::Thread)??,
    }
    Ok(())
}

/// A refused store keeps the operator unready rather than ends it: `nhiguard restore` must run in its container.
async fn open_store(folder: &Path, health: &Health) -> Arc<Store> {
    loop {
        match Store::open(folder) {
            Ok(store) => {
                health.fine(checkpoint::PART);
                return store.into();
            }
            Err(error) => health.failing(checkpoint::PART, nhiguard_runtime::chain(&error)),
        }
        _ = tokio::time::timeout(RETRY_STORE_AFTER, until_restore(folder)).await;
        tokio::time::sleep(LOOK_FOR_RESTORE).await;
    }
}

async fn until_restore(folder: &Path) {
    while !store::is_restore_waiting(folder) {
        tokio::time::sleep(LOOK_FOR_RESTORE).await;
    }
}

async fn until_stopped(terminated: impl Future<Output: Send>, folder: PathBuf) {
    tokio::select! {
        _ = terminated => {}
        () = until_restore(&folder) => {
            tracing::info!("stopping, to start again from a restored store");
            // `nhiguard restore` runs in this container, and must be able to report before that ends.
            tokio::time::sleep(2 * LOOK_FOR_RESTORE).await;
        }
    }
}
