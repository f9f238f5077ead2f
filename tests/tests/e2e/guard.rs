//! The guard: a step that an account has never taken is refused on its first call.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use futures::future::try_join_all;
use nhiguard_tests::{Caller, Guard, Replica, nhiguard, run, tool, until};
use serde_json::Value;

const GUARDED: &str = "{maxResponse: Confine, learningPeriod: 2s, defaults: [{spec: {guard: true}}]}";
const PRIVILEGED_POD: &str = r#"{"metadata": {"name": "x"}, "spec": {"containers": [{"name": "x", "image": "x", "securityContext": {"privileged": true}}]}}"#;
const ADMIN_BINDING: &str = r#"{"metadata": {"name": "x"}, "subjects": [{"kind": "Group", "name": "friends"}],
    "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "cluster-admin"}}"#;
/// The victim, and the thief's first harmful call.
const PLAYBOOKS: [(&str, &str, &str, &str); 5] = [
    ("dumped", "GET", "/api/v1/secrets", ""),
    ("entered", "POST", "/api/v1/namespaces/shop/pods/POD/exec?command=id&stdout=true", ""),
    ("minted", "POST", "/api/v1/namespaces/shop/serviceaccounts/dumped/token", "{}"),
    ("escaped", "POST", "/api/v1/namespaces/shop/pods", PRIVILEGED_POD),
    ("promoted", "POST", "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings", ADMIN_BINDING),
];

/// An application that RBAC would let do anything, once its guard is armed.
async fn guarded(guard: &Guard, name: &str) -> Result<Replica> {
    guard
        .kubectl(&format!("create clusterrolebinding {name} --clusterrole cluster-admin --serviceaccount shop:{name}"))
        .await?;
    let replica = guard.deploy(name, 1, "").await?.remove(0);
    let _traffic = replica.caller.keep_working();
    guard.status(name, |status| status.permits.as_ref().is_some_and(|permits| permits.guarded)).await?;
    Ok(replica)
}

/// Each playbook's response, to a thief in the pod.
async fn play(victims: &[Replica]) -> Result<Vec<(u16, String)>> {
    let calls = victims.iter().zip(PLAYBOOKS).map(async |(victim, (_, method, path, body))| {
        let mut thief = victim.caller.clone();
        thief.agent = "curl/8.5.0";
        thief.send(method, &path.replace("POD", &victims[0].name), "", body).await
    });
    try_join_all(calls).await
}

async fn victims(guard: &Guard) -> Result<Vec<Replica>> {
    guard.account("first", "").await?;
    let victims = try_join_all(PLAYBOOKS.map(|(name, ..)| guarded(guard, name))).await?;
    // The sidecar reads status a moment after the test does.
    tokio::time::sleep(Duration::from_secs(1)).await;
    Ok(victims)
}

#[tokio::test(flavor = "multi_thread")]
async fn each_playbook_is_refused_at_once_with_the_operator_down_and_as_scan_predicts() -> Result<()> {
    let mut guard = Guard::start(GUARDED).await?;
    guard.add_authorization().await?;
    guard.add_admission().await?;
    let victims = victims(&guard).await?;
    guard.operator.kill();

    let mut refused = BTreeSet::new();
    for (status, response) in play(&victims).await? {
        assert!(status == 403 && response.contains("nhiguard allow"), "{response}");
        let id = response.lines().find_map(|line| line.strip_prefix("Audit-Id: ")).context("no audit id")?;
        refused.insert(id.to_owned());
    }
    for victim in &victims {
        assert_eq!(victim.caller.work().await?, 200);
    }

    std::fs::write(guard.path("objects.json"), guard.kubectl("get sa,pods,nodes -A -o json").await?)?;
    let mut scan = nhiguard();
    scan.args(["scan", "-o", "json"]).arg(guard.path("audit"));
    scan.arg("--objects").arg(guard.path("objects.json")).arg("--config").arg(guard.path("config.yaml"));
    let report: Value = serde_json::from_slice(&scan.output()?.stdout)?;
    let predicted = report["refusals"].as_array().into_iter().flatten().filter_map(|it| it["auditID"].as_str());
    assert_eq!(predicted.map(str::to_owned).collect::<BTreeSet<_>>(), refused, "{report:#}");

    guard.operator.restart()?;
    for (name, ..) in PLAYBOOKS {
        guard.status(name, |status| !status.suspects.is_empty()).await?;
    }
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn admission_alone_stops_every_playbook_but_the_one_that_reads() -> Result<()> {
    let guard = Guard::start(GUARDED).await?;
    guard.add_admission().await?;
    let responses = play(&victims(&guard).await?).await?;
    assert_eq!(responses.iter().map(|(status, _)| *status).collect::<Vec<_>>(), [200, 403, 403, 403, 403]);
    Ok(())
}

async fn lists_secrets(caller: &Caller, namespace: &str) -> Result<bool> {
    Ok(caller.get(&format!("/api/v1/namespaces/{namespace}/secrets")).await? == 200)
}

#[tokio::test(flavor = "multi_thread")]
async fn allow_lets_one_refused_step_through_for_good_and_pause_lets_all() -> Result<()> {
    let mut guard = Guard::start(GUARDED).await?;
    guard.add_authorization().await?;
    let owner = guarded(&guard, "cart").await?.caller;
    tokio::time::sleep(Duration::from_secs(1)).await;
    assert!(!lists_secrets(&owner, "shop").await?);

    let (asked, answer) = (Instant::now(), guard.cli("allow shop/cart").await?);
    assert!(answer.contains("secrets-listed"), "{answer}");
    until("the call to be served", async || Ok(lists_secrets(&owner, "shop").await?.then_some(()))).await?;
    println!("allow to served: {:.1?}", asked.elapsed());

    guard.operator.restart()?;
    guard.sidecar.restart()?;
    until("the guard", async || Ok((!lists_secrets(&owner, "kube-system").await?).then_some(()))).await?;
    assert!(lists_secrets(&owner, "shop").await?);
    guard.cli("pause").await?;
    until("the pause", async || Ok(lists_secrets(&owner, "kube-system").await?.then_some(()))).await
}

#[tokio::test(flavor = "multi_thread")]
async fn readiness_says_what_is_safe_and_its_profiles_can_be_synced_over_a_block() -> Result<()> {
    let guard = Guard::start("{maxResponse: Revoke, learningPeriod: 2s}").await?;
    let replicas = [guard.deploy("cart", 2, "").await?.remove(0), guard.stateful_set("ledger", "").await?];
    let _traffic = replicas.each_ref().map(|replica| replica.caller.keep_working());
    let advice = until("both to be ready", async || {
        let yaml = guard.cli(&format!("readiness -n shop -o yaml --query 127.0.0.1:{}", guard.query_port)).await?;
        anyhow::ensure!(yaml.matches("guard: true").count() == 2, "{yaml}");
        Ok(Some(yaml))
    })
    .await?;
    let sync = async |verb: &str| {
        let arguments = format!("{verb} --server-side --field-manager argocd-controller -f -");
        run(guard.as_admin(tool("kubectl"), &arguments), &advice).await
    };
    sync("apply").await?;
    let response = async |name: &str| {
        anyhow::Ok(format!("{:?}", guard.status(name, |it| it.settings.guard).await?.settings.response))
    };
    assert_eq!([response("cart").await?, response("ledger").await?], ["Revoke", "Confine"]);

    guard.cli(&format!("block shop/cart --credential pod:{}", replicas[0].uid)).await?;
    guard.status("cart", |status| !status.suspects.is_empty()).await?;
    // kubectl reads the profile twice, and a status that is written in between shows as a difference.
    until("no drift", async || Ok(sync("diff").await?.is_empty().then_some(()))).await?;
    sync("apply").await?;
    assert!(guard.kubectl("-n shop get nhi cart -o jsonpath={.spec.overrides}").await?.contains("Block"));
    Ok(())
}
