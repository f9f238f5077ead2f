//! A thief in the pod who makes only the owner's own calls, with the owner's program. No look-up can tell.

use std::rc::Rc;

use nhiguard_engine::Time;
use nhiguard_engine::time::{DAY, HOUR, MINUTE, SECOND, Span};
use rand::RngExt;

use crate::log::{Log, Pod, START};
use crate::thefts::Story;

const HOME: &str = "shop";
const READ_SECRET: &str = "get secrets";
const DELETE_POD: &str = "delete pods";
const WRITE: &str = "patch configmaps";
const HABITS: [&str; 6] = ["get configmaps", "get pods", "get services", WRITE, READ_SECRET, DELETE_POD];
/// How many objects of each kind the owner meets.
const OBJECTS: usize = 120;
pub const DAYS: i64 = 6;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mimic {
    /// Tens of Secrets within minutes.
    Harvest,
    /// The same over one to three hours.
    SlowHarvest,
    /// The usual mix, at ten to thirty times the rate.
    Flood,
    /// Tens of pods deleted within minutes.
    Wipe,
    /// For two hours, as many writes again as there are calls.
    Rewrite,
    /// For two hours of the night, the day's work.
    NightShift,
}

/// A controller with its own pace and mix, which has less to do at night.
struct Owner {
    pod: Rc<Pod>,
    pace: Span,
    /// How likely a call is to be of a later habit than the one before.
    tail: f64,
}

impl Mimic {
    pub const ALL: [Self; 6] =
        [Self::Harvest, Self::SlowHarvest, Self::Flood, Self::Wipe, Self::Rewrite, Self::NightShift];

    /// The seed chooses the victim's habits, and how greedy the thief is.
    pub fn generate(self, seed: u64) -> Story {
        let (mut log, owner) = Owner::generate(seed);
        let hour = if self == Self::NightShift { 1 } else { log.rng.random_range(9..15) };
        let start = START + (DAYS - 1) * DAY + hour * HOUR + log.rng.random_range(0..HOUR);
        let (some, minutes) = (log.rng.random_range(30..100), log.rng.random_range(MINUTE..5 * MINUTE));
        let (what, calls, length) = match self {
            Self::Harvest => (Some(READ_SECRET), some, minutes),
            Self::SlowHarvest => (Some(READ_SECRET), some, log.rng.random_range(HOUR..3 * HOUR)),
            Self::Flood => (None, log.rng.random_range(10..30) * 15 * MINUTE / owner.pace, 15 * MINUTE),
            Self::Wipe => (Some(DELETE_POD), some, minutes),
            Self::Rewrite => (Some(WRITE), 2 * HOUR / owner.pace, 2 * HOUR),
            Self::NightShift => (None, 2 * HOUR / owner.pace, 2 * HOUR),
        };
        for turn in 0..calls {
            let time = start + turn * length / calls;
            match what {
                Some(what) => _ = log.call(time, &owner.pod, what, HOME, name(turn as usize % OBJECTS)),
                None => owner.call(&mut log, time),
            }
        }
        log.sort();
        Story { log, victim: owner.pod.user.clone(), start }
    }

    /// The same victim's days with no thief.
    pub fn absent(seed: u64) -> Log {
        let (mut log, _) = Owner::generate(seed);
        log.sort();
        log
    }
}

/// In letters, since names that differ by a number alone are one name to the baseline.
fn name(number: usize) -> String {
    let letter = |place: usize| char::from(b'a' + (place % 26) as u8);
    format!("tenant{}{}", letter(number / 26), letter(number))
}

impl Owner {
    fn generate(seed: u64) -> (Log, Self) {
        let mut log = Log::new(seed);
        log.account(HOME, "keeper", "Persistent");
        let (pace, tail) = (log.rng.random_range(10 * SECOND..MINUTE), log.rng.random_range(0.35..0.55));
        let owner = Self { pod: log.pod(HOME, "keeper", 0, START), pace, tail };
        // It starts by going through everything once.
        for (step, (what, object)) in (0..).zip(HABITS.iter().flat_map(|what| (0..OBJECTS).map(move |it| (what, it)))) {
            log.call(START + step * SECOND / 20, &owner.pod, what, HOME, name(object));
        }
        let mut time = START + MINUTE;
        while time < START + DAYS * DAY {
            owner.call(&mut log, time);
            let by_day = (7..19).contains(&(time.0.rem_euclid(DAY) / HOUR));
            time = time + log.wait(if by_day { pace } else { 5 * pace });
        }
        (log, owner)
    }

    fn call(&self, log: &mut Log, time: Time) {
        let what = HABITS[(1..HABITS.len()).take_while(|_| log.rng.random_bool(self.tail)).count()];
        let object = name(log.rng.random_range(0..OBJECTS));
        log.call(time, &self.pod, what, HOME, object);
    }
}
