//! What each connection of a listener holds, and which one goes when that is too much.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use tokio::sync::Notify;

use crate::counter;

counter!(SHED, "nhiguard_connections_shed", "Connections closed because a listener's callers held all of its memory");

#[derive(Clone)]
pub(super) struct Tabs(Arc<Mutex<Book>>);

struct Book {
    limit: usize,
    total: usize,
    opened: u64,
    entries: HashMap<u64, Entry>,
}

struct Entry {
    peer: IpAddr,
    bytes: usize,
    /// When it was accepted, or began its latest request.
    since: Instant,
    close: Arc<Notify>,
}

/// The memory that one connection holds.
#[derive(Clone)]
pub struct Tab(Arc<Connection>);

struct Connection {
    tabs: Tabs,
    id: u64,
    close: Arc<Notify>,
}

/// Bytes that stay on a tab until this is dropped.
pub struct Charge {
    tab: Tab,
    bytes: usize,
}

impl Tabs {
    pub fn new(limit: usize) -> Self {
        SHED.add(0, &[]);
        Self(Arc::new(Mutex::new(Book { limit, total: 0, opened: 0, entries: HashMap::new() })))
    }

    pub fn open(&self, peer: IpAddr) -> Tab {
        let (mut book, close) = (self.lock(), Arc::new(Notify::new()));
        book.opened += 1;
        let id = book.opened;
        book.entries.insert(id, Entry { peer, bytes: 0, since: Instant::now(), close: close.clone() });
        Tab(Arc::new(Connection { tabs: self.clone(), id, close }))
    }

    fn lock(&self) -> MutexGuard<'_, Book> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Book {
    fn remove(&mut self, id: u64) -> Option<Entry> {
        self.entries.remove(&id).inspect(|entry| self.total -= entry.bytes)
    }

    /// Of the address that holds most, the connection that has held most for longest. A flood so closes its own.
    fn costliest(&self) -> Option<u64> {
        let (mut by_peer, now) = (HashMap::<IpAddr, usize>::new(), Instant::now());
        self.entries.values().for_each(|entry| *by_peer.entry(entry.peer).or_default() += entry.bytes);
        let cost = |entry: &Entry| (by_peer[&entry.peer], entry.bytes as u128 * (now - entry.since).as_nanos());
        self.entries.iter().max_by_key(|(_, entry)| cost(entry)).map(|(id, _)| *id)
    }
}

impl Tab {
    pub fn charge(&self, bytes: usize) -> Charge {
        let mut charge = Charge { tab: self.clone(), bytes: 0 };
        charge.raise_to(bytes);
        charge
    }

    /// Stops counting, for a caller that has shown itself to be one of our own. It is never closed for room.
    pub fn waive(&self) {
        self.0.tabs.lock().remove(self.0.id);
    }

    pub(super) fn begin_request(&self, bytes: usize) -> Charge {
        if let Some(entry) = self.0.tabs.lock().entries.get_mut(&self.0.id) {
            entry.since = Instant::now();
        }
        self.charge(bytes)
    }

    /// Resolves when the connection must make room.
    pub(super) async fn closed(&self) {
        self.0.close.notified().await;
    }
}

impl Charge {
    pub fn raise_to(&mut self, bytes: usize) {
        let (Connection { tabs, id, .. }, more) = (&*self.tab.0, bytes.saturating_sub(self.bytes));
        self.bytes += more;
        let mut book = tabs.lock();
        let Some(entry) = book.entries.get_mut(id) else { return };
        entry.bytes += more;
        book.total += more;
        while book.total > book.limit
            && let Some(entry) = book.costliest().and_then(|id| book.remove(id))
        {
            entry.close.notify_one();
            SHED.add(1, &[]);
        }
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        let mut book = self.tab.0.tabs.lock();
        if let Some(entry) = book.entries.get_mut(&self.tab.0.id) {
            entry.bytes -= self.bytes;
            book.total -= self.bytes;
        }
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.tabs.lock().remove(self.id);
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    fn holding(tabs: &Tabs, host: u8, bytes: usize) -> Charge {
        tabs.open([10, 0, 0, host].into()).charge(bytes)
    }

    fn is_closed(charge: &Charge) -> bool {
        charge.tab.closed().now_or_never().is_some()
    }

    #[test]
    fn the_address_that_holds_most_makes_room_even_for_a_larger_request() {
        let tabs = Tabs::new(100);
        let large = holding(&tabs, 1, 30);
        let flood: Vec<_> = (0..20).map(|_| holding(&tabs, 2, 10)).collect();
        assert!(!is_closed(&large));
        assert_eq!(flood.iter().filter(|charge| !is_closed(charge)).count(), 7);
    }

    #[test]
    fn of_one_address_the_large_and_slow_goes_before_the_small_and_prompt() {
        let tabs = Tabs::new(100);
        let (slow, prompt) = (holding(&tabs, 1, 95), holding(&tabs, 1, 10));
        assert_eq!((is_closed(&slow), is_closed(&prompt)), (true, false));
    }

    #[test]
    fn what_is_given_back_or_waived_leaves_room() {
        let tabs = Tabs::new(100);
        let (mut own, other) = (holding(&tabs, 1, 90), tabs.open([10, 0, 0, 2].into()));
        own.tab.waive();
        own.raise_to(1000);
        drop(other.charge(100));
        assert!(!is_closed(&other.charge(100)) && !is_closed(&own));
    }
}
