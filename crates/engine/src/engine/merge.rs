//! Warms a running engine from an old log.
//!
//! Its clock is at the present, so the log is replayed in a second engine, of which only what was learned is kept.
//! Time that the running engine has covered is replayed too, to judge the rest by, but teaches nothing: what that
//! engine declined to learn stays unlearned, and a log that is imported again adds nothing.

use compact_str::CompactString;
use foldhash::{HashMap, HashSet};

use super::core::Engine;
use crate::state::baseline::{Acceptance, Baseline, Entry, Habit, Lesson};
use crate::state::identity::{Identity, Record};
use crate::state::surroundings::Watch;
use crate::state::token::Token;
use crate::tuning::GAP;
use crate::vocabulary::credential::Credential;
use crate::vocabulary::event::Event;
use crate::vocabulary::finding::Decision;
use crate::vocabulary::time::{SECOND, Span, Time};

/// An old log on its way into an engine.
pub struct Import {
    past: Engine,
    /// What the running engine had covered when this began.
    covered: Periods,
    /// That engine's clock then. Later events are still to reach it.
    until: Time,
    users: HashMap<CompactString, Tally>,
    summary: Imported,
}

#[derive(Default)]
struct Tally {
    /// Its events from time that was not covered.
    events: u64,
    /// The keys of what its blocked callers taught. Nobody could object to that, so it must not settle with time.
    tainted: HashSet<u64>,
    was_blocked: bool,
}

/// What an import came to.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Imported {
    pub events: u64,
    /// Events from time that is already covered, or that the live log has yet to reach.
    pub passed_over: u64,
    pub identities: u64,
    /// Identities of which a credential would have been blocked.
    pub suspects: u64,
    /// How much the observed time grew.
    pub gained: Span,
}

impl Import {
    pub fn observe(&mut self, event: &Event<'_>) {
        let is_new = event.time <= self.until && !self.covered.contains(event.time);
        self.summary.passed_over += u64::from(!is_new);
        if event.time > self.until {
            return;
        }
        let scored = self.past.observe(event);
        self.past.findings.clear();
        if !scored.counted {
            return;
        }
        let tally = self.users.entry(event.user.into()).or_default();
        tally.events += u64::from(is_new);
        let subject = self.past.known.subjects.get(event.user).filter(|it| it.may_be_blocked && it.is_judged());
        let Some(identity) = subject.map(|subject| &subject.identity) else { return };
        let token = identity.tokens.get(&Credential::of(event).key());
        if let Some(token) = token.filter(|token| token.decision(event.time) == Decision::Block) {
            tally.was_blocked |= is_new;
            // A thief also repeats what the owner has always done, and that stays usual.
            let is_on_probation = |&key: &u64| identity.baseline.acceptance(key) > Some(Acceptance::Trusted);
            tally.tainted.extend(disputed(token).filter(is_on_probation));
        }
    }
}

/// The keys of what was held against a token's suspect.
fn disputed(token: &Token) -> impl Iterator<Item = u64> {
    let evidence = token.suspect().into_iter().flat_map(|caller| &caller.evidence);
    evidence.flat_map(|evidence| evidence.weighed.keys().copied())
}

impl Engine {
    /// None before its first event: until then, nothing tells which part of a log it is about to be fed.
    pub fn begin_import(&self) -> Option<Import> {
        let until = Some(self.clock()).filter(|&clock| clock != Time(0))?;
        let mut past = Self::new(self.known.policy.clone());
        (past.known.facts, past.specs) = (self.known.facts.clone(), self.specs.clone());
        let (covered, (users, summary)) = (Periods::of(&self.known.surroundings.watch), Default::default());
        Some(Import { past, covered, until, users, summary })
    }

    /// Adds what the old log taught. Tokens, blocks and marks are left as they are, and no finding is made.
    pub fn finish_import(&mut self, Import { past, covered, mut users, mut summary, .. }: Import) -> Imported {
        let now = self.clock();
        for (user, old) in &past.known.subjects {
            let Some(mut tally) = users.remove(user).filter(|tally| tally.events > 0) else { continue };
            let Some(slot) = self.slot(user) else { continue };
            let subject = &mut self.known.subjects[slot];
            let (identity, old) = (&mut subject.identity, &old.identity);
            // What a block of the present rests on must not become usual by the back door.
            tally.tainted.extend(identity.blocked(now).flat_map(disputed));
            merge_baseline(&mut identity.baseline, old, &tally, &covered);
            merge_record(&mut identity.record, &old.record, tally.events);
            identity.layers.peaks.absorb(&old.layers.peaks);
            subject.changed = true;
            summary.events += tally.events;
            summary.identities += 1;
            summary.suspects += u64::from(tally.was_blocked);
        }
        if summary.events == 0 {
            return summary;
        }
        let watch = &mut self.known.surroundings.watch;
        let before = watch.observed(Time(0), now);
        Periods::of(watch).join(Periods::of(&past.known.surroundings.watch)).write(watch);
        summary.gained = watch.observed(Time(0), now) - before;
        // Silent accounts have grown older too, and their guards may now be armed.
        self.known.subjects.values_mut().for_each(|subject| _ = subject.permits.take());
        self.touched.extend(self.known.facts.accounts.keys().map(|user| (user.into(), ())));
        summary
    }
}

fn merge_record(record: &mut Record, old: &Record, events: u64) {
    if record.events == 0 {
        (record.class, record.first, record.last) = (old.class, old.first, old.last);
    }
    let earlier = |a: Option<Time>, b: Option<Time>| a.into_iter().chain(b).min();
    (record.first, record.last) = (record.first.min(old.first), record.last.max(old.last));
    (record.since, record.first_start) =
        (earlier(record.since, old.since), earlier(record.first_start, old.first_start));
    record.events += events;
    record.longest_gap = record.longest_gap.max(old.longest_gap);
    record.has_pods |= old.has_pods;
}

fn merge_baseline(baseline: &mut Baseline, old: &Identity, tally: &Tally, covered: &Periods) {
    let share = tally.events as f64 / old.record.events as f64;
    let (old, new_part) = (&old.baseline, |calls: u64| (calls as f64 * share).round() as u64);
    let is_sound = |key: u64| !tally.tainted.contains(&key) && old.acceptance(key) <= Some(Acceptance::Provisional);
    // First, since names are counted under their habits.
    for (&short, habit) in old.habits.iter().filter(|(_, habit)| is_sound(habit.key)) {
        let unused = || Habit { calls: 0, names: 0, ..habit.clone() };
        baseline.habits.entry(short).or_insert_with(unused).calls += new_part(habit.calls);
        baseline.calls += new_part(habit.calls);
    }
    // An entry's time is rounded down to the second.
    let is_new = |entry: &Entry| [0, SECOND - 1].iter().all(|&part| !covered.contains(entry.since.time() + part));
    for (&key, entry) in old.entries.iter().filter(|&(&key, entry)| is_sound(key) && is_new(entry)) {
        let words = old.usual.get(&key).or(old.steps.get(&key)).cloned().map(Box::new);
        let lesson = Lesson { key, level: entry.level, habit: entry.habit, words };
        match (baseline.acceptance(key), entry.acceptance) {
            (Some(Acceptance::Contested), _) => continue,
            (_, Acceptance::Trusted) => baseline.trust(&lesson, entry.used.time()),
            (_, acceptance) => baseline.learn(&lesson, acceptance, entry.used.time()),
        }
        if let Some(merged) = baseline.entries.get_mut(&key) {
            merged.since = merged.since.min(entry.since);
        }
    }
}

/// Covered time: from when to when, oldest first.
struct Periods(Vec<(Time, Time)>);

impl Periods {
    fn of(watch: &Watch) -> Self {
        let starts = [watch.began].into_iter().chain(watch.gaps.iter().map(|&(_, end)| end));
        Self(starts.zip(watch.gaps.iter().map(|&(start, _)| start).chain([watch.clock])).collect())
    }

    fn contains(&self, time: Time) -> bool {
        self.0[..self.0.partition_point(|&(from, _)| from <= time)].last().is_some_and(|&(_, to)| time <= to)
    }

    fn join(mut self, other: Self) -> Self {
        self.0.extend(other.0);
        self.0.sort_unstable();
        self.0.dedup_by(|later, earlier| {
            let touches = later.0 - earlier.1 <= GAP.0;
            if touches {
                earlier.1 = earlier.1.max(later.1);
            }
            touches
        });
        self
    }

    fn write(self, watch: &mut Watch) {
        watch.began = self.0.first().map_or(watch.began, |&(from, _)| from);
        watch.gaps = self.0.windows(2).map(|pair| (pair[0].1, pair[1].0)).collect();
    }
}
