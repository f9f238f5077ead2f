//! The `Import` service: old logs in, and nothing out but a warmer baseline.

use std::sync::Arc;
use std::time::Duration;

use nhiguard_engine::names::{self, OPERATOR_ACCOUNT};
use nhiguard_engine::{Imported, text};
use nhiguard_proto::import_server::{Import, ImportServer};
use nhiguard_proto::{Events, LearnResponse, MAX_MESSAGE};
use nhiguard_runtime::auth;
use tokio::sync::Mutex;
use tonic::service::Routes;
use tonic::{Request, Response, Status, Streaming};

use crate::state::Shared;

/// A caller that has gone silent must not keep a second engine in memory.
const STALLED_AFTER: Duration = Duration::from_secs(300);

struct Service {
    shared: Arc<Shared>,
    /// Two at once would both count the same time as new.
    turn: Mutex<()>,
}

pub(crate) fn routes(client: kube::Client, shared: Arc<Shared>) -> Routes {
    let operator = names::username(&shared.config.namespace, OPERATOR_ACCOUNT);
    let import = ImportServer::new(Service { shared, turn: Mutex::default() }).max_decoding_message_size(MAX_MESSAGE);
    auth::require(Routes::new(import).into_axum_router(), client, Some(operator)).into()
}

#[tonic::async_trait]
impl Import for Service {
    async fn learn(&self, request: Request<Streaming<Events>>) -> Result<Response<LearnResponse>, Status> {
        let _turn = self.turn.try_lock().map_err(|_| Status::aborted("another import is under way"))?;
        let replay = replay(self.shared.clone(), request.into_inner());
        let Imported { events, passed_over, identities, suspects, gained } =
            nhiguard_runtime::on_own_thread("import", replay).await??;
        tracing::info!("imported {}, over {}", text::count(events, "event"), text::span(gained));
        Ok(Response::new(LearnResponse { events, passed_over, identities, suspects, gained }))
    }
}

/// The state is locked only at the start and at the end, so scoring goes on.
async fn replay(shared: Arc<Shared>, mut log: Streaming<Events>) -> Result<Imported, Status> {
    let (import, pseudonyms) = {
        let state = shared.lock();
        (state.engine.begin_import(), state.pseudonyms.clone())
    };
    let too_early = "no live audit event has arrived yet, so old cannot be told from new: see `nhiguard doctor`";
    let mut import = import.ok_or_else(|| Status::failed_precondition(too_early))?;
    loop {
        let next = tokio::time::timeout(STALLED_AFTER, log.message()).await;
        let packed =
            next.unwrap_or(Ok(None))?.ok_or_else(|| Status::aborted("the log broke off, so nothing is kept"))?;
        let events = packed.unpack().ok_or_else(|| Status::invalid_argument("the lengths do not fit the text"))?;
        if events.is_empty() {
            let imported = shared.change(|state| {
                state.owed.is_outdated = true;
                state.engine.finish_import(import)
            });
            shared.to_store.notify_one();
            return Ok(imported);
        }
        events.iter().for_each(|event| pseudonyms.apply(event, |event| import.observe(event)));
    }
}
