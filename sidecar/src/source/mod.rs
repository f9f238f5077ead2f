//! Where audit records come from.

#[cfg(feature = "cloudwatch")]
mod cloudwatch;
mod file;
#[cfg(feature = "kafka")]
mod kafka;
#[cfg(feature = "pubsub")]
mod pubsub;
#[cfg(any(feature = "kafka", feature = "pubsub"))]
mod queue;
mod rotation;
mod spool;

use std::sync::Arc;

use futures::future::BoxFuture;
use nhiguard_audit::{Decoded, Tally};
use nhiguard_engine::Time;
use nhiguard_proto::{Delivery, Events, FULL_DELIVERY, NOTHING_PARSED};
use tokio::sync::{mpsc, watch};

#[cfg(feature = "cloudwatch")]
pub use self::cloudwatch::CloudWatch;
pub use self::file::AuditFile;
#[cfg(feature = "kafka")]
pub use self::kafka::Kafka;
#[cfg(feature = "pubsub")]
pub use self::pubsub::PubSub;
pub use self::spool::Spool;
use crate::feed::Link;

const RETRY_AFTER: std::time::Duration = std::time::Duration::from_secs(3);

pub trait Source: Send + Sync {
    /// Unique in the cluster and the same after a restart: the operator keeps the position under it.
    fn name(&self) -> String;

    /// Every sidecar would see the same records, so only the one that holds the Lease reads.
    fn is_exclusive(&self) -> bool {
        false
    }

    /// Delivers what comes after `position`, which is empty the first time, until the outlet closes.
    fn read(self: Arc<Self>, position: Vec<u8>, outlet: Outlet) -> BoxFuture<'static, ()>;
}

/// For a source that blocks. If no thread can be had, reading is tried again.
fn on_own_thread(name: &'static str, read: impl Future<Output = ()> + Send + 'static) -> BoxFuture<'static, ()> {
    Box::pin(async move {
        if let Err(error) = nhiguard_runtime::on_own_thread(name, read).await {
            tracing::warn!("cannot start a thread to read the {name}: {error}");
        }
    })
}

/// The operator is gone. Reading starts again, from its position, when it is back.
#[derive(Debug)]
pub struct Closed;

/// The way to the operator.
pub struct Outlet {
    deliveries: mpsc::Sender<Delivery>,
    /// The latest position that the operator has stored.
    pub stored: watch::Receiver<Vec<u8>>,
    link: Link,
    fault: String,
    /// Unreadable records since the last good one.
    unreadable: Tally,
    skipped: u64,
}

/// What has been read up to a position. The operator takes it whole or not at all.
#[derive(Default)]
pub struct Reading {
    events: Events,
    tally: Tally,
    gaps: u64,
    /// Events up to this time are left out.
    floor: Option<Time>,
}

impl Reading {
    pub fn add(&mut self, decoded: Decoded) {
        decoded.batch.iter().filter(|event| self.floor < Some(event.time)).for_each(|event| self.events.push(&event));
        self.tally.add(decoded.tally);
    }

    /// Adds uncompressed records in any form that `scan` reads.
    pub fn add_bytes(&mut self, bytes: &[u8]) {
        nhiguard_audit::decode(bytes).for_each(|decoded| self.add(decoded));
    }

    /// Notes that records are missing here.
    pub fn add_gap(&mut self) {
        self.gaps += 1;
    }

    pub fn is_full(&self) -> bool {
        self.events.numbers.len() >= FULL_DELIVERY
    }
}

impl Outlet {
    pub(crate) fn new(deliveries: mpsc::Sender<Delivery>, stored: watch::Receiver<Vec<u8>>, link: Link) -> Self {
        Self { deliveries, stored, link, fault: String::new(), unreadable: Tally::default(), skipped: 0 }
    }

    /// Feeds a part of this source, which has a position of its own, until its stream breaks.
    #[cfg(feature = "kafka")]
    fn feed_beside(&self, part: Arc<dyn Source>) -> BoxFuture<'static, Result<(), crate::operator::Error>> {
        let link = self.link.clone();
        Box::pin(async move { link.stream(&part, || ()).await })
    }

    pub fn is_closed(&self) -> bool {
        self.deliveries.is_closed()
    }

    pub async fn deliver(&mut self, reading: Reading, position: Vec<u8>) -> Result<(), Closed> {
        let (Reading { events, tally, gaps, .. }, fault) = (reading, String::new());
        let Tally { records, partial, skipped, .. } = tally;
        let delivery = Delivery { events: Some(events), position, records, partial, skipped, gaps, fault };
        // Ever more rarely, so that a stream of them cannot flood our own log.
        let before = self.skipped;
        self.skipped += tally.skipped;
        if let Some(problem) = tally.problems.first().filter(|_| self.skipped.leading_zeros() < before.leading_zeros())
        {
            tracing::warn!("{}: skipped a record ({} so far): {}", self.link.part, self.skipped, problem.why);
        }
        if tally.records > 0 {
            self.unreadable = Tally::default();
            self.set_fault(String::new());
        } else {
            self.unreadable.add(tally);
            if self.unreadable.skipped >= 3 {
                self.set_fault(format!("{NOTHING_PARSED}: {}", self.unreadable.likely_cause()));
            }
        }
        self.send(delivery).await
    }

    /// Says why nothing can be read, or with an empty text that something can again.
    pub async fn fault(&mut self, why: String) -> Result<(), Closed> {
        if self.fault == why {
            return Ok(());
        }
        self.set_fault(why);
        self.send(Delivery::default()).await
    }

    /// Says why nothing can be read, and waits before the next attempt.
    pub async fn give_up(&mut self, why: String) {
        _ = self.fault(why).await;
        tokio::time::sleep(RETRY_AFTER).await;
    }

    fn set_fault(&mut self, why: String) {
        match why.is_empty() {
            true => self.link.health.fine(&self.link.part),
            false => self.link.health.failing(&self.link.part, why.clone()),
        }
        self.fault = why;
    }

    async fn send(&self, delivery: Delivery) -> Result<(), Closed> {
        self.deliveries.send(Delivery { fault: self.fault.clone(), ..delivery }).await.map_err(|_| Closed)
    }
}
