//! Simulated requests, as events for the engine and as the lines that an API server would write.

use std::fs;
use std::io::{self, Write};
use std::net::{IpAddr, Ipv4Addr};
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;

use nhiguard_audit::objects::Objects;
use nhiguard_engine::time::{SECOND, Span};
use nhiguard_engine::{Engine, Event, Finding, Policy, Signals, Time, hash, names};
use nhiguard_models::Seeded;
use rand::{RngExt, SeedableRng};
use rand_distr::Exp1;
use serde_json::{Value, json};

/// A Monday, at midnight UTC.
pub const START: Time = Time(1_767_571_200 * SECOND);
const NODES: u32 = 40;

#[derive(Clone, Debug)]
pub struct Pod {
    pub user: String,
    pub namespace: String,
    pub name: String,
    pub uid: String,
    pub credential_id: String,
    pub node: String,
    pub node_address: IpAddr,
    /// Where its calls come from, and with what.
    pub address: IpAddr,
    pub agent: String,
}

#[derive(Clone, Debug)]
pub struct Call {
    pub time: Time,
    pub pod: Rc<Pod>,
    pub verb: &'static str,
    /// `resource[.group][/subresource]`.
    pub target: &'static str,
    pub namespace: Rc<str>,
    pub name: Rc<str>,
    pub code: u16,
}

impl Call {
    pub fn event(&self) -> Event<'_> {
        let (kind, subresource) = self.target.split_once('/').unwrap_or((self.target, ""));
        let (resource, group) = kind.split_once('.').unwrap_or((kind, ""));
        let pod = &*self.pod;
        let long = self.verb == "watch" || subresource == "exec";
        Event {
            time: self.time,
            address: Some(pod.address),
            code: self.code,
            signals: if long { Signals::OPENED } else { Signals::empty() },
            user: &pod.user,
            agent: &pod.agent,
            verb: self.verb,
            group,
            resource,
            subresource,
            namespace: &self.namespace,
            name: &self.name,
            credential_id: &pod.credential_id,
            pod_name: &pod.name,
            pod_uid: &pod.uid,
            node: &pod.node,
            ..Event::default()
        }
    }

    /// This call at `time`, and at once again with its token from elsewhere.
    pub fn stolen(&self, time: Time) -> [Self; 2] {
        let thief =
            Rc::new(Pod { address: [192, 168, 66, 6].into(), agent: "curl/8.5.0".to_owned(), ..(*self.pod).clone() });
        [(0, &self.pod), (1, &thief)].map(|(step, pod)| Self { time: time + step, pod: pod.clone(), ..self.clone() })
    }

    /// Every text here is one of ours and needs no escaping.
    pub fn write(&self, out: &mut impl Write) -> io::Result<()> {
        let Event {
            user,
            agent,
            verb,
            group,
            resource,
            subresource,
            namespace,
            name,
            credential_id,
            pod_name,
            pod_uid,
            node,
            code,
            ..
        } = self.event();
        let optional = |prefix: &str, value: &str, suffix: &str| {
            if value.is_empty() { String::new() } else { format!("{prefix}{value}{suffix}") }
        };
        let root = if group.is_empty() { "/api/v1".to_owned() } else { format!("/apis/{group}/v1") };
        let uri = format!(
            "{root}{}/{resource}{}{}",
            optional("/namespaces/", namespace, ""),
            optional("/", name, ""),
            optional("/", subresource, "")
        );
        let fields = [("namespace", namespace), ("name", name), ("apiGroup", group), ("subresource", subresource)];
        let object: String =
            fields.iter().map(|(key, value)| optional(&format!(",\"{key}\":\""), value, "\"")).collect();
        let (id, time, own) = (
            uuid(hash::key(self.time.0 as u64, pod_uid)),
            format!("{:.6}", self.time.timestamp()),
            &self.pod.namespace,
        );
        let stage = if self.event().signals.is_empty() { "ResponseComplete" } else { "ResponseStarted" };
        let (account_uid, node_uid, address) = (uuid(hash::key(0, user)), uuid(hash::key(0, node)), self.pod.address);
        let (decision, account) = (if code == 403 { "forbid" } else { "allow" }, names::short(user));
        writeln!(
            out,
            concat!(
                r#"{{"kind":"Event","apiVersion":"audit.k8s.io/v1","level":"Metadata","auditID":"{}","stage":"{}","requestURI":"{}","verb":"{}","#,
                r#""user":{{"username":"{}","uid":"{}","groups":["system:serviceaccounts","system:serviceaccounts:{}","system:authenticated"],"#,
                r#""extra":{{"{k}/credential-id":["{}"],"{k}/node-name":["{}"],"{k}/node-uid":["{}"],"{k}/pod-name":["{}"],"{k}/pod-uid":["{}"]}}}},"#,
                r#""sourceIPs":["{}"],"userAgent":"{}","objectRef":{{"resource":"{}"{},"apiVersion":"v1"}},"responseStatus":{{"metadata":{{}},"code":{}}},"#,
                r#""requestReceivedTimestamp":"{time}","stageTimestamp":"{time}","annotations":{{"authorization.k8s.io/decision":"{}","#,
                r#""authorization.k8s.io/reason":"RBAC: allowed by RoleBinding \"{account}\" of Role \"{account}\" to ServiceAccount \"{account}\""}}}}"#,
            ),
            id,
            stage,
            uri,
            verb,
            user,
            account_uid,
            own,
            credential_id,
            node,
            node_uid,
            pod_name,
            pod_uid,
            address,
            agent,
            resource,
            object,
            code,
            decision,
            k = "authentication.kubernetes.io",
            time = time,
            account = account,
        )
    }
}

/// Adds calls to a log file, in whole lines as an API server does.
pub fn append(log: &Path, calls: impl IntoIterator<Item = Call>) -> io::Result<()> {
    let (mut file, mut line) =
        (io::BufWriter::new(fs::File::options().create(true).append(true).open(log)?), Vec::new());
    for call in calls {
        line.clear();
        call.write(&mut line).and_then(|()| file.write_all(&line))?;
    }
    file.flush()
}

pub(crate) fn uuid(bits: u64) -> String {
    let more = hash::key(bits, "");
    format!(
        "{:08x}-{:04x}-4{:03x}-a{:03x}-{:012x}",
        bits >> 32,
        bits >> 16 & 0xffff,
        bits & 0xfff,
        more >> 52,
        more & 0xffff_ffff_ffff
    )
}

/// A cluster's objects and its requests.
pub struct Log {
    pub rng: Seeded,
    pub calls: Vec<Call>,
    objects: Vec<Value>,
    pods: u32,
}

impl Log {
    pub fn new(seed: u64) -> Self {
        let node = |n| json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": format!("node-{n}")}, "status": {"addresses": [{"type": "InternalIP", "address": node_address(n)}]}});
        Self { rng: Seeded::seed_from_u64(seed), calls: Vec::new(), objects: (0..NODES).map(node).collect(), pods: 0 }
    }

    pub fn account(&mut self, namespace: &str, name: &str, lifecycle: &str) {
        let uid = uuid(hash::key(0, names::username(namespace, name)));
        let annotations =
            json!({"nhiguard.io/lifecycle": lifecycle, "nhiguard.io/owners": format!("team-{namespace}")});
        self.objects.push(json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"namespace": namespace, "name": name, "uid": uid, "annotations": annotations}}));
    }

    /// Gives an account `verbs` on `resources` of the core group, in one namespace or in all.
    pub fn grant(&mut self, user: &str, place: Option<&str>, verbs: &[&str], resources: &[&str]) {
        self.bind(user, place, &[json!({"apiGroups": [""], "verbs": verbs, "resources": resources})]);
    }

    /// Gives a pod's account each `"verb target"` in its own namespace.
    pub fn permit<'a>(&mut self, pod: &Pod, calls: impl Iterator<Item = &'a str>) {
        let rule = |(verb, kind): (&str, &str)| {
            let (resource, group) = kind.split_once('.').unwrap_or((kind, ""));
            json!({"apiGroups": [group], "verbs": [verb], "resources": [resource]})
        };
        let rules: Vec<_> = calls.filter_map(|call| call.split_once(' ')).map(rule).collect();
        self.bind(&pod.user, Some(&pod.namespace), &rules);
    }

    fn bind(&mut self, user: &str, place: Option<&str>, rules: &[Value]) {
        let (namespace, name) = names::service_account(user).unwrap_or_default();
        let (kind, role) =
            (if place.is_some() { "Role" } else { "ClusterRole" }, format!("{name}-{}", self.objects.len()));
        let (version, metadata) = ("rbac.authorization.k8s.io/v1", json!({"name": role, "namespace": place}));
        self.objects.extend([
            json!({"apiVersion": version, "kind": kind, "metadata": metadata, "rules": rules}),
            json!({
                "apiVersion": version, "kind": format!("{kind}Binding"), "metadata": metadata,
                "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": kind, "name": role},
                "subjects": [{"kind": "ServiceAccount", "namespace": namespace, "name": name}],
            }),
        ]);
    }

    /// A wait with this mean, as between independent events.
    pub fn wait(&mut self, mean: Span) -> Span {
        (mean as f64 * self.rng.sample::<f64, _>(Exp1)) as Span
    }

    /// A random part of a name, in the letters that Kubernetes uses.
    pub fn suffix(&mut self, length: usize) -> String {
        (0..length).map(|_| char::from(b"bcdfghjklmnpqrstvwxz2456789"[self.rng.random_range(0..27)])).collect()
    }

    /// A new pod of an account. Pods of one `release` share a template, an image and a user agent.
    pub fn pod(&mut self, namespace: &str, account: &str, release: u32, created: Time) -> Rc<Pod> {
        self.pods += 1;
        let template: String = format!("{:010}", hash::key(release.into(), account) % 10_000_000_000)
            .bytes()
            .map(|digit| char::from(b"bcdf456789"[usize::from(digit - b'0')]))
            .collect();
        let node = self.rng.random_range(0..NODES);
        let pod = Pod {
            user: names::username(namespace, account),
            namespace: namespace.to_owned(),
            name: format!("{account}-{template}-{}", self.suffix(5)),
            uid: uuid(self.rng.random()),
            credential_id: format!("JTI={}", uuid(self.rng.random())),
            node: format!("node-{node}"),
            node_address: node_address(node),
            address: Ipv4Addr::from_bits(0x0a40_0000 + self.pods).into(),
            agent: format!("{account}/v1.{release}.0 (linux/amd64) kubernetes/$Format"),
        };
        let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": format!("{account}-{template}"), "uid": uuid(hash::key(0, &template)), "controller": true});
        self.objects.push(json!({
            "apiVersion": "v1", "kind": "Pod",
            "metadata": {"namespace": namespace, "name": pod.name, "uid": pod.uid, "creationTimestamp": created.to_string(), "ownerReferences": [owner]},
            "spec": {"serviceAccountName": account, "nodeName": pod.node, "containers": [{"name": "main", "image": format!("{account}:1.{release}")}]},
            "status": {"phase": "Running", "podIP": pod.address, "hostIP": pod.node_address},
        }));
        Rc::new(pod)
    }

    /// Adds `"verb target"`.
    pub fn call(
        &mut self,
        time: Time,
        pod: &Rc<Pod>,
        what: &'static str,
        namespace: impl Into<Rc<str>>,
        name: impl Into<Rc<str>>,
    ) -> &mut Call {
        let (verb, target) = what.split_once(' ').unwrap_or((what, ""));
        self.calls.push_mut(Call {
            time,
            pod: pod.clone(),
            verb,
            target,
            namespace: namespace.into(),
            name: name.into(),
            code: 200,
        })
    }

    pub fn sort(&mut self) {
        self.calls.sort_by_key(|call| call.time);
    }

    pub fn write_calls(&self, out: &mut impl Write) -> io::Result<()> {
        self.calls.iter().try_for_each(|call| call.write(out))
    }

    /// As `kubectl get -o json` would print them.
    pub fn objects(&self) -> String {
        format!(r#"{{"apiVersion":"v1","kind":"List","items":{}}}"#, json!(self.objects))
    }

    pub fn save(&self, log: &Path, objects: &Path) -> io::Result<()> {
        let mut file = io::BufWriter::new(fs::File::create(log)?);
        self.write_calls(&mut file).and_then(|()| file.flush())?;
        fs::write(objects, self.objects())
    }

    /// An engine with the default configuration that knows the objects, and has seen no call.
    pub fn engine(&self) -> Result<Engine, String> {
        self.engine_with(Policy::default())
    }

    pub fn engine_with(&self, policy: Policy) -> Result<Engine, String> {
        let (mut engine, mut objects) = (Engine::new(Arc::new(policy)), Objects::default());
        objects.add_text(&self.objects())?;
        objects.teach(&mut engine);
        Ok(engine)
    }

    pub fn score(&self) -> Result<(Engine, Vec<Finding>), String> {
        self.score_with(Policy::default())
    }

    pub fn score_with(&self, policy: Policy) -> Result<(Engine, Vec<Finding>), String> {
        let mut engine = self.engine_with(policy)?;
        self.calls.iter().for_each(|call| _ = engine.observe(&call.event()));
        let mut findings = engine.take_findings();
        nhiguard_engine::settle(&mut findings);
        Ok((engine, findings))
    }
}

fn node_address(node: u32) -> IpAddr {
    Ipv4Addr::from_bits(0x0a00_000a + node).into()
}
