//! The `Query` service, for the investigation commands and for backups.

use std::collections::BTreeSet;
use std::io::{self, BufWriter, Write};
use std::sync::Arc;
use std::time::Duration;

use nhiguard_engine::{Time, names};
use nhiguard_investigate::{Account, Detail, Snapshot, Wanted};
use nhiguard_proto::query_server::{Query, QueryServer};
use nhiguard_proto::{BackupRequest, Piece, SnapshotRequest};
use serde::{Serialize, Serializer};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Request, Response, Status};

use crate::state::Shared;
use crate::store::{Store, StoreError};

const PIECE: usize = 256 << 10;
/// A caller that stops reading must not hold a snapshot in memory, or a backup on the volume.
const STALLED_AFTER: Duration = Duration::from_secs(60);

type Pieces = ReceiverStream<Result<Piece, Status>>;

#[derive(Clone)]
pub(crate) struct Service {
    shared: Arc<Shared>,
    store: Arc<Store>,
}

pub(crate) fn service(shared: Arc<Shared>, store: Arc<Store>) -> QueryServer<Service> {
    QueryServer::new(Service { shared, store })
}

impl Service {
    fn write_snapshot(&self, wanted: &Wanted, out: impl Write) -> Result<(), StoreError> {
        let mut snapshot = {
            let state = self.shared.lock();
            let existing = state.accounts.keys().map(String::as_str);
            let taken = Snapshot::outline(&state.engine, &state.recorder, existing, wanted, nhiguard_runtime::now());
            let (findings, history) = (state.unstored.clone(), state.happenings.clone());
            let cluster = self.shared.config.cluster_name.clone();
            let mut snapshot = Snapshot { findings, history, cluster, live: true, ..taken };
            snapshot.note_skipped(state.sources.values().map(|source| source.skipped).sum());
            let is_whole = state.sources.values().all(|source| source.gaps == 0);
            snapshot.gaps.extend((!is_whole).then(|| "The log has had gaps, so more may have happened.".to_owned()));
            snapshot
        };
        let (findings, history) = if wanted.user.is_some() {
            // What concerns the whole cluster has no user, and the operator's own profile closes what has no other.
            let keeper = names::username(&self.shared.config.namespace, names::OPERATOR_ACCOUNT);
            let is_wanted = |user: &str| {
                user.is_empty()
                    || user == keeper
                    || snapshot.accounts.contains(user)
                    || snapshot.incidents.iter().any(|incident| incident.is_named_by(user))
            };
            snapshot.findings.retain(|finding| snapshot.incidents.iter().any(|it| it.has_finding(&finding.id)));
            snapshot.history.retain(|happening| is_wanted(&happening.user));
            self.store.history_of(snapshot.incidents.iter().flat_map(|incident| &incident.findings), is_wanted)?
        } else {
            self.store.history()?
        };
        snapshot.findings.splice(..0, findings);
        nhiguard_engine::settle(&mut snapshot.findings);
        snapshot.history.extend(history);
        snapshot.history.sort_by(|a, b| (a.time, &a.user).cmp(&(b.time, &b.user)));
        snapshot.history.dedup();
        let now = snapshot.now;
        let snapshot = snapshot.fill(|users| Accounts { shared: &self.shared, users, wanted, now });
        let mut compressed = BufWriter::with_capacity(PIECE, zstd::Encoder::new(out, 1)?);
        serde_json::to_writer(&mut compressed, &snapshot).map_err(io::Error::from)?;
        Ok(compressed.into_inner().map_err(io::IntoInnerError::into_error)?.finish()?.flush()?)
    }

    /// Streams what `write` writes, as fast as the caller takes it.
    fn stream(
        &self,
        write: impl FnOnce(&Self, BufWriter<Outlet>) -> Result<(), StoreError> + Send + 'static,
    ) -> Result<Response<Pieces>, Status> {
        let (service, (sender, receiver)) = (self.clone(), mpsc::channel(2));
        tokio::task::spawn_blocking(move || {
            if let Err(error) = write(&service, BufWriter::with_capacity(PIECE, Outlet(sender.clone()))) {
                // Without it, the stream would end as if it were whole.
                tokio::spawn(async move { sender.send(Err(Status::internal(nhiguard_runtime::chain(&error)))).await });
            }
        });
        Ok(Response::new(ReceiverStream::new(receiver)))
    }
}

/// Takes each account as it is written, so that scoring goes on and there is never a copy of them all.
struct Accounts<'a> {
    shared: &'a Shared,
    users: BTreeSet<String>,
    wanted: &'a Wanted,
    now: Time,
}

impl Serialize for Accounts<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.users.iter().map(|user| {
            let state = self.shared.lock();
            (user, Account::take(&state.engine, &state.recorder, user, self.wanted, self.now))
        }))
    }
}

struct Outlet(mpsc::Sender<Result<Piece, Status>>);

impl Write for Outlet {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let bytes = &bytes[..bytes.len().min(PIECE)];
        let send = self.0.send_timeout(Ok(Piece { bytes: bytes.into() }), STALLED_AFTER);
        tokio::runtime::Handle::current().block_on(send).map_err(|_| io::Error::other("the caller stopped reading"))?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[tonic::async_trait]
impl Query for Service {
    type SnapshotStream = Pieces;
    type BackupStream = Pieces;

    async fn snapshot(&self, request: Request<SnapshotRequest>) -> Result<Response<Pieces>, Status> {
        let SnapshotRequest { user, activity, brief, pods } = request.into_inner();
        let activity = match (activity, brief) {
            (false, _) => Detail::None,
            (true, true) => Detail::Brief,
            (true, false) => Detail::Full,
        };
        let wanted = Wanted { user: Some(user).filter(|user| !user.is_empty()), activity, pods };
        self.stream(move |service, out| service.write_snapshot(&wanted, out))
    }

    async fn backup(&self, _: Request<BackupRequest>) -> Result<Response<Pieces>, Status> {
        self.stream(|service, out| service.store.back_up(out))
    }
}
