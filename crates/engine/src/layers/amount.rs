//! How much a caller does in a window of time, against the most that the account usually does.
//!
//! Each window is judged before it is learned, so the peak is that of windows held out from it.

use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

use crate::tuning::amount::{CALLS_FLOOR_GROWTH, FLOOR, GROWTH, LEARNED_FROM, PEAK_HALF_LIFE, WINDOWS};
use crate::tuning::cause::OUTAGE;
use crate::vocabulary::event::Event;
use crate::vocabulary::hash;
use crate::vocabulary::operation::{Action, Operation};
use crate::vocabulary::time::{self, Span, Time};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Measure {
    #[default]
    Calls,
    Writes,
    Deletions,
    SecretReads,
    /// Calls of an operation that is a small part of the account's.
    RareCalls,
    Objects,
    Secrets,
}

/// The most telling first.
const MEASURES: [Measure; FLOOR.len()] = {
    use Measure::{Calls, Deletions, Objects, RareCalls, SecretReads, Secrets, Writes};
    [Secrets, Deletions, SecretReads, Writes, RareCalls, Objects, Calls]
};
const BITS: f32 = 128.0;

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(from = "Packed", into = "Packed")]
pub struct Window {
    pub start: Time,
    /// By [`Measure`], up to the last that is a plain count.
    counts: [u16; 5],
    pub refused: u16,
    /// A bit for each object and each Secret, by its hash.
    objects: [u64; 2],
    secrets: [u64; 2],
    /// It held an excess or a catch-up, so it teaches nothing.
    pub unusual: bool,
}

/// A window as it is stored. There are three for each token, and names would be most of their size.
type Packed = (Time, [u16; 5], u16, [u64; 2], [u64; 2], bool);

impl From<Packed> for Window {
    fn from((start, counts, refused, objects, secrets, unusual): Packed) -> Self {
        Self { start, counts, refused, objects, secrets, unusual }
    }
}

impl From<Window> for Packed {
    fn from(Window { start, counts, refused, objects, secrets, unusual }: Window) -> Self {
        (start, counts, refused, objects, secrets, unusual)
    }
}

/// The open windows of one caller, the shortest first.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Windows {
    pub open: [Window; WINDOWS.len()],
    pub last: Time,
    /// Until then it may be working off a backlog.
    pub behind_until: Time,
    /// Windows in a row that the models found unusual.
    pub streak: u8,
}

/// What an account's windows have shown.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Peaks {
    by_length: [Peak; WINDOWS.len()],
    longest_pause: Span,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
struct Peak {
    /// By [`Measure`], as of `at`.
    most: [f32; FLOOR.len()],
    at: Time,
    windows: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Excess {
    pub measure: Measure,
    pub amount: u32,
    pub within: Span,
    pub usual: u32,
}

pub(crate) type Closed = [Option<Window>; WINDOWS.len()];

impl Window {
    pub fn amount(&self, measure: Measure) -> f32 {
        // Linear counting: some objects share a bit.
        static DIFFERENT: LazyLock<[f32; BITS as usize + 1]> = LazyLock::new(|| {
            std::array::from_fn(|set| match set as f32 {
                set @ ..8.0 => set,
                set => -BITS * (1.0 - set.min(BITS - 0.5) / BITS).ln(),
            })
        });
        let different = |[low, high]: [u64; 2]| DIFFERENT[(low.count_ones() + high.count_ones()) as usize];
        match measure {
            Measure::Objects => different(self.objects),
            Measure::Secrets => different(self.secrets),
            count => self.counts[count as usize].into(),
        }
    }
}

impl Windows {
    /// Adds a call. Returns the windows that ended before it.
    pub(crate) fn add(&mut self, event: &Event<'_>, operation: Operation, rare: bool, peaks: &Peaks) -> Closed {
        let pause = if self.last == Time(0) { 0 } else { event.time - self.last };
        if event.code == 429 || event.code >= 500 || pause > (2 * peaks.longest_pause).max(WINDOWS[1]) {
            self.behind_until = event.time + OUTAGE.max(pause / 4);
        }
        self.last = self.last.max(event.time);
        let (reads, secret) = (operation.action.reads(), event.resource == "secrets");
        let counted = [true, !reads, operation.action == Action::Delete, reads && secret, rare];
        let bit = hash::key(hash::key(operation.kind, event.namespace), event.name) as usize % BITS as usize;
        std::array::from_fn(|length| {
            let window = &mut self.open[length];
            let closed = (event.time - window.start >= WINDOWS[length])
                .then(|| std::mem::replace(window, Window { start: event.time, ..Window::default() }));
            // Retries after errors say more about the server than about the caller.
            if event.succeeded() {
                window
                    .counts
                    .iter_mut()
                    .zip(counted)
                    .for_each(|(count, one)| *count = count.saturating_add(one.into()));
                window.objects[bit / 64] |= 1 << (bit % 64);
                window.secrets[bit / 64] |= u64::from(reads && secret) << (bit % 64);
            }
            window.refused = window.refused.saturating_add(event.denied().into());
            closed.filter(|closed| closed.counts[0] > 0 || closed.refused > 0)
        })
    }
}

impl Peaks {
    /// Takes in the peaks of another stretch of time, faded as if they had been learned here.
    pub(crate) fn absorb(&mut self, other: &Self) {
        self.longest_pause = self.longest_pause.max(other.longest_pause);
        for (peak, other) in self.by_length.iter_mut().zip(&other.by_length) {
            let at = peak.at.max(other.at);
            let [own, theirs] = [peak.at, other.at].map(|then| time::fade(at - then, PEAK_HALF_LIFE));
            peak.most = std::array::from_fn(|measure| (peak.most[measure] * own).max(other.most[measure] * theirs));
            (peak.at, peak.windows) = (at, peak.windows.max(other.windows));
        }
    }

    pub(crate) fn excess(&self, windows: &Windows, margin: f32) -> Option<Excess> {
        let smallest = FLOOR.into_iter().fold(f32::MAX, f32::min);
        let judged = self.by_length.iter().zip(&windows.open).zip(CALLS_FLOOR_GROWTH);
        let mut judged =
            judged.filter(|((peak, open), _)| f32::from(open.counts[0]) > smallest && peak.windows >= LEARNED_FROM);
        judged.find_map(|((peak, open), growth)| {
            MEASURES.into_iter().find_map(|measure| {
                let (amount, usual) = (open.amount(measure), peak.most[measure as usize]);
                let floor = FLOOR[measure as usize] * if measure == Measure::Calls { growth } else { 1.0 };
                (amount > (margin * usual).max(usual + floor)).then(|| Excess {
                    measure,
                    amount: amount.min(open.counts[0].into()).round() as u32,
                    within: windows.last - open.start,
                    usual: usual.ceil() as u32,
                })
            })
        })
    }

    pub(crate) fn learn(&mut self, closed: &Closed, pause: Span) {
        self.longest_pause = self.longest_pause.max(pause.min(8 * time::DAY));
        for (peak, window) in self.by_length.iter_mut().zip(closed) {
            let Some(window) = window.filter(|window| !window.unusual) else { continue };
            let left = time::fade(window.start - peak.at, PEAK_HALF_LIFE);
            for measure in MEASURES {
                let (most, amount) = (&mut peak.most[measure as usize], window.amount(measure));
                // Bounded, or a slow rise would teach its own excuse.
                let limit =
                    if peak.windows < LEARNED_FROM { amount } else { *most * GROWTH + FLOOR[measure as usize] / 4.0 };
                *most = (*most * left).max(amount.min(limit));
            }
            (peak.at, peak.windows) = (peak.at.max(window.start), peak.windows.saturating_add(1));
        }
    }
}
