//! Reading from a broker. It is told of a message only once the operator has stored its events.

use std::collections::VecDeque;
use std::time::Duration;

use futures::{Stream, StreamExt};
use nhiguard_proto::FLEETING;

use super::{Closed, Outlet, Reading};

/// The most events that wait to be stored, and so the most that one of the operator's checkpoints takes of a stream.
/// A broker may send them all again, and the operator knows a copy among its last 50,000 events.
pub(super) const MAX_UNSTORED: u64 = 40_000;
/// How long a delivery waits for company.
const LINGER: Duration = Duration::from_millis(20);

pub(super) trait Message {
    /// What the broker is told. Only this is kept while the events wait.
    type Receipt;

    fn bytes(&self) -> &[u8];

    /// Where reading stands after this message, if the operator is to keep that.
    fn place(&self) -> Vec<u8> {
        Vec::new()
    }

    fn into_receipt(self) -> Self::Receipt;
}

/// Replicas share a broker's messages, so each is a source of its own, for as long as it runs.
pub(super) fn name(what: &str) -> String {
    format!("{what}{FLEETING}{:x}", nhiguard_runtime::now().0)
}

/// A position is a count of events, and then a message's place.
pub(super) fn split(position: &[u8]) -> (u64, &[u8]) {
    position.split_first_chunk().map_or((0, &[]), |(count, place)| (u64::from_be_bytes(*count), place))
}

/// Delivers `messages` until they end, and passes their receipts to `stored` when they are.
pub(super) async fn relay<M: Message>(
    messages: impl Stream<Item = Result<M, String>>,
    resumed: &[u8],
    outlet: &mut Outlet,
    mut stored: impl FnMut(Vec<M::Receipt>),
) -> Result<(), Closed> {
    let mut messages = std::pin::pin!(messages.fuse());
    // It counts on from the clock, so that no position of an earlier run is taken for one of this.
    let mut count = split(resumed).0.max(nhiguard_runtime::now().0 as u64 * 1000);
    let (mut waiting, mut done) = (VecDeque::<(u64, Vec<M::Receipt>)>::new(), count);
    loop {
        let first = tokio::select! {
            changed = outlet.stored.changed() => {
                changed.map_err(|_| Closed)?;
                done = done.max(split(&outlet.stored.borrow_and_update()).0.min(count));
                while let Some((_, receipts)) = waiting.pop_front_if(|(end, _)| *end <= done) {
                    stored(receipts);
                }
                continue;
            }
            first = messages.next(), if count - done < MAX_UNSTORED => first,
        };
        let Some(mut next) = first else { return Ok(()) };
        let (mut reading, mut taken, mut place) = (Reading::default(), Vec::new(), Vec::new());
        let deadline = tokio::time::Instant::now() + LINGER;
        loop {
            match next {
                Ok(message) => {
                    reading.add_bytes(message.bytes());
                    place = message.place();
                    taken.push(message.into_receipt());
                }
                Err(why) => outlet.fault(why).await?,
            }
            let more = !reading.is_full() && tokio::time::Instant::now() < deadline;
            match if more { tokio::time::timeout_at(deadline, messages.next()).await.ok().flatten() } else { None } {
                Some(message) => next = message,
                None => break,
            }
        }
        if !taken.is_empty() {
            count += reading.events.numbers.len().max(taken.len()) as u64;
            outlet.deliver(reading, [&count.to_be_bytes(), &place[..]].concat()).await?;
            waiting.push_back((count, taken));
        }
    }
}
