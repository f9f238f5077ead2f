//! One file's events, oldest first, decoded a few chunks ahead on other threads.

use std::collections::VecDeque;
use std::sync::mpsc;

use nhiguard_engine::time::{DAY, HOUR, Span};
use nhiguard_engine::{Batch, Event, Signals, Time};

use crate::bytes::frame::Framer;
use crate::bytes::input::Input;
use crate::log::decode::Decoded;
use crate::log::tally::Tally;

const YEAR: Span = 366 * DAY;
const KUBERNETES_BEGAN: Time = Time(44 * YEAR);
/// Most of this many later events must agree that one has a wrong clock.
const WITNESSES: usize = 8;

pub(crate) struct Ordered {
    framer: Framer<Input>,
    ahead: VecDeque<mpsc::Receiver<Decoded>>,
    /// None is empty.
    batches: VecDeque<Batch>,
    next: usize,
    previous: Option<Time>,
}

pub(crate) struct Run<'a> {
    pub events: Vec<Event<'a>>,
    /// The time of the event that was not due.
    pub then: Option<Time>,
}

/// Whether time mostly runs backwards, as in what the cloud providers' tools print by default.
pub(crate) fn is_newest_first(batch: &Batch) -> bool {
    // The end of a long request carries the time of its start.
    let times: Vec<_> =
        batch.iter().filter(|event| !event.signals.contains(Signals::CLOSED)).map(|event| event.time).collect();
    let count = |order| times.windows(2).filter(|pair| pair[0].cmp(&pair[1]) == order).count();
    count(std::cmp::Ordering::Greater) > 2 * count(std::cmp::Ordering::Less)
}

fn help_until(receiver: &mpsc::Receiver<Decoded>) -> Option<Decoded> {
    loop {
        if let Ok(decoded) = receiver.try_recv() {
            return Some(decoded);
        } else if rayon::yield_now() != Some(rayon::Yield::Executed) {
            return receiver.recv().ok();
        }
    }
}

impl Ordered {
    pub fn new(framer: Framer<Input>, tally: &mut Tally) -> Self {
        let mut this = Self { framer, ahead: VecDeque::new(), batches: VecDeque::new(), next: 0, previous: None };
        if this.load(tally) && is_newest_first(&this.batches[0]) {
            while this.load(tally) {}
            let mut events: Vec<_> = this.batches.iter().flat_map(Batch::iter).collect();
            events.reverse();
            events.sort_by_key(|event| event.time);
            let mut sorted = Batch::default();
            events.iter().for_each(|event| sorted.push(event));
            this.batches = [sorted].into();
        }
        this
    }

    /// Adds a batch, unless the file has ended.
    fn load(&mut self, tally: &mut Tally) -> bool {
        loop {
            let wanted = (4 * rayon::current_num_threads()).min(16) - self.ahead.len();
            for chunk in self.framer.by_ref().take(wanted) {
                let (sender, receiver) = mpsc::sync_channel(1);
                rayon::spawn_fifo(move || _ = sender.send(chunk.decode()));
                self.ahead.push_back(receiver);
            }
            let Some(decoded) = self.ahead.pop_front().and_then(|receiver| help_until(&receiver)) else { return false };
            tally.add(decoded.tally);
            if !decoded.batch.is_empty() {
                self.batches.push_back(decoded.batch);
                return true;
            }
        }
    }

    /// Up to `most` of the next events, for as long as they are due. None at the end of the file.
    pub fn take(&mut self, tally: &mut Tally, most: usize, is_due: impl Fn(Time) -> bool) -> Option<Run<'_>> {
        if self.next >= self.batches.front()?.len() {
            (_, self.next) = (self.batches.pop_front(), 0);
        }
        while self.batches.len() < 2 && self.load(tally) {}
        let (batch, mut events) = (self.batches.front()?, Vec::with_capacity(most));
        while self.next < batch.len() && events.len() < most {
            let mut event = batch.get(self.next);
            self.correct(&mut event);
            if !is_due(event.time) {
                return Some(Run { events, then: Some(event.time) });
            }
            (self.next, self.previous) = (self.next + 1, Some(event.time));
            events.push(event);
        }
        Some(Run { events, then: None })
    }

    /// Gives the next event its neighbours' time, if they contradict its own.
    fn correct(&self, event: &mut Event<'_>) {
        let jump = self.previous.map(|previous| event.time - previous);
        let early = jump.is_some_and(|jump| jump < -DAY) && !event.signals.contains(Signals::CLOSED);
        if early || jump.is_none_or(|jump| jump > HOUR) {
            let rest = (self.next + 1..self.batches[0].len()).map(|index| self.batches[0].get(index));
            let later = rest.chain(self.batches.iter().skip(1).flat_map(Batch::iter));
            let later = later.filter(|later| !later.signals.contains(Signals::CLOSED)).take(WITNESSES);
            let times: Vec<_> = later.map(|later| later.time).collect();
            let contradicts = |&later: &Time| if early { later - event.time > DAY } else { event.time - later > HOUR };
            // No audit log is older than Kubernetes, and none is silent for years. At its end, nothing can bear one out.
            let longest = if times.len() < WITNESSES { YEAR } else { 10 * YEAR };
            let is_too_far = jump > Some(longest) && self.previous > Some(KUBERNETES_BEGAN);
            let against: Vec<_> = times.iter().copied().filter(contradicts).collect();
            if is_too_far || 2 * against.len() > times.len() {
                event.time = self.previous.or(against.first().copied()).unwrap_or(event.time);
            }
        }
    }
}
