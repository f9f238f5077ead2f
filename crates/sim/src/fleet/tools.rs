//! The fleet's platform tools, which are wide, or use tokens in ways that look like theft.

use std::rc::Rc;

use nhiguard_engine::time::{DAY, MINUTE, SECOND};
use rand::RngExt;

use super::{Builder, KINDS, team};
use crate::log::{Call, Pod};

impl Builder {
    /// It takes on a new namespace, and now and then a new kind, as time goes by.
    pub(super) fn gitops(&mut self) {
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
    pub(super) fn backup(&mut self) {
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
    pub(super) fn broker(&mut self) {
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
            time = time + self.log.wait(self.fleet.pace);
        }
    }

    /// Its token is used from its pod and, by the plugin that it installs, from its node.
    pub(super) fn network_agent(&mut self) {
        let (pod, mut time) = (self.start("network", "agent"), self.fleet.start);
        let plugin = Rc::new(Pod { address: pod.node_address, agent: "cni-plugin/v3".to_owned(), ..(*pod).clone() });
        while time < self.end {
            self.log.call(time, &pod, "watch nodes", "", "");
            let (namespace, name) = (
                team(self.log.rng.random_range(0..self.teams)),
                format!("app{}", self.log.rng.random_range(0..self.fleet.accounts)),
            );
            time = time + self.log.wait(self.fleet.pace);
            self.log.call(time, &plugin, "get pods", namespace, name);
        }
    }

    /// The broker is shown pods' tokens. It checks each by using it, and makes some of its clients' calls for them.
    pub(super) fn relays(&mut self) {
        let Some(broker) = self.log.calls.iter().find(|call| call.pod.namespace == "auth").map(|call| call.pod.clone())
        else {
            return;
        };
        for (turn, call) in self.log.calls.iter().step_by(997).cloned().collect::<Vec<_>>().into_iter().enumerate() {
            let pod = Rc::new(Pod { address: broker.address, agent: broker.agent.clone(), ..(*call.pod).clone() });
            self.log.call(call.time + SECOND, &pod, "create tokenreviews.authentication.k8s.io", "", "");
            if turn % 3 == 0 && call.verb == "get" {
                self.log.calls.push(Call { time: call.time + 2 * SECOND, pod, ..call });
            }
        }
    }
}
