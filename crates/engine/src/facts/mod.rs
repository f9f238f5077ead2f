//! What the cluster says of its objects. A fact that is missing or stale is never evidence.

mod rights;

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;

use compact_str::CompactString;
use foldhash::HashMap;
use ipnet::IpNet;
use smallvec::SmallVec;

pub use self::rights::{BindingFact, ObjectName, Right, RoleFact};
pub(crate) use self::rights::{Grant, Rights};
use crate::vocabulary::hash::{self, Map};
use crate::vocabulary::time::{SECOND, Time};

#[derive(Clone, Debug, PartialEq)]
pub enum Fact {
    Pod(PodFact),
    Node(NodeFact),
    Account { user: String, account: AccountFact },
    Namespace(NamespaceFact),
    Role(RoleFact),
    Binding(BindingFact),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct PodFact {
    /// The [`key`](hash::key) of its UID.
    pub key: u64,
    pub name: CompactString,
    pub workload: Arc<Workload>,
    pub addresses: SmallVec<[IpAddr; 1]>,
    pub host_addresses: SmallVec<[IpAddr; 1]>,
    pub host_network: bool,
    /// A ReplicaSet or a DaemonSet would replace it.
    pub replaceable: bool,
    /// A key for what it runs: images, commands and environment.
    pub template: u64,
    pub created: Time,
    /// When a container of it last started.
    pub started: Option<Time>,
    /// When its address is known to have been this one. None for a file, which is taken at its word.
    pub current_at: Option<Time>,
    /// When its last container ended for good.
    pub finished: Option<Time>,
    /// When it was deleted, or was due to be.
    pub deleted: Option<Time>,
}

/// What replicas have in common, and so is kept once.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Workload {
    /// The username of its service account.
    pub user: String,
    pub images: Vec<String>,
    pub mounts_token: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct NodeFact {
    pub name: CompactString,
    pub addresses: Vec<IpAddr>,
    pub pod_ranges: Vec<IpNet>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct AccountFact {
    pub labels: BTreeMap<String, String>,
    /// Only those that nhiguard reads as settings.
    pub annotations: BTreeMap<String, String>,
    pub created: Option<Time>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct NamespaceFact {
    pub name: CompactString,
    pub labels: BTreeMap<String, String>,
    pub created: Option<Time>,
}

impl PodFact {
    pub fn user(&self) -> &str {
        &self.workload.user
    }

    pub fn is_running(&self) -> bool {
        self.finished.or(self.deleted).is_none()
    }

    /// Its latest start up to `time`.
    pub(crate) fn start_before(&self, time: Time) -> Time {
        self.started.filter(|&started| started <= time).map_or(self.created, |started| started.max(self.created))
    }

    /// Whether the cluster says that it was somewhere else than `address` at `time`.
    pub(crate) fn contradicts(&self, address: IpAddr, time: Time) -> bool {
        // A later start may have brought another address.
        let may_have_moved = self.started.is_some_and(|started| started > time);
        !(self.host_network || self.addresses.is_empty() || self.addresses.contains(&address) || may_have_moved)
    }

    fn held_its_address_at(&self, time: Time) -> bool {
        // Kubernetes rounds these times down to the second.
        self.created <= time && self.finished.or(self.deleted).is_none_or(|end| time <= end + 2 * SECOND)
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Facts {
    /// Dense, since a hash table would keep nearly twice the room for them.
    pods: Map<u64, PodFact>,
    /// Addresses are reused, so one may have had several pods.
    pods_at: HashMap<IpAddr, SmallVec<[u64; 2]>>,
    /// By the key of their account.
    pods_of: HashMap<u64, SmallVec<[u64; 2]>>,
    nodes_at: HashMap<IpAddr, CompactString>,
    /// The addresses of each node.
    pub nodes: HashMap<CompactString, Vec<IpAddr>>,
    pub accounts: HashMap<String, AccountFact>,
    pub namespaces: HashMap<CompactString, NamespaceFact>,
    pub rights: Rights,
}

impl Facts {
    pub fn add_pod(&mut self, mut pod: PodFact) {
        let key = pod.key;
        if let Some(replica) = self.pods_of(pod.user()).rev().take(4).find(|other| other.workload == pod.workload) {
            pod.workload = replica.workload.clone();
        }
        match self.pods.get(&key) {
            Some(_) => self.free_addresses(key),
            None => self.pods_of.entry(hash::key(0, pod.user())).or_default().push(key),
        }
        for &address in pod.addresses.iter().filter(|_| !pod.host_network) {
            self.pods_at.entry(address).or_default().push(key);
        }
        self.pods.insert(key, pod);
    }

    pub fn remove_pod(&mut self, key: u64) {
        self.free_addresses(key);
        if let Some(pod) = self.pods.swap_remove(&key) {
            unlist(&mut self.pods_of, hash::key(0, pod.user()), key);
        }
    }

    fn free_addresses(&mut self, key: u64) {
        for &address in self.pods.get(&key).into_iter().flat_map(|pod| &pod.addresses) {
            unlist(&mut self.pods_at, address, key);
        }
    }

    pub fn add_node(&mut self, node: &NodeFact) {
        self.remove_node(&node.name);
        // A node's bridge or tunnel takes one of the first two addresses of its pod range.
        let gateways = node.pod_ranges.iter().flat_map(|range| range.hosts().take(1).chain([range.network()]));
        let addresses: Vec<_> = gateways.chain(node.addresses.iter().copied()).collect();
        self.nodes_at.extend(addresses.iter().map(|&address| (address, node.name.clone())));
        self.nodes.insert(node.name.clone(), addresses);
    }

    pub fn remove_node(&mut self, name: &str) {
        for address in self.nodes.remove(name).into_iter().flatten() {
            if self.node_at(address) == Some(name) {
                self.nodes_at.remove(&address);
            }
        }
    }

    pub fn pod(&self, uid: &str) -> Option<&PodFact> {
        self.pod_by_key(hash::key(0, uid))
    }

    /// It holds until a pod is removed.
    pub fn pod_index(&self, uid: &str) -> Option<usize> {
        Some(uid).filter(|uid| !uid.is_empty()).and_then(|uid| self.pods.get_index_of(&hash::key(0, uid)))
    }

    pub fn pod_at_index(&self, index: usize) -> &PodFact {
        &self.pods[index]
    }

    pub fn pod_by_key(&self, key: u64) -> Option<&PodFact> {
        self.pods.get(&key)
    }

    pub fn pods_of<'a>(&'a self, user: &str) -> impl DoubleEndedIterator<Item = &'a PodFact> + use<'a> {
        self.pods_of.get(&hash::key(0, user)).into_iter().flatten().filter_map(|key| self.pods.get(key))
    }

    /// The pods that held `address` at `time`: one, but for the moment of a handover.
    pub fn pods_at(&self, address: IpAddr, time: Time) -> impl Iterator<Item = &PodFact> {
        let holders = self.pods_at.get(&address).into_iter().flatten();
        holders.filter_map(|key| self.pods.get(key)).filter(move |pod| pod.held_its_address_at(time))
    }

    pub fn node_at(&self, address: IpAddr) -> Option<&str> {
        self.nodes_at.get(&address).map(CompactString::as_str)
    }
}

fn unlist<K: Eq + std::hash::Hash>(index: &mut HashMap<K, SmallVec<[u64; 2]>>, under: K, pod: u64) {
    if let Some(pods) = index.get_mut(&under) {
        pods.retain(|listed| *listed != pod);
        if pods.is_empty() {
            index.remove(&under);
        }
    }
}
