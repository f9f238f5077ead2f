//! The notices that some receiver has yet to take. It is stored with the state that made them.

use std::collections::{BTreeMap, VecDeque};

use nhiguard_engine::{Decision, Engine, Finding, Kind, Time};
use nhiguard_runtime::counter;
use nhiguard_runtime::telemetry::{self, KeyValue};
use serde::{Deserialize, Serialize};

/// Beyond this many, the oldest are dropped and counted. The findings themselves stay in the store.
const MAX_PENDING: usize = 10_000;
const MAX_OPEN: usize = 5000;

counter!(FINDINGS, "nhiguard_findings", "Findings made");
counter!(DROPPED, "nhiguard_notifications_dropped", "Notices dropped because a receiver was away for too long");

pub(super) fn start_counters() {
    let decisions = [Decision::Alert, Decision::Block].map(|decision| decision.to_string()).into();
    telemetry::start_at_zero(&FINDINGS, &[("decision", decisions), ("kind", telemetry::variants::<Kind>())]);
    DROPPED.add(0, &[]);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Stage {
    Firing,
    Resolved,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Outbox {
    notices: VecDeque<(Stage, Finding)>,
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

    pub fn open(&mut self, finding: Finding) {
        FINDINGS.add(
            1,
            &[KeyValue::new("decision", finding.decision.to_string()), KeyValue::new("kind", finding.kind.code())],
        );
        if self.open.len() < MAX_OPEN {
            self.open.insert(finding.id.clone(), finding.clone());
        }
        self.push(Stage::Firing, finding);
    }

    fn push(&mut self, stage: Stage, finding: Finding) {
        if self.notices.len() >= MAX_PENDING {
            self.notices.pop_front();
            self.first += 1;
            DROPPED.add(1, &[]);
        }
        self.notices.push_back((stage, finding));
        self.changed = true;
    }

    /// Resolves the findings that no longer stand: lifted, faded, overtaken by a BLOCK, or their token gone.
    pub fn resolve(&mut self, engine: &Engine, now: Time) -> bool {
        let mut standing = BTreeMap::<String, Vec<String>>::new();
        let mut stands = |id: &String, user: &String| {
            standing.entry(user.clone()).or_insert_with(|| engine.view(user, now).open_findings(now)).contains(id)
        };
        let resolved: Vec<_> =
            self.open.extract_if(.., |id, finding| !finding.identities.iter().any(|user| stands(id, user))).collect();
        let any = !resolved.is_empty();
        resolved.into_iter().for_each(|(_, finding)| self.push(Stage::Resolved, finding));
        any
    }

    pub fn peek(&self, receiver: &str) -> Option<(u64, Stage, Finding)> {
        let number = self.next.get(receiver)?.max(&self.first);
        self.notices.get((number - self.first) as usize).map(|(stage, finding)| (*number, *stage, finding.clone()))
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
