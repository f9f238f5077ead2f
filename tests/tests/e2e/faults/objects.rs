use anyhow::Result;
use nhiguard_crds::Done;
use nhiguard_engine::Decision;
use nhiguard_engine::spec::Response;
use nhiguard_tests::{Guard, run, tool, until};
use serde_json::Value;

use super::{DENY, is_refused, query, snapshot, until_refused};
use crate::{MAY_REVOKE, REVOKE, is_running, steal};

#[tokio::test(flavor = "multi_thread")]
async fn an_account_made_again_keeps_its_baseline_and_its_new_tokens_are_free() -> Result<()> {
    let guard = Guard::start(DENY).await?;
    let old = guard.deploy("cart", 1, "").await?.remove(0);
    steal(&old).await?;
    until_refused(&guard, &old, true).await?;
    let first_seen = guard.status("cart", |_| true).await?.activity.unwrap().first_seen;

    guard.kubectl("-n shop delete deployment,serviceaccount cart --cascade=foreground").await?;
    let new = guard.deploy("cart", 2, "").await?;
    steal(&new[0]).await?;
    until_refused(&guard, &new[0], true).await?;
    assert!(!is_refused(&guard, &new[1]).await?);
    let status = guard.status("cart", |_| true).await?;
    assert_eq!(status.activity.unwrap().first_seen, first_seen);
    let standing = status.suspects.iter().filter(|suspect| suspect.ended_at.is_none());
    assert_eq!(standing.map(|suspect| suspect.pod.as_ref()).collect::<Vec<_>>(), [Some(&new[0].name)]);
    Ok(())
}

/// Edits the profile in etcd, past the API server's validation, as a later release might have left it.
async fn deform(guard: &Guard, pointer: &str, value: Value) -> Result<()> {
    let mut profile: Value = serde_json::from_str(&guard.kubectl("-n shop get nhi cart -o json").await?)?;
    profile["metadata"].as_object_mut().map(|metadata| metadata.remove("resourceVersion"));
    profile.pointer_mut(pointer).into_iter().for_each(|old| *old = value.clone());
    let mut etcdctl = tool("etcdctl");
    etcdctl.args(["--endpoints", &guard.etcd_url, "put", "/registry/nhiguard.io/nhiprofiles/shop/cart"]);
    run(etcdctl, &profile.to_string()).await.map(drop)
}

#[tokio::test(flavor = "multi_thread")]
async fn a_profile_that_is_deleted_or_malformed_frees_no_block() -> Result<()> {
    let mut guard = Guard::start(&DENY.replace("maxResponse: Deny", MAY_REVOKE)).await?;
    let cart = guard.deploy("cart", 3, "").await?;
    steal(&cart[0]).await?;
    until_refused(&guard, &cart[0], true).await?;
    guard.outcome("cart", Done::Annotated).await?;
    guard.kubectl("-n shop delete nhi cart --wait=false").await?;
    guard.status("cart", |status| status.decision == Decision::Block).await?;
    tokio::time::sleep(std::time::Duration::from_secs(2)).await;
    deform(&guard, "/status/decision", "MAYBE".into()).await?;
    guard.status("cart", |status| status.decision == Decision::Block).await?;

    guard.account("cart", REVOKE).await?;
    guard.status("cart", |status| status.settings.response == Response::Revoke).await?;
    deform(&guard, "/spec/response", "Eternal".into()).await?;
    guard.operator.restart()?;
    guard.sidecar.restart()?;
    steal(&cart[1]).await?;
    until_refused(&guard, &cart[1], true).await?;
    assert!(is_refused(&guard, &cart[0]).await? && !is_refused(&guard, &cart[2]).await?);
    let outcomes = "-n shop get nhi cart -o jsonpath={.status.suspects[*].outcome.result}";
    until("both outcomes", async || Ok((guard.kubectl(outcomes).await? == "Annotated Annotated").then_some(())))
        .await?;
    assert!(is_running(&guard, &cart[1]).await?);
    let ready = "-n shop get nhi cart -o jsonpath={.status.conditions[0]}";
    until("the condition", async || Ok(guard.kubectl(ready).await?.contains("Eternal").then_some(()))).await?;
    assert!(guard.cli(&format!("explain shop/cart {}", query(&guard))).await?.contains(&cart[1].name));
    assert_eq!(super::blocked(&snapshot(&guard).await?).len(), 1);
    Ok(())
}
