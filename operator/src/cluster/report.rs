//! Says how the intake of events is going: in each profile's conditions and to `nhiguard doctor`.

use std::time::Duration;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::Api;
use kube::api::{Patch, PatchParams};
use nhiguard_engine::Time;
use nhiguard_engine::time::{DAY, MINUTE, Span};
use nhiguard_runtime::health::Health;
use nhiguard_runtime::now;
use nhiguard_runtime::objects::{self, REPORT};
use nhiguard_runtime::report::{self, Intake, Report, Source};

use crate::state::{Shared, State};

const EVERY: Duration = Duration::from_secs(10);
/// Leases alone keep every cluster's log busy, but managed clusters deliver it in lumps.
pub(crate) const SILENT_AFTER: Span = 10 * MINUTE;
const PART: &str = "writing the report";

pub(crate) async fn run(client: kube::Client, shared: &Shared, health: &Health) {
    let (maps, started) = (Api::<ConfigMap>::namespaced(client, &shared.config.namespace), now());
    loop {
        let report = {
            let mut state = shared.lock();
            // Nodes and pods come and go, and their sources with them.
            state.sources.retain(|_, source| source.connected || now() - source.last_arrival.max(started) < 30 * DAY);
            state.intake = state.judge_intake(started, now());
            let sources = state
                .sources
                .iter()
                .filter(|(_, source)| source.connected || now() - source.last_arrival < DAY)
                .map(|(name, source)| (name.clone(), Source { position: Vec::new(), ..source.clone() }))
                .collect();
            let (max_response, true_addresses) = (shared.config.max_response, state.engine.sees_true_addresses());
            Report {
                written: now(),
                max_response,
                intake: state.intake,
                true_addresses,
                sources,
                faults: health.faults(),
                memory: state.budget.memory,
            }
        };
        let data = Some([(report::KEY.to_owned(), serde_json::to_string_pretty(&report).unwrap_or_default())].into());
        let map = Patch::Apply(ConfigMap { metadata: objects::metadata(REPORT), data, ..ConfigMap::default() });
        match tokio::time::timeout(EVERY, maps.patch(REPORT, &PatchParams::apply("nhiguard").force(), &map)).await {
            Ok(Err(error)) => health.failing(PART, nhiguard_runtime::chain(&error)),
            Ok(Ok(_)) => health.fine(PART),
            Err(_) => health.failing(PART, nhiguard_runtime::NO_ANSWER.to_owned()),
        }
        tokio::time::sleep(if report.intake == Intake::Starting { EVERY / 10 } else { EVERY }).await;
    }
}

impl State {
    fn judge_intake(&self, started: Time, now: Time) -> Intake {
        let mut live = self.sources.values().filter(|source| source.connected);
        if self.sources.values().any(|source| source.fault.is_empty() && now - source.last_arrival < SILENT_AFTER) {
            Intake::Flowing
        } else if live.clone().any(|source| source.fault.starts_with(nhiguard_proto::NOTHING_PARSED)) {
            Intake::NothingParsed
        } else if now - started > MINUTE || live.any(|source| !source.fault.is_empty()) {
            Intake::NothingArriving
        } else {
            Intake::Starting
        }
    }
}
