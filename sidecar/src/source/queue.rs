//! Reading from a broker that keeps our place. It is told of a message only once the operator has stored its events.

use std::collections::VecDeque;
use std::time::Duration;

use futures::{Stream, StreamExt};
use nhiguard_proto::FLEETING;

use super::{Closed, Outlet, Reading};

/// A broker sends again what it was not told of. Few enough are let wait that the operator knows each copy.
const MAX_UNSTORED: u64 = 20_000;
/// How long a delivery waits for company.
const LINGER: Duration = Duration::from_millis(20);

pub(super) trait Message {
    fn bytes(&self) -> &[u8];
}

/// Replicas share a broker's messages, so each is a source of its own, for as long as it runs.
pub(super) fn name(what: &str) -> String {
    format!("{what}{FLEETING}{:x}", nhiguard_runtime::now().0)
}

/// Delivers `messages` until they end, and passes each to `stored` when it is.
pub(super) async fn relay<M: Message>(
    messages: impl Stream<Item = Result<M, String>>,
    outlet: &mut Outlet,
    mut stored: impl FnMut(Vec<M>),
) -> Result<(), Closed> {
    let mut messages = std::pin::pin!(messages.fuse());
    // A position counts on from the clock, so that none of an earlier run is taken for one of this.
    let mut position = nhiguard_runtime::now().0 as u64 * 1000;
    let (mut waiting, mut done) = (VecDeque::<(u64, Vec<M>)>::new(), position);
    loop {
        let first = tokio::select! {
            changed = outlet.stored.changed() => {
                changed.map_err(|_| Closed)?;
                let bytes = outlet.stored.borrow_and_update()[..].try_into().unwrap_or_default();
                done = done.max(u64::from_be_bytes(bytes).min(position));
                while let Some((_, messages)) = waiting.pop_front_if(|(end, _)| *end <= done) {
                    stored(messages);
                }
                continue;
            }
            first = messages.next(), if position - done < MAX_UNSTORED => first,
        };
        let Some(mut next) = first else { return Ok(()) };
        let (mut reading, mut taken, deadline) = (Reading::default(), Vec::new(), tokio::time::Instant::now() + LINGER);
        loop {
            match next {
                Ok(message) => {
                    reading.add_bytes(message.bytes());
                    taken.push(message);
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
            position += reading.events.numbers.len().max(taken.len()) as u64;
            outlet.deliver(reading, position.to_be_bytes().into()).await?;
            waiting.push_back((position, taken));
        }
    }
}
