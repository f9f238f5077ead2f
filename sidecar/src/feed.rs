//! Streams one source to the operator, from wherever the operator says that it got to.

use std::sync::Arc;
use std::time::Duration;

use nhiguard_proto::FeedRequest;
use nhiguard_proto::feed_request::Message;
use nhiguard_runtime::backoff::Backoff;
use nhiguard_runtime::health::Health;
use tokio::sync::{Mutex, mpsc, watch};
use tokio_stream::StreamExt;
use tokio_stream::wrappers::ReceiverStream;

use crate::operator::{Error, Operator};
use crate::respond::Lease;
use crate::source::{Outlet, Source};

const MAX_BACKOFF: Duration = Duration::from_secs(5);

/// What a source's streams need.
#[derive(Clone)]
pub(crate) struct Link {
    operator: Arc<Operator>,
    pub health: Health,
    /// The name under which it fails to read.
    pub part: String,
    /// The operator has room for only so many callers that it does not know yet, so streams open one at a time.
    opening: Arc<Mutex<()>>,
}

pub(crate) async fn run(source: Arc<dyn Source>, operator: Arc<Operator>, lease: Arc<Lease>, health: Health) {
    let (part, mut backoff) =
        (format!("feeding {}", source.name()), Backoff::new(Duration::from_millis(100), MAX_BACKOFF));
    let link =
        Link { operator, health: health.clone(), part: format!("reading {}", source.name()), opening: Arc::default() };
    let until_ours = async |wanted: bool| {
        while (!source.is_exclusive() || lease.is_held()) != wanted {
            tokio::time::sleep(Duration::from_millis(500)).await;
        }
    };
    loop {
        until_ours(true).await;
        let connected = || {
            backoff.reset();
            health.fine(&part);
        };
        tokio::select! {
            ended = link.stream(&source, connected) => if let Err(error) = ended {
                health.failing(&part, nhiguard_runtime::chain(&error));
            },
            () = until_ours(false) => health.fine(&part),
        }
        backoff.wait().await;
    }
}

impl Link {
    pub async fn stream(&self, source: &Arc<dyn Source>, connected: impl FnOnce()) -> Result<(), Error> {
        let (deliveries, outgoing) = mpsc::channel(2);
        let messages = tokio_stream::once(Message::Source(source.name()))
            .chain(ReceiverStream::new(outgoing).map(Message::Delivery));
        let request = self.operator.request(messages.map(|message| FeedRequest { message: Some(message) }))?;
        let opening = self.opening.lock().await;
        let mut replies = self.operator.connect().await?.feed(request).await?.into_inner();
        let resume = replies.message().await?.ok_or(Error::Closed)?.position;
        drop(opening);
        connected();

        let (acknowledge, stored) = watch::channel(Vec::new());
        let outlet = Outlet::new(deliveries, stored, self.clone());
        let acknowledgements = async {
            loop {
                acknowledge.send_replace(replies.message().await?.ok_or(Error::Closed)?.position);
            }
        };
        tokio::select! {
            () = source.clone().read(resume, outlet) => Ok(()),
            ended = acknowledgements => ended,
        }
    }
}
