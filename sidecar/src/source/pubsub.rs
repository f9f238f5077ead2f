//! A Pub/Sub subscription to a Cloud Logging sink, as GKE's audit log arrives.

use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use google_cloud_auth::credentials::anonymous;
use google_cloud_pubsub::client::Subscriber;
use google_cloud_pubsub::model::Message;
use google_cloud_pubsub::subscriber::handler::Handler;
use nhiguard_runtime::chain;

use super::{Outlet, Source, queue};

/// Only a message's receipt waits here for the operator's next checkpoint, so its bytes are no limit.
const OUTSTANDING: (i64, i64) = (queue::MAX_UNSTORED as i64, 1 << 30);

pub struct PubSub {
    /// `projects/PROJECT/subscriptions/NAME`.
    subscription: String,
    name: String,
}

impl PubSub {
    pub fn new(subscription: String) -> Self {
        Self { name: queue::name(&format!("pubsub:{subscription}")), subscription }
    }
}

impl queue::Message for (Message, Handler) {
    type Receipt = Handler;

    fn bytes(&self) -> &[u8] {
        &self.0.data
    }

    fn into_receipt(self) -> Handler {
        self.1
    }
}

impl Source for PubSub {
    fn name(&self) -> String {
        self.name.clone()
    }

    fn read(self: Arc<Self>, position: Vec<u8>, mut outlet: Outlet) -> BoxFuture<'static, ()> {
        async move {
            let mut client = Subscriber::builder();
            if let Ok(emulator) = std::env::var("PUBSUB_EMULATOR_HOST") {
                client = client
                    .with_endpoint(format!("http://{emulator}"))
                    .with_credentials(anonymous::Builder::new().build());
            }
            let client = match client.build().await {
                Ok(client) => client,
                Err(error) => return outlet.give_up(chain(&error)).await,
            };
            let subscribe = client.subscribe(&self.subscription).set_max_outstanding_messages(OUTSTANDING.0);
            // The library retries what can pass, so after an error the stream ends.
            let messages = futures::stream::unfold(
                subscribe.set_max_outstanding_bytes(OUTSTANDING.1).build(),
                async |mut stream| Some((stream.next().await?.map_err(|error| chain(&error)), stream)),
            );
            let acknowledge = |handlers: Vec<Handler>| handlers.into_iter().for_each(Handler::ack);
            _ = queue::relay(messages, &position, &mut outlet, acknowledge).await;
            tokio::time::sleep(super::RETRY_AFTER).await;
        }
        .boxed()
    }
}
