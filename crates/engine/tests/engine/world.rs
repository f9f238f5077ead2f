use std::sync::Arc;

use nhiguard_engine::facts::{Fact, PodFact};
use nhiguard_engine::spec::{Declared, Override};
use nhiguard_engine::time::{SECOND, Span};
use nhiguard_engine::{Config, Decision, Engine, Event, Finding, Kind, Time, View};

pub const USER: &str = "system:serviceaccount:shop:cart";

pub struct World {
    pub engine: Engine,
    pub now: Time,
    pub findings: Vec<Finding>,
}

/// The usual call of the account's first pod.
pub fn owner() -> Event<'static> {
    Event {
        user: USER,
        agent: "cart/1.0",
        address: "10.1.0.1".parse().ok(),
        credential_id: "JTI=1",
        pod_name: "cart-6d65f8cb58-x5rkv",
        pod_uid: "pod-1",
        node: "node-1",
        verb: "get",
        resource: "configmaps",
        namespace: "shop",
        name: "settings",
        code: 200,
        ..Event::default()
    }
}

/// The same call with a token that no pod is bound to.
pub fn outsider() -> Event<'static> {
    Event { pod_name: "", pod_uid: "", node: "", ..from("192.168.0.1", owner()) }
}

pub fn from<'a>(address: &str, event: Event<'a>) -> Event<'a> {
    Event { address: address.parse().ok(), ..event }
}

/// `verb resource[/subresource] [namespace [name]]`, as `by`.
pub fn doing<'a>(what: &'a str, by: Event<'a>) -> Event<'a> {
    let mut words = what.split(' ');
    let mut word = || words.next().unwrap_or_default();
    let (verb, target) = (word(), word());
    let (resource, subresource) = target.split_once('/').unwrap_or((target, ""));
    Event { verb, resource, subresource, namespace: word(), name: word(), ..by }
}

impl World {
    pub fn new(config: &str) -> Self {
        let config = Config::from_yaml(config).expect("a valid configuration");
        Self { engine: Engine::new(Arc::new(config)), now: Time(1_798_848_000 * SECOND), findings: Vec::new() }
    }

    /// A world in which `usual` has been called for twenty minutes, from a pod that the cluster knows of.
    pub fn with_habit(config: &str, usual: Event<'_>) -> Self {
        let mut world = Self::new(config);
        world.tell_of_pod(usual);
        world.repeat(600, &[usual]);
        world
    }

    pub fn tell_of_pod(&mut self, event: Event<'_>) {
        let pod = PodFact {
            key: nhiguard_engine::hash::key(0, event.pod_uid),
            name: event.pod_name.into(),
            user: event.user.into(),
            addresses: event.address.into_iter().collect(),
            host_addresses: "10.0.0.1".parse().into_iter().collect(),
            created: self.now,
            ..PodFact::default()
        };
        if !event.pod_uid.is_empty() {
            self.engine.learn(Fact::Pod(pod), self.now);
        }
    }

    pub fn wait(&mut self, span: Span) {
        self.now = self.now + span;
    }

    /// One call, two seconds after the last.
    pub fn call(&mut self, event: Event<'_>) {
        self.wait(2 * SECOND);
        self.engine.observe(&Event { time: self.now, ..event });
        self.findings.extend(self.engine.take_findings());
    }

    pub fn repeat(&mut self, times: usize, events: &[Event<'_>]) {
        (0..times).flat_map(|_| events).for_each(|&event| self.call(event));
    }

    pub fn each(&mut self, by: Event<'_>, calls: &[&str]) {
        calls.iter().for_each(|what| self.call(doing(what, by)));
    }

    /// Enough sensitive novelty for a BLOCK.
    pub fn pillage(&mut self, by: Event<'_>) {
        self.each(
            by,
            &[
                "list secrets",
                "create pods/exec bank db-0",
                "create pods/exec mail mx-0",
                "create serviceaccounts/token bank admin",
            ],
        );
    }

    pub fn declare(&mut self, spec: &str, overrides: &[(&str, Time)]) {
        let declared: Declared = serde_saphyr::from_str(spec).expect("a valid spec");
        let entry = |&(action, at): &(&str, Time)| {
            serde_json::from_value(serde_json::json!({"action": action, "at": at})).expect("a valid override")
        };
        self.engine.declare(USER, &declared, &overrides.iter().map(entry).collect::<Vec<Override>>(), self.now);
        self.findings.extend(self.engine.take_findings());
    }

    pub fn view(&self) -> View {
        self.engine.view(USER, self.now)
    }

    /// The worst finding so far, and of those the last.
    pub fn worst(&self) -> Option<(Decision, Kind)> {
        self.findings.iter().max_by_key(|finding| finding.decision).map(|finding| (finding.decision, finding.kind))
    }

    pub fn decision(&self) -> Decision {
        self.worst().map_or(Decision::Allow, |(decision, _)| decision)
    }
}
