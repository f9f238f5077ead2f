//! The `Trust` service, for other admission controllers.

use std::collections::HashMap;
use std::sync::Arc;

use axum::Router;
use axum::middleware::from_fn_with_state;
use nhiguard_proto::trust_server::{Trust, TrustServer};
use nhiguard_proto::{self as proto, CheckManyRequest, CheckManyResponse, Subject, Verdict, WatchRequest};
use nhiguard_runtime::auth;
use nhiguard_runtime::listener::{Tab, whole_body};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::service::Routes;
use tonic::{Request, Response, Status};

use crate::answer::verdict::normalise;
use crate::index::Index;

pub(crate) const MAX_SUBJECTS: usize = 1000;
/// Enough for that many subjects with the longest names. Decoding can take 36 times as much.
pub(crate) const MAX_REQUEST: usize = 512 << 10;
/// For health and reflection, which need no token.
const MAX_OPEN_REQUEST: usize = 4 << 10;
/// What a stream keeps for each subject that it follows, with copies of names of usual length.
const FOLLOWED: usize = 512;

struct Service {
    index: Arc<Index>,
}

/// `Trust`, with health and reflection so that grpcurl works.
pub(crate) async fn routes(client: kube::Client, index: Arc<Index>) -> Result<Router, tonic_reflection::server::Error> {
    let (reporter, health) = tonic_health::server::health_reporter();
    reporter.set_serving::<TrustServer<Service>>().await;
    let reflection = || {
        tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(proto::TRUST_DESCRIPTOR)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
    };
    let trust =
        Routes::new(TrustServer::new(Service { index }).max_decoding_message_size(MAX_REQUEST)).into_axum_router();
    let trust = auth::require(trust.route_layer(from_fn_with_state(MAX_REQUEST, whole_body)), client, None);
    Ok(Routes::from(trust)
        .add_service(health.max_decoding_message_size(MAX_OPEN_REQUEST))
        .add_service(reflection().build_v1()?.max_decoding_message_size(MAX_OPEN_REQUEST))
        .add_service(reflection().build_v1alpha()?.max_decoding_message_size(MAX_OPEN_REQUEST))
        .into_axum_router())
}

#[tonic::async_trait]
impl Trust for Service {
    type WatchStream = ReceiverStream<Result<Verdict, Status>>;

    async fn check(&self, request: Request<Subject>) -> Result<Response<Verdict>, Status> {
        let subject = normalise(request.into_inner()).map_err(Status::invalid_argument)?;
        Ok(Response::new(self.index.verdict(&self.index.read(), subject)))
    }

    async fn check_many(&self, request: Request<CheckManyRequest>) -> Result<Response<CheckManyResponse>, Status> {
        let (subjects, contents) = (normalise_all(request.into_inner().subjects)?, self.index.read());
        Ok(Response::new(CheckManyResponse {
            verdicts: subjects.into_iter().map(|subject| self.index.verdict(&contents, subject)).collect(),
        }))
    }

    async fn watch(&self, request: Request<WatchRequest>) -> Result<Response<Self::WatchStream>, Status> {
        let (sender, receiver) = mpsc::channel(64);
        let (index, (_, extensions, request)) = (self.index.clone(), request.into_parts());
        let subjects = normalise_all(request.subjects)?;
        let followed = if subjects.is_empty() { index.read().accounts.len() } else { subjects.len() };
        let charge = extensions.get::<Tab>().map(|tab| tab.charge(followed * FOLLOWED));
        tokio::spawn(async move {
            follow(index, subjects, sender).await;
            drop(charge);
        });
        Ok(Response::new(ReceiverStream::new(receiver)))
    }
}

async fn follow(index: Arc<Index>, subjects: Vec<Subject>, sender: mpsc::Sender<Result<Verdict, Status>>) {
    let mut changes = index.changes.subscribe();
    let (mut sent, mut changed) = (HashMap::<Subject, Verdict>::new(), None::<Arc<str>>);
    loop {
        let news: Vec<_> = {
            let (contents, account) =
                (index.read(), |user: &str| Subject { account: user.to_owned(), ..Subject::default() });
            let concerned: Vec<_> = match (&changed, subjects.is_empty()) {
                (Some(user), true) => vec![account(user)],
                (None, true) => {
                    contents.accounts.keys().map(|user| account(user)).chain(sent.keys().cloned()).collect()
                }
                (_, false) => {
                    let concerns = |subject: &&Subject| {
                        changed.as_deref().is_none_or(|user| subject.account.is_empty() || subject.account == user)
                    };
                    subjects.iter().filter(concerns).cloned().collect()
                }
            };
            let is_news = |subject: Subject| {
                let verdict = index.verdict(&contents, subject.clone());
                let before = if verdict.known || !subjects.is_empty() {
                    sent.insert(subject, verdict.clone())
                } else {
                    sent.remove(&subject)
                };
                (before.as_ref() != Some(&verdict)).then_some(verdict)
            };
            concerned.into_iter().filter_map(is_news).collect()
        };
        for verdict in news {
            _ = sender.send(Ok(verdict)).await;
        }
        tokio::select! {
            // A watcher that fell behind looks at everything again.
            change = changes.recv() => changed = change.ok().flatten(),
            () = sender.closed() => return,
        }
    }
}

fn normalise_all(subjects: Vec<Subject>) -> Result<Vec<Subject>, Status> {
    if subjects.len() > MAX_SUBJECTS {
        return Err(Status::invalid_argument(format!("at most {MAX_SUBJECTS} subjects in one request")));
    }
    subjects.into_iter().map(|subject| normalise(subject).map_err(Status::invalid_argument)).collect()
}
