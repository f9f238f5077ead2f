//! All that nhiguard knows at one moment. The operator sends it as JSON, and `nhiguard export` prints it.

use std::collections::BTreeMap;

use nhiguard_engine::layers::{EntropyView, LayerView};
use nhiguard_engine::spec::{Lifecycle, Override, OverrideAction, Response};
use nhiguard_engine::time::DAY;
use nhiguard_engine::{Class, Decision, Engine, Finding, Phase, Readiness, Suspect, Time, Verdict};
use serde::{Deserialize, Serialize};

use crate::activity::{Activity, Recorder};
use crate::cluster::Holdings;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Snapshot {
    pub cluster: String,
    pub now: Time,
    /// By username.
    pub accounts: BTreeMap<String, Account>,
    /// Oldest first, like `history`.
    pub findings: Vec<Finding>,
    pub history: Vec<Happening>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Account {
    pub class: Class,
    pub trust: f64,
    pub decision: Decision,
    pub phase: Phase,
    pub lifecycle: Lifecycle,
    pub expires_at: Option<Time>,
    pub owners: Vec<String>,
    pub protected: bool,
    pub response: Response,
    pub guard: bool,
    pub readiness: Readiness,
    pub events: u64,
    /// The first and the last event.
    pub seen: Option<(Time, Time)>,
    pub usual: String,
    pub suspects: Vec<Suspect>,
    pub verdicts: Vec<Verdict>,
    pub layers: Vec<LayerView>,
    pub entropy: EntropyView,
    pub activity: Activity,
}

/// A response, or a person's decision.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Happening {
    pub time: Time,
    pub user: String,
    /// The responder's result, or the override's action.
    pub what: String,
    pub detail: String,
}

/// How much of a snapshot a question needs.
#[derive(Clone, Debug, Default)]
pub struct Wanted {
    /// Only this identity.
    pub user: Option<String>,
    pub activity: bool,
}

impl Account {
    pub(crate) fn has_long_lived_token(&self, holdings: Option<&Holdings>) -> bool {
        self.activity.used_legacy_token || holdings.is_some_and(|holdings| !holdings.token_secrets.is_empty())
    }
}

impl Happening {
    pub fn of_override(user: &str, entry: &Override) -> Self {
        let detail =
            [entry.credential.as_deref(), entry.reason.as_deref()].into_iter().flatten().collect::<Vec<_>>().join(": ");
        Self { time: entry.at.into(), user: user.to_owned(), what: format!("{:?}", entry.action), detail }
    }
}

impl Snapshot {
    /// The accounts of the engine and of `also`, which may never have called. Findings and history are left to add.
    pub fn take<'a>(
        engine: &'a Engine,
        recorder: &Recorder,
        also: impl Iterator<Item = &'a str>,
        wanted: &Wanted,
        now: Time,
    ) -> Self {
        let mut accounts = BTreeMap::new();
        for user in
            engine.users().chain(also).filter(|&user| wanted.user.as_deref().is_none_or(|wanted| wanted == user))
        {
            accounts.entry(user.to_owned()).or_insert_with(|| {
                let view = engine.view(user, now);
                Account {
                    class: view.class,
                    trust: view.trust,
                    decision: view.decision,
                    phase: view.phase,
                    lifecycle: view.settings.lifecycle,
                    expires_at: view.settings.expires_at,
                    owners: view.settings.owners,
                    protected: view.settings.protected,
                    response: view.settings.response,
                    guard: view.settings.guard,
                    readiness: view.readiness,
                    events: view.events,
                    seen: view.seen,
                    usual: view.usual,
                    suspects: view.suspects,
                    verdicts: view.verdicts,
                    layers: view.layers,
                    entropy: view.entropy,
                    activity: recorder.get(user).filter(|_| wanted.activity).cloned().unwrap_or_default(),
                }
            });
        }
        Self { now, accounts, ..Self::default() }
    }

    pub fn findings_about<'a>(&'a self, user: &'a str) -> impl Iterator<Item = &'a Finding> {
        self.findings.iter().filter(move |finding| finding.identities.iter().any(|named| named == user))
    }

    /// When the calls began that led to its first finding since a person last called its behaviour benign.
    pub fn first_deviation(&self, user: &str) -> Option<Time> {
        let cleared =
            self.marks(OverrideAction::MarkBenign).filter(|mark| mark.user == user).map(|mark| mark.time).max();
        let found = self.findings_about(user).map(|finding| finding.time).find(|&time| Some(time) > cleared)?;
        let deviations = self.accounts.get(user)?.activity.deviations.iter().map(|deviation| deviation.time);
        Some(deviations.filter(|&time| found - time < 8 * DAY && Some(time) > cleared).fold(found, Ord::min))
    }

    pub(crate) fn marks(&self, action: OverrideAction) -> impl Iterator<Item = &Happening> {
        let what = format!("{action:?}");
        self.history.iter().filter(move |happening| happening.what == what)
    }
}
