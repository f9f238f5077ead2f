//! A cluster in which nothing is wrong and much is going on.

mod application;
mod tools;

use std::rc::Rc;

use nhiguard_engine::Time;
use nhiguard_engine::time::{DAY, HOUR, MINUTE, SECOND, Span};
use rand::RngExt;

use crate::log::{Call, Log, Pod, START};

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
        builder.relays();
        builder.outages();
        let Builder { mut log, end, .. } = builder;
        log.calls.retain(|call| call.time < end);
        log.sort();
        log
    }

    pub fn account_days(self) -> f64 {
        self.accounts as f64 * self.length as f64 / DAY as f64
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

    /// A CronJob: a new pod for each run, with more or less to do.
    fn job(&mut self, number: usize, every: Span) {
        let (namespace, account) = (team(number % self.teams), format!("job{number}"));
        self.log.account(&namespace, &account, "Ephemeral");
        let mut time = self.fleet.start + self.log.rng.random_range(0..24 * HOUR);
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

    /// Twice the API server is away, and then refuses and fails calls while clients retry them.
    fn outages(&mut self) {
        for start in [self.at(0.3), self.at(0.8)] {
            let (back, steady) = (start + self.fleet.length / 720, start + self.fleet.length / 600);
            self.log.calls.retain(|call| !(start..back).contains(&call.time));
            let shaky: Vec<_> =
                self.log.calls.iter().filter(|call| (back..steady).contains(&call.time)).cloned().collect();
            for (call, attempt) in shaky.iter().flat_map(|call| (1..6).map(move |attempt| (call, attempt))) {
                let code = [403, 429, 500][self.log.rng.random_range(0..3)];
                self.log.calls.push(Call { time: call.time + -attempt * SECOND / 50, code, ..call.clone() });
            }
        }
    }
}
