//! The pods of one account. The operator watches them anyway, and listing them all would take a command far longer.

use std::collections::BTreeSet;
use std::net::IpAddr;

use nhiguard_engine::facts::PodFact;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Pods {
    /// The names of those that have not ended.
    pub running: Vec<String>,
    /// Each with its pod's creation, in microseconds.
    pub addresses: Vec<(IpAddr, i64)>,
    pub images: BTreeSet<String>,
    pub mount_token: bool,
}

impl Pods {
    pub(crate) fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

impl<'a> FromIterator<&'a PodFact> for Pods {
    fn from_iter<T: IntoIterator<Item = &'a PodFact>>(facts: T) -> Self {
        let (mut pods, mut images) = (Self::default(), BTreeSet::new());
        for pod in facts {
            pods.running.extend(pod.is_running().then(|| pod.name.to_string()));
            pods.addresses.extend(pod.addresses.iter().filter(|_| !pod.host_network).map(|&it| (it, pod.created.0)));
            pods.mount_token |= pod.workload.mounts_token;
            images.extend(&pod.workload.images);
        }
        Self { images: images.into_iter().cloned().collect(), ..pods }
    }
}
