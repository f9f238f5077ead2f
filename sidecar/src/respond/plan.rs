//! What `Revoke` does about one suspect. It takes no client, so each safety rule is a plain function of its inputs.

use k8s_openapi::api::core::v1::Pod;
use kube::api::ObjectMeta;
use nhiguard_audit::pod::{is_replaceable, runs_as};
use nhiguard_config::Rates;
use nhiguard_crds::{Done, Suspect};
use nhiguard_engine::{Credential, Time, names};

use super::ledger::Entries;

/// What the cluster has under the name that the suspect gives.
pub(super) enum Target {
    Pod(Box<Pod>),
    Secret(Box<ObjectMeta>),
    Missing,
    /// The credential is bound to no object, or we have no right to look.
    Unknown,
}

#[derive(Debug, PartialEq)]
pub(super) enum Plan {
    Evict { name: String, uid: String, workload: String },
    DeleteSecret { name: String, uid: Option<String>, workload: String },
    Leave(Done, String),
}

pub(super) struct Case<'a> {
    pub user: &'a str,
    pub suspect: &'a Suspect,
    pub evict_any_pod: bool,
    pub ledger: &'a Entries,
    pub rates: &'a Rates,
    pub now: Time,
}

impl Case<'_> {
    pub fn plan(&self, target: &Target) -> Plan {
        let (namespace, account) = names::service_account(self.user).unwrap_or_default();
        let leave = |done, why: &str| Plan::Leave(done, why.to_owned());
        let plan = match (Credential::parse(&self.suspect.credential), target) {
            (Credential::Id(_) | Credential::Account, _) => {
                return leave(Done::CannotEndAlone, "no pod or Secret is known to hold this token");
            }
            (Credential::Pod(uid), Target::Pod(pod)) if pod.metadata.uid.as_deref() == Some(uid) => {
                self.plan_for_pod(pod, uid)
            }
            (Credential::Secret(name), Target::Secret(secret)) => {
                let owner = nhiguard_audit::objects::account_of_token(secret);
                if owner.is_none_or(|owner| owner != account) {
                    return leave(Done::NotTheAccounts, "the Secret is not a token of this account");
                }
                Plan::DeleteSecret {
                    name: name.to_owned(),
                    uid: secret.uid.clone(),
                    workload: format!("{namespace}/Secret/{name}"),
                }
            }
            (Credential::Secret(name), Target::Unknown) => {
                Plan::DeleteSecret { name: name.to_owned(), uid: None, workload: String::new() }
            }
            (Credential::Pod(_), Target::Unknown) => return leave(Done::CannotEndAlone, "the pod's name is not known"),
            _ => return leave(Done::AlreadyGone, "what the token was bound to is gone, and the token with it"),
        };
        match &plan {
            Plan::Leave(..) => plan,
            // An attempt that was recorded and then interrupted has already been counted.
            _ if self.ledger.has(&self.suspect.finding) => plan,
            Plan::Evict { workload, .. } if self.ledger.has_evicted(workload, self.suspect.kind, self.now) => leave(
                Done::WorkloadAlreadyEvicted,
                "a pod of this workload was evicted for the same reason within a day, so a new pod is no cure",
            ),
            _ if self.ledger.is_at_limit(self.rates, self.now) => {
                let window = nhiguard_engine::text::span(self.rates.revocation_window);
                Plan::Leave(
                    Done::RateLimited,
                    format!(
                        "the cluster has reached its limit of revocations, {} in {window}; waiting for room",
                        self.rates.revocations
                    ),
                )
            }
            _ => plan,
        }
    }

    fn plan_for_pod(&self, pod: &Pod, uid: &str) -> Plan {
        if runs_as(&pod.metadata, pod.spec.as_ref().and_then(|spec| spec.service_account_name.as_deref())) != self.user
        {
            return Plan::Leave(Done::NotTheAccounts, "the pod does not run as this account".to_owned());
        }
        let name = pod.metadata.name.clone().unwrap_or_default();
        let owner = pod.metadata.owner_references.iter().flatten().find(|owner| owner.controller == Some(true));
        let (kind, owner_name) = owner.map_or(("Pod", &name), |owner| (&owner.kind, &owner.name));
        let replaced = is_replaceable(&pod.metadata);
        let finished =
            matches!(pod.status.as_ref().and_then(|status| status.phase.as_deref()), Some("Succeeded" | "Failed"));
        if !(replaced || finished || self.evict_any_pod) {
            return Plan::Leave(
                Done::NotReplaceable,
                "no ReplicaSet or DaemonSet would replace the pod, and optIn lacks AnyPod".to_owned(),
            );
        }
        // A Deployment's ReplicaSets differ only in the hash, and a finished pod has no replacement to spare.
        let hash = pod.metadata.labels.as_ref().and_then(|labels| labels.get("pod-template-hash"));
        let stem = hash.and_then(|hash| owner_name.strip_suffix(&format!("-{hash}"))).unwrap_or(owner_name);
        let workload = format!(
            "{}/{kind}/{}",
            pod.metadata.namespace.as_deref().unwrap_or_default(),
            if finished { uid } else { stem }
        );
        Plan::Evict { name, uid: uid.to_owned(), workload }
    }
}

#[cfg(test)]
mod tests {
    use nhiguard_engine::Kind;
    use serde_json::json;

    use super::*;
    use crate::respond::ledger::Revocation;

    fn plan(owner: &str, phase: &str, account: &str, ledger: &Entries) -> Plan {
        let suspect = json!({"credential": "pod:u1", "pod": "web-1", "decision": "BLOCK", "since": "2027-01-02T10:00:00Z",
                             "kind": "token_away_from_pod", "finding": "new", "trust": 0.3, "reasons": []});
        let pod = json!({
            "metadata": {"namespace": "shop", "name": "web-1", "uid": "u1", "labels": {"pod-template-hash": "abc"},
                         "ownerReferences": [{"apiVersion": "apps/v1", "kind": owner, "name": "web-abc", "uid": "o", "controller": true}]},
            "spec": {"serviceAccountName": account, "containers": []},
            "status": {"phase": phase},
        });
        let (suspect, rates) = (&serde_json::from_value(suspect).unwrap(), &Rates::default());
        let case =
            Case { user: "system:serviceaccount:shop:web", suspect, evict_any_pod: false, ledger, rates, now: Time(0) };
        case.plan(&Target::Pod(serde_json::from_value(pod).unwrap()))
    }

    fn left(plan: Plan) -> Option<Done> {
        if let Plan::Leave(done, _) = plan { Some(done) } else { None }
    }

    #[test]
    fn only_pods_that_are_replaced_or_finished_are_evicted() {
        let ledger = Entries::default();
        assert_eq!(left(plan("ReplicaSet", "Running", "web", &ledger)), None);
        assert_eq!(left(plan("DaemonSet", "Running", "web", &ledger)), None);
        assert_eq!(left(plan("StatefulSet", "Running", "web", &ledger)), Some(Done::NotReplaceable));
        assert_eq!(left(plan("StatefulSet", "Succeeded", "web", &ledger)), None);
    }

    #[test]
    fn another_accounts_pod_is_left_alone() {
        assert_eq!(left(plan("ReplicaSet", "Running", "database", &Entries::default())), Some(Done::NotTheAccounts));
    }

    #[test]
    fn a_workload_is_evicted_once_for_each_reason() {
        let after = |kind| Entries {
            revocations: vec![Revocation {
                finding: "old".into(),
                time: Time(0),
                workload: "shop/ReplicaSet/web".into(),
                kind,
            }],
            ..Entries::default()
        };
        assert_eq!(
            left(plan("ReplicaSet", "Running", "web", &after(Kind::TokenAwayFromPod))),
            Some(Done::WorkloadAlreadyEvicted)
        );
        assert_eq!(left(plan("ReplicaSet", "Running", "web", &after(Kind::Burst))), None);
    }
}
