//! What the responder has done, in a ConfigMap, so that limits and clean-up survive a change of responder.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::Api;
use kube::api::PostParams;
use nhiguard_config::Rates;
use nhiguard_engine::time::DAY;
use nhiguard_engine::{Kind, Time};
use nhiguard_runtime::objects::{self, RESPONDER};
use serde::{Deserialize, Serialize};

const KEY: &str = "ledger.json";
/// Keeps the ConfigMap far below its limit of 1 MiB. Older marks stay on their objects.
const MAX_MARKS: usize = 1000;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Entries {
    pub revocations: Vec<Revocation>,
    /// The objects that carry our annotations, by finding.
    pub marks: BTreeMap<String, Mark>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Revocation {
    pub finding: String,
    pub time: Time,
    /// Namespace and name of what owns the pod, or of the Secret.
    pub workload: String,
    pub kind: Kind,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Mark {
    pub user: String,
    pub pod: Option<String>,
    #[serde(default)]
    pub isolated: bool,
}

impl Entries {
    pub fn has(&self, finding: &str) -> bool {
        self.revocations.iter().any(|earlier| earlier.finding == finding)
    }

    /// If the replacement does the same, evicting it too would only make a crash loop.
    pub fn has_evicted(&self, workload: &str, kind: Kind, now: Time) -> bool {
        self.revocations
            .iter()
            .any(|earlier| earlier.workload == workload && earlier.kind == kind && now - earlier.time < DAY)
    }

    pub fn is_at_limit(&self, rates: &Rates, now: Time) -> bool {
        self.revocations.iter().filter(|earlier| now - earlier.time < rates.revocation_window).count()
            >= rates.revocations
    }

    pub fn revoke(&mut self, revocation: Revocation, rates: &Rates) {
        self.revocations.retain(|earlier| revocation.time - earlier.time < DAY.max(rates.revocation_window));
        self.revocations.push(revocation);
    }

    pub fn mark(&mut self, finding: &str, mark: Mark) {
        if self.marks.len() < MAX_MARKS || mark.isolated || self.marks.contains_key(finding) {
            self.marks.insert(finding.to_owned(), mark);
        }
    }
}

/// A ConfigMap as it was read. Writing it fails if anyone else has written since, which fences off a former responder.
pub(super) struct Fenced {
    maps: Api<ConfigMap>,
    pub map: ConfigMap,
}

impl Fenced {
    pub async fn read(maps: &Api<ConfigMap>, name: &str) -> kube::Result<Self> {
        let map = maps
            .get_opt(name)
            .await?
            .unwrap_or_else(|| ConfigMap { metadata: objects::metadata(name), ..ConfigMap::default() });
        Ok(Self { maps: maps.clone(), map })
    }

    pub async fn write(&mut self) -> kube::Result<()> {
        let params = PostParams::default();
        self.map = match (&self.map.metadata.name, &self.map.metadata.resource_version) {
            (Some(name), Some(_)) => self.maps.replace(name, &params, &self.map).await?,
            _ => self.maps.create(&params, &self.map).await?,
        };
        Ok(())
    }
}

pub(super) struct Ledger {
    stored: Fenced,
    pub entries: Entries,
}

impl Ledger {
    pub async fn read(maps: &Api<ConfigMap>) -> kube::Result<Self> {
        let stored = Fenced::read(maps, RESPONDER).await?;
        let json = stored.map.data.as_ref().and_then(|data| data.get(KEY)).map_or("{}", String::as_str);
        Ok(Self { entries: serde_json::from_str(json).map_err(kube::Error::SerdeError)?, stored })
    }

    pub async fn change(&mut self, change: impl FnOnce(&mut Entries)) -> kube::Result<()> {
        let mut entries = self.entries.clone();
        change(&mut entries);
        if entries != self.entries {
            self.stored.map.data =
                Some([(KEY.to_owned(), serde_json::to_string(&entries).map_err(kube::Error::SerdeError)?)].into());
            self.stored.write().await?;
            self.entries = entries;
        }
        Ok(())
    }
}
