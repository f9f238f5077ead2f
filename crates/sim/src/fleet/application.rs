//! An application of the fleet: replicas with a few habits, and everything that happens to them in a month.

use std::rc::Rc;

use nhiguard_engine::Time;
use nhiguard_engine::time::{DAY, SECOND, Span};
use rand::RngExt;
use rand::seq::IndexedRandom;

use super::{Builder, KINDS, team};
use crate::log::{Log, Pod};

/// `"verb target"`, and the object's name.
type Habit = (&'static str, &'static str);

const HABITS: [Habit; 9] = [
    ("get configmaps", "settings"),
    ("get configmaps", "flags"),
    ("get secrets", "database"),
    ("list pods", ""),
    ("watch endpointslices.discovery.k8s.io", ""),
    ("list services", ""),
    ("create events", ""),
    ("get deployments.apps", "api"),
    ("patch configmaps", "state"),
];
const CHORE: [Habit; 4] = [
    ("list jobs.batch", ""),
    ("list persistentvolumeclaims", ""),
    ("update configmaps", "report"),
    ("delete pods", "worker"),
];
const LEASE: [Habit; 2] =
    [("get leases.coordination.k8s.io", "leader"), ("update leases.coordination.k8s.io", "leader")];
/// What a new leader does, and the first one never had to.
const FAILOVER: [Habit; 3] = [("patch endpoints", "primary"), ("patch pods", "standby"), ("delete pods", "primary")];

struct Application {
    namespace: Rc<str>,
    account: String,
    release: u32,
    /// The first is the leader, if it has one.
    pods: Vec<Rc<Pod>>,
    elects: bool,
    /// The commonest first, each from when it is first wanted.
    habits: Vec<(Habit, Time)>,
}

impl Builder {
    pub(super) fn application(&mut self, number: usize) {
        let (fleet, log) = (self.fleet, &mut self.log);
        let (namespace, account) = (Rc::<str>::from(team(number % self.teams)), format!("app{number}"));
        log.account(&namespace, &account, "Persistent");
        let pods = (0..=number % fleet.replicas).map(|_| log.pod(&namespace, &account, 0, fleet.start)).collect();
        let count = log.rng.random_range(1..6);
        let habits = HABITS.sample(&mut log.rng, count).map(|&habit| (habit, fleet.start)).collect();
        let mut app = Application { namespace, account, release: 0, pods, elects: number % 6 == 5, habits };

        // A nightly, weekly or monthly chore, at any moment.
        let every = [DAY, 7 * DAY, 30 * DAY].get(number % 24).copied();
        let mut chore = every.map(|every| (fleet.start + log.rng.random_range(0..every), every));
        let (mut time, mut next_change) =
            (fleet.start + log.wait(fleet.pace), fleet.start + log.wait(fleet.length / 6));
        while time < self.end {
            if time >= next_change {
                app.change(log, time, fleet.length / 6);
                next_change = time + log.wait(fleet.length / 6);
            }
            if let Some((due, every)) = chore.filter(|&(due, _)| time >= due) {
                app.perform(log, due, 0, &CHORE);
                chore = Some((due + every, every));
            }
            app.work(log, time, number % 7 == 3);
            time = time + log.wait(fleet.pace);
        }
        // A chart names its rights. One team in four just hands out `edit`, which tells nothing.
        if !log.rng.random_bool(0.25) {
            let habits = app.habits.iter().map(|(habit, _)| habit).chain(every.iter().flat_map(|_| &CHORE));
            let rights = habits.chain(LEASE.iter().chain(&FAILOVER).filter(|_| app.elects)).map(|&(what, _)| what);
            log.permit(&app.pods[0], rights);
        }
    }
}

impl Application {
    fn perform(&self, log: &mut Log, time: Time, pod: usize, calls: &[Habit]) {
        for (step, &(what, name)) in (1..).zip(calls) {
            log.call(time + step * SECOND / 4, &self.pods[pod], what, self.namespace.clone(), name);
        }
    }

    fn work(&self, log: &mut Log, time: Time, has_workers: bool) {
        let pod = log.rng.random_range(0..self.pods.len());
        if self.elects {
            self.perform(log, time, pod, &[LEASE[usize::from(pod == 0)]]);
        }
        let wanted = || self.habits.iter().filter(|&&(_, from)| from <= time);
        // Each habit is about a third as common as the one before.
        let rank = (1..wanted().count()).take_while(|_| log.rng.random_bool(0.35)).count();
        if has_workers && log.rng.random_bool(0.2) {
            let worker = format!("worker-{}", log.suffix(5));
            log.call(time, &self.pods[pod], "get pods", self.namespace.clone(), worker);
        } else if let Some(&((what, name), _)) = wanted().nth(rank) {
            log.call(time, &self.pods[pod], what, self.namespace.clone(), name);
        }
    }

    /// A release, new pods of the same release, a container's restart or a failover.
    fn change(&mut self, log: &mut Log, time: Time, longest_delay: Span) {
        let kind = log.rng.random_range(0..4);
        if kind == 0 {
            self.release += 1;
            // Its features are first used at the start, or when somebody wants them.
            let mut features: Vec<_> = KINDS.sample(&mut log.rng, 3).map(|kind| kind[1]).collect();
            // To list Secrets is a takeover step, and so an ALERT even after a release. One release in a hundred does.
            features.retain(|&what| what != "list secrets" || log.rng.random_bool(0.04));
            for what in features {
                let delay = if log.rng.random_bool(0.5) { 0 } else { log.rng.random_range(0..longest_delay) };
                self.habits.insert(1, ((what, ""), time + delay));
            }
        }
        if kind <= 1 {
            self.pods.fill_with(|| log.pod(&self.namespace, &self.account, self.release, time));
        }
        if kind == 3 && self.elects {
            self.pods.rotate_left(1);
            self.perform(log, time, 0, &[&LEASE[..], &FAILOVER].concat());
        } else {
            // A program starts with all that it watches.
            let wanted = self.habits.iter().filter(|&&(_, from)| from <= time).map(|&(habit, _)| habit);
            self.perform(log, time, 0, &wanted.collect::<Vec<_>>());
        }
    }
}
