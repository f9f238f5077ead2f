//! The rules that keep a response from becoming an outage.

use anyhow::Result;
use nhiguard_crds::Done;
use nhiguard_engine::spec::Response;
use nhiguard_engine::{Decision, Withheld};
use nhiguard_tests::{Guard, until};

use crate::{MAY_REVOKE, REVOKE, is_running, steal};

#[tokio::test(flavor = "multi_thread")]
async fn the_default_only_annotates_and_raising_it_fires_no_old_block() -> Result<()> {
    let guard = Guard::start(MAY_REVOKE).await?;
    let replicas = guard.cluster.deploy("cart", 2, "").await?;
    let annotated = async |object: &str| {
        anyhow::Ok(
            guard
                .cluster
                .kubectl(&format!("-n shop get {object} -o yaml"))
                .await?
                .contains("nhiguard.io/decision: BLOCK"),
        )
    };
    let pod = |index: usize| format!("pod/{}", replicas[index].name);
    steal(&replicas[0]).await?;
    let (_, message) = guard.outcome("cart", Done::Annotated).await?;
    assert!(message.contains(&format!("Revoke would have evicted pod {}", replicas[0].name)), "{message}");
    assert!(annotated("serviceaccount/cart").await? && annotated(&pod(0)).await? && !annotated(&pod(1)).await?);

    guard.cluster.kubectl(r#"-n shop patch nhi cart --type merge -p {"spec":{"response":"Revoke"}}"#).await?;
    let status = guard.status("cart", |status| status.settings.response == Response::Revoke).await?;
    assert_eq!(
        (status.suspects[0].action, status.suspects[0].withheld),
        (Some(Response::Annotate), Some(Withheld::ResponseRaisedLater))
    );
    // A new theft is revoked, which shows that the responder has had its chance at the old one.
    steal(&replicas[1]).await?;
    assert_eq!(guard.outcome("cart", Done::Evicted).await?.0.pod.as_ref(), Some(&replicas[1].name));
    assert!(is_running(&guard, &replicas[0]).await?);

    guard.cli("unblock shop/cart").await?;
    guard.status("cart", |status| status.decision == Decision::Allow).await?;
    until("the annotations to go", async || {
        Ok((!annotated("serviceaccount/cart").await? && !annotated(&pod(0)).await?).then_some(()))
    })
    .await
}

#[tokio::test(flavor = "multi_thread")]
async fn max_response_caps_a_profile() -> Result<()> {
    let guard = Guard::start("").await?;
    let replicas = guard.cluster.deploy("cart", 1, REVOKE).await?;
    steal(&replicas[0]).await?;
    assert_eq!(guard.outcome("cart", Done::Annotated).await?.0.action, Some(Response::Annotate));
    assert!(is_running(&guard, &replicas[0]).await?);
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_bare_pod_is_evicted_only_with_the_opt_in() -> Result<()> {
    let guard = Guard::start(MAY_REVOKE).await?;
    let kept = guard.cluster.bare_pod("kept", REVOKE).await?;
    let opted = guard.cluster.bare_pod("opted", "{response: Revoke, optIn: [AnyPod]}").await?;
    steal(&kept).await?;
    steal(&opted).await?;
    let (suspect, message) = guard.outcome("kept", Done::Annotated).await?;
    assert_eq!((suspect.action, suspect.withheld), (Some(Response::Confine), Some(Withheld::NotReplaceable)));
    assert!(message.contains("kubectl -n shop delete pod kept"), "{message}");
    guard.outcome("opted", Done::Evicted).await?;
    assert!(is_running(&guard, &kept).await? && !is_running(&guard, &opted).await?);
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_disruption_budget_holds_the_eviction_until_it_allows_one() -> Result<()> {
    let guard = Guard::start(MAY_REVOKE).await?;
    let replicas = guard.cluster.deploy("cart", 2, REVOKE).await?;
    guard.cluster.kubectl("-n shop create pdb cart --selector app=cart --min-available 2").await?;
    guard.cluster.kubectl("-n shop wait pdb/cart --for jsonpath={.status.currentHealthy}=2").await?;
    steal(&replicas[0]).await?;
    guard.outcome("cart", Done::DisruptionBudget).await?;
    assert!(is_running(&guard, &replicas[0]).await?);

    guard.cluster.kubectl("-n shop scale deployment/cart --replicas 3").await?;
    guard.outcome("cart", Done::Evicted).await?;
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn revocation_stops_at_the_rate_limit_even_with_a_new_responder_until_there_is_room() -> Result<()> {
    let mut guard = Guard::start("{maxResponse: Revoke, rates: {revocations: 1}}").await?;
    let (first, second) =
        (guard.cluster.deploy("first", 1, REVOKE).await?, guard.cluster.deploy("second", 1, REVOKE).await?);
    steal(&first[0]).await?;
    guard.outcome("first", Done::Evicted).await?;
    guard.sidecar.restart()?;
    steal(&second[0]).await?;
    guard.outcome("second", Done::RateLimited).await?;
    assert!(is_running(&guard, &second[0]).await?);

    // With a shorter window, the first revocation soon counts no more.
    let config = "{maxResponse: Revoke, rates: {revocations: 1, revocationWindow: 10s}}";
    std::fs::write(guard.path("config.yaml"), config)?;
    guard.sidecar.restart()?;
    guard.outcome("second", Done::Evicted).await?;
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn pause_stops_revocation_and_resume_does_not_catch_up() -> Result<()> {
    let guard = Guard::start(MAY_REVOKE).await?;
    let (during, after) =
        (guard.cluster.deploy("during", 1, REVOKE).await?, guard.cluster.deploy("after", 1, REVOKE).await?);
    assert!(
        guard
            .cli("pause --nhiguard-namespace shop")
            .await
            .unwrap_err()
            .to_string()
            .contains("not in the namespace shop")
    );
    guard.cli("pause").await?;
    steal(&during[0]).await?;
    guard.outcome("during", Done::Paused).await?;

    guard.cli("resume").await?;
    steal(&after[0]).await?;
    guard.outcome("after", Done::Evicted).await?;
    assert!(is_running(&guard, &during[0]).await?);
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_theft_from_before_the_installation_is_reported_and_not_acted_on() -> Result<()> {
    let cluster = nhiguard_tests::Cluster::start().await?;
    let replicas = cluster.deploy("cart", 1, "").await?;
    steal(&replicas[0]).await?;
    let log = cluster.audit_log();
    let guard = Guard::install(cluster, "{maxResponse: Revoke, defaults: [{spec: {response: Revoke}}]}", &log).await?;
    assert_eq!(guard.outcome("cart", Done::Annotated).await?.0.withheld, Some(Withheld::OldLog));
    assert!(is_running(&guard, &replicas[0]).await?);
    Ok(())
}
