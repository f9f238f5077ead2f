use std::sync::Arc;

use nhiguard_engine::facts::{BindingFact, Fact, ObjectName, PodFact, Right, RoleFact, Workload};
use nhiguard_engine::spec::{Declared, Override, Response};
use nhiguard_engine::time::{DAY, MINUTE, SECOND, Span};
use nhiguard_engine::{Decision, Engine, Event, Finding, Kind, Policy, Time, View, Withheld};

pub const USER: &str = "system:serviceaccount:shop:cart";

pub const REVOKING: &str = "{maxResponse: Revoke, defaults: [{spec: {response: Revoke}}]}";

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

/// Another account's pod, which keeps the log going and shows that addresses are true.
fn bystander() -> Event<'static> {
    Event {
        user: "system:serviceaccount:mail:relay",
        pod_uid: "bystander",
        pod_name: "relay-0",
        agent: "relay/1",
        ..from("10.1.0.250", owner())
    }
}

/// A pod of the same template as the first.
pub fn replica() -> Event<'static> {
    Event { pod_name: "cart-6d65f8cb58-q2w4z", pod_uid: "pod-2", ..from("10.1.0.2", owner()) }
}

pub fn curl(event: Event<'_>) -> Event<'_> {
    Event { agent: "curl/8.5.0", ..event }
}

/// The first pod's usual call, from outside and with another program.
pub fn thief() -> Event<'static> {
    curl(from("192.168.9.9", owner()))
}

pub fn person(what: &str) -> Event<'_> {
    Event { user: "kim@example.com", code: 200, ..doing(what, Event::default()) }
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
        let config = serde_saphyr::from_str::<Option<Policy>>(config).expect("a readable policy").unwrap_or_default();
        config.validate().expect("a valid policy");
        let mut world =
            Self { engine: Engine::new(Arc::new(config)), now: Time(1_798_848_000 * SECOND), findings: Vec::new() };
        world.engine.simulate_webhooks();
        world.tell_of_pod(bystander());
        world.engine.observe(&Event { time: world.now, ..bystander() });
        world
    }

    /// A world in which `usual` has been called for twenty minutes, from a pod that the cluster knows of.
    pub fn with_habit(config: &str, usual: Event<'_>) -> Self {
        let mut world = Self::new(config);
        world.tell_of_pod(usual);
        world.repeat(600, &[usual]);
        world
    }

    /// The same, once `learningPeriod` is over.
    pub fn mature(config: &str, usual: Event<'_>) -> Self {
        let mut world = Self::with_habit(config, usual);
        for _ in 0..8 {
            world.wait(DAY);
            world.repeat(20, &[usual]);
        }
        world
    }

    /// A Deployment's pod that is made now, as a file of objects would have it.
    pub fn pod(&self, event: Event<'_>) -> PodFact {
        PodFact {
            key: nhiguard_engine::hash::key(0, event.pod_uid),
            name: event.pod_name.into(),
            workload: Workload { user: event.user.into(), ..Workload::default() }.into(),
            addresses: event.address.into_iter().collect(),
            host_addresses: "10.0.0.1".parse().into_iter().collect(),
            replaceable: true,
            created: self.now,
            ..PodFact::default()
        }
    }

    pub fn tell(&mut self, fact: Fact) {
        self.engine.learn(fact, self.now);
        self.findings.extend(self.engine.take_findings());
    }

    pub fn tell_of_pod(&mut self, event: Event<'_>) {
        if !event.pod_uid.is_empty() {
            self.tell(Fact::Pod(self.pod(event)));
        }
    }

    /// Time passes, and the log goes on.
    pub fn wait(&mut self, span: Span) {
        let end = self.now + span;
        while end - self.now >= 4 * MINUTE {
            self.now = self.now + 4 * MINUTE;
            self.engine.observe(&Event { time: self.now, ..bystander() });
        }
        self.now = end;
    }

    /// Gives the account a role that names one right. The log shows that `by` bound it.
    pub fn grant(&mut self, verb: &str, resource: &str, by: Event<'_>) {
        let name = ObjectName { namespace: "".into(), name: resource.into() };
        let right = Right {
            verbs: vec![verb.into()],
            groups: vec!["".into()],
            resources: vec![resource.into()],
            names: Vec::new(),
        };
        self.tell(Fact::Role(RoleFact { name: name.clone(), rules: vec![right], ..RoleFact::default() }));
        self.tell(Fact::Binding(BindingFact {
            name: name.clone(),
            role: name,
            users: vec![USER.into()],
            created: self.now,
            changed: None,
        }));
        self.call(Event {
            group: "rbac.authorization.k8s.io",
            name: resource,
            ..doing("create clusterrolebindings", by)
        });
    }

    /// Whether the webhooks would let one call through.
    pub fn serves(&mut self, event: Event<'_>) -> bool {
        let before = self.engine.refusals().1;
        self.call(event);
        self.engine.refusals().1 == before
    }

    /// What is enforced against the worst suspect, and why not more.
    pub fn action(&self) -> (Option<Response>, Option<Withheld>) {
        self.view().suspects.first().map_or((None, None), |suspect| (suspect.action, suspect.withheld))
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

    /// Several takeover steps.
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
