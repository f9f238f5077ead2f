//! A Kafka topic, or an Event Hub. The sidecars share its partitions as a consumer group.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt};
use nhiguard_runtime::kafka;
use rdkafka::consumer::{CommitMode, Consumer, StreamConsumer};
use rdkafka::message::OwnedMessage;
use rdkafka::{Message, Offset, TopicPartitionList};

use super::{Outlet, Source, queue};

/// The library would fetch 64 MiB ahead.
const DEFAULTS: [(&str, &str); 3] =
    [("group.id", "nhiguard"), ("auto.offset.reset", "earliest"), ("queued.max.messages.kbytes", "8192")];

pub struct Kafka {
    topic: String,
    properties: PathBuf,
    name: String,
}

impl Kafka {
    pub fn new(topic: String, properties: PathBuf) -> Self {
        Self { name: queue::name(&format!("kafka:{topic}")), topic, properties }
    }

    fn subscribe(&self) -> Result<StreamConsumer, String> {
        let mut settings = kafka::settings(&self.properties, &DEFAULTS)?;
        let consumer: StreamConsumer = settings.set("enable.auto.commit", "false").create().map_err(kafka::refused)?;
        consumer.subscribe(&[&self.topic]).map_err(kafka::refused)?;
        Ok(consumer)
    }

    fn commit(&self, consumer: &StreamConsumer, messages: &[OwnedMessage]) {
        let last: BTreeMap<_, _> = messages.iter().map(|message| (message.partition(), message.offset())).collect();
        let (mut offsets, own) = (TopicPartitionList::new(), consumer.assignment().unwrap_or_default());
        // Of a partition that has moved on, the new reader's place must not be set back.
        for (partition, offset) in
            last.into_iter().filter(|&(partition, _)| own.find_partition(&self.topic, partition).is_some())
        {
            _ = offsets.add_partition_offset(&self.topic, partition, Offset::Offset(offset + 1));
        }
        // A commit that fails only makes for copies.
        _ = consumer.commit(&offsets, CommitMode::Async);
    }
}

impl queue::Message for OwnedMessage {
    fn bytes(&self) -> &[u8] {
        self.payload().unwrap_or_default()
    }
}

impl Source for Kafka {
    fn name(&self) -> String {
        self.name.clone()
    }

    fn read(self: Arc<Self>, _: Vec<u8>, mut outlet: Outlet) -> BoxFuture<'static, ()> {
        async move {
            let consumer = match self.subscribe() {
                Ok(consumer) => consumer,
                Err(why) => return outlet.give_up(why).await,
            };
            let messages = consumer
                .stream()
                .map(|message| message.map(|message| message.detach()).map_err(|error| error.to_string()));
            _ = queue::relay(messages, &mut outlet, |messages| self.commit(&consumer, &messages)).await;
        }
        .boxed()
    }
}
