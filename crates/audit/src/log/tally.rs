//! What was read, what could not be, and what the log leaves out.

use nhiguard_engine::rules::Rule;
use nhiguard_engine::{Action, Event, Signals, names};
use serde::{Deserialize, Serialize};

const NAMED_PROBLEMS: usize = 5;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Tally {
    /// Audit records of any stage, the partial ones included.
    pub records: u64,
    /// Records that were cut short or oversize, and were read as far as their metadata.
    pub partial: u64,
    pub skipped: u64,
    /// The first few of those skipped.
    pub problems: Vec<Problem>,
    /// What the first unreadable text looks like instead.
    pub looks_like: Option<&'static str>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Problem {
    pub line: u64,
    pub why: String,
}

impl Tally {
    pub(crate) fn skip(&mut self, problem: impl FnOnce() -> Problem) {
        self.skipped += 1;
        if self.problems.len() < NAMED_PROBLEMS {
            self.problems.push(problem());
        }
    }

    pub fn add(&mut self, later: Self) {
        self.records += later.records;
        self.partial += later.partial;
        self.skipped += later.skipped;
        self.problems.extend(later.problems.into_iter().take(NAMED_PROBLEMS - self.problems.len()));
        self.looks_like = self.looks_like.or(later.looks_like);
    }

    /// Why there is no audit record here.
    pub fn likely_cause(&self) -> String {
        match (self.looks_like, self.problems.first()) {
            (Some(cause), _) => cause.to_owned(),
            (None, Some(Problem { line, why })) => format!("line {line} is {why}"),
            (None, None) => {
                "it is empty. An API server logs nothing without --audit-policy-file, or with a policy of level None"
                    .to_owned()
            }
        }
    }
}

/// Which signals the service accounts' events carry.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Coverage {
    pub events: u64,
    pub reads: u64,
    pub credential_ids: u64,
    pub addresses: u64,
    pub bodies: u64,
    /// What cannot be known, since Secrets or ConfigMaps were created and their bodies not logged.
    pub hidden: Signals,
    /// Events from CloudTrail or GitHub.
    pub others: u64,
}

impl Coverage {
    pub fn note(&mut self, event: &Event<'_>) {
        self.others += u64::from(event.group == "github.com" || event.group.ends_with(".amazonaws.com"));
        if names::service_account(event.user).is_some() {
            self.events += 1;
            self.reads += u64::from(Action::of(event).reads() && event.verb != "watch");
            self.credential_ids += u64::from(!event.credential_id.is_empty() || !event.pod_uid.is_empty());
            self.addresses += u64::from(event.address.is_some());
            self.bodies += u64::from(event.signals.contains(Signals::BODY));
            if event.verb == "create" && event.succeeded() && !event.signals.contains(Signals::BODY) {
                self.hidden |= match event.resource {
                    "secrets" => Signals::TOKEN_SECRET,
                    "configmaps" => Signals::CREDENTIAL_DATA,
                    _ => Signals::empty(),
                };
            }
        }
    }

    pub fn add(&mut self, other: Self) {
        self.events += other.events;
        self.reads += other.reads;
        self.credential_ids += other.credential_ids;
        self.addresses += other.addresses;
        self.bodies += other.bodies;
        self.hidden |= other.hidden;
        self.others += other.others;
    }

    /// The built-in rules that this log cannot feed.
    pub fn blind_rules(&self) -> Vec<&'static str> {
        Rule::built_in()
            .iter()
            .filter(|rule| rule.needs(if self.bodies == 0 { Signals::FROM_BODY } else { self.hidden }))
            .map(|rule| rule.id.as_str())
            .collect()
    }

    /// What the log lacks, what that costs, and what to change.
    pub fn gaps(&self) -> Vec<String> {
        if self.events == 0 && self.others > 0 {
            return vec![
                "the log is not from Kubernetes, so the built-in rules and the checks of pods do not apply".to_owned(),
            ];
        } else if self.events == 0 {
            return vec![
                "the log has no request by a service account: check that the audit policy does not drop them"
                    .to_owned(),
            ];
        }
        let gaps = [
            (self.reads, "the log has no reads, which blinds most detection. Log get and list at level Metadata; on GKE turn on Data Access logs, on AKS use the category kube-audit, not kube-audit-admin".to_owned()),
            (self.credential_ids, "the log has no credential ids (user.extra, in Kubernetes 1.30 and later), so a stolen token cannot be told from the account's others".to_owned()),
            (self.addresses, "the log has no source addresses, so a token used away from its pod goes unnoticed".to_owned()),
            (self.bodies, format!("the log has no request bodies (level Request), so these rules cannot match: {}", self.blind_rules().join(", "))),
        ];
        gaps.into_iter().filter(|&(seen, _)| seen == 0).map(|(_, gap)| gap).collect()
    }
}
