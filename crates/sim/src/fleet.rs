//! A cluster in which nothing is wrong and much is going on.

use std::rc::Rc;

use nhiguard_engine::Time;
use nhiguard_engine::time::{DAY, HOUR, MINUTE, SECOND, Span};
use rand::RngExt;
use rand::seq::IndexedRandom;

use crate::log::{Log, Pod, START};
use crate::scenarios::wait;

const KINDS: [[&str; 4]; 12] = {
    macro_rules! verbs {
        ($($kind:literal),*) => { [$([concat!("get ", $kind), concat!("list ", $kind), concat!("patch ", $kind), concat!("create ", $kind)]),*] };
    }
    verbs!(
        "configmaps",
        "services",
        "deployments.apps",
        "secrets",
        "serviceaccounts",
        "rolebindings.rbac.authorization.k8s.io",
        "ingresses.networking.k8s.io",
        "statefulsets.apps",
        "poddisruptionbudgets.policy",
        "cronjobs.batch",
        "networkpolicies.networking.k8s.io",
        "certificates.cert-manager.io"
    )
};
const APP_CALLS: [(&str, &str); 10] = [
    ("get configmaps", "settings"),
    ("get configmaps", "flags"),
    ("get secrets", "database"),
    ("list pods", ""),
    ("watch endpointslices.discovery.k8s.io", ""),
    ("update leases.coordination.k8s.io", "leader"),
    ("list services", ""),
    ("create events", ""),
    ("get deployments.apps", "api"),
    ("patch configmaps", "state"),
];

#[derive(Clone, Copy, Debug)]
pub struct Fleet {
    pub accounts: usize,
    /// An application has from one to this many pods at a time.
    pub replicas: usize,
    pub start: Time,
    pub length: Span,
    /// The mean time between one application's calls.
    pub pace: Span,
}

impl Default for Fleet {
    fn default() -> Self {
        Self { accounts: 500, replicas: 3, start: START, length: 30 * DAY, pace: 10 * MINUTE }
    }
}

struct Builder {
    log: Log,
    fleet: Fleet,
    end: Time,
    teams: usize,
}

fn team(number: usize) -> String {
    format!("team{number}")
}

impl Fleet {
    pub fn generate(self, seed: u64) -> Log {
        let mut builder = Builder {
            log: Log::new(seed),
            fleet: self,
            end: self.start + self.length,
            teams: (self.accounts / 10).max(6),
        };
        let tools: [fn(&mut Builder); 4] = [Builder::gitops, Builder::backup, Builder::broker, Builder::network_agent];
        for number in 0..self.accounts {
            match (tools.get(number), number % 10) {
                (Some(tool), _) => tool(&mut builder),
                (_, 0) => builder.job(number, DAY),
                (_, 1) if number % 20 == 1 => builder.job(number, 7 * DAY),
                _ => builder.application(number),
            }
        }
        builder.outages();
        let Builder { mut log, end, .. } = builder;
        log.calls.retain(|call| call.time < end);
        log.sort();
        log
    }
}

impl Builder {
    fn start(&mut self, namespace: &str, account: &str) -> Rc<Pod> {
        self.log.account(namespace, account, "Persistent");
        self.log.pod(namespace, account, 0, self.fleet.start)
    }

    /// A share of the way through.
    fn at(&self, share: f64) -> Time {
        self.fleet.start + (self.fleet.length as f64 * share) as Span
    }

    /// Replicas with a few habits, some of them rare. They are restarted and upgraded, and some have a nightly or weekly chore.
    fn application(&mut self, number: usize) {
        let (namespace, account) = (Rc::<str>::from(team(number % self.teams)), format!("app{number}"));
        let count = self.log.rng.random_range(1..6);
        let mut habits: Vec<_> =
            APP_CALLS.sample(&mut self.log.rng, count).map(|&(what, name)| (what, Rc::<str>::from(name))).collect();
        let (mut pods, mut release) = (vec![self.start(&namespace, &account)], 0);
        pods.extend((0..number % self.fleet.replicas).map(|_| self.log.pod(&namespace, &account, 0, self.fleet.start)));
        let chore = [(DAY, 2 * HOUR), (7 * DAY, 5 * DAY + 3 * HOUR)].get(number % 16).copied();
        let (mut time, mut next_chore) =
            (self.fleet.start + wait(&mut self.log, self.fleet.pace), chore.map(|(_, first)| self.fleet.start + first));
        let mut next_change = self.fleet.start + wait(&mut self.log, self.fleet.length / 4);
        while time < self.end {
            if time >= next_change {
                let upgrade = self.log.rng.random_bool(0.5);
                release += u32::from(upgrade);
                pods = (0..pods.len()).map(|_| self.log.pod(&namespace, &account, release, time)).collect();
                let added = KINDS
                    .sample(&mut self.log.rng, if upgrade { 3 } else { 0 })
                    .map(|kind| (kind[1], Rc::<str>::from("")))
                    .collect::<Vec<_>>();
                // A new pod starts with all that it watches.
                for (step, (what, name)) in (1..).zip(habits.iter().chain(&added)) {
                    self.log.call(time + step * SECOND / 10, &pods[0], what, namespace.clone(), name.clone());
                }
                habits.extend(added);
                next_change = time + wait(&mut self.log, self.fleet.length / 4);
            }
            if let Some(((every, _), due)) = chore.zip(next_chore).filter(|&(_, due)| time >= due) {
                let steps = [
                    ("list jobs.batch", ""),
                    ("list persistentvolumeclaims", ""),
                    ("update configmaps", "report"),
                    ("delete pods", "worker"),
                ];
                (1..).zip(steps).for_each(|(step, (what, name))| {
                    _ = self.log.call(due + step * SECOND / 2, &pods[0], what, namespace.clone(), name)
                });
                next_chore = Some(due + every);
            }
            // Each habit is about a third as common as the one before.
            let (what, name) =
                habits[(0..habits.len() - 1).take_while(|_| self.log.rng.random_bool(0.35)).count()].clone();
            let pod = &pods[self.log.rng.random_range(0..pods.len())];
            if number % 7 == 3 && self.log.rng.random_bool(0.2) {
                let worker = format!("worker-{}", self.log.suffix(5));
                self.log.call(time, pod, "get pods", namespace.clone(), worker);
            } else {
                self.log.call(time, pod, what, namespace.clone(), name);
            }
            time = time + wait(&mut self.log, self.fleet.pace);
        }
    }

    /// A CronJob: a new pod for each run, with more or less to do.
    fn job(&mut self, number: usize, every: Span) {
        let (namespace, account) = (team(number % self.teams), format!("job{number}"));
        self.log.account(&namespace, &account, "Ephemeral");
        let mut time = self.fleet.start + self.log.rng.random_range(0..24) * HOUR;
        while time < self.end {
            let pod = self.log.pod(&namespace, &account, 0, time);
            self.log.call(time + 2 * SECOND, &pod, "get secrets", &*namespace, "storage");
            self.log.call(time + 3 * SECOND, &pod, "list pods", &*namespace, "");
            for step in 0..self.log.rng.random_range(0..40) {
                let worker = format!("worker-{}", self.log.suffix(5));
                self.log.call(time + (4 + step) * SECOND, &pod, "delete pods", &*namespace, worker);
            }
            time = time + every;
        }
    }

    /// It takes on a new namespace, and now and then a new kind, as time goes by.
    fn gitops(&mut self) {
        let (pod, mut time) = (self.start("gitops", "reconciler"), self.fleet.start);
        while time < self.end {
            let done = (time - self.fleet.start) as f64 / self.fleet.length as f64;
            for namespace in (0..4 + (done * 20.0) as usize).map(team) {
                for (kind, verb) in KINDS[..5 + (done * 7.5) as usize].iter().flat_map(|kind| [(kind, 0), (kind, 2)]) {
                    time = time + SECOND / 20;
                    self.log.call(time, &pod, kind[verb], &*namespace, "app");
                }
            }
            time = time + 6 * self.fleet.pace;
        }
    }

    /// It only ever reads, until the day that something must be restored.
    fn backup(&mut self) {
        let (pod, mut time) = (self.start("backup", "archiver"), self.fleet.start);
        while time < self.end {
            for (step, (namespace, kind)) in
                (0..).zip((0..self.teams.min(20)).flat_map(|number| KINDS.map(|kind| (team(number), kind))))
            {
                self.log.call(time + step * SECOND / 10, &pod, kind[1], namespace, "");
            }
            time = time + DAY;
        }
        let restore = self.at(0.7) + 37 * MINUTE;
        for (step, kind) in (0..).zip(KINDS.iter().cycle().take(60)) {
            self.log.call(restore + step * SECOND / 5, &pod, kind[3], team(1), format!("restored{step}"));
        }
    }

    /// It mints tokens for ever more accounts, and checks others' tokens by using them.
    fn broker(&mut self) {
        let (pod, mut time) = (self.start("auth", "broker"), self.fleet.start);
        while time < self.end {
            let number = self
                .log
                .rng
                .random_range(0..10 + (time - self.fleet.start) as usize / (self.fleet.length as usize / 40));
            self.log.call(
                time,
                &pod,
                "create serviceaccounts/token",
                team(number % self.teams),
                format!("app{number}"),
            );
            time = time + wait(&mut self.log, self.fleet.pace);
        }
    }

    /// Its token is used from its pod and, by the plugin that it installs, from its node.
    fn network_agent(&mut self) {
        let (pod, mut time) = (self.start("network", "agent"), self.fleet.start);
        let plugin = Rc::new(Pod { address: pod.node_address, agent: "cni-plugin/v3".to_owned(), ..(*pod).clone() });
        while time < self.end {
            self.log.call(time, &pod, "watch nodes", "", "");
            let (namespace, name) = (
                team(self.log.rng.random_range(0..self.teams)),
                format!("app{}", self.log.rng.random_range(0..self.fleet.accounts)),
            );
            time = time + wait(&mut self.log, self.fleet.pace);
            self.log.call(time, &plugin, "get pods", namespace, name);
        }
    }

    /// Twice the API server is away, and then refuses and fails calls while clients retry them.
    fn outages(&mut self) {
        for start in [self.at(0.3), self.at(0.8)] {
            let (back, steady) = (start + self.fleet.length / 720, start + self.fleet.length / 600);
            self.log.calls.retain(|call| !(start..back).contains(&call.time));
            let shaky: Vec<_> =
                self.log.calls.iter().filter(|call| (back..steady).contains(&call.time)).cloned().collect();
            for (call, attempt) in shaky.iter().flat_map(|call| (1..6).map(move |attempt| (call, attempt))) {
                let code = [403, 429, 500][self.log.rng.random_range(0..3)];
                self.log.calls.push(crate::Call { time: call.time + -attempt * SECOND / 50, code, ..call.clone() });
            }
        }
        // The broker's check of a pod's token.
        let brokers = self.log.calls.iter().find(|call| call.pod.namespace == "auth").map(|call| call.pod.clone());
        for (broker, call) in
            brokers.iter().cycle().zip(self.log.calls.iter().step_by(997).cloned().collect::<Vec<_>>())
        {
            let relayed = Rc::new(Pod { address: broker.address, agent: broker.agent.clone(), ..(*call.pod).clone() });
            self.log.call(call.time + SECOND, &relayed, "create tokenreviews.authentication.k8s.io", "", "");
        }
    }
}
