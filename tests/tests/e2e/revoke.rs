//! Each kind of token, stolen under `response: Revoke`.

use anyhow::Result;
use k8s_openapi::api::core::v1::Secret;
use nhiguard_crds::Done;
use nhiguard_engine::{Decision, Kind, Withheld};
use nhiguard_tests::{Caller, Guard, NAMESPACE, until};

use crate::{MAY_REVOKE, REVOKE, is_running, steal};

#[tokio::test(flavor = "multi_thread")]
async fn a_stolen_pod_token_is_revoked_and_the_other_replica_never_fails() -> Result<()> {
    let guard = Guard::start(MAY_REVOKE).await?;
    let replicas = guard.cluster.deploy("cart", 2, REVOKE).await?;
    let (victim, traffic) = (&replicas[0], replicas[1].caller.keep_working());
    guard.status("cart", |status| status.decision == Decision::Allow).await?;

    steal(victim).await?;
    let (suspect, message) = guard.outcome("cart", Done::Evicted).await?;
    assert_eq!((suspect.kind, suspect.credential), (Kind::TokenAwayFromPod, format!("pod:{}", victim.uid)));
    assert!(
        suspect.reasons[0].contains("127.66.0.6") && suspect.reasons[0].contains(&victim.caller.address.to_string())
    );
    assert!(message.contains("Watches"), "{message}");
    let table = guard.cluster.kubectl("-n shop get nhi cart").await?;
    assert!(table.contains("BLOCK") && table.contains("token used away from its pod"), "{table}");

    victim.caller.stolen().until_unauthorized().await?;
    let healed = guard.cluster.replicas("cart", 2).await?;
    assert!(healed.iter().all(|replica| replica.uid != victim.uid));
    assert!(traffic.succeeded() > 0 && traffic.failed() == 0);
    guard.status("cart", |status| status.suspects[0].ended_at.is_some()).await?;
    assert!(
        guard.cluster.kubectl("-n shop get events --field-selector reason=Blocked").await?.contains("nhiprofile/cart")
    );
    let saved = guard.cluster.kubectl("-n nhiguard get configmap nhiguard-evicted-pods -o json").await?;
    assert!(saved.contains("shop-app:1.4.0") && saved.contains("node-1") && !saved.contains("hunter2"), "{saved}");

    // The same theft from the replacement shows that a new pod is no cure.
    let replacement = healed.iter().find(|replica| replica.uid != replicas[1].uid).unwrap();
    steal(replacement).await?;
    guard.outcome("cart", Done::WorkloadAlreadyEvicted).await?;
    assert!(is_running(&guard, replacement).await?);
    Ok(())
}

/// A client outside the cluster that has made its usual call often enough to have a habit.
pub async fn outsider(guard: &Guard, address: &str, token: String) -> Result<Caller> {
    let caller = Caller::new(&guard.cluster, address.parse()?, token)?;
    for _ in 0..150 {
        caller.work().await?;
    }
    Ok(caller)
}

pub async fn legacy_token(guard: &Guard, account: &str, spec: &str) -> Result<String> {
    guard.cluster.account(account, spec).await?;
    let metadata = format!(
        "{{name: {account}-token, namespace: {NAMESPACE}, annotations: {{kubernetes.io/service-account.name: {account}}}}}"
    );
    guard
        .cluster
        .apply(&format!(
            "apiVersion: v1\nkind: Secret\ntype: kubernetes.io/service-account-token\nmetadata: {metadata}"
        ))
        .await?;
    until("the legacy token", async || {
        let secret = guard.cluster.api::<Secret>(NAMESPACE).get(&format!("{account}-token")).await?;
        Ok(secret.data.and_then(|mut data| String::from_utf8(data.remove("token")?.0).ok()))
    })
    .await
}

#[tokio::test(flavor = "multi_thread")]
async fn a_legacy_token_that_its_owner_still_uses_is_revoked_only_with_the_opt_in() -> Result<()> {
    let guard = Guard::start(MAY_REVOKE).await?;
    let cautious = outsider(&guard, "127.0.3.1", legacy_token(&guard, "cautious", REVOKE).await?).await?;
    cautious.stolen().pry().await?;
    let (suspect, message) = guard.outcome("cautious", Done::Annotated).await?;
    assert_eq!(
        (suspect.credential.as_str(), suspect.withheld),
        ("secret:cautious-token", Some(Withheld::WholeAccount))
    );
    assert!(message.contains("kubectl -n shop delete secret cautious-token"), "{message}");

    let opted = outsider(
        &guard,
        "127.0.3.2",
        legacy_token(&guard, "opted", "{response: Revoke, optIn: [WholeAccount]}").await?,
    )
    .await?;
    opted.stolen().pry().await?;
    guard.outcome("opted", Done::SecretDeleted).await?;
    opted.stolen().until_unauthorized().await?;
    assert_eq!(cautious.work().await?, 200);
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn an_unbound_token_cannot_be_ended_alone_and_the_command_given_ends_it() -> Result<()> {
    let guard = Guard::start(MAY_REVOKE).await?;
    guard.cluster.account("ci", REVOKE).await?;
    let owner = outsider(&guard, "127.0.3.1", guard.cluster.token(NAMESPACE, "ci", None).await?).await?;
    owner.stolen().pry().await?;
    let (suspect, message) = guard.outcome("ci", Done::CannotEndAlone).await?;
    assert!(suspect.credential.starts_with("JTI=") && suspect.ended_at.is_none());
    assert_eq!(owner.work().await?, 200);

    let mut shell = std::process::Command::new("sh");
    let path = format!("{}:{}", nhiguard_tests::repository().join(".tools/bin").display(), std::env::var("PATH")?);
    shell.env("PATH", path).arg("-c").arg(&message[message.find("kubectl").unwrap()..]);
    nhiguard_tests::run(guard.cluster.as_admin(shell, ""), "").await?;
    owner.stolen().until_unauthorized().await?;
    let status = guard.status("ci", |status| status.suspects[0].ended_at.is_some()).await?;
    assert_eq!(status.settings.response, nhiguard_engine::spec::Response::Revoke, "the spec outlives its account");
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_secret_that_has_become_another_accounts_is_left_alone() -> Result<()> {
    let mut guard = Guard::start(MAY_REVOKE).await?;
    let token = legacy_token(&guard, "ci", "{response: Revoke, optIn: [WholeAccount]}").await?;
    guard.account("other", "").await?;
    let owner = outsider(&guard, "127.0.3.1", token).await?;
    guard.sidecar.kill();
    owner.stolen().pry().await?;
    guard.kubectl("-n shop annotate secret ci-token --overwrite kubernetes.io/service-account.name=other kubernetes.io/service-account.uid-").await?;
    guard.sidecar.restart()?;
    let (_, message) = guard.outcome("ci", Done::NotTheAccounts).await?;
    assert!(message.contains("not a token of this account"), "{message}");
    guard.kubectl("-n shop get secret ci-token").await.map(drop)
}
