//! A credential with an administrator's rights goes for the admission webhook, which is never asked about that.

use std::time::Duration;

use anyhow::Result;
use nhiguard_tests::{Caller, Cluster, Guard, helm, run, tool, until};
use serde_json::{Value, json};

use crate::policy_engines::arm_guard;
use crate::steal;

const PATH: &str = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/nhiguard";
const OBJECT: &str = "validatingwebhookconfiguration nhiguard";

async fn make_administrator(guard: &Guard, account: &str) -> Result<String> {
    guard
        .kubectl(&format!(
            "create clusterrolebinding {account} --clusterrole cluster-admin --serviceaccount shop:{account}"
        ))
        .await
}

/// Applies the chart's configuration as Helm 4 does: on the server, with no force.
async fn apply(cluster: &Cluster, timeout: u8) -> Result<String> {
    let template =
        "template nhiguard charts/nhiguard --show-only templates/admission.yaml --set admission.timeoutSeconds";
    let rendered = helm(cluster, &format!("{template}={timeout}"), "").await?;
    run(cluster.as_admin(tool("kubectl"), "apply --server-side --field-manager helm -f -"), &rendered).await
}

async fn configuration(cluster: &Cluster) -> Result<Value> {
    Ok(serde_json::from_str(&cluster.kubectl(&format!("get {OBJECT} -o json")).await?)?)
}

async fn delete(caller: &Caller, query: &str) -> Result<(u16, String)> {
    caller.send("DELETE", &format!("{PATH}{query}"), "", "").await
}

#[tokio::test(flavor = "multi_thread")]
async fn authorization_refuses_it_to_a_denied_token_and_to_a_guarded_one() -> Result<()> {
    let mut guard = Guard::start("maxResponse: Deny").await?;
    guard.add_authorization().await?;
    apply(&guard, 2).await?;

    let denied = &guard.deploy("cart", 1, "{response: Deny}").await?[0];
    let guarded = &guard.deploy("mail", 1, "{guard: true}").await?[0];
    let _traffic = guarded.caller.keep_working();
    make_administrator(&guard, "cart").await?;
    make_administrator(&guard, "mail").await?;
    arm_guard(&mut guard, "mail").await?;
    steal(denied).await?;
    until("the block", async || Ok((denied.caller.stolen().work().await? == 403).then_some(()))).await?;
    // Asked on the side, since a call that came too early would be learned.
    let can = "auth can-i delete validatingwebhookconfigurations --as system:serviceaccount:shop:mail --as-uid 1";
    until("the guard", async || {
        Ok(guard.kubectl(can).await.is_err_and(|no| no.to_string().contains("nhiguard's guard")).then_some(()))
    })
    .await?;

    let uid = configuration(&guard).await?["metadata"]["uid"].take();
    for (caller, why) in [(&denied.caller.stolen(), "has blocked"), (&guarded.caller, "guard refused")] {
        for (status, answer) in [delete(caller, "").await?, caller.send("PUT", PATH, "", "{}").await?] {
            assert!(status == 403 && answer.contains(why), "{answer}");
        }
    }
    assert_eq!(configuration(&guard).await?["metadata"]["uid"], uid);
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn without_authorization_it_is_undone_and_nobody_else_is_fought() -> Result<()> {
    let mut guard = Guard::start("maxResponse: Deny").await?;
    apply(&guard, 2).await?;
    let replicas = guard.deploy("cart", 2, "{response: Deny}").await?;
    make_administrator(&guard, "cart").await?;
    steal(&replicas[0]).await?;
    guard.status("cart", |status| status.suspects.iter().any(|suspect| suspect.action.is_some())).await?;
    let has_ca = |object: &Value| object["webhooks"][0]["clientConfig"]["caBundle"].is_string();
    let mut good = until("the CA", async || Ok(Some(configuration(&guard).await?).filter(has_ca))).await?;
    let (thief, webhooks) = (replicas[0].caller.stolen(), good["webhooks"].take());
    let until_restored = async |cluster: &Cluster, times: usize| {
        let events = "-n default get events --field-selector reason=AdmissionRestored -o name";
        until("the report", async || Ok((cluster.kubectl(events).await?.lines().count() == times).then_some(())))
            .await?;
        until("the webhook", async || Ok(Some(configuration(cluster).await?).filter(|it| it["webhooks"] == webhooks)))
            .await
    };

    // A version must have stood for longer than clocks may differ.
    let kept = guard.path("data/admission.json");
    until("the copy", async || Ok(std::fs::read_to_string(&kept)?.contains("caBundle").then_some(()))).await?;
    tokio::time::sleep(Duration::from_secs(2)).await;
    assert_eq!(thief.send("PUT", PATH, "", &good.to_string()).await?.0, 200);
    until_restored(&guard, 1).await?;

    guard.operator.kill();
    assert_eq!(delete(&thief, "").await?.0, 200);
    guard.operator.restart()?;
    let restored = until_restored(&guard, 2).await?;
    assert_eq!(restored["metadata"]["labels"], good["metadata"]["labels"]);

    // An upgrade meets no conflict, and stays. The theft that follows it shows that the log has been read so far.
    apply(&guard, 1).await?;
    steal(&replicas[1]).await?;
    guard.status("cart", |status| status.suspects.len() == 2).await?;
    assert_eq!(configuration(&guard).await?["webhooks"][0]["timeoutSeconds"], json!(1));
    // What the operator made again does not outlive an uninstall.
    guard.kubectl("delete clusterrole nhiguard-operator").await?;
    let find = format!("get {OBJECT} --ignore-not-found");
    until("it to go", async || Ok(guard.kubectl(&find).await?.is_empty().then_some(()))).await
}

#[tokio::test(flavor = "multi_thread")]
async fn a_deletion_by_a_person_or_a_trusted_account_stands() -> Result<()> {
    let guard = Guard::start("maxResponse: Deny").await?;
    let replicas = guard.deploy("cart", 2, "{response: Deny}").await?;
    make_administrator(&guard, "cart").await?;
    apply(&guard, 2).await?;
    guard.kubectl(&format!("delete {OBJECT}")).await?;
    apply(&guard, 2).await?;
    until("the deletion", async || Ok((delete(&replicas[0].caller, "").await?.0 == 200).then_some(()))).await?;
    // The block shows that the log has been read past both.
    steal(&replicas[1]).await?;
    guard.outcome("cart", nhiguard_crds::Done::Annotated).await?;
    assert_eq!(guard.kubectl(&format!("get {OBJECT} --ignore-not-found")).await?, "");
    assert_eq!(guard.metric("nhiguard_admission_restored_total").await?, 0.0);
    Ok(())
}
