//! What speaks for and against enforcing on an account.

use serde::{Deserialize, Serialize};

use crate::context::{Known, Subject};
use crate::permits;
use crate::state::identity::Rehearsal;
use crate::vocabulary::credential::Credential;
use crate::vocabulary::time::{Span, Time};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Readiness {
    /// For how long the log has covered its life.
    pub observed: Span,
    /// How much longer it must, before signs other than its place are enforced.
    pub learning_left: Span,
    /// The guard is armed, or would be if it were on.
    pub guard_ready: bool,
    pub rehearsal: Rehearsal,
    /// Its running pods: those that a ReplicaSet or a DaemonSet would replace, and the others.
    pub replaceable_pods: usize,
    pub other_pods: usize,
    pub uses_legacy_token: bool,
    /// A token that no pod or Secret is known to hold.
    pub uses_unbound_token: bool,
    /// The log does not tell its tokens apart.
    pub lacks_credential_ids: bool,
}

pub(crate) fn of(known: &Known, user: &str, subject: &Subject, now: Time) -> Readiness {
    let identity = &subject.identity;
    let since = identity.record.since.or_else(|| known.beginnings(user, &identity.record, false, now).0);
    let (observed, period) = (known.age(since, now), known.policy.learning_period);
    let running = || known.facts.pods_of(user).filter(|pod| pod.is_running());
    let uses = |kind: fn(Credential<'_>) -> bool| {
        identity
            .tokens
            .values()
            .any(|token| !token.callers.is_empty() && token.ended.is_none() && kind(token.credential()))
    };
    Readiness {
        observed,
        learning_left: (period - observed).max(0),
        guard_ready: observed >= period && permits::is_ready(known, user, subject, now),
        rehearsal: identity.rehearsal.clone(),
        replaceable_pods: running().filter(|pod| pod.replaceable).count(),
        other_pods: running().filter(|pod| !pod.replaceable).count(),
        uses_legacy_token: uses(|credential| matches!(credential, Credential::Secret(_))),
        uses_unbound_token: uses(|credential| matches!(credential, Credential::Id(_))),
        lacks_credential_ids: uses(|credential| credential == Credential::Account),
    }
}
