//! The `Score` service: events in from the sidecars, stored positions back.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use nhiguard_crds::{Done, Outcome};
use nhiguard_engine::names::SIDECAR_ACCOUNT;
use nhiguard_engine::time::{MINUTE, SECOND, Span};
use nhiguard_engine::{Credential, Event, WARMED_AT_ONCE, names, text};
use nhiguard_investigate::Happening;
use nhiguard_proto::feed_request::Message;
use nhiguard_proto::score_server::{Score, ScoreServer};
use nhiguard_proto::{Delivery, FLEETING, FeedRequest, FeedResponse, MAX_MESSAGE, ReportRequest, ReportResponse};
use nhiguard_runtime::listener::Limits;
use nhiguard_runtime::{auth, counter, now};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::service::Routes;
use tonic::{Request, Response, Status, Streaming};

use crate::state::{Shared, State};

/// A BLOCK decided by an older event is only annotated. Managed clusters deliver up to ten minutes late.
const CURRENT_FOR: Span = 15 * MINUTE;
/// An event from further in the future has a wrong clock, and must not move time for everyone.
const CLOCK_SKEW: Span = 2 * MINUTE;
const ROOM_FOR_CHECKPOINT: Duration = Duration::from_millis(10);

counter!(EVENTS, "nhiguard_events", "Audit events received");
counter!(SKIPPED, "nhiguard_records_skipped", "Audit records that could not be read");
counter!(GAPS, "nhiguard_gaps", "Places where audit records are known to be missing");

/// The sidecars' connections do not count against the memory, and they send much at once.
pub(crate) const LIMITS: Limits = Limits { memory: 32 << 20, window: 1 << 20 };

struct Service {
    shared: Arc<Shared>,
}

pub(crate) fn routes(client: kube::Client, shared: Arc<Shared>) -> axum::Router {
    [&EVENTS, &SKIPPED, &GAPS].into_iter().for_each(|counter| counter.add(0, &[]));
    let sidecar = names::username(&shared.config.namespace, SIDECAR_ACCOUNT);
    let score = ScoreServer::new(Service { shared }).max_decoding_message_size(MAX_MESSAGE);
    auth::require(Routes::new(score).into_axum_router(), client, Some(sidecar))
}

#[tonic::async_trait]
impl Score for Service {
    type FeedStream = ReceiverStream<Result<FeedResponse, Status>>;

    async fn feed(&self, request: Request<Streaming<FeedRequest>>) -> Result<Response<Self::FeedStream>, Status> {
        let mut requests = request.into_inner();
        let Some(FeedRequest { message: Some(Message::Source(name)) }) = requests.message().await? else {
            return Err(Status::invalid_argument("the first message must name the source"));
        };
        let (sender, receiver) = mpsc::channel(4);
        let shared = self.shared.clone();
        tokio::spawn(nhiguard_runtime::on_own_thread("score", async move {
            if let Err(status) = take(&shared, &name, requests, &sender).await {
                _ = sender.send(Err(status)).await;
            }
        }));
        Ok(Response::new(ReceiverStream::new(receiver)))
    }

    async fn report(&self, request: Request<ReportRequest>) -> Result<Response<ReportResponse>, Status> {
        let ReportRequest { account, finding, result, message } = request.into_inner();
        let result =
            serde_json::from_value(result.into()).map_err(|error| Status::invalid_argument(error.to_string()))?;
        self.shared.change(|state| {
            state.record(account, finding, Outcome { result, message: text::printable(&message, 1000) })
        });
        Ok(Response::new(ReportResponse {}))
    }
}

async fn take(
    shared: &Shared,
    name: &str,
    mut requests: Streaming<FeedRequest>,
    replies: &mpsc::Sender<Result<FeedResponse, Status>>,
) -> Result<(), Status> {
    let mut stored = shared.stored.subscribe();
    // From where memory is, not the store: if memory is lost, so is this stream.
    let (stream, position) = shared.change(|state| {
        let source = state.sources.entry(name.to_owned()).or_default();
        (source.stream, source.connected) = (source.stream + 1, true);
        (source.stream, source.position.clone())
    });
    _ = replies.send(Ok(FeedResponse { position })).await;
    let relay = async {
        loop {
            tokio::select! {
                request = requests.message() => match request? {
                    Some(FeedRequest { message: Some(Message::Delivery(mut delivery)) }) => {
                        let packed = delivery.events.take().unwrap_or_default();
                        let events = packed.unpack().ok_or_else(|| Status::invalid_argument("the lengths do not fit the text"))?;
                        shared.change(|state| state.ingest(shared, name, stream, &events, delivery))?;
                        // A backlog would outrun a checkpoint and fill the memory with its rows. Fresh events never wait.
                        let is_backlog = events.last().is_some_and(|event| now() - event.time > SECOND);
                        if is_backlog && shared.lock().owed.is_crowded() {
                            tokio::time::sleep(ROOM_FOR_CHECKPOINT).await;
                        }
                    }
                    Some(_) => return Err(Status::invalid_argument("a stream feeds one source")),
                    None => return Ok(()),
                },
                Ok(()) = stored.changed() => {
                    let position = stored.borrow_and_update().positions.get(name).cloned();
                    // A later position makes up for one that there is no room for.
                    _ = position.map(|position| replies.try_send(Ok(FeedResponse { position })));
                }
            }
        }
    };
    let ended = relay.await;
    shared.change(|state| match state.sources.get_mut(name).filter(|source| source.stream == stream) {
        Some(_) if name.contains(FLEETING) => _ = state.sources.remove(name),
        Some(source) => (source.connected, source.fault) = (false, String::new()),
        None => {}
    });
    ended
}

impl State {
    #[tracing::instrument(skip_all, fields(events = events.len()))]
    fn ingest(
        &mut self,
        shared: &Shared,
        name: &str,
        stream: u64,
        events: &[Event<'_>],
        mut delivery: Delivery,
    ) -> Result<(), Status> {
        let source = self.sources.get_mut(name).filter(|source| source.stream == stream);
        let source = source.ok_or_else(|| {
            Status::aborted(format!("another stream now feeds {name}: two sidecars must not share a source name"))
        })?;
        let now = now();
        self.may_repeat |= name.contains(FLEETING) && !events.is_empty();
        self.received += events.len() as u64;
        EVENTS.add(events.len() as u64, &[]);
        self.engine.set_horizon(self.installed.max(now + -CURRENT_FOR));
        for (index, mut event) in events.iter().copied().enumerate() {
            let ahead = &events[index..events.len().min(index + WARMED_AT_ONCE)];
            if index % WARMED_AT_ONCE == 0 && self.engine.warm(ahead) {
                self.recorder.warm(ahead);
            }
            if self.repeats.is_repeat(&event) {
                continue;
            }
            if event.time - now > CLOCK_SKEW {
                event.time = now;
            }
            let score = AssertUnwindSafe(|| {
                self.pseudonyms.apply(&event, |event| {
                    self.owed.preserve(event.user, &self.engine, &self.recorder);
                    let scored = self.engine.observe(event);
                    self.recorder.note(&self.engine, event, scored);
                    crate::cluster::admission::note(shared, &self.engine, event, scored);
                });
            });
            // After a restart the same event would come again, and nothing behind it would ever be scored.
            if catch_unwind(score).is_err() {
                tracing::error!(user = text::printable(event.user, 200), time = %event.time, "an event could not be scored");
                delivery.skipped += 1;
            }
            source.coverage.note(&event);
            (source.last_event, source.last_arrival) = (source.last_event.max(event.time), now);
        }
        SKIPPED.add(delivery.skipped, &[]);
        GAPS.add(delivery.gaps, &[]);
        if !delivery.position.is_empty() {
            source.position = delivery.position;
        }
        source.records += delivery.records;
        source.partial += delivery.partial;
        source.skipped += delivery.skipped;
        source.gaps += delivery.gaps;
        source.fault = text::printable(&delivery.fault, 500);
        self.sweep();
        Ok(())
    }

    fn record(&mut self, user: String, finding: String, outcome: Outcome) {
        let Some(account) = self.accounts.get_mut(&user) else { return };
        let Some(credential) = self.engine.credential_of(&user, &finding) else { return };
        // The audit policy may leave out our own deletion, and a pod may have gone before we ever saw it.
        let credential = Credential::parse(&credential);
        if matches!(
            (credential, outcome.result),
            (Credential::Secret(_), Done::SecretDeleted | Done::AlreadyGone) | (Credential::Pod(_), Done::AlreadyGone)
        ) {
            self.engine.end(&user, credential, now());
        }
        let (what, detail) = (format!("{:?}", outcome.result), outcome.message.clone());
        if self.recorder.incidents.note_outcome(&finding, &what) {
            self.outbox.update(&finding, &self.recorder.incidents, Some(&outcome));
        }
        let happening = Happening { time: now(), user: user.clone(), what, detail, ..Happening::default() };
        self.happenings.push(Happening { finding: finding.clone(), ..happening });
        account.outcomes.insert(finding, outcome);
        self.urgent.insert(user);
    }
}
