use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use anyhow::Result;
use futures::stream::BoxStream;
use futures::{StreamExt, future};
use nhiguard_tests::{Guard, until};
use tonic::server::Grpc;
use tonic::{Request, Response, Status, Streaming};
use tonic_prost::ProstCodec;
use tower::service_fn;

use super::{calls, counted, start};

/// The fields of `google.pubsub.v1` that matter here. The two kinds of request number their ids alike.
#[derive(prost::Message)]
struct Ids {
    #[prost(string, repeated, tag = "2")]
    ids: Vec<String>,
}

#[derive(prost::Message)]
struct Pull {
    #[prost(int64, tag = "7")]
    max_outstanding_messages: i64,
}

#[derive(prost::Message)]
struct Pulled {
    #[prost(message, repeated, tag = "1")]
    messages: Vec<Received>,
}

#[derive(prost::Message)]
struct Received {
    #[prost(string, tag = "1")]
    id: String,
    #[prost(message, optional, tag = "2")]
    message: Option<Data>,
}

#[derive(prost::Message)]
struct Data {
    #[prost(string, tag = "1")]
    data: String,
}

/// A subscription that sends every stream what has not been acknowledged, as far as its flow control allows.
#[derive(Clone, Default)]
struct Subscription(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    pending: BTreeMap<u32, String>,
    published: BTreeMap<u32, String>,
    streams: u32,
    max_outstanding: usize,
    /// As if the operator's next checkpoint never came.
    ignores_acknowledgements: bool,
}

impl Subscription {
    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().expect("no panic")
    }

    fn publish(&self, numbers: Range<u32>) {
        let entries = calls(numbers.clone()).map(|call| nhiguard_sim::envelopes::gke_entry(&call).to_string());
        let (mut state, entries) = (self.state(), numbers.zip(entries).collect::<Vec<_>>());
        state.published.extend(entries.clone());
        state.pending.extend(entries);
    }

    /// The first stream is throttled, and the second breaks after a few pages. Idle ones get empty pages.
    fn pull(self) -> Result<Response<BoxStream<'static, Result<Pulled, Status>>>, Status> {
        let stream = {
            let mut state = self.state();
            state.streams += 1;
            state.streams
        };
        if stream == 1 {
            return Err(Status::resource_exhausted("quota"));
        }
        let pages = futures::stream::unfold((self, 0), async move |(this, from)| {
            tokio::time::sleep(Duration::from_millis(20)).await;
            let page: Vec<_> = {
                let state = this.state();
                let room = state.max_outstanding.saturating_sub(state.pending.range(..from).count());
                state.pending.range(from..).take(room.min(300)).map(|(&id, data)| (id, data.clone())).collect()
            };
            let next = page.last().map_or(from, |(id, _)| id + 1);
            let messages =
                page.into_iter().map(|(id, data)| Received { id: id.to_string(), message: Some(Data { data }) });
            Some((Ok(Pulled { messages: messages.collect() }), (this, next)))
        });
        let broken = futures::stream::once(future::ready(Err(Status::unavailable("moved"))));
        Ok(Response::new(pages.take(if stream == 2 { 3 } else { usize::MAX }).chain(broken).boxed()))
    }

    async fn answer(self, request: axum::extract::Request) -> http::Response<tonic::body::Body> {
        let method = request.uri().path().rsplit('/').next().unwrap_or_default().to_owned();
        if method == "StreamingPull" {
            let pull = service_fn(|requests: Request<Streaming<Pull>>| {
                let (mut requests, this) = (requests.into_inner(), self.clone());
                tokio::spawn(async move {
                    while let Ok(Some(Pull { max_outstanding_messages })) = requests.message().await {
                        let mut state = this.state();
                        state.max_outstanding = state.max_outstanding.max(max_outstanding_messages as usize);
                    }
                });
                future::ready(self.clone().pull())
            });
            return Grpc::new(ProstCodec::default()).streaming(pull, request).await;
        }
        let other = service_fn(|request: Request<Ids>| {
            let counts = method == "Acknowledge" && !self.state().ignores_acknowledgements;
            let acknowledged = request.get_ref().ids.iter().filter(|_| counts);
            acknowledged.filter_map(|id| id.parse().ok()).for_each(|id: u32| _ = self.state().pending.remove(&id));
            future::ready(Ok(Response::new(())))
        });
        Grpc::new(ProstCodec::default()).unary(other, request).await
    }
}

async fn subscribed() -> Result<(Guard, Subscription)> {
    let (subscription, listener) = (Subscription::default(), tokio::net::TcpListener::bind("127.0.0.1:0").await?);
    let mut guard = start("").await?;
    guard.sidecar.set_env("PUBSUB_EMULATOR_HOST", &listener.local_addr()?.to_string());
    let served = subscription.clone();
    tokio::spawn(axum::serve(listener, axum::Router::new().fallback(|request| served.answer(request))).into_future());
    guard.sidecar.reconfigure(&[], &["--pubsub-subscription=projects/shop/subscriptions/audit".to_owned()])?;
    Ok((guard, subscription))
}

#[tokio::test(flavor = "multi_thread")]
async fn forty_thousand_messages_can_wait_for_one_checkpoint() -> Result<()> {
    let (guard, subscription) = subscribed().await?;
    subscription.state().ignores_acknowledgements = true;
    let before = guard.sidecar.peak_mib()?;
    subscription.publish(0..41_000);
    counted(&guard, 40_000).await?;
    println!("the sidecar went from {before} to {} MiB", guard.sidecar.peak_mib()?);
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn nothing_is_lost_or_counted_twice() -> Result<()> {
    let (mut guard, subscription) = subscribed().await?;
    let acknowledged = async || {
        until("the acknowledgements", async || Ok(subscription.state().pending.is_empty().then_some(()))).await
    };

    subscription.publish(0..1000);
    acknowledged().await?;
    counted(&guard, 1000).await?;

    // Nothing is acknowledged that the operator has not stored.
    guard.operator.kill();
    subscription.publish(1000..2000);
    tokio::time::sleep(Duration::from_secs(2)).await;
    assert_eq!(subscription.state().pending.len(), 1000);
    guard.operator.restart()?;
    counted(&guard, 2000).await?;

    // What was stored comes again, as if its acknowledgement had been lost in the crash.
    let stored = subscription.state().published.clone();
    acknowledged().await?;
    guard.sidecar.kill();
    guard.operator.restart()?;
    subscription.state().pending = stored;
    guard.sidecar.restart()?;
    subscription.publish(2000..3000);
    acknowledged().await?;
    counted(&guard, 3000).await
}
