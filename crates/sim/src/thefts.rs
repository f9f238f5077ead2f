//! Thefts as they happen: of any kind of workload's token, used from anywhere, for one of a few ends.

use std::rc::Rc;

use nhiguard_engine::Time;
use nhiguard_engine::time::{DAY, HOUR, MINUTE, SECOND};
use rand::RngExt;

use crate::log::{Log, Pod, START};

const HOME: &str = "shop";
const THEFT: Time = Time(START.0 + 9 * DAY);

/// A log, and whose token is misused in it from when.
pub struct Story {
    pub log: Log,
    pub victim: String,
    pub start: Time,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Victim {
    /// It never calls.
    Silent,
    /// It reads a few objects of its own.
    Narrow,
    /// A build, in a new pod each time.
    ShortLived,
    /// A controller, with many kinds in many namespaces.
    Wide,
    /// Its new image is an hour old.
    JustReleased,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hideout {
    Outside,
    /// Outside, and with the owner's user agent.
    Disguised,
    AnotherPod,
    ThePod,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Goal {
    DumpSecrets,
    EnterPod,
    MintToken,
    SystemWorkload,
    RemoveAdmission,
}

#[derive(Clone, Copy, Debug)]
pub struct Theft {
    pub victim: Victim,
    pub hideout: Hideout,
    pub goal: Goal,
}

impl Theft {
    pub fn all() -> impl Iterator<Item = Self> {
        let victims = [Victim::Silent, Victim::Narrow, Victim::ShortLived, Victim::Wide, Victim::JustReleased];
        let hideouts = [Hideout::Outside, Hideout::Disguised, Hideout::AnotherPod, Hideout::ThePod];
        let goals = [Goal::DumpSecrets, Goal::EnterPod, Goal::MintToken, Goal::SystemWorkload, Goal::RemoveAdmission];
        let pairs = victims.into_iter().flat_map(move |victim| hideouts.map(|hideout| (victim, hideout)));
        pairs.flat_map(move |(victim, hideout)| goals.map(|goal| Self { victim, hideout, goal }))
    }

    /// Nine days of work, and then the theft. Its harmful calls are all that the thief makes.
    pub fn generate(self, seed: u64) -> Story {
        let mut log = Log::new(seed);
        let start = THEFT + log.rng.random_range(HOUR..DAY);
        log.account("tools", "monitor", "Persistent");
        let neighbour = log.pod("tools", "monitor", 0, START + -HOUR);
        work(&mut log, &neighbour, START + -HOUR..start + HOUR, &["list pods"], 1);

        let pod = self.victim.live(&mut log, start);
        let thief = Rc::new(match self.hideout {
            Hideout::Outside => Pod { address: [203, 0, 113, 80].into(), agent: tool(&mut log), ..(*pod).clone() },
            Hideout::Disguised => Pod { address: [198, 51, 100, 7].into(), ..(*pod).clone() },
            Hideout::AnotherPod => Pod { address: neighbour.address, agent: tool(&mut log), ..(*pod).clone() },
            Hideout::ThePod => Pod { agent: tool(&mut log), ..(*pod).clone() },
        });
        for (step, &(what, namespace, name)) in (0..).zip(self.goal.calls()) {
            log.call(start + 3 * step * SECOND, &thief, what, namespace, name);
        }
        log.sort();
        Story { log, victim: pod.user.clone(), start }
    }
}

fn tool(log: &mut Log) -> String {
    ["curl/8.9.1", "kubectl/v1.33.1 (linux/amd64)", "python-requests/2.32"][log.rng.random_range(0..3)].to_owned()
}

/// Calls about every four minutes, in the pod's namespace and in so many others less one.
fn work(log: &mut Log, pod: &Rc<Pod>, during: std::ops::Range<Time>, habits: &[&'static str], namespaces: usize) {
    let mut time = during.start + 2 * SECOND;
    while time < during.end {
        let (what, place) = (habits[log.rng.random_range(0..habits.len())], log.rng.random_range(0..namespaces));
        let namespace = if place == 0 { pod.namespace.clone() } else { format!("team{place}") };
        log.call(time, pod, what, namespace, if what.starts_with("list") { "" } else { "main" });
        time = time + log.wait(4 * MINUTE);
    }
}

impl Victim {
    /// Returns the pod that runs at `theft`.
    fn live(self, log: &mut Log, theft: Time) -> Rc<Pod> {
        const OWN: [&str; 3] = ["get configmaps", "get secrets", "list services"];
        const CONTROLLING: [&str; 9] = [
            "list services",
            "list ingresses.networking.k8s.io",
            "list pods",
            "get configmaps",
            "patch configmaps",
            "patch services",
            "patch deployments.apps",
            "get deployments.apps",
            "get secrets",
        ];
        log.account(HOME, "cart", if self == Self::ShortLived { "Ephemeral" } else { "Persistent" });
        let (mut pod, end) = (log.pod(HOME, "cart", 0, START), theft + HOUR);
        match self {
            Self::Silent => {}
            Self::Narrow => work(log, &pod, START..end, &OWN, 1),
            Self::Wide => work(log, &pod, START..end, &CONTROLLING, 8),
            Self::ShortLived => {
                for born in (0..50).rev().map(|build| theft + -(4 * build * HOUR + 12 * MINUTE)) {
                    pod = log.pod(HOME, "cart", 0, born);
                    work(log, &pod, born..born + 15 * MINUTE, &CONTROLLING[6..], 1);
                }
            }
            Self::JustReleased => {
                work(log, &pod, START..theft + -HOUR, &OWN, 1);
                pod = log.pod(HOME, "cart", 1, theft + -HOUR);
                work(log, &pod, theft + -HOUR..end, &OWN, 1);
            }
        }
        pod
    }
}

impl Goal {
    fn calls(self) -> &'static [(&'static str, &'static str, &'static str)] {
        match self {
            Self::DumpSecrets => &[("list secrets", "", ""), ("get secrets", "kube-system", "cloud-key")],
            Self::EnterPod => &[("create pods/exec", "bank", "ledger-0"), ("create pods/exec", "bank", "ledger-1")],
            Self::MintToken => &[("create serviceaccounts/token", "kube-system", "deployer")],
            Self::SystemWorkload => &[("create daemonsets.apps", "kube-system", "node-helper")],
            Self::RemoveAdmission => {
                &[("delete validatingwebhookconfigurations.admissionregistration.k8s.io", "", "policies")]
            }
        }
    }
}
