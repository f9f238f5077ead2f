//! Incidents from the first notice to closure, with a real Alertmanager.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use nhiguard_crds::Done;
use nhiguard_tests::{Guard, Process, Replica, free_port, nhiguard, run, tool, until};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{REVOKE, steal};

struct Alertmanager {
    url: String,
    _process: Process,
    _folder: TempDir,
}

impl Alertmanager {
    fn start() -> Result<Self> {
        let (folder, port, mut command) = (TempDir::new()?, free_port(), tool("prometheus-alertmanager"));
        std::fs::write(folder.path().join("config.yaml"), "{route: {receiver: nobody}, receivers: [{name: nobody}]}")?;
        command.current_dir(&folder).args([
            "--config.file=config.yaml",
            "--storage.path=.",
            "--cluster.listen-address=",
        ]);
        command.arg(format!("--web.listen-address=127.0.0.1:{port}"));
        let process = Process::start(command, folder.path(), "alertmanager")?;
        Ok(Self { url: format!("http://127.0.0.1:{port}/api/v2/alerts"), _process: process, _folder: folder })
    }

    /// The critical alerts that are firing.
    async fn paging(&self) -> Result<Vec<Value>> {
        let client = reqwest::Client::builder().no_proxy().build()?;
        let all: Vec<Value> = serde_json::from_str(&client.get(&self.url).send().await?.text().await?)?;
        Ok(all.into_iter().filter(|alert| alert["labels"]["severity"] == "critical").collect())
    }

    /// Waits for an account's alert to say this, and returns its incident's id.
    async fn incident(&self, account: &str, annotation: &str, text: &str) -> Result<String> {
        until(&format!("the alert of {account} to say {text}"), async || {
            let alerts = self.paging().await?;
            let says = |alert: &&Value| {
                let notes = &alert["annotations"];
                notes["accounts"] == account && notes[annotation].as_str().is_some_and(|it| it.contains(text))
            };
            let alert = alerts.iter().find(says).with_context(|| format!("there are {alerts:#?}"))?;
            Ok(alert["labels"]["incident"].as_str().map(str::to_owned))
        })
        .await
    }
}

async fn says(guard: &Guard, command: &str, parts: &[&str]) -> Result<String> {
    until(command, async || {
        let output = guard.cli(&format!("{command} --query 127.0.0.1:{}", guard.query_port)).await?;
        let missing = parts.iter().find(|part| !output.contains(**part));
        missing.map_or(Ok(Some(output.clone())), |part| Err(anyhow::anyhow!("{part} is not in\n{output}")))
    })
    .await
}

/// The thief reads a Secret and leaves a ConfigMap. No sidecar runs meanwhile, so every call is served.
async fn rob(guard: &mut Guard, victims: [&Replica; 2]) -> Result<()> {
    guard.kubectl("-n shop create secret generic database --from-literal=a=b").await?;
    guard.kubectl("-n shop create role secrets --verb=get,list --resource=secrets").await?;
    guard.kubectl("-n shop create rolebinding secrets --role=secrets --group=system:serviceaccounts:shop").await?;
    guard.sidecar.signal("STOP").await?;
    for victim in victims {
        let (thief, path) = (victim.caller.stolen(), "/api/v1/namespaces/shop");
        until("the Secret", async || Ok((thief.get(&format!("{path}/secrets/database")).await? == 200).then_some(())))
            .await?;
        let map = json!({"metadata": {"name": format!("left-by-{}", victim.name)}}).to_string();
        assert_eq!(thief.send("POST", &format!("{path}/configmaps"), "", &map).await?.0, 201);
        steal(victim).await?;
    }
    guard.sidecar.signal("CONT").await
}

/// Someone who may only look at the namespace.
async fn a_tenant_learns_why(guard: &Guard, pod: &str, id: &str) -> Result<()> {
    guard.kubectl("-n shop create serviceaccount tenant").await?;
    guard.kubectl("-n shop create role tenant --verb=get,list --resource=nhiprofiles").await?;
    guard.kubectl("-n shop create rolebinding tenant --role=tenant --serviceaccount=shop:tenant").await?;
    let config = guard.kubeconfig("tenant", &guard.token("shop", "tenant", None).await?)?;
    let told = until("the tenant's answer", async || {
        let mut explain = nhiguard();
        explain.args(["explain", "shop/cart", "--kubeconfig"]).arg(&config);
        run(explain, "").await.map(Some)
    })
    .await?;
    assert!(told.contains(id) && told.contains("127.66.0.6") && told.contains("Evicted"), "{told}");
    until("the Events", async || {
        let events = guard.kubectl("-n shop get events --field-selector reason=TokenRevoked").await?;
        Ok([&format!("pod/{pod}"), "deployment/cart", id].iter().all(|part| events.contains(part)).then_some(()))
    })
    .await
}

#[tokio::test(flavor = "multi_thread")]
async fn a_revocable_and_an_unrevocable_theft_go_from_notice_to_closure() -> Result<()> {
    let pager = Alertmanager::start()?;
    let receiver = format!("{{name: pager, kind: Alertmanager, url: '{}'}}", pager.url);
    let mut guard = Guard::start(&format!("{{maxResponse: Revoke, notifications: [{receiver}]}}")).await?;
    let (cart, ledger) = (guard.deploy("cart", 2, REVOKE).await?.remove(0), guard.bare_pod("ledger", REVOKE).await?);
    rob(&mut guard, [&cart, &ledger]).await?;

    // The first token ends by itself, and its alert goes on firing.
    guard.outcome("cart", Done::Evicted).await?;
    let contained = pager.incident("shop/cart", "state", "contained").await?;
    a_tenant_learns_why(&guard, &cart.name, &contained).await?;
    let (edit, delete) = ("kubectl -n shop edit secrets database", format!("delete configmaps left-by-{}", cart.name));
    says(&guard, &format!("explain {contained}"), &["contained", edit, &delete, "Evicted: "]).await?;

    // The second does not, and nothing says that it did.
    let open = pager.incident("shop/ledger", "outcome", "still valid").await?;
    assert_eq!(ledger.caller.stolen().work().await?, 200);
    says(&guard, "status", &[&open, "still valid", "1 open incident, 1 contained"]).await?;
    until("the gauge", async || Ok((guard.metric("nhiguard_incidents_unfinished").await? == 1.0).then_some(())))
        .await?;
    let close = |id: &str| format!("close {id} --reason rotated --query 127.0.0.1:{}", guard.query_port);
    let (close_open, close_contained) = (close(&open), close(&contained));
    assert!(guard.cli(&close_open).await.unwrap_err().to_string().contains("still valid"));

    guard.cli("pause --reason drill").await?;
    guard.cli(&format!("revoke {open} --reason leaked")).await?;
    assert_eq!(pager.incident("shop/ledger", "state", "contained").await?, open);
    until("a checkpoint", async || Ok((guard.metric("nhiguard_incidents_unfinished").await? == 0.0).then_some(())))
        .await?;
    guard.operator.signal("TERM").await?;
    until("the operator to stop", async || Ok(guard.operator.check().err())).await?;
    guard.operator.restart()?;
    says(&guard, "incidents", &[&open, &contained, "0 open incidents, 2 contained"]).await?;
    // Confirming a token whose pod is already going raises its action, which is one more alert of its incident.
    let paging = pager.paging().await?;
    let incidents: BTreeSet<_> = paging.iter().filter_map(|alert| alert["labels"]["incident"].as_str()).collect();
    assert_eq!(incidents, [&*open, &contained].into());

    guard.cli(&close_open).await?;
    guard.cli(&close_contained).await?;
    until("the alerts to resolve", async || Ok(pager.paging().await?.is_empty().then_some(()))).await?;
    let acts =
        ["admin paused enforcement (drill)", "admin confirmed the theft", "leaked", "admin evicted", "admin closed"];
    says(&guard, &format!("explain {open} -o markdown"), &[&acts[..], &["| State | closed |", edit]].concat()).await?;

    // Each context is asked and named, and one that does not answer is an error.
    guard.kubectl("config set-context other --cluster=test --user=admin").await?;
    let both = format!("--context test --context other --query 127.0.0.1:{}", guard.query_port);
    let table = says(&guard, &format!("incidents --all {both}"), &["CLUSTER", "4 closed"]).await?;
    assert_eq!(table.lines().filter(|line| line.starts_with("other ")).count(), 2, "{table}");
    let error = guard.cli(&format!("findings {both} --query 127.0.0.1:{}", free_port())).await.unwrap_err().to_string();
    assert!(error.contains("leaves out other") && error.contains(&open), "{error}");
    let error = guard.cli(&format!("findings shop/crat --query 127.0.0.1:{}", guard.query_port)).await.unwrap_err();
    assert!(error.to_string().contains("did you mean shop/cart"), "{error}");
    Ok(())
}
