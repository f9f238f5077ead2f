//! `nhiguard import`, into a running install.

use anyhow::Result;
use nhiguard_crds::Status;
use nhiguard_engine::names;
use nhiguard_engine::time::{DAY, HOUR, MINUTE};
use nhiguard_investigate::Snapshot;
use nhiguard_proto::import_client::ImportClient;
use nhiguard_runtime::now;
use nhiguard_sim::{Log, append};
use nhiguard_tests::{Guard, NAMESPACE, nhiguard, run, until};

/// Waits until the operator has scored a call of the account. Status would say so much later.
pub(crate) async fn until_heard(guard: &Guard, account: &str) -> Result<()> {
    let (export, user) =
        (format!("export --query 127.0.0.1:{}", guard.query_port), names::username(NAMESPACE, account));
    until("its calls", async || {
        let snapshot: Snapshot = serde_json::from_str(&guard.cli(&export).await?)?;
        Ok(snapshot.accounts.get(&user).filter(|account| account.events > 0).map(drop))
    })
    .await
}

/// Restarts the operator with all that it holds in memory stored.
pub(crate) async fn restart_gently(guard: &mut Guard) -> Result<()> {
    guard.operator.signal("TERM").await?;
    until("the operator to stop", async || Ok(guard.operator.check().err().map(drop))).await?;
    guard.operator.restart()
}

/// Eight days of an earlier pod that lists its Secrets, and whose token is stolen on the last.
fn old_log() -> Log {
    let (mut log, start) = (Log::new(1), now() + -9 * DAY);
    let (other, pod) = (log.pod("mail", "relay", 0, start), log.pod(NAMESPACE, "cart", 0, start + HOUR));
    for time in (0..8 * 24 * 15).map(|step| start + step * 4 * MINUTE) {
        log.call(time, &other, "get configmaps", "mail", "settings");
        if time - start >= HOUR {
            log.call(time + MINUTE, &pod, "list secrets", NAMESPACE, "");
        }
    }
    let stolen = log.calls[log.calls.len() - 1].stolen(start + 7 * DAY + 12 * HOUR);
    log.calls.extend(stolen);
    log.sort();
    log
}

#[tokio::test(flavor = "multi_thread")]
async fn old_logs_arm_the_guard_once_and_quietly() -> Result<()> {
    let mut guard = Guard::start("maxResponse: Deny").await?;
    guard.deploy("cart", 1, "{guard: true, response: Deny}").await?;
    let is_guarded = |status: &Status| status.permits.as_ref().is_some_and(|permits| permits.guarded);
    until_heard(&guard, "cart").await?;
    guard.status("cart", |status| status.settings.guard && !is_guarded(status)).await?;
    let (log, query) = (guard.path("old.log"), format!("--query 127.0.0.1:{}", guard.query_port));
    append(&log, old_log().calls)?;
    let import = format!("import {query} {}", log.display());

    // Whoever may only reach the port may not import.
    let mut investigator = guard.as_admin(nhiguard(), &import);
    investigator.env("KUBECONFIG", guard.kubeconfig("cart", &guard.token(NAMESPACE, "cart", None).await?)?);
    assert!(
        run(investigator, "").await.unwrap_err().to_string().contains("needs a token of nhiguard/nhiguard-operator")
    );
    let mut client = ImportClient::connect(format!("http://127.0.0.1:{}", guard.query_port)).await?;
    assert_eq!(client.learn(futures::stream::empty()).await.unwrap_err().code(), tonic::Code::Unauthenticated);
    let not_a_log = guard.cli(&format!("import {query} {}", guard.path("config.yaml").display())).await;
    assert!(not_a_log.unwrap_err().to_string().contains("no audit record"));

    let import_when_free = async |guard: &Guard| until("its turn", async || guard.cli(&import).await.map(Some)).await;
    let told = import_when_free(&guard).await?;
    assert!(told.contains("of 2 users") && told.contains("blocked, in 1 account"), "{told}");
    let status = guard.status("cart", is_guarded).await?;
    let steps = serde_json::to_string(&status.permits)?;
    assert!(steps.contains("secrets-listed") && !steps.contains("widely") && !steps.contains("exec"), "{steps}");
    assert!(guard.findings().iter().all(|finding| now() - finding.time < HOUR));
    assert!(status.suspects.iter().all(|suspect| suspect.action.is_none()));

    restart_gently(&mut guard).await?;
    let again = import_when_free(&guard).await?;
    assert!(again.starts_with("Nothing new"), "{again}");
    Ok(())
}
