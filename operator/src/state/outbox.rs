//! The notices that some receiver has yet to take. It is stored with the state that made them.

use std::collections::{BTreeMap, VecDeque};

use nhiguard_crds::Outcome;
use nhiguard_engine::{Decision, Engine, Finding, Kind, Time};
use nhiguard_investigate::incident::{Register, State};
use nhiguard_runtime::counter;
use nhiguard_runtime::telemetry::{self, KeyValue};
use serde::{Deserialize, Serialize};

/// Beyond this many, the oldest are dropped and counted. The findings themselves stay in the store.
const MAX_PENDING: usize = 10_000;
const MAX_OPEN: usize = 5000;

counter!(FINDINGS, "nhiguard_findings", "Findings made");
counter!(DROPPED, "nhiguard_notifications_dropped", "Notices dropped because a receiver was away for too long");

pub(crate) fn start_counters() {
    let decisions = [Decision::Alert, Decision::Block].map(|decision| decision.to_string()).into();
    telemetry::start_at_zero(&FINDINGS, &[("decision", decisions), ("kind", telemetry::variants::<Kind>())]);
    DROPPED.add(0, &[]);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Stage {
    Firing,
    /// The responder has done something, or a token has ended.
    Updated,
    Resolved,
}

/// How a finding's incident stood when a notice was made.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct Standing {
    pub incident: String,
    pub incident_state: State,
    pub headline: String,
    /// What has become of the incident's tokens.
    pub situation: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outcome: Option<Outcome>,
}

impl Standing {
    pub fn of(finding: &Finding, incidents: &Register) -> Self {
        let Some(incident) = incidents.of_finding(&finding.id) else { return Self::default() };
        let (headline, situation) = (incident.headline(), incident.outcome());
        Self { incident: incident.id.clone(), incident_state: incident.state, headline, situation, outcome: None }
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Entry(pub Stage, pub Finding, #[serde(default)] pub Standing);

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Outbox {
    notices: VecDeque<Entry>,
    /// The number of the first notice, and of each receiver's next.
    first: u64,
    next: BTreeMap<String, u64>,
    /// The findings that have not been resolved.
    pub open: BTreeMap<String, Finding>,
    #[serde(skip)]
    changed: bool,
}

impl Outbox {
    /// A new receiver starts with what is pending, and one that is gone holds nothing back.
    pub fn set_receivers(&mut self, names: impl Iterator<Item = String>) {
        self.next = names.map(|name| (name.clone(), self.next.get(&name).copied().unwrap_or(self.first))).collect();
    }

    pub fn open(&mut self, finding: Finding, incidents: &Register) {
        FINDINGS.add(
            1,
            &[KeyValue::new("decision", finding.decision.to_string()), KeyValue::new("kind", finding.kind.code())],
        );
        if self.open.len() < MAX_OPEN {
            self.open.insert(finding.id.clone(), finding.clone());
        }
        let standing = Standing::of(&finding, incidents);
        self.push(Entry(Stage::Firing, finding, standing));
    }

    /// Tells what has become of an open finding's token.
    pub fn update(&mut self, id: &str, incidents: &Register, outcome: Option<&Outcome>) {
        if let Some(finding) = self.open.get(id).filter(|finding| finding.decision == Decision::Block) {
            let standing = Standing { outcome: outcome.cloned(), ..Standing::of(finding, incidents) };
            self.push(Entry(Stage::Updated, finding.clone(), standing));
        }
    }

    fn push(&mut self, entry: Entry) {
        if self.notices.len() >= MAX_PENDING {
            self.notices.pop_front();
            self.first += 1;
            DROPPED.add(1, &[]);
        }
        self.notices.push_back(entry);
        self.changed = true;
    }

    /// A BLOCK is resolved when its incident is closed, and not when its token ends: what was taken is still out.
    /// An ALERT is also resolved when it is lifted, fades or is overtaken by a BLOCK.
    pub fn resolve(&mut self, engine: &Engine, incidents: &Register, now: Time) {
        let mut standing = BTreeMap::<String, Vec<String>>::new();
        let mut stands = |id: &String, user: &String| {
            standing.entry(user.clone()).or_insert_with(|| engine.view(user, now).open_findings(now)).contains(id)
        };
        let is_over = |id: &String, finding: &mut Finding| match incidents.of_finding(id) {
            Some(incident) if incident.is_closed() || finding.decision == Decision::Block => incident.is_closed(),
            _ => !finding.identities.iter().any(|user| stands(id, user)),
        };
        for (_, finding) in self.open.extract_if(.., is_over).collect::<Vec<_>>() {
            let standing = Standing::of(&finding, incidents);
            self.push(Entry(Stage::Resolved, finding, standing));
        }
    }

    pub fn peek(&self, receiver: &str) -> Option<(u64, Entry)> {
        let number = self.next.get(receiver)?.max(&self.first);
        self.notices.get((number - self.first) as usize).map(|entry| (*number, entry.clone()))
    }

    pub fn taken(&mut self, receiver: &str, number: u64) {
        self.next.insert(receiver.to_owned(), number + 1);
        let done = self.next.values().min().map_or(0, |next| next.saturating_sub(self.first));
        self.notices.drain(..done as usize);
        (self.first, self.changed) = (self.first + done, true);
    }

    pub fn pending(&self) -> usize {
        self.notices.len()
    }

    pub fn take_changed(&mut self) -> bool {
        std::mem::take(&mut self.changed)
    }
}
