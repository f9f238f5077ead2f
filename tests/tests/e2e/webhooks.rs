//! The audit webhook, the sidecar's confinement, isolation, and the example admission controller.

use anyhow::Result;
use nhiguard_crds::Done;
use nhiguard_engine::Decision;
use nhiguard_tests::{Caller, Guard, Process, built, free_port, run, tool, until};

use crate::{MAY_REVOKE, is_running, steal};

#[tokio::test(flavor = "multi_thread")]
async fn the_audit_webhook_wants_its_token_and_keeps_events_while_the_operator_is_away() -> Result<()> {
    let mut guard = Guard::start("").await?;
    let files = guard.path("files").display().to_string();
    guard.sidecar.reconfigure(&["--audit-log"], &[format!("--spool={}", guard.cluster.path("spool").display())])?;
    guard.cli(&format!("api-server-files --out {files} --address 127.0.0.1:{}", guard.webhook_port)).await?;
    let flags = [
        format!("--audit-webhook-config-file={files}/audit.kubeconfig"),
        "--audit-webhook-batch-max-wait=100ms".to_owned(),
    ];
    guard.cluster.api_server.reconfigure(&["--audit-log"], &flags)?;
    guard.cluster.until_ready().await?;

    let stranger = Caller::of_server(
        ([127, 0, 0, 1], guard.webhook_port).into(),
        &guard.ca().await?,
        [127, 0, 0, 1].into(),
        "guess".to_owned(),
    )?;
    for path in ["/audit", "/authorize"] {
        assert_eq!(stranger.send("POST", path, "", "{}").await?.0, 401);
    }

    guard.operator.kill();
    steal(&guard.deploy("cart", 1, "").await?[0]).await?;
    until("the spool", async || {
        Ok((std::fs::read_to_string(guard.path("spool/spool.log"))?.matches("127.66.0.6").count() == 3).then_some(()))
    })
    .await?;
    guard.sidecar.restart()?;
    guard.operator.restart()?;
    guard.status("cart", |status| status.decision == Decision::Block).await.map(drop)
}

#[tokio::test(flavor = "multi_thread")]
async fn the_sidecars_account_can_do_no_more_than_respond() -> Result<()> {
    let guard = Guard::start(MAY_REVOKE).await?;
    guard.bare_pod("cart", "").await?;
    guard.kubectl("-n shop create secret generic password").await?;
    let as_sidecar = async |arguments: &str| {
        guard
            .kubectl(&format!("--as system:serviceaccount:nhiguard:nhiguard-sidecar {arguments} --dry-run=server"))
            .await
    };
    until("the policy", async || Ok(as_sidecar("-n shop delete secret password").await.is_err().then_some(()))).await?;
    let read = guard.kubectl("--as system:serviceaccount:nhiguard:nhiguard-sidecar -n shop get secret password").await;
    assert!(read.unwrap_err().to_string().contains("cannot get resource"));
    as_sidecar("-n shop annotate pod cart nhiguard.io/reason=x").await?;
    for arguments in [
        "-n shop delete secret password",
        "-n shop set image pod/cart app=other",
        "-n shop label pod cart app-",
        "-n shop annotate pod cart nhiguard.io/expires-at=x",
        "-n nhiguard create configmap nhiguard-pause",
    ] {
        let error = as_sidecar(arguments).await.unwrap_err().to_string();
        assert!(error.contains("nhiguard's sidecar may"), "{arguments}: {error}");
    }
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn isolation_takes_the_place_of_eviction_and_is_undone() -> Result<()> {
    let guard = Guard::start(MAY_REVOKE).await?;
    let replicas = guard.deploy("cart", 2, "{response: Revoke, optIn: [Isolate]}").await?;
    let isolated = async || {
        anyhow::Ok(
            guard.kubectl("-n shop get pods -l nhiguard.io/isolated -o name").await?
                + &guard.kubectl("-n shop get networkpolicies -o name").await?,
        )
    };
    steal(&replicas[0]).await?;
    let (suspect, _) = guard.outcome("cart", Done::Isolated).await?;
    assert_eq!(
        isolated().await?,
        format!("pod/{}\nnetworkpolicy.networking.k8s.io/nhiguard-isolated-{}\n", replicas[0].name, suspect.finding)
    );
    guard.cli("unblock shop/cart").await?;
    until("the isolation to go", async || Ok(isolated().await?.is_empty().then_some(()))).await?;
    assert!(is_running(&guard, &replicas[0]).await?);
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn the_example_admission_controller_refuses_a_suspect() -> Result<()> {
    let guard = Guard::start("").await?;
    let (replicas, port) = (guard.deploy("cart", 2, "").await?, free_port());
    std::fs::write(guard.path("ca.crt"), guard.ca().await?)?;
    let mut example = guard.as_admin(
        std::process::Command::new(built("admission-example")),
        &format!("127.0.0.1:{port} nhiguard nhiguard-sidecar-tls https://127.0.0.1:{}", guard.trust_port),
    );
    example.arg(guard.path("ca.crt")).arg(guard.path("sidecar.token"));
    let _example = Process::start(example, guard.folder(), "example")?;
    let webhook = serde_json::json!({
        "apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration", "metadata": {"name": "example"},
        "webhooks": [{
            "name": "example.nhiguard.io", "admissionReviewVersions": ["v1"], "sideEffects": "None", "failurePolicy": "Ignore",
            "clientConfig": {"url": format!("https://127.0.0.1:{port}/"), "caBundle": k8s_openapi::ByteString(guard.ca().await?.into())},
            "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["configmaps"]}],
        }],
    });
    run(guard.as_admin(tool("kubectl"), "apply -f -"), &webhook.to_string()).await?;
    let write = async |index: usize| {
        replicas[index]
            .caller
            .send("POST", "/api/v1/namespaces/shop/configmaps?dryRun=All", "", r#"{"metadata": {"name": "x"}}"#)
            .await
    };
    steal(&replicas[0]).await?;
    until("a refusal", async || Ok(write(0).await?.1.contains("token used away from its pod").then_some(()))).await?;
    assert_eq!(write(1).await?.0, 201);
    Ok(())
}
