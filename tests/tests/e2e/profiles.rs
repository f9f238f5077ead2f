//! NHIProfile: its validation, its life beside its account, and edits to it.

use anyhow::Result;
use nhiguard_crds::{Done, NHIProfile};
use nhiguard_engine::settings::Origin;
use nhiguard_engine::spec::Lifecycle;
use nhiguard_engine::{Decision, Kind, Phase, Withheld};
use nhiguard_tests::{Guard, NAMESPACE, until};

use crate::{REVOKE, is_running, steal};

#[tokio::test(flavor = "multi_thread")]
async fn a_profile_follows_its_account_and_refuses_nonsense() -> Result<()> {
    let guard = Guard::start("defaults: [{match: {namespaces: [shop]}, spec: {owners: [team-shop]}}]").await?;
    let cluster = &guard.cluster;
    cluster.account("cart", "").await?;
    cluster
        .kubectl("-n shop annotate serviceaccount cart nhiguard.io/lifecycle=EPHEMERAL nhiguard.io/expires-at=soon")
        .await?;
    let status = guard.status("cart", |status| status.settings.lifecycle == Lifecycle::Ephemeral).await?;
    assert_eq!(
        (status.decision, status.phase, status.settings.thresholds.block),
        (Decision::Allow, Phase::Learning, 0.55)
    );
    assert_eq!(
        (status.settings.origins["owners"], status.settings.origins["lifecycle"]),
        (Origin::Config, Origin::Annotation)
    );
    assert!(status.conditions[0].status == "False" && status.conditions[0].message.contains("soon"));
    let header = cluster.kubectl("-n shop get nhi").await?;
    assert_eq!(
        header.split_whitespace().take(7).collect::<Vec<_>>(),
        ["NAME", "LIFECYCLE", "TRUST", "DECISION", "PHASE", "REASON", "AGE"]
    );

    for (spec, expected) in [
        ("{thresholds: {allow: 0.4, block: 0.6}}", "0 < block < allow < 1"),
        ("{prior: {alpha: 0, beta: 1}}", "above 0"),
        ("{exceptions: [{reason: everything}]}", "must list"),
        ("{response: Destroy}", "Unsupported value"),
        ("{expectedWindows: [{start: '25:00', end: '01:00'}]}", "should match"),
    ] {
        let error = cluster.account("cart", spec).await.unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
    cluster
        .account(
            "declared",
            "{lifecycle: Persistent, thresholds: {allow: 0.7, block: 0.2}, prior: {alpha: 3, beta: 1}}",
        )
        .await?;
    cluster.apply("{\"apiVersion\": \"nhiguard.io/v1alpha1\", \"kind\": \"NHIProfile\", \"metadata\": {\"name\": \"early\", \"namespace\": \"shop\"}}").await?;
    guard.status("early", |status| status.conditions[0].reason == "NoServiceAccount").await?;

    cluster.kubectl("-n shop delete nhi cart --wait=false").await?;
    guard.status("cart", |status| status.observed_generation == 1).await?;
    cluster.kubectl("-n shop delete serviceaccount cart declared").await?;
    until("the operator's own profile to go", async || {
        Ok(cluster.api::<NHIProfile>(NAMESPACE).get_opt("cart").await?.is_none().then_some(()))
    })
    .await?;
    let kept = guard.status("declared", |status| status.conditions[0].reason == "NoServiceAccount").await?;
    assert_eq!((kept.trust, kept.settings.lifecycle), (0.75, Lifecycle::Persistent));
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn edits_take_effect_at_once() -> Result<()> {
    let guard = Guard::start("maxResponse: Revoke").await?;
    let cluster = &guard.cluster;
    let replicas = cluster.deploy("cart", 1, "{exceptions: [{reason: a proxy, addresses: [127.66.0.0/24]}]}").await?;
    steal(&replicas[0]).await?;
    cluster.account("cart", "{expiresAt: '2020-01-01T00:00:00Z'}").await?;
    guard.status("cart", |status| status.observed_generation == 2).await?;
    for _ in 0..3 {
        replicas[0].caller.work().await?;
    }
    let status = guard.status("cart", |status| status.decision == Decision::Block).await?;
    assert_eq!(status.suspects[0].kind, Kind::UsedAfterExpiry);

    cluster.account("cart", "{expiresAt: '2120-01-01T00:00:00Z'}").await?;
    assert_eq!(guard.status("cart", |status| status.observed_generation == 3).await?.decision, Decision::Allow);
    cluster.account("cart", "{rogue: true}").await?;
    assert_eq!(guard.status("cart", |status| status.observed_generation == 4).await?.decision, Decision::Block);

    // A tenant's annotation can raise a BLOCK, but never an eviction.
    let tenant = cluster.deploy("tenant", 1, REVOKE).await?;
    cluster.kubectl("-n shop annotate serviceaccount tenant nhiguard.io/expires-at=2020-01-01T00:00:00Z").await?;
    let _traffic = tenant[0].caller.keep_working();
    assert_eq!(guard.outcome("tenant", Done::Annotated).await?.0.withheld, Some(Withheld::RestsOnAnnotation));
    assert!(is_running(&guard, &tenant[0]).await?);
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_restart_loses_nothing_and_counts_nothing_twice() -> Result<()> {
    let mut guard = Guard::start("").await?;
    let replicas = guard.cluster.deploy("cart", 1, "").await?;
    let mut calls = 0;
    for round in 0..4 {
        if round % 2 == 0 {
            guard.operator.restart()?
        } else {
            guard.sidecar.restart()?
        }
        // Enough to rotate the log, and to pass a checkpoint.
        for _ in 0..300 {
            assert_eq!(replicas[0].caller.work().await?, 200);
            calls += 1;
        }
        tokio::time::sleep(std::time::Duration::from_millis(900 * round)).await;
    }
    replicas[0].caller.stolen().work().await?;
    let status = guard.status("cart", |status| status.decision == Decision::Block).await?;

    let logs = guard.cluster.path("audit");
    assert!(logs.read_dir()?.count() > 1);
    let report: serde_json::Value =
        serde_json::from_str(&guard.cli(&format!("scan {} -o json", logs.display())).await?)?;
    let scanned = report["identities"]
        .as_array()
        .unwrap()
        .iter()
        .find(|row| row["name"] == "system:serviceaccount:shop:cart")
        .unwrap();
    assert_eq!(Some(status.activity.unwrap().events), scanned["events"].as_i64());
    assert!(scanned["events"].as_i64() > Some(calls));
    Ok(())
}
