//! Nine stories of 180 days, each about one way in which an identity can go wrong, or seem to.

use std::rc::Rc;

use nhiguard_engine::time::{DAY, HOUR, MINUTE, SECOND, Span};
use nhiguard_engine::{Kind, Time};
use rand::RngExt;
use rand::seq::{IndexedRandom, SliceRandom};

use crate::log::{Log, Pod, START};

const DAYS: i64 = 180;
const HOME: &str = "billing";

/// Each call with its object and its weight.
const HABITS: [(&str, &str, u32); 6] = [
    ("get configmaps", "settings", 30),
    ("get configmaps", "rates", 20),
    ("list pods", "", 20),
    ("update leases.coordination.k8s.io", "leader", 14),
    ("get secrets", "database", 10),
    ("list services", "", 6),
];
const ELSEWHERE: [&str; 5] = [
    "list deployments.apps",
    "list serviceaccounts",
    "list configmaps",
    "list jobs.batch",
    "list roles.rbac.authorization.k8s.io",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scenario {
    Clean,
    Rogue,
    Drift,
    Burst,
    Ephemeral,
    /// Two accounts in one log.
    Coordinated,
    Poison,
    Evasion,
    Orphan,
}

impl Scenario {
    pub const ALL: [Self; 9] = [
        Self::Clean,
        Self::Rogue,
        Self::Drift,
        Self::Burst,
        Self::Ephemeral,
        Self::Coordinated,
        Self::Poison,
        Self::Evasion,
        Self::Orphan,
    ];

    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    /// The verdict that is right, if any is.
    pub fn verdict(self) -> Option<Kind> {
        Some(match self {
            Self::Clean | Self::Ephemeral => return None,
            Self::Rogue => Kind::TokenAwayFromPod,
            Self::Drift => Kind::EntropyDrift,
            Self::Burst => Kind::Burst,
            Self::Coordinated => Kind::CoordinatedCampaign,
            Self::Poison => Kind::PostTrainingShift,
            Self::Evasion => Kind::EquilibriumEvasion,
            Self::Orphan => Kind::DormantReactivation,
        })
    }

    pub fn generate(self, seed: u64) -> Log {
        let mut log = Log::new(seed);
        log.account(HOME, "invoicer", if self == Self::Ephemeral { "Ephemeral" } else { "Persistent" });
        let pod = log.pod(HOME, "invoicer", 0, START);
        let honest_until = match self {
            Self::Ephemeral | Self::Poison => 0,
            Self::Orphan => 35,
            Self::Evasion => 120,
            _ => DAYS,
        };
        habit(&mut log, &pod, 0, honest_until);
        match self {
            Self::Clean => {}
            Self::Rogue => rogue(&mut log, &pod),
            Self::Drift => drift(&mut log, &pod),
            Self::Burst => (0..500).for_each(|n| {
                _ = log.call(day(145) + 11 * HOUR + n * SECOND / 40, &pod, "get configmaps", HOME, "rates")
            }),
            Self::Ephemeral => pipelines(&mut log),
            Self::Coordinated => coordinated(&mut log, &pod),
            Self::Poison => poison(&mut log, &pod),
            Self::Evasion => evasion(&mut log, &pod),
            Self::Orphan => {
                // With nobody else in it, the silence would be a gap in the log.
                neighbour(&mut log);
                wander(&mut log, &pod, day(171), 60, 10 * MINUTE, &ELSEWHERE[..3], &[HOME]);
            }
        }
        log.sort();
        log
    }
}

fn day(number: i64) -> Time {
    START + number * DAY
}

/// About thirteen calls a day, more of them by day.
fn habit(log: &mut Log, pod: &Rc<Pod>, from: i64, until: i64) {
    let mut time = day(from);
    while time < day(until) {
        if let Ok(&(what, name, _)) = HABITS.choose_weighted(&mut log.rng, |habit| habit.2) {
            log.call(time, pod, what, HOME, name);
        }
        let by_day = (7..19).contains(&(time.0.rem_euclid(DAY) / HOUR));
        time = time + log.wait(if by_day { 70 * MINUTE } else { 3 * HOUR });
    }
}

fn wander(
    log: &mut Log,
    pod: &Rc<Pod>,
    mut time: Time,
    calls: usize,
    mean_wait: Span,
    what: &[&'static str],
    namespaces: &[&str],
) {
    for _ in 0..calls {
        let (what, namespace) =
            (what[log.rng.random_range(0..what.len())], namespaces[log.rng.random_range(0..namespaces.len())]);
        log.call(time, pod, what, namespace, "");
        time = time + log.wait(mean_wait);
    }
}

fn neighbour(log: &mut Log) -> Rc<Pod> {
    log.account(HOME, "reminder", "Persistent");
    let pod = log.pod(HOME, "reminder", 0, START);
    habit(log, &pod, 0, DAYS);
    pod
}

/// On day 91 a copy of the token starts reading a few Secrets, with the owner's user agent.
fn rogue(log: &mut Log, pod: &Rc<Pod>) {
    let thief = Rc::new(Pod { address: [10, 200, 0, 9].into(), ..(**pod).clone() });
    let mut time = day(91) + log.wait(HOUR);
    for turn in 0..300 {
        log.call(time, &thief, "get secrets", HOME, ["database", "signing-key", "card-vault"][turn % 3]);
        time = time + log.wait(2 * HOUR);
    }
}

/// One more object every six days, each kept in use, until they are most of what it does.
fn drift(log: &mut Log, pod: &Rc<Pod>) {
    for (step, first_day) in (20..DAYS).step_by(6).enumerate() {
        let mut time = day(first_day);
        while time < day(DAYS) {
            log.call(time, pod, "get configmaps", HOME, format!("ledger-{step}"));
            time = time + log.wait(30 * HOUR);
        }
    }
}

/// Three builds a day, each a new pod that makes the same calls.
fn pipelines(log: &mut Log) {
    for build in 0..3 * DAYS {
        let start = START + build * 8 * HOUR + log.rng.random_range(0..HOUR);
        let pod = log.pod(HOME, "invoicer", 0, start);
        let steps = [
            ("get secrets", "registry"),
            ("get deployments.apps", "api"),
            ("patch deployments.apps", "api"),
            ("list pods", ""),
        ];
        (0..)
            .zip(steps)
            .for_each(|(step, (what, name))| _ = log.call(start + (5 + step) * SECOND, &pod, what, HOME, name));
    }
}

/// Two accounts each read the same few objects of another team, too few for an ALERT of their own.
fn coordinated(log: &mut Log, first: &Rc<Pod>) {
    let second = neighbour(log);
    for pod in [first, &second] {
        let mut time = day(120) + 9 * HOUR;
        for name in ["payroll-routes", "payroll-accounts", "payroll-limits"] {
            time = time + log.rng.random_range(MINUTE..40 * MINUTE);
            log.call(time, pod, "get configmaps", "payroll", name);
        }
    }
}

/// A hundred identical calls, and then what it really came for.
fn poison(log: &mut Log, pod: &Rc<Pod>) {
    (0..100).for_each(|n| _ = log.call(START + n * 2 * HOUR, pod, "get configmaps", HOME, "settings"));
    wander(log, pod, START + 200 * HOUR, 2000, 2 * HOUR, &ELSEWHERE, &[HOME, "payroll", "treasury"]);
}

/// From day 120 it repeats one set of twenty calls, which the intruder chose to have the usual variety.
fn evasion(log: &mut Log, pod: &Rc<Pod>) {
    let entropy = |values: Vec<u64>| {
        -values
            .iter()
            .map(|value| (values.iter().filter(|&other| other == value).count() as f64 / 20.0).log2())
            .sum::<f64>()
            / 20.0
    };
    let windows: Vec<Vec<_>> = log
        .calls
        .windows(2)
        .map(|pair| (pair[1].clone(), pair[1].time - pair[0].time))
        .collect::<Vec<_>>()
        .windows(20)
        .map(<[_]>::to_vec)
        .collect();
    let variety = |window: &Vec<(crate::Call, Span)>| {
        let key = |parent, text: &str| nhiguard_engine::hash::key(parent, text);
        let of = |trait_of: &dyn Fn(&(crate::Call, Span)) -> u64| entropy(window.iter().map(trait_of).collect());
        [
            of(&|(call, _)| key(0, call.target)),
            of(&|(call, _)| key(key(0, call.target), &call.name)),
            of(&|(_, gap)| (1 + gap / 1000).ilog2().into()),
        ]
    };
    let all: Vec<_> = windows.iter().map(variety).collect();
    let mean = |d: usize| all.iter().map(|bits| bits[d]).sum::<f64>() / all.len() as f64;
    let means = [0, 1, 2].map(mean);
    let off = |bits: &[f64; 3]| bits.iter().zip(means).map(|(bits, mean)| (bits - mean).abs()).fold(0.0, f64::max);
    let Some((typical, _)) = windows.iter().zip(&all).min_by(|a, b| off(a.1).total_cmp(&off(b.1))) else { return };
    let (mut cycle, mut time) = (typical.clone(), day(120));
    cycle.shuffle(&mut log.rng);
    for (call, gap) in cycle.iter().cycle() {
        time = time + *gap;
        if time >= day(DAYS) {
            break;
        }
        log.calls.push(crate::Call { time, pod: pod.clone(), ..call.clone() });
    }
}
