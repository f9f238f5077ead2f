//! Which accounts could pass for all the others.
//!
//! Each account's personalised PageRank, over the graph of what it may do and whom it may become, is a distribution
//! over capabilities. A imitates B when B's capabilities are no surprise under A's distribution and A's are under
//! B's, that is when KL(A‖B) exceeds KL(B‖A). An account's score is that margin, averaged over all the others.

use std::collections::{BTreeSet, HashMap, VecDeque};

use indexmap::{IndexMap, IndexSet};
use nhiguard_engine::text::{count, list};
use nhiguard_engine::{Class, names, rounded};
use serde::Serialize;

use crate::rights::powers::Powers;
use crate::rights::rbac::Grant;
use crate::rights::takeover::{self, Reach};
use crate::{Cluster, Snapshot};

/// The chance that a walk goes on through another account.
const DAMPING: f64 = 0.85;
/// The share of each distribution that is spread evenly, so that no divergence is infinite.
const SMOOTHING: f64 = 1e-4;
const TOLERANCE: f64 = 1e-9;

/// A verb on a resource that stands for its class, and the weight of having it in one namespace.
const CAPABILITIES: [(&str, &str, &str, f64); 14] = [
    ("get", "", "secrets", 8.0),
    ("list", "", "secrets", 8.0),
    ("update", "", "secrets", 4.0),
    ("get", "", "configmaps", 1.0),
    ("update", "", "configmaps", 2.0),
    ("list", "", "pods", 1.0),
    ("create", "", "pods", 6.0),
    ("delete", "", "pods", 2.0),
    ("create", "", "pods/exec", 6.0),
    ("list", "apps", "deployments", 1.0),
    ("patch", "apps", "deployments", 6.0),
    ("update", "", "services", 2.0),
    ("create", "", "serviceaccounts/token", 8.0),
    ("create", "rbac.authorization.k8s.io", "rolebindings", 6.0),
];

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Rank {
    pub account: String,
    /// 1 is the most privileged.
    pub rank: usize,
    /// In bits.
    pub score: f64,
    /// It is part of the control plane, in kube-system, or annotated `nhiguard.io/privileged: "true"`.
    pub declared_privileged: bool,
    pub above_its_standing: bool,
    /// The binding that gives it the most.
    pub chiefly_through: Option<String>,
    /// Who else holds its credentials.
    pub shared: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Node<'a> {
    Account(&'a str),
    Accounts(Reach<'a>),
    /// What every account may do.
    Common,
    /// One of [`CAPABILITIES`] in a namespace, or with none in each.
    Capability(usize, Option<&'a str>),
}

#[derive(Default)]
struct Graph<'a> {
    nodes: IndexSet<Node<'a>>,
    /// Each node's successors, with chances that add up to one.
    edges: Vec<Vec<(usize, f64)>>,
    /// The weight of each node's own rights.
    weights: Vec<f64>,
    /// Where a walk from [`Node::Common`] ends, with equal chances side by side.
    common_ends: Vec<(usize, f64)>,
}

/// What some powers lead to, each with its weight and its grant. A right that is granted twice is one right.
type Rights<'a> = IndexMap<Node<'a>, (f64, Grant<'a>)>;

struct Scales<'a> {
    cluster: &'a Cluster,
    namespaces: BTreeSet<&'a str>,
    /// How many accounts each reach has.
    sizes: HashMap<Reach<'a>, usize>,
}

impl<'a> Scales<'a> {
    /// The rights, and the heaviest of them.
    fn weigh(&mut self, powers: &Powers<'a>, common: &Powers<'a>) -> (Rights<'a>, Option<(f64, Grant<'a>)>) {
        let held = powers.grants.iter().flat_map(|grant| {
            let breadth = grant.namespace.map_or(self.namespaces.len() as f64, |_| 1.0)
                * if grant.names().is_empty() { 1.0 } else { 0.1 };
            let covered =
                (0..).zip(CAPABILITIES).filter(|(_, (verb, group, resource, _))| grant.covers(verb, group, resource));
            covered.map(move |(which, capability)| {
                (Node::Capability(which, grant.namespace), capability.3 * breadth, *grant)
            })
        });
        let ways = takeover::ways(powers, common).into_iter().map(|way| {
            let size = *self.sizes.entry(way.reach).or_insert_with(|| way.reach.accounts(self.cluster).count());
            (Node::Accounts(way.reach), size as f64, way.grant)
        });
        let mut rights = Rights::new();
        for (node, weight, grant) in held.chain(ways).filter(|&(_, weight, _)| weight > 0.0) {
            let known = rights.entry(node).or_insert((weight, grant));
            *known = if weight >= known.0 { (weight, grant) } else { *known };
        }
        let heaviest = rights.values().copied().max_by(|a, b| a.0.total_cmp(&b.0));
        (rights, heaviest)
    }
}

impl<'a> Graph<'a> {
    /// The accounts are its first nodes. Also returns the chief binding of each.
    fn of(cluster: &'a Cluster) -> (Self, Vec<Option<String>>) {
        let namespaces: BTreeSet<_> = cluster
            .accounts
            .keys()
            .filter_map(|user| names::service_account(user))
            .map(|(namespace, _)| namespace)
            .collect();
        let (mut graph, mut chief) = (
            Self { nodes: cluster.accounts.keys().map(|user| Node::Account(user)).collect(), ..Self::default() },
            Vec::new(),
        );
        let (mut scales, common) =
            (Scales { cluster, namespaces, sizes: HashMap::new() }, Powers::common(&cluster.rbac, true));
        let (shared, chief_shared) = scales.weigh(&common, &Powers::default());
        let all_shared: f64 = shared.values().map(|(weight, _)| weight).sum();
        while let Some(&node) = graph.nodes.get_index(graph.edges.len()) {
            let next: Vec<(Node<'a>, f64)> = match node {
                Node::Capability(_, Some(_)) => Vec::new(),
                Node::Capability(which, None) => {
                    scales.namespaces.iter().map(|&namespace| (Node::Capability(which, Some(namespace)), 1.0)).collect()
                }
                Node::Accounts(reach) => reach.accounts(cluster).map(|user| (Node::Account(user), 1.0)).collect(),
                Node::Common => shared.iter().map(|(&node, &(weight, _))| (node, weight)).collect(),
                Node::Account(user) => {
                    let (own, chief_own) = scales.weigh(&Powers::own(&cluster.rbac, user, &common), &common);
                    let heaviest = chief_shared.into_iter().chain(chief_own).max_by(|a, b| a.0.total_cmp(&b.0));
                    chief.push(heaviest.map(|(_, grant)| grant.source()));
                    let beyond = own.iter().map(|(node, own)| (*node, own.0 - shared.get(node).map_or(0.0, |it| it.0)));
                    beyond.chain([(Node::Common, all_shared)]).filter(|&(_, weight)| weight > 0.0).collect()
                }
            };
            let mut edges: Vec<_> =
                next.into_iter().map(|(node, weight)| (graph.nodes.insert_full(node).0, weight)).collect();
            edges.sort_by_key(|&(to, _)| to);
            let total: f64 = edges.iter().map(|(_, weight)| weight).sum();
            graph.weights.push(total);
            graph.edges.push(edges.into_iter().map(|(to, weight)| (to, weight / total)).collect());
        }
        if let Some(common) = graph.nodes.get_index_of(&Node::Common) {
            let [mut waiting, mut landed] = [(); 2].map(|()| vec![0.0; graph.nodes.len()]);
            let (ends, returned) = graph.push(common, &mut waiting, &mut landed);
            // What comes back goes the same way again, and again.
            graph.common_ends = ends.into_iter().map(|end| (end, landed[end] / (1.0 - returned))).collect();
            graph.common_ends.sort_by(|a, b| a.1.total_cmp(&b.1));
        }
        (graph, chief)
    }

    /// The personalised PageRank of the capabilities.
    fn walk(&self, source: usize, waiting: &mut [f64], landed: &mut [f64]) -> Vec<(usize, f64)> {
        let (own, common) = self.push(source, waiting, landed);
        let shared = self.common_ends.iter().filter(|_| common > 0.0);
        let mut ends: Vec<_> =
            shared.map(|&(end, chance)| (end, common * chance + std::mem::take(&mut landed[end]))).collect();
        ends.extend(own.into_iter().map(|end| (end, std::mem::take(&mut landed[end]))).filter(|&(_, mass)| mass > 0.0));
        let total: f64 = ends.iter().map(|(_, mass)| mass).sum();
        ends.iter_mut().for_each(|(_, mass)| *mass /= total);
        ends
    }

    /// Pushes a walk's mass forward from `source`. Returns where it has landed, and how much reached [`Node::Common`].
    fn push(&self, source: usize, waiting: &mut [f64], landed: &mut [f64]) -> (Vec<usize>, f64) {
        let (mut queue, mut ends, mut common) = (VecDeque::from([source]), Vec::new(), 0.0);
        waiting[source] = 1.0;
        while let Some(node) = queue.pop_front() {
            let mass = std::mem::take(&mut waiting[node])
                * if matches!(self.nodes[node], Node::Accounts(_)) { DAMPING } else { 1.0 };
            for &(to, chance) in
                self.edges[node].iter().take_while(|_| mass > 1e-4 || mass / self.edges[node].len() as f64 > 1e-7)
            {
                if matches!(self.nodes[to], Node::Common) {
                    common += mass * chance;
                    continue;
                }
                let is_end = matches!(self.nodes[to], Node::Capability(_, Some(_)));
                let store = if is_end { &mut landed[to] } else { &mut waiting[to] };
                match (*store == 0.0, is_end) {
                    _ if mass * chance < TOLERANCE => continue,
                    (true, true) => ends.push(to),
                    (true, false) => queue.push_back(to),
                    _ => {}
                }
                *store += mass * chance;
            }
        }
        (ends, common)
    }
}

/// Each account's margin of imitation. The mean over all pairs falls apart into sums over single accounts, so the
/// cost is linear.
fn scores(graph: &Graph<'_>, accounts: usize) -> Vec<f64> {
    let size = graph.nodes.len();
    let (mut waiting, mut landed) = (vec![0.0; size], vec![0.0; size]);
    // Accounts with the same rights have the same walk.
    let mut classes = IndexMap::<Vec<(usize, u64)>, Vec<usize>>::new();
    (0..accounts).for_each(|account| {
        classes
            .entry(graph.edges[account].iter().map(|&(to, chance)| (to, chance.to_bits())).collect())
            .or_default()
            .push(account)
    });
    let floor = SMOOTHING / size as f64;
    // The logarithm of a smoothed chance, above that of the floor. Most chances equal the one before.
    let last = std::cell::Cell::new((0.0, 0.0));
    let lift = |chance: f64| {
        if last.get().0 != chance {
            last.set((chance, (chance / floor).ln_1p() / std::f64::consts::LN_2));
        }
        last.get().1
    };
    let (mut mean_chance, mut mean_lift, mut mean_self) = (vec![0.0; size], vec![0.0; size], 0.0);
    // Walked twice, since keeping every walk could take gigabytes.
    for members in classes.values() {
        let share = members.len() as f64 / accounts as f64;
        for (end, chance) in graph.walk(members[0], &mut waiting, &mut landed) {
            mean_chance[end] += share * chance;
            mean_lift[end] += share * lift(chance);
            mean_self += share * chance * lift(chance);
        }
    }
    let mut scores = vec![0.0; accounts];
    for members in classes.values() {
        let walk = graph.walk(members[0], &mut waiting, &mut landed);
        let from_others: f64 = walk.iter().map(|&(end, chance)| chance * (lift(chance) - mean_lift[end])).sum();
        let to_others = mean_self - walk.iter().map(|&(end, chance)| mean_chance[end] * lift(chance)).sum::<f64>();
        members.iter().for_each(|&account| scores[account] = from_others - to_others);
    }
    inherit(graph, &mut scores);
    scores
}

/// Raises each account to the score of the strongest that it can become.
fn inherit(graph: &Graph<'_>, scores: &mut [f64]) {
    let mut leading_to = vec![Vec::new(); graph.nodes.len()];
    for (from, edges) in graph.edges.iter().enumerate() {
        let accounts = edges.iter().filter(|&&(to, _)| !matches!(graph.nodes[to], Node::Capability(..)));
        accounts.for_each(|&(to, _)| leading_to[to].push(from));
    }
    let mut strongest: Vec<_> = scores.iter().copied().enumerate().collect();
    strongest.sort_by(|a, b| b.1.total_cmp(&a.1));
    let mut raised = vec![false; graph.nodes.len()];
    for (account, score) in strongest {
        let mut waiting = vec![account];
        while let Some(node) = waiting.pop() {
            if !std::mem::replace(&mut raised[node], true) {
                scores.get_mut(node).into_iter().for_each(|own| *own = score);
                waiting.extend(&leading_to[node]);
            }
        }
    }
}

pub fn rank(snapshot: &Snapshot, cluster: &Cluster) -> Vec<Rank> {
    let (graph, chief) = Graph::of(cluster);
    let scores = scores(&graph, cluster.accounts.len());
    let residents = cluster.addresses();
    let people: HashMap<_, _> = (snapshot.accounts.iter().filter(|(_, account)| account.class == Class::Human))
        .flat_map(|(person, account)| {
            account.activity.clients.iter().filter_map(move |&(address, _)| Some((address?, person)))
        })
        .collect();
    let row = |(((user, holdings), score), chiefly_through): (((&String, &crate::cluster::Holdings), f64), _)| {
        let account = snapshot.accounts.get(user);
        let workloads: Vec<_> = holdings
            .pods
            .running
            .iter()
            .map(|pod| names::stem(pod).trim_end_matches(|c: char| c.is_ascii_digit()).trim_end_matches('-'))
            .collect::<BTreeSet<_>>()
            .into_iter()
            .collect();
        let addresses = account
            .iter()
            .flat_map(|account| &account.activity.clients)
            .filter_map(|&(address, _)| address)
            .collect::<BTreeSet<_>>();
        let elsewhere =
            addresses.into_iter().filter_map(|address| match (residents.get(&address), people.get(&address)) {
                (Some(other), _) => (*other != user).then(|| format!("used from a pod of {}", names::short(other))),
                (None, person) => person.map(|person| format!("used from the same address as {person}")),
            });
        let mounted = (workloads.len() > 1).then(|| {
            format!(
                "mounted by {}: {}",
                count(workloads.len() as u64, "workload"),
                list(&workloads[..workloads.len().min(3)], workloads.len())
            )
        });
        Rank {
            account: user.clone(),
            rank: 0,
            score: rounded(score),
            declared_privileged: holdings.declared_privileged
                || account.is_some_and(|account| account.protected)
                || user.starts_with(&names::username("kube-system", "")),
            above_its_standing: false,
            chiefly_through,
            shared: mounted.into_iter().chain(elsewhere).collect(),
        }
    };
    let mut ranks: Vec<_> = cluster.accounts.iter().zip(scores).zip(chief).map(row).zip(&graph.weights).collect();
    // Among equals, the one that needs nobody else's rights comes first.
    ranks.sort_by(|a, b| b.0.score.total_cmp(&a.0.score).then(b.1.total_cmp(a.1)));
    let mut ranks: Vec<_> = ranks.into_iter().map(|(rank, _)| rank).collect();
    let able: Vec<_> = ranks.iter().filter(|rank| rank.chiefly_through.is_some()).map(|rank| rank.score).collect();
    // Over halfway from the typical account to the strongest.
    let far = able.first().map_or(f64::MAX, |top| (able[able.len() / 2] + 1.0).max((top + able[able.len() / 2]) / 2.0));
    for (index, rank) in ranks.iter_mut().enumerate() {
        (rank.rank, rank.above_its_standing) = (index + 1, !rank.declared_privileged && rank.score >= far);
    }
    ranks
}
