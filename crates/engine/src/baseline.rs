//! What an identity has been seen to do, and how often it does something new.

use serde::{Deserialize, Serialize};

use crate::event::Event;
use crate::hash::Map;
use crate::operation::Operation;
use crate::text;
use crate::time::{DAY, SECOND, Span, Time};

/// How long a novelty waits before it counts as the identity's own.
const PROVISIONAL_FOR: Span = 3 * DAY;
/// Long enough for a weekly job to come round again.
const DOUBTED_FOR: Span = 8 * DAY;
const UNUSED_FOR: Span = 100 * DAY;
const MAX_MARKS: usize = 4096;
const MAX_OPERATIONS: usize = 1024;
/// An operation that has met this many names churns, and its names are not kept.
const MAX_NAMES: u32 = 200;
const EXAMPLES: usize = 3;

/// What kind of thing a key stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Level {
    Operation,
    Namespace,
    /// An operation in a namespace.
    Pair,
    Name,
    Address,
    /// Rules, programs, releases: things that are known or not, with no rate to learn.
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum State {
    Trusted,
    /// It is not evidence twice, but does not make other novelty less surprising.
    Provisional,
    /// Provisional, and part of an ALERT: it is trusted only if it keeps being used.
    Doubted,
}

/// One thing to know about an identity.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Lesson {
    pub key: u64,
    pub level: Level,
    /// The operation that a name belongs to.
    pub operation: u32,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Mark {
    state: State,
    level: Level,
    operation: u32,
    since: Seconds,
    last: Seconds,
}

/// A time in four bytes: there are millions of marks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Seconds(u32);

impl Seconds {
    fn of(time: Time) -> Self {
        Self((time.0 / SECOND).clamp(0, u32::MAX.into()) as u32)
    }

    fn time(self) -> Time {
        Time(i64::from(self.0) * SECOND)
    }
}

/// How many distinct values turned up in how many calls.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Tally {
    pub calls: u64,
    pub kinds: u32,
}

impl Tally {
    /// How surprising one more value is, from 0 (one call in seven brings one) to 1 (rarer than one in ninety).
    pub fn surprise(self) -> f32 {
        let nats = ((self.calls as f32 + 1.0) / (self.kinds as f32 + 0.5)).ln();
        ((nats - 2.0) / 2.5).clamp(0.0, 1.0)
    }

    /// One half when there are `half` values beside the first. Lease renewals inflate `calls`; they cannot inflate this.
    pub fn narrowness(self, half: f32) -> f32 {
        half / (half + self.kinds.saturating_sub(1) as f32)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Habit {
    key: u64,
    /// `read configmaps`.
    phrase: String,
    calls: u64,
    names: u32,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Baseline {
    marks: Map<u64, Mark>,
    habits: Map<u32, Habit>,
    /// The first few namespaces, to quote.
    namespace_examples: Vec<(u64, String)>,
    pub calls: u64,
    operations: u32,
    namespaces: u32,
    addresses: u32,
    unsettled: bool,
}

impl Baseline {
    /// Looks a key up, and notes that it is in use.
    pub fn touch(&mut self, key: u64, time: Time) -> Option<State> {
        let mark = self.marks.get_mut(&key)?;
        mark.last = mark.last.max(Seconds::of(time));
        Some(mark.state)
    }

    pub fn state(&self, key: u64) -> Option<State> {
        self.marks.get(&key).map(|mark| mark.state)
    }

    pub fn trusts_target(&self, operation: Operation, event: &Event<'_>) -> bool {
        self.state(operation.on_object(event)) == Some(State::Trusted)
    }

    pub fn known_since(&self, key: u64) -> Option<Time> {
        self.marks.get(&key).map(|mark| mark.since.time())
    }

    pub fn learn(&mut self, lesson: Lesson, state: State, time: Time) {
        // Names and pairs stop short of the limit, to leave room for what matters more.
        let limit = if matches!(lesson.level, Level::Name | Level::Pair) { MAX_MARKS * 3 / 4 } else { MAX_MARKS };
        if self.marks.len() >= limit || self.marks.contains_key(&lesson.key) {
            return;
        }
        let now = Seconds::of(time);
        let mark = Mark { state, level: lesson.level, operation: lesson.operation, since: now, last: now };
        self.marks.insert(lesson.key, mark);
        match state {
            State::Trusted => self.count(mark),
            _ => self.unsettled = true,
        }
    }

    /// Whether there is no room left to tell a new name or pair from a known one.
    pub fn is_full(&self) -> bool {
        self.marks.len() >= MAX_MARKS * 3 / 4
    }

    fn count(&mut self, mark: Mark) {
        let kinds = match mark.level {
            Level::Operation => Some(&mut self.operations),
            Level::Namespace => Some(&mut self.namespaces),
            Level::Address => Some(&mut self.addresses),
            Level::Name => self.habits.get_mut(&mark.operation).map(|habit| &mut habit.names),
            Level::Pair | Level::Other => None,
        };
        if let Some(kinds) = kinds {
            *kinds = kinds.saturating_add(1);
        }
    }

    /// Counts a call, and keeps the words for its operation the first time.
    pub fn practise(&mut self, operation: u64, phrase: impl FnOnce() -> String) {
        self.calls += 1;
        if let Some(habit) = self.habits.get_mut(&(operation as u32)) {
            habit.calls += 1;
        } else if self.habits.len() < MAX_OPERATIONS {
            self.habits.insert(operation as u32, Habit { key: operation, phrase: phrase(), calls: 1, names: 0 });
        }
    }

    pub fn name_namespace(&mut self, key: u64, namespace: &str) {
        if self.namespace_examples.len() < 2 * EXAMPLES
            && self.namespace_examples.iter().all(|&(known, _)| known != key)
        {
            self.namespace_examples.push((key, text::printable(namespace, 63)));
        }
    }

    pub fn operations(&self) -> Tally {
        Tally { calls: self.calls, kinds: self.operations }
    }

    pub fn namespaces(&self) -> Tally {
        Tally { calls: self.calls, kinds: self.namespaces }
    }

    pub fn addresses(&self) -> Tally {
        Tally { calls: self.calls, kinds: self.addresses }
    }

    pub fn names(&self, operation: u64) -> Tally {
        self.habits
            .get(&(operation as u32))
            .map_or_else(Tally::default, |habit| Tally { calls: habit.calls, kinds: habit.names })
    }

    pub fn names_churn(&self, operation: u64) -> bool {
        self.names(operation).kinds >= MAX_NAMES
    }

    /// Whether the identity does many things in many places by trade, as GitOps, CI and backup tools do.
    pub fn is_wide(&self) -> bool {
        (self.namespaces >= 3 && self.operations >= 8) || self.operations >= 30
    }

    pub fn doubt(&mut self, lesson: Lesson) {
        if let Some(mark) = self.marks.get_mut(&lesson.key).filter(|mark| mark.state == State::Provisional) {
            mark.state = State::Doubted;
        }
    }

    pub fn unlearn(&mut self, lesson: Lesson) {
        if self.state(lesson.key).is_some_and(|state| state != State::Trusted) {
            self.marks.swap_remove(&lesson.key);
        }
    }

    pub fn trust(&mut self, lesson: Lesson, time: Time) {
        self.unlearn(lesson);
        self.learn(lesson, State::Trusted, time);
    }

    /// Settles novelty that has waited long enough, and makes room if there is little. Returns whether anything changed.
    pub fn settle(&mut self, now: Time) -> bool {
        let crowded = self.is_full();
        if !(self.unsettled || crowded) {
            return false;
        }
        let (mut settled, mut unsettled, before) = (Vec::new(), false, self.marks.len());
        self.marks.retain(|_, mark| {
            let (age, idle) = (now - mark.since.time(), now - mark.last.time());
            let (keep, settles) = match mark.state {
                State::Trusted => (!crowded || idle < UNUSED_FOR, false),
                State::Provisional => (true, age >= PROVISIONAL_FOR),
                State::Doubted if age - idle >= PROVISIONAL_FOR => (true, true),
                // Forgotten, but counted: an identity that keeps meeting one-off names must not stay in ALERT for ever.
                State::Doubted => (idle < DOUBTED_FOR, idle >= DOUBTED_FOR),
            };
            if settles {
                mark.state = State::Trusted;
                settled.push(*mark);
            }
            unsettled |= mark.state != State::Trusted;
            keep
        });
        self.unsettled = unsettled;
        settled.iter().for_each(|&mark| self.count(mark));
        !settled.is_empty() || self.marks.len() != before
    }

    /// `in 1,204 earlier calls it only read configmaps in shop`.
    pub fn usual(&self, earlier_calls: u64) -> String {
        let trusted = |key| self.state(key) == Some(State::Trusted);
        let mut habits: Vec<_> = self.habits.values().filter(|habit| trusted(habit.key)).collect();
        if habits.is_empty() {
            return "it had made no calls before".to_owned();
        }
        habits.sort_by_key(|habit| std::cmp::Reverse(habit.calls));
        let phrases: Vec<_> = habits.iter().take(EXAMPLES).map(|habit| habit.phrase.as_str()).collect();
        let examples = self.namespace_examples.iter().filter(|&&(key, _)| trusted(key));
        let places: Vec<_> = examples.take(EXAMPLES).map(|(_, namespace)| namespace).collect();
        let place = match places.len() {
            0 => String::new(),
            _ => format!(" in {}", text::list(&places, self.namespaces as usize)),
        };
        let how = if habits.len() > EXAMPLES { "mostly" } else { "only" };
        format!("in {} it {how} {}{place}", text::count(earlier_calls, "earlier call"), text::list(&phrases, 0))
    }
}
