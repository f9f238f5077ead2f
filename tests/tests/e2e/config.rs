//! A mistake in the configuration: found by `config check`, by the chart's schema, or at last by `doctor`.

use anyhow::Result;
use nhiguard_tests::{Cluster, Guard, helm, nhiguard, repository, run, tool};
use serde_json::json;

async fn check(text: &str) -> Result<String> {
    let mut command = nhiguard();
    command.args(["config", "check", "-"]);
    run(command, text).await
}

#[tokio::test(flavor = "multi_thread")]
async fn the_command_and_the_chart_agree() -> Result<()> {
    let cluster = Cluster::start_api_server().await?;
    let render = async |values: &str| helm(&cluster, "template nhiguard charts/nhiguard --values -", values).await;
    for good in [
        "{maxResponse: Confine, enabledLayers: [], defaults: [{match: {namespaceLabels: {a: b}}, spec: {guard: true}}]}",
        "{rules: null, indicators: {agents: null}, rates: null, notifications: null, defaults: null, clusterName: null}",
        "{defaults: [{spec: {expiresAt: '2030-01-01T00:00:00Z', exceptions: [{reason: r, steps: [exec]}]}}]}",
        "{rules: [{id: a, title: b, severity: low, when: [{actions: [get], signals: DENIED, uri: [x]}]}]}",
    ] {
        let values = format!("telemetry: {{otlpEndpoint: 'http://collector:4317'}}\nconfig: {good}");
        check(good).await.and(check(&values).await).and(render(&values).await)?;
    }
    for (bad, cause) in [
        ("{defaults: [{match: {namespace: x}, spec: {}}]}", "namespace"),
        ("{defaults: [{spec: {gaurd: true}}]}", "gaurd"),
        ("{defaults: [{spec: {exceptions: [{reason: r, verb: [get]}]}}]}", "verb"),
        ("{defaults: [{match: {namespaces: null}, spec: {}}]}", "namespaces"),
        ("{maxResponse: Evict}", "Confine"),
        ("{notifications: [{name: chat}]}", "kind"),
    ] {
        let values = format!("config: {bad}");
        for outcome in [check(bad).await, check(&values).await, render(&values).await] {
            assert!(outcome.as_ref().is_err_and(|error| error.to_string().contains(cause)), "{bad}: {outcome:?}");
        }
    }
    for (values, cause) in [
        ("image: {}\nconfig:\n  learningPeriod: soon", "not a duration"),
        ("image: {}\nmaxResponse: Deny", "go under `config`"),
        ("config: {namespace: x}", "release's namespace"),
    ] {
        assert!(check(values).await.unwrap_err().to_string().contains(cause), "{values}");
    }
    let chart = repository().join("charts/nhiguard");
    for preset in
        chart.join("presets").read_dir()?.map(|entry| Ok(entry?.path())).chain([Ok(chart.join("values.yaml"))])
    {
        assert!(check(&preset.and_then(std::fs::read_to_string)?).await?.contains("under `config` are valid"));
    }
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn doctor_tells_why_the_operator_keeps_stopping_though_its_report_is_fresh() -> Result<()> {
    let cluster = Cluster::start_api_server().await?;
    let log = cluster.audit_log();
    let guard = Guard::install(cluster, "", &log).await?;
    let labels = "app.kubernetes.io/name=nhiguard,app.kubernetes.io/component=operator";
    guard.kubectl("-n nhiguard create serviceaccount default").await?;
    guard.kubectl(&format!("-n nhiguard run nhiguard-operator-0 --image nhiguard --labels {labels}")).await?;
    let end = json!({"exitCode": 2, "reason": "Error", "message": "error: cannot use the configuration:\n unknown field `namespace`"});
    let container = json!({
        "name": "nhiguard-operator-0", "image": "nhiguard", "imageID": "", "ready": false, "restartCount": 3,
        "state": {"waiting": {"reason": "CrashLoopBackOff"}}, "lastState": {"terminated": end},
    });
    let mut patch =
        guard.as_admin(tool("kubectl"), "-n nhiguard patch pod nhiguard-operator-0 --subresource status -p");
    patch.arg(json!({"status": {"containerStatuses": [container]}}).to_string());
    run(patch, "").await?;
    let advice = guard.cli("doctor").await.unwrap_err().to_string();
    let cause = "keeps stopping, after 3 restarts: error: cannot use the configuration: unknown field `namespace`";
    assert!(advice.contains(cause) && !advice.contains("OK    operator"), "{advice}");
    Ok(())
}
