//! The `Query` service, for the investigation commands.

use std::sync::Arc;

use nhiguard_investigate::{Snapshot, Wanted};
use nhiguard_proto::query_server::{Query, QueryServer};
use nhiguard_proto::{Piece, SnapshotRequest};
use tonic::{Request, Response, Status};

use crate::state::Shared;
use crate::store::{Store, StoreError};

const PIECE: usize = 1 << 20;

type Pieces = tokio_stream::Iter<std::vec::IntoIter<Result<Piece, Status>>>;

pub(crate) struct Service {
    shared: Arc<Shared>,
    store: Arc<Store>,
}

pub(crate) fn service(shared: Arc<Shared>, store: Arc<Store>) -> QueryServer<Service> {
    QueryServer::new(Service { shared, store })
}

impl Service {
    fn snapshot(&self, wanted: &Wanted) -> Result<Vec<u8>, StoreError> {
        let (mut snapshot, recent_findings, recent_history) = {
            let state = self.shared.lock();
            let existing = state.accounts.keys().map(String::as_str);
            (
                Snapshot::take(&state.engine, &state.recorder, existing, wanted, nhiguard_runtime::now()),
                state.unstored.clone(),
                state.happenings.clone(),
            )
        };
        (snapshot.findings, snapshot.history) = self.store.history()?;
        snapshot.findings.extend(recent_findings);
        nhiguard_engine::settle(&mut snapshot.findings);
        snapshot.history.extend(recent_history);
        snapshot.history.sort_by_key(|happening| happening.time);
        snapshot.history.dedup();
        if let Some(user) = &wanted.user {
            snapshot.findings.retain(|finding| finding.identities.contains(user));
            snapshot.history.retain(|happening| &happening.user == user);
        }
        snapshot.cluster = self.shared.config.cluster_name.clone();
        let mut compressed = std::io::BufWriter::new(zstd::Encoder::new(Vec::new(), 1)?);
        serde_json::to_writer(&mut compressed, &snapshot)?;
        Ok(compressed.into_inner().map_err(std::io::IntoInnerError::into_error)?.finish()?)
    }
}

#[tonic::async_trait]
impl Query for Service {
    type SnapshotStream = Pieces;

    async fn snapshot(&self, request: Request<SnapshotRequest>) -> Result<Response<Pieces>, Status> {
        let SnapshotRequest { user, activity } = request.into_inner();
        let wanted = Wanted { user: Some(user).filter(|user| !user.is_empty()), activity };
        let bytes = tokio::task::block_in_place(|| self.snapshot(&wanted))
            .map_err(|error| Status::internal(nhiguard_runtime::chain(&error)))?;
        let pieces: Vec<_> = bytes.chunks(PIECE).map(|bytes| Ok(Piece { bytes: bytes.into() })).collect();
        Ok(Response::new(tokio_stream::iter(pieces)))
    }
}
