//! One partition. The operator keeps its place with its events, so whoever reads it next passes over what the
//! operator has, however far the committed offset is behind.

use std::sync::{Arc, Mutex, PoisonError};

use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt};
use rdkafka::consumer::{CommitMode, Consumer};
use rdkafka::message::OwnedMessage;
use rdkafka::{Message, Offset, TopicPartitionList};
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;

use super::Member;
use crate::source::{Outlet, Source, queue};

/// Messages that wait for their turn. An Event Hub's can have a megabyte each.
const WAITING: usize = 4;

pub(super) struct Partition {
    topic: String,
    number: i32,
    consumer: Arc<Member>,
    /// It is read once.
    messages: Mutex<Option<mpsc::Receiver<OwnedMessage>>>,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Place {
    /// The offset of the next message.
    next: i64,
    /// The latest time of any message so far. A topic that is made again has the old offsets, but later times.
    latest: i64,
}

impl Place {
    /// Moves past a message, unless it is already past it.
    fn advance(&mut self, offset: i64, time: i64) -> bool {
        let is_new = offset >= self.next || time > self.latest;
        if is_new {
            *self = Self { next: offset + 1, latest: self.latest.max(time) };
        }
        is_new
    }
}

struct Fetched {
    message: OwnedMessage,
    is_new: bool,
    place: Place,
}

impl queue::Message for Fetched {
    type Receipt = i64;

    fn bytes(&self) -> &[u8] {
        self.message.payload().filter(|_| self.is_new).unwrap_or_default()
    }

    fn place(&self) -> Vec<u8> {
        serde_json::to_vec(&self.place).unwrap_or_default()
    }

    fn into_receipt(self) -> i64 {
        self.message.offset()
    }
}

impl Partition {
    pub fn new(topic: &str, number: i32, consumer: Arc<Member>) -> (Self, mpsc::Sender<OwnedMessage>) {
        let (sender, messages) = mpsc::channel(WAITING);
        (Self { topic: topic.to_owned(), number, consumer, messages: Mutex::new(Some(messages)) }, sender)
    }

    /// A commit that fails only makes the next reader pass over more.
    fn commit(&self, offset: i64) {
        let mut offsets = TopicPartitionList::new();
        _ = offsets.add_partition_offset(&self.topic, self.number, Offset::Offset(offset + 1));
        _ = self.consumer.commit(&offsets, CommitMode::Async);
    }
}

impl Source for Partition {
    fn name(&self) -> String {
        format!("kafka:{}/{}", self.topic, self.number)
    }

    fn read(self: Arc<Self>, position: Vec<u8>, mut outlet: Outlet) -> BoxFuture<'static, ()> {
        async move {
            let Some(messages) = self.messages.lock().unwrap_or_else(PoisonError::into_inner).take() else { return };
            let mut place: Place = serde_json::from_slice(queue::split(&position).1).unwrap_or_default();
            let messages = ReceiverStream::new(messages).map(move |message| {
                let is_new = place.advance(message.offset(), message.timestamp().to_millis().unwrap_or_default());
                Ok(Fetched { message, is_new, place })
            });
            let commit = |mut offsets: Vec<i64>| offsets.pop().into_iter().for_each(|last| self.commit(last));
            _ = queue::relay(messages, &position, &mut outlet, commit).await;
        }
        .boxed()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn copies_are_passed_over_but_not_a_topic_that_was_made_again() {
        let mut place = Place::default();
        let messages = [(0, 20), (1, 10), (0, 20), (1, 10), (2, 15), (0, 90), (1, 90)];
        let new = messages.map(|(offset, time)| place.advance(offset, time));
        assert_eq!(new, [true, true, false, false, true, true, true]);
    }
}
