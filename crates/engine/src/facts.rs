//! What the cluster says of its pods, nodes and accounts. A fact that is missing is never evidence.

use std::collections::BTreeMap;
use std::net::IpAddr;

use compact_str::CompactString;
use foldhash::HashMap;
use ipnet::IpNet;
use smallvec::SmallVec;

use crate::hash::{self, Map};
use crate::time::{SECOND, Time};

#[derive(Clone, Debug, PartialEq)]
pub enum Fact {
    Pod(PodFact),
    Node(NodeFact),
    Account { user: String, account: AccountFact },
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct PodFact {
    /// The [`key`](hash::key) of its UID.
    pub key: u64,
    pub name: CompactString,
    /// The username of its service account.
    pub user: CompactString,
    pub addresses: SmallVec<[IpAddr; 1]>,
    pub host_addresses: SmallVec<[IpAddr; 1]>,
    pub host_network: bool,
    /// A key for the images that it runs.
    pub images: u64,
    pub created: Time,
    /// When its last container ended for good.
    pub finished: Option<Time>,
    /// When it was deleted, or was due to be.
    pub deleted: Option<Time>,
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
    /// Only those under `nhiguard.io/`.
    pub annotations: BTreeMap<String, String>,
}

impl PodFact {
    fn held_its_address_at(&self, time: Time) -> bool {
        // Kubernetes rounds these times down to the second.
        self.created <= time && self.finished.or(self.deleted).is_none_or(|end| time <= end + 2 * SECOND)
    }
}

#[derive(Debug, Default)]
pub(crate) struct Facts {
    /// Dense, since a hash table would keep nearly twice the room for them.
    pods: Map<u64, PodFact>,
    /// Addresses are reused, so one may have had several pods.
    pods_at: HashMap<IpAddr, SmallVec<[u64; 2]>>,
    nodes_at: HashMap<IpAddr, CompactString>,
}

impl Facts {
    pub fn add_pod(&mut self, pod: PodFact) {
        let key = pod.key;
        self.remove_pod(key);
        for &address in pod.addresses.iter().filter(|_| !pod.host_network) {
            self.pods_at.entry(address).or_default().push(key);
        }
        self.pods.insert(key, pod);
    }

    pub fn remove_pod(&mut self, key: u64) {
        for address in self.pods.swap_remove(&key).into_iter().flat_map(|pod| pod.addresses) {
            if let Some(holders) = self.pods_at.get_mut(&address) {
                holders.retain(|holder| *holder != key);
                if holders.is_empty() {
                    self.pods_at.remove(&address);
                }
            }
        }
    }

    pub fn add_node(&mut self, node: &NodeFact) {
        self.remove_node(&node.name);
        // A node's bridge or tunnel takes one of the first two addresses of its pod range.
        let gateways = node.pod_ranges.iter().flat_map(|range| range.hosts().take(1).chain([range.network()]));
        self.nodes_at
            .extend(gateways.chain(node.addresses.iter().copied()).map(|address| (address, node.name.clone())));
    }

    pub fn remove_node(&mut self, name: &str) {
        self.nodes_at.retain(|_, node| node != name);
    }

    pub fn pod(&self, uid: &str) -> Option<&PodFact> {
        self.pods.get(&hash::key(0, uid))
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
