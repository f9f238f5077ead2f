//! What the suspect, nhiguard and people did, in order.

use nhiguard_engine::text::{count, printable};
use nhiguard_engine::time::{MINUTE, Span};
use nhiguard_engine::{Finding, Time};
use serde::Serialize;

use super::words::name;
use crate::record::acts::{EDITED, SWITCHED};
use crate::record::trail::Deed;
use crate::{Happening, Snapshot};

/// A person's clock and the API server's may differ by this much.
const SAME_ACT: Span = 2 * MINUTE;

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Moment {
    pub time: Time,
    /// `call`, `finding`, `response` or `person`.
    pub kind: &'static str,
    pub what: String,
    #[serde(rename = "auditID", skip_serializing_if = "String::is_empty")]
    pub audit_id: String,
}

impl Moment {
    pub(super) fn new(time: Time, kind: &'static str, what: &str, audit_id: &str) -> Self {
        Self { time, kind, what: printable(what, 2000), audit_id: printable(audit_id, 64) }
    }

    pub(super) fn of_deed(user: &str, deed: &Deed) -> Self {
        let result = if deed.served { "served".to_owned() } else { format!("not served ({})", deed.code) };
        let again = match deed.calls {
            1 => String::new(),
            calls => format!(", {} until {}", count(calls, "time"), deed.last),
        };
        Self::new(deed.first, "call", &format!("{}: {}, {result}{again}", name(user), deed.request()), &deed.audit_id)
    }

    pub(super) fn of_finding(finding: &Finding) -> Self {
        let what = format!("{}: {} (finding {})", finding.decision, finding.kind.title(), finding.id);
        Self::new(finding.time, "finding", &what, finding.audit_id.as_deref().unwrap_or_default())
    }
}

/// The responses and people's acts that `is_wanted` picks. Why comes from the object, and who from the audit log.
pub(super) fn of_history(history: &[Happening], is_wanted: impl Fn(&Happening) -> bool) -> Vec<Moment> {
    let moment = |happening: &Happening| {
        let (did, proof) = match happening.what.as_str() {
            EDITED | SWITCHED => return None,
            "Block" => ("blocked", EDITED),
            "Unblock" => ("unblocked", EDITED),
            "MarkBenign" => ("marked as benign", EDITED),
            "MarkConfirmed" => ("confirmed the theft of", EDITED),
            "Close" => ("closed an incident of", EDITED),
            "Pause" => ("paused enforcement", SWITCHED),
            "Resume" => ("resumed enforcement", SWITCHED),
            _ if !happening.by.is_empty() => {
                let what = format!("{} {}", name(&happening.by), happening.detail);
                return Some(Moment::new(happening.time, "person", &what, &happening.audit_id));
            }
            what => return Some(Moment::new(happening.time, "response", &format!("{what}: {}", happening.detail), "")),
        };
        let apart = |other: &&Happening| (other.time - happening.time).abs();
        let writes = history.iter().filter(|other| other.what == proof && other.user == happening.user);
        let write = writes.filter(|other| apart(other) < SAME_ACT).min_by_key(apart);
        let who = write.map_or("someone".to_owned(), |write| name(&write.by));
        let why = if happening.detail.is_empty() { String::new() } else { format!(" ({})", happening.detail) };
        let what = format!("{who} {}{why}", format!("{did} {}", name(&happening.user)).trim_end());
        Some(Moment::new(happening.time, "person", &what, write.map_or("", |write| &write.audit_id)))
    };
    history.iter().filter(|happening| is_wanted(happening)).filter_map(moment).collect()
}

/// All that is recorded of one account, whatever incident it belongs to.
pub fn of_account(snapshot: &Snapshot, user: &str) -> Vec<Moment> {
    let account = snapshot.accounts.get(user);
    let first = account.and_then(|account| account.seen).map(|(first, _)| Moment::new(first, "call", "first seen", ""));
    let trails = account.iter().flat_map(|account| &account.activity.trails);
    let mut moments: Vec<_> = (first.into_iter())
        .chain(trails.flat_map(|trail| trail.deeds.values()).map(|deed| Moment::of_deed(user, deed)))
        .chain(snapshot.findings_about(user).map(Moment::of_finding))
        .chain(of_history(&snapshot.history, |happening| happening.user == user))
        .collect();
    moments.sort_by_key(|moment| moment.time);
    moments
}
