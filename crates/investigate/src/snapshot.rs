//! All that nhiguard knows at one moment. The operator sends it as JSON, and `nhiguard export` prints it.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use nhiguard_engine::layers::{EntropyView, LayerView};
use nhiguard_engine::spec::{Lifecycle, Override, OverrideAction, Response};
use nhiguard_engine::text::count;
use nhiguard_engine::time::{DAY, MINUTE, Span};
use nhiguard_engine::{Class, Decision, Engine, Finding, Phase, Readiness, Suspect, Time, Verdict};
use serde::{Deserialize, Serialize};

use crate::Recorder;
use crate::incident::Incident;
use crate::nearest::nearest;
use crate::pods::Pods;
use crate::record::activity::Activity;

/// What is new this shortly before suspect calls is taken to be part of them.
pub(crate) const SITTING: Span = 5 * MINUTE;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Snapshot<Accounts = BTreeMap<String, Account>> {
    pub cluster: String,
    pub now: Time,
    /// By username.
    pub accounts: Accounts,
    /// Oldest first, like `history`.
    pub findings: Vec<Finding>,
    pub history: Vec<Happening>,
    /// The most urgent first.
    #[serde(default)]
    pub incidents: Vec<Incident>,
    /// Why something may have happened that it does not show.
    #[serde(default)]
    pub gaps: Vec<String>,
    /// It is of a running cluster, and not of a log.
    #[serde(default)]
    pub live: bool,
    /// The names that may have been meant, if the one that was asked for is not known.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub nearest: Vec<String>,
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
    #[serde(default, skip_serializing_if = "Pods::is_empty")]
    pub pods: Pods,
}

/// A response, or a person's decision.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Happening {
    pub time: Time,
    /// Empty if it concerns the whole cluster.
    pub user: String,
    /// The responder's result, or the override's action.
    pub what: String,
    pub detail: String,
    /// The finding that a response answers.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub finding: String,
    /// Who did it, if it is known from the audit log, and the record that says so.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub by: String,
    #[serde(rename = "auditID", skip_serializing_if = "String::is_empty")]
    pub audit_id: String,
}

/// How much of a snapshot a question needs.
#[derive(Clone, Debug, Default)]
pub struct Wanted {
    /// Only this username or id, with the incidents that it names and the accounts of their tokens.
    pub user: Option<String>,
    pub activity: Detail,
    pub pods: bool,
}

/// How much of each account's activity.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Detail {
    #[default]
    None,
    /// Its callers and what suspects did. Only an account with a suspect call has its usual requests too.
    Brief,
    Full,
}

impl Wanted {
    pub const ALL: Self = Self { user: None, activity: Detail::Full, pods: true };

    pub fn about(user: Option<&str>, activity: Detail) -> Self {
        Self { user: user.map(str::to_owned), activity, pods: false }
    }
}

impl Account {
    pub fn take(engine: &Engine, recorder: &Recorder, user: &str, wanted: &Wanted, now: Time) -> Self {
        let view = engine.view(user, now);
        let is_clean = view.decision == Decision::Allow && view.verdicts.is_empty();
        let activity = recorder.get(user).and_then(|activity| match wanted.activity {
            Detail::None => None,
            Detail::Brief if is_clean && activity.trails.is_empty() => Some(activity.brief()),
            Detail::Brief | Detail::Full => Some(activity.clone()),
        });
        Self {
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
            activity: activity.unwrap_or_default(),
            pods: if wanted.pods { engine.pods_of(user).collect() } else { Pods::default() },
        }
    }
}

impl Happening {
    pub fn of_override(user: &str, entry: &Override) -> Self {
        let detail =
            [entry.credential.as_deref(), entry.reason.as_deref()].into_iter().flatten().collect::<Vec<_>>().join(": ");
        Self {
            time: entry.at.into(),
            user: user.to_owned(),
            what: format!("{:?}", entry.action),
            detail,
            ..Self::default()
        }
    }
}

impl Snapshot<BTreeSet<String>> {
    /// With only the usernames: of the engine and of `also`, which may never have called. Findings and history are
    /// left to add.
    pub fn outline<'a>(
        engine: &'a Engine,
        recorder: &Recorder,
        also: impl Iterator<Item = &'a str>,
        wanted: &Wanted,
        now: Time,
    ) -> Self {
        let is_wanted = |incident: &&Incident| wanted.user.as_ref().is_none_or(|text| incident.is_named_by(text));
        let mut incidents: Vec<_> = recorder.incidents.iter().filter(is_wanted).cloned().collect();
        incidents.sort_by_key(Incident::urgency);
        let named = incidents.iter().flat_map(|incident| {
            incident.accounts.first().into_iter().chain(incident.tokens.iter().map(|token| &token.user))
        });
        let named: BTreeSet<_> = named.chain(&wanted.user).map(String::as_str).collect();
        let known: Vec<_> = engine.users().chain(also).collect();
        let users = known.iter().filter(|&&user| wanted.user.is_none() || named.contains(user));
        let accounts: BTreeSet<_> = users.map(|&user| user.to_owned()).collect();
        let unknown = wanted.user.as_ref().filter(|_| accounts.is_empty() && incidents.is_empty());
        let nearest = unknown.map(|text| nearest(text, known.into_iter())).unwrap_or_default();
        Self { now, accounts, incidents, nearest, ..Self::default() }
    }

    /// Says that so many audit records could not be read.
    pub fn note_skipped(&mut self, records: u64) {
        let gap = format!("{} could not be read, so more may have happened.", count(records, "audit record"));
        self.gaps.extend((records > 0).then_some(gap));
    }

    pub fn fill<Accounts>(self, accounts_of: impl FnOnce(BTreeSet<String>) -> Accounts) -> Snapshot<Accounts> {
        let Self { cluster, now, accounts, findings, history, incidents, gaps, live, nearest } = self;
        Snapshot { cluster, now, accounts: accounts_of(accounts), findings, history, incidents, gaps, live, nearest }
    }
}

impl Snapshot {
    /// The names that may have been meant by one that is not known.
    pub fn nearest_to(&self, text: &str) -> Vec<String> {
        if self.accounts.is_empty() {
            self.nearest.clone()
        } else {
            nearest(text, self.accounts.keys().map(String::as_str))
        }
    }

    pub fn finding(&self, time: Time, id: &str) -> Option<&Finding> {
        let index = self.findings.binary_search_by(|finding| (finding.time, finding.id.as_str()).cmp(&(time, id)));
        index.ok().map(|index| &self.findings[index])
    }

    pub fn findings_about<'a>(&'a self, user: &'a str) -> impl Iterator<Item = &'a Finding> {
        self.findings.iter().filter(move |finding| finding.identities.iter().any(|named| named == user))
    }

    /// When the calls began that led to its first finding since a person last called its behaviour benign.
    pub fn first_deviation(&self, user: &str) -> Option<Time> {
        self.lead_up(user).map(|period| *period.start())
    }

    /// From then to that finding.
    pub(crate) fn lead_up(&self, user: &str) -> Option<RangeInclusive<Time>> {
        let cleared =
            self.marks(OverrideAction::MarkBenign).filter(|mark| mark.user == user).map(|mark| mark.time).max();
        let found = self.findings_about(user).map(|finding| finding.time).find(|&time| Some(time) > cleared)?;
        let (account, is_since_cleared) = (self.accounts.get(user)?, |&time: &Time| Some(time) > cleared);
        let deviations = account.activity.deviations.iter().map(|deviation| deviation.time);
        let first = deviations.filter(|&time| found - time < 8 * DAY).filter(is_since_cleared).fold(found, Ord::min);
        // A thief's first looks around may add no evidence. What an account does at its start is all new.
        let settled = account.seen.map_or(first, |(start, _)| start + SITTING);
        let new = account.activity.firsts().map(|used| used.first).filter(is_since_cleared);
        Some(new.filter(|&time| time > settled && first - time < SITTING).fold(first, Ord::min)..=found)
    }

    pub(crate) fn marks(&self, action: OverrideAction) -> impl Iterator<Item = &Happening> {
        let what = format!("{action:?}");
        self.history.iter().filter(move |happening| happening.what == what)
    }
}
