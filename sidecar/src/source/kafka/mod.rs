//! A Kafka topic, or an Event Hub. The sidecars share its partitions as a consumer group, and feed each as a source of
//! its own. The topic's own stream only says what is wrong.

mod partition;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use nhiguard_runtime::{chain, kafka};
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext, Rebalance, StreamConsumer};
use rdkafka::message::OwnedMessage;
use rdkafka::{ClientContext, Message};
use tokio::sync::mpsc;
use tokio::task::{AbortHandle, JoinSet};

use self::partition::Partition;
use super::{Closed, Outlet, Source, queue};

/// The library would fetch 64 MiB ahead.
const DEFAULTS: [(&str, &str); 3] =
    [("group.id", "nhiguard"), ("auto.offset.reset", "earliest"), ("queued.max.messages.kbytes", "8192")];

pub struct Kafka {
    topic: String,
    properties: PathBuf,
    name: String,
}

/// Tells of each partition that the group takes from us.
struct Revocations(mpsc::UnboundedSender<i32>);

impl ClientContext for Revocations {}

impl ConsumerContext for Revocations {
    fn pre_rebalance(&self, _: &BaseConsumer<Self>, rebalance: &Rebalance<'_>) {
        if let Rebalance::Revoke(partitions) = rebalance {
            partitions.elements().iter().for_each(|one| _ = self.0.send(one.partition()));
        }
    }
}

type Member = StreamConsumer<Revocations>;

impl Kafka {
    pub fn new(topic: String, properties: PathBuf) -> Self {
        Self { name: queue::name(&format!("kafka:{topic}")), topic, properties }
    }

    fn subscribe(&self, revocations: Revocations) -> Result<Member, String> {
        let mut settings = kafka::settings(&self.properties, &DEFAULTS)?;
        let consumer: Member =
            settings.set("enable.auto.commit", "false").create_with_context(revocations).map_err(kafka::refused)?;
        consumer.subscribe(&[&self.topic]).map_err(kafka::refused)?;
        Ok(consumer)
    }

    /// Hands each message to its partition's stream. If one of those breaks, messages were lost on the way, so it
    /// returns why, and all starts again from what is committed.
    async fn distribute(&self, outlet: &mut Outlet) -> Result<String, Closed> {
        let (revocations, mut revoked) = mpsc::unbounded_channel();
        let consumer = match self.subscribe(Revocations(revocations)) {
            Ok(consumer) => Arc::new(consumer),
            Err(why) => return Ok(why),
        };
        let (mut streams, mut ours) =
            (JoinSet::new(), HashMap::<i32, (mpsc::Sender<OwnedMessage>, AbortHandle)>::new());
        loop {
            let (mut lost, mut message) = (None, None);
            tokio::select! {
                partition = revoked.recv() => lost = partition,
                next = consumer.recv() => message = Some(next.map(|message| message.detach())),
                Some(ended) = streams.join_next() => match ended {
                    Ok(Err::<(), _>(error)) => return Ok(chain(&error)),
                    Err(error) if error.is_cancelled() => {}
                    _ => return Ok("the stream of a partition ended".to_owned()),
                },
            }
            // Before the message, which may be of a partition that has just come back.
            let lost = lost.into_iter().chain(std::iter::from_fn(|| revoked.try_recv().ok()));
            lost.filter_map(|partition| ours.remove(&partition)).for_each(|(_, stream)| stream.abort());
            match message {
                Some(Ok(message)) => {
                    outlet.fault(String::new()).await?;
                    let (messages, _) = ours.entry(message.partition()).or_insert_with(|| {
                        let (partition, messages) = Partition::new(&self.topic, message.partition(), consumer.clone());
                        (messages, streams.spawn(outlet.feed_beside(Arc::new(partition))))
                    });
                    _ = messages.send(message).await;
                }
                Some(Err(error)) => outlet.fault(error.to_string()).await?,
                None => {}
            }
        }
    }
}

impl Source for Kafka {
    fn name(&self) -> String {
        self.name.clone()
    }

    fn read(self: Arc<Self>, _: Vec<u8>, mut outlet: Outlet) -> BoxFuture<'static, ()> {
        async move {
            if let Ok(why) = self.distribute(&mut outlet).await {
                outlet.give_up(why).await;
            }
        }
        .boxed()
    }
}
