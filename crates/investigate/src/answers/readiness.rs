//! Where enforcement is safe: what it would have done to each account so far, and what to set.

use nhiguard_engine::spec::Response;
use nhiguard_engine::text::{count, printable, span};
use nhiguard_engine::time::{DAY, Span};
use nhiguard_engine::{Readiness, Time, names};
use serde::Serialize;

use crate::{Cluster, Snapshot};

/// What enforcement would have done speaks against it for this long, unless a person has answered it.
const RECENT: Span = 7 * DAY;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum State {
    Protected,
    Learning,
    WouldHaveBlocked,
    WouldHaveRefused,
    AwaitingStart,
    Ready,
}

#[derive(Clone, Debug, Serialize)]
pub struct Advice {
    pub state: State,
    pub response: Response,
    pub guard: bool,
    pub reason: String,
    /// What `Revoke` can do, given its tokens and workloads.
    pub revoke: &'static str,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Row<'a> {
    pub account: &'a str,
    #[serde(flatten)]
    pub readiness: &'a Readiness,
    /// If the log goes on without a gap.
    pub ready_at: Option<Time>,
    /// What is set today.
    pub response: Response,
    pub guard: bool,
    pub recommended: Advice,
    /// Its pods mount a token that they have never used.
    pub needs_no_token: bool,
}

/// Whether `Revoke` ends its tokens at no cost to the workload, and what it does.
fn revocation(readiness: &Readiness, budget_forbids: bool) -> (bool, &'static str) {
    match *readiness {
        Readiness { lacks_credential_ids: true, .. } => {
            (false, "only confines: the log does not tell its tokens apart")
        }
        Readiness { uses_legacy_token: true, .. } => (false, "only confines: its owner shares a legacy token"),
        Readiness { uses_unbound_token: true, .. } => (false, "denies, owner and all: no pod holds its token"),
        Readiness { other_pods: 1.., .. } => (false, "only confines: nothing would replace its pods"),
        Readiness { replaceable_pods: 0, .. } => (false, "has no running pod to evict"),
        _ if budget_forbids => (false, "denies: a disruption budget forbids eviction"),
        Readiness { replaceable_pods: 1, .. } => (false, "evicts its only pod, which is down until replaced"),
        _ => (true, "evicts one pod while the others go on"),
    }
}

pub fn advise(readiness: &Readiness, protected: bool, budget_forbids: bool, now: Time) -> Advice {
    let (is_safe, revoke) = revocation(readiness, budget_forbids);
    let (rehearsal, is_recent) = (&readiness.rehearsal, |&at: &Time| now - at < RECENT);
    let strongest = if is_safe { Response::Revoke } else { Response::Confine };
    let refused = rehearsal.last_refused.first().filter(|(.., at)| is_recent(at));
    let (state, response, reason) = match rehearsal.last_block.filter(is_recent) {
        _ if protected => (State::Protected, Response::Annotate, "it is never refused or revoked".to_owned()),
        _ if readiness.learning_left > 0 => {
            (State::Learning, Response::Annotate, "it has been watched for less than learningPeriod".to_owned())
        }
        Some(at) => {
            (State::WouldHaveBlocked, Response::Annotate, format!("it was blocked at {at}: mark that finding first"))
        }
        None if let Some((step, namespace, at)) = refused => {
            let place = if namespace.is_empty() { String::new() } else { format!(" in {}", printable(namespace, 63)) };
            (
                State::WouldHaveRefused,
                strongest,
                format!("the guard would have refused {step}{place} at {at}: more such firsts may follow"),
            )
        }
        None if !readiness.guard_ready => {
            (State::AwaitingStart, strongest, "the guard waits for one start of its workload: restart it".to_owned())
        }
        None => (
            State::Ready,
            strongest,
            format!("nothing would have been refused for {}, and Revoke {revoke}", span(RECENT)),
        ),
    };
    Advice { state, response, guard: state == State::Ready, reason, revoke }
}

/// The service accounts of one namespace, or with none of all, that have called or have a pod.
pub fn rows<'a>(snapshot: &'a Snapshot, cluster: &Cluster, namespace: Option<&str>) -> Vec<Row<'a>> {
    let is_wanted =
        |user: &str| names::service_account(user).is_some_and(|(own, _)| namespace.is_none_or(|wanted| wanted == own));
    let row = |(user, account): (&'a String, &'a crate::Account)| {
        let (readiness, holdings) = (&account.readiness, cluster.accounts.get(user));
        let is_used = account.events > 0 || readiness.replaceable_pods + readiness.other_pods > 0;
        (is_wanted(user) && is_used && !account.protected).then(|| Row {
            account: user,
            readiness,
            ready_at: (readiness.learning_left > 0).then(|| snapshot.now + readiness.learning_left),
            response: account.response,
            guard: account.guard,
            recommended: advise(
                readiness,
                account.protected,
                holdings.is_some_and(|it| it.budget_forbids),
                snapshot.now,
            ),
            needs_no_token: account.events == 0
                && readiness.learning_left == 0
                && holdings.is_some_and(|it| it.pods.mount_token),
        })
    };
    snapshot.accounts.iter().filter_map(row).collect()
}

impl Row<'_> {
    /// `2 confined, 1 refused by the guard`.
    pub fn would_have(&self) -> String {
        let it = &self.readiness.rehearsal;
        let parts = [(it.confined, "confined"), (it.denied, "denied"), (it.revoked, "revoked")];
        let blocks = parts.into_iter().filter(|&(times, _)| times > 0).map(|(times, what)| format!("{times} {what}"));
        let parts: Vec<_> = blocks.chain((it.refused > 0).then(|| count(it.refused.into(), "guard refusal"))).collect();
        if parts.is_empty() { "nothing".to_owned() } else { parts.join(", ") }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn revoke_is_advised_only_where_it_costs_the_workload_nothing() {
        let ready = Readiness { guard_ready: true, replaceable_pods: 2, ..Readiness::default() };
        let advised = |readiness: Readiness, budget| {
            let advice = advise(&readiness, false, budget, Time(30 * DAY));
            (advice.state, advice.response, advice.guard)
        };
        assert_eq!(advised(ready.clone(), false), (State::Ready, Response::Revoke, true));
        assert_eq!(advised(ready.clone(), true), (State::Ready, Response::Confine, true));
        for costly in [
            Readiness { replaceable_pods: 1, ..ready.clone() },
            Readiness { other_pods: 1, ..ready.clone() },
            Readiness { uses_legacy_token: true, ..ready.clone() },
        ] {
            assert_eq!(advised(costly, false).1, Response::Confine);
        }
        assert_eq!(
            advised(Readiness { learning_left: DAY, ..ready.clone() }, false),
            (State::Learning, Response::Annotate, false)
        );
        let mut blocked = ready;
        blocked.rehearsal.last_block = Some(Time(29 * DAY));
        assert_eq!(advised(blocked, false), (State::WouldHaveBlocked, Response::Annotate, false));
    }
}
