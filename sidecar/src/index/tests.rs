use serde_json::{Value, json};

use super::*;

fn suspect(credential: &str) -> Value {
    json!({"credential": credential, "decision": "BLOCK", "since": "2027-01-02T10:00:00Z", "kind": "token_away_from_pod",
           "finding": "f", "trust": 0.3, "reasons": [], "action": "Revoke"})
}

fn profile(suspects: &[&str]) -> Value {
    json!({
        "metadata": {"namespace": "shop", "name": "cart", "generation": 1},
        "spec": {},
        "status": {
            "observedGeneration": 1, "trust": 0.3, "trustInterval": [0.1, 0.5], "decision": "BLOCK", "phase": "Active",
            "settings": {"lifecycle": "Undeclared", "prior": {"alpha": 2, "beta": 2}, "thresholds": {"allow": 0.9, "block": 0.55}, "response": "Revoke"},
            "suspects": suspects.iter().map(|credential| suspect(credential)).collect::<Vec<_>>(),
        },
    })
}

fn action(profile: &Value, id: &str, pod_uid: &str) -> Option<Response> {
    let config = Config::from_yaml("maxResponse: Revoke").unwrap();
    Account::of(serde_json::from_value(profile.clone()).unwrap(), &config)
        .unwrap()
        .answer(Some(Presented { id, pod_uid, impersonated: false }))
        .action
}

#[test]
fn a_block_hits_its_own_credential_and_no_other() {
    let profile = profile(&["pod:p1", "JTI=a", "secret:old"]);
    for (id, pod, blocked) in
        [("JTI=x", "p1", true), ("JTI=x", "p2", false), ("JTI=a", "", true), ("JTI=b", "", false), ("", "", true)]
    {
        assert_eq!(action(&profile, id, pod).is_some(), blocked, "{id} {pod}");
    }
}

#[test]
fn an_unblock_counts_before_the_operator_has_seen_it_but_only_for_earlier_blocks() {
    let mut profile = profile(&["pod:p1"]);
    profile["metadata"]["generation"] = 2.into();
    profile["spec"]["overrides"] = json!([{"action": "Unblock", "at": "2027-01-02T09:00:00Z"}]);
    assert_eq!(action(&profile, "", "p1"), Some(Response::Revoke));
    profile["spec"]["overrides"][0]["at"] = "2027-01-02T10:00:00Z".into();
    assert_eq!(action(&profile, "", "p1"), None);
}

#[test]
fn overflow_frees_no_blocked_credential_and_stops_no_established_one() {
    let mut profile = profile(&["JTI=first"]);
    profile["status"]["overflow"] = json!({"denied": ["pod:p1"], "established": ["JTI=old"]});
    for (id, pod, blocked) in
        [("JTI=x", "p1", true), ("JTI=x", "p2", false), ("JTI=old", "", false), ("JTI=unlisted", "", true)]
    {
        assert_eq!(action(&profile, id, pod) == Some(Response::Deny), blocked, "{id} {pod}");
    }
}

#[test]
fn a_forged_status_cannot_act_on_the_control_plane() {
    let mut profile = profile(&["account"]);
    profile["metadata"] = json!({"namespace": "kube-system", "name": "replicaset-controller", "generation": 1});
    assert_eq!(action(&profile, "JTI=x", ""), Some(Response::Annotate));
}
