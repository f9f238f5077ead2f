//! How a baseline gains, settles and loses entries.

use foldhash::HashMap;

use crate::state::baseline::{Acceptance, Baseline, Entry, Habit, Lesson, Level, MAX_NAMES, Seconds};
use crate::tuning::{CONTESTED_FOR, DOUBTED_FOR, PROBATION};
use crate::vocabulary::time::Time;

const MAX_ENTRIES: usize = 4096;

impl Baseline {
    /// Learns a lesson, or notes that it is still in use.
    pub fn learn(&mut self, lesson: &Lesson, acceptance: Acceptance, time: Time) {
        if self.entries.contains_key(&lesson.key) {
            return self.touch(lesson.key, time);
        }
        if lesson.level == Level::Name && self.habits.get(&lesson.habit).is_some_and(|habit| habit.names >= MAX_NAMES) {
            return;
        }
        if self.entries.len() >= MAX_ENTRIES {
            self.age_out();
        }
        let now = Seconds::of(time);
        let entry = Entry { acceptance, level: lesson.level, habit: lesson.habit, since: now, used: now };
        self.entries.insert(lesson.key, entry);
        self.spell(lesson);
        self.revision = self.revision.wrapping_add(1);
        match acceptance {
            Acceptance::Trusted => self.count(entry),
            _ => self.unsettled = true,
        }
    }

    /// Keeps the words of a lesson that has them.
    pub fn spell(&mut self, lesson: &Lesson) {
        let Some(words) = lesson.words.as_deref().filter(|words| words.are_plain()) else { return };
        let list =
            if matches!(lesson.level, Level::Step | Level::UnseenStep) { &mut self.steps } else { &mut self.usual };
        // Most accounts have few, so doubling would waste much.
        if list.len() == list.capacity() {
            list.reserve_exact(1 + list.len() / 4);
        }
        list.insert(lesson.key, words.clone());
    }

    pub(crate) fn touch(&mut self, key: u64, time: Time) {
        if let Some(entry) = self.entries.get_mut(&key) {
            entry.used = entry.used.max(Seconds::of(time));
        }
    }

    /// Counts a call, and keeps the words for its operation the first time.
    pub(crate) fn practise(&mut self, operation: u64, phrase: impl FnOnce() -> String) {
        self.calls += 1;
        self.habits
            .entry(operation as u32)
            .or_insert_with(|| Habit { key: operation, phrase: phrase(), calls: 0, names: 0 })
            .calls += 1;
    }

    fn count(&mut self, entry: Entry) {
        let kinds = match entry.level {
            Level::Operation => Some(&mut self.operations),
            Level::Namespace => Some(&mut self.namespaces),
            Level::Address => Some(&mut self.addresses),
            Level::Program => Some(&mut self.programs),
            Level::Name => self.habits.get_mut(&entry.habit).map(|habit| &mut habit.names),
            _ => None,
        };
        kinds.into_iter().for_each(|kinds| *kinds = kinds.saturating_add(1));
    }

    /// Makes room at the cost of whatever level has filled it: the quarter of those that has been unused for longest.
    fn age_out(&mut self) {
        let mut by_level = HashMap::<Level, Vec<(Seconds, u64)>>::default();
        self.entries.iter().for_each(|(&key, entry)| by_level.entry(entry.level).or_default().push((entry.used, key)));
        let fullest = by_level.into_values().max_by_key(|entries| (entries.len(), entries[0])).unwrap_or_default();
        self.remove_least_used(fullest, 4);
    }

    /// Removes one in `one_in` of these entries, which come with their last use.
    fn remove_least_used(&mut self, mut entries: Vec<(Seconds, u64)>, one_in: usize) {
        entries.sort_unstable();
        entries[..entries.len() / one_in].iter().for_each(|&(_, key)| self.remove(key));
    }

    pub(crate) fn halve(&mut self) {
        let is_plentiful =
            |level| matches!(level, Level::Operation | Level::Namespace | Level::Pair | Level::Name | Level::Other);
        let entries = self.entries.iter().filter(|(_, entry)| is_plentiful(entry.level));
        self.remove_least_used(entries.map(|(&key, entry)| (entry.used, key)).collect(), 2);
        self.entries.shrink_to_fit();
        self.habits.shrink_to_fit();
        self.usual.shrink_to_fit();
    }

    fn remove(&mut self, key: u64) {
        if self.entries.swap_remove(&key).is_some_and(|entry| entry.level == Level::Operation) {
            self.habits.swap_remove(&(key as u32));
        }
        self.usual.swap_remove(&key);
        self.steps.swap_remove(&key);
        self.revision = self.revision.wrapping_add(1);
    }

    pub(crate) fn doubt(&mut self, key: u64) {
        if let Some(entry) = self.entries.get_mut(&key).filter(|entry| entry.acceptance == Acceptance::Provisional) {
            entry.acceptance = Acceptance::Doubted;
        }
    }

    /// Takes back what has been on probation since `since` or later, and doubts what is older.
    pub(crate) fn take_back(&mut self, key: u64, since: Time) {
        match self.entries.get(&key).filter(|entry| entry.acceptance != Acceptance::Trusted) {
            Some(entry) if entry.since >= Seconds::of(since) => self.remove(key),
            _ => self.doubt(key),
        }
    }

    pub(crate) fn trust(&mut self, lesson: &Lesson, time: Time) {
        match self.entries.get_mut(&lesson.key) {
            Some(entry) if entry.acceptance != Acceptance::Trusted => {
                entry.acceptance = Acceptance::Trusted;
                let entry = *entry;
                self.count(entry);
                self.revision = self.revision.wrapping_add(1);
            }
            _ => self.learn(lesson, Acceptance::Trusted, time),
        }
    }

    /// Settles what has been on probation for long enough. Returns whether anything changed.
    pub(crate) fn settle(&mut self, now: Time) -> bool {
        if !self.unsettled {
            return false;
        }
        let waiting = self.entries.iter().filter(|(_, entry)| entry.acceptance != Acceptance::Trusted);
        let (waiting, before): (Vec<_>, _) = (waiting.map(|(&key, &entry)| (key, entry)).collect(), self.revision);
        self.unsettled = !waiting.is_empty();
        for (key, entry) in waiting {
            let (age, idle) = (now - entry.since.time(), now - entry.used.time());
            match entry.acceptance {
                Acceptance::Provisional if age >= PROBATION => self.trust(&Lesson::new(key, entry.level), now),
                Acceptance::Doubted if age - idle >= PROBATION => self.trust(&Lesson::new(key, entry.level), now),
                Acceptance::Contested if age - idle >= CONTESTED_FOR => self.trust(&Lesson::new(key, entry.level), now),
                Acceptance::Contested if idle >= CONTESTED_FOR + PROBATION => self.remove(key),
                // Forgotten, but counted: an account that keeps meeting one-off names must not stay in ALERT for ever.
                Acceptance::Doubted if idle >= DOUBTED_FOR => {
                    self.count(entry);
                    self.remove(key);
                }
                _ => {}
            }
        }
        self.revision != before
    }
}
