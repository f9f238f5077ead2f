//! Notifications, metrics, `doctor`, and the chart's rendering.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use anyhow::Result;
use axum::http::{HeaderMap, StatusCode, Uri};
use nhiguard_tests::{Cluster, Guard, helm, until};
use opentelemetry_proto::tonic::collector::logs::v1::logs_service_server::{LogsService, LogsServiceServer};
use opentelemetry_proto::tonic::collector::logs::v1::{ExportLogsServiceRequest, ExportLogsServiceResponse};
use serde_json::Value;
use tokio::net::unix::pipe;

use crate::steal;

/// Stands in for every kind of receiver, and fails until it is told not to.
#[derive(Clone, Default)]
struct Receivers {
    up: Arc<AtomicBool>,
    received: Arc<Mutex<Vec<(String, HeaderMap, String)>>>,
}

impl Receivers {
    fn take(&self, path: &str, headers: HeaderMap, body: String) -> bool {
        let up = self.up.load(Ordering::Relaxed);
        self.received
            .lock()
            .iter_mut()
            .filter(|_| up)
            .for_each(|received| received.push((path.to_owned(), headers.clone(), body.clone())));
        up
    }

    async fn start(&self) -> Result<std::net::SocketAddr> {
        let (listener, receivers) = (tokio::net::TcpListener::bind("127.0.0.1:0").await?, self.clone());
        let any = async move |uri: Uri, headers, body: axum::body::Bytes| {
            if receivers.take(uri.path(), headers, String::from_utf8_lossy(&body).into()) {
                StatusCode::OK
            } else {
                StatusCode::SERVICE_UNAVAILABLE
            }
        };
        let (address, routes) = (
            listener.local_addr()?,
            tonic::service::Routes::new(LogsServiceServer::new(self.clone())).into_axum_router().fallback(any),
        );
        tokio::spawn(axum::serve(listener, routes).into_future());
        Ok(address)
    }

    async fn wait_for(&self, path: &str, text: &str) -> Result<(HeaderMap, String)> {
        let find = || {
            self.received
                .lock()
                .ok()?
                .iter()
                .find(|(at, _, body)| at == path && body.contains(text))
                .map(|(_, headers, body)| (headers.clone(), body.clone()))
        };
        until(&format!("{text} at {path}"), async || Ok(find())).await
    }
}

#[tonic::async_trait]
impl LogsService for Receivers {
    async fn export(
        &self,
        request: tonic::Request<ExportLogsServiceRequest>,
    ) -> tonic::Result<tonic::Response<ExportLogsServiceResponse>> {
        let taken = self.take("otlp", HeaderMap::new(), format!("{:?}", request.get_ref()));
        if taken { Ok(ExportLogsServiceResponse::default().into()) } else { Err(tonic::Status::unavailable("down")) }
    }
}

async fn metrics(port: u16) -> Result<String> {
    Ok(reqwest::get(format!("http://127.0.0.1:{port}/metrics")).await?.text().await?)
}

#[tokio::test(flavor = "multi_thread")]
async fn findings_outlast_a_dead_receiver_and_a_crash_and_are_resolved() -> Result<()> {
    let (receivers, key) = (Receivers::default(), tempfile::NamedTempFile::new()?);
    let at = receivers.start().await?;
    std::fs::write(&key, "secret\n")?;
    let config = format!(
        "clusterName: prod
notifications:
- {{name: siem, kind: Webhook, url: 'http://{at}/siem', signingKeyFile: {}, from: BLOCK}}
- {{name: chat, kind: Slack, url: 'http://{at}/chat'}}
- {{name: pager, kind: Alertmanager, url: 'http://{at}/api/v2/alerts'}}
- {{name: otlp, kind: Otlp, url: 'http://{at}'}}",
        key.path().display()
    );
    let mut guard = Guard::start(&config).await?;
    let mut replicas = guard.deploy("cart", 1, "{owners: [\"<!channel>\", \"\\u202eops\"]}").await?;
    steal(&replicas.remove(0)).await?;
    let (suspect, _) = guard.outcome("cart", nhiguard_crds::Done::Annotated).await?;
    let scraped = metrics(guard.metrics_ports[0]).await? + &metrics(guard.metrics_ports[1]).await?;
    for series in [
        "nhiguard_profiles{decision=\"BLOCK\"",
        "nhiguard_findings_total{decision=\"BLOCK\",kind=\"rogue\"",
        "nhiguard_notifications_dropped_total",
        "nhiguard_reviews_total{result=\"refused\"",
        "nhiguard_events_total",
        "nhiguard_responses_total{result=\"Evicted\"",
        "nhiguard_certificate_expiry_seconds",
        "nhiguard_paused",
    ] {
        assert!(scraped.contains(series) && !scraped.contains("cart"), "{series} is not in\n{scraped}");
    }
    guard.operator.restart()?;
    receivers.up.store(true, Ordering::Relaxed);

    let (headers, body) = receivers.wait_for("/siem", "firing").await?;
    let notice: Value = serde_json::from_str(&body)?;
    assert_eq!(
        [&notice["cluster"], &notice["id"], &notice["decision"], &notice["owners"][0]],
        ["prod", &suspect.finding, "BLOCK", "<!channel>"]
    );
    let tag = ring::hmac::sign(
        &ring::hmac::Key::new(ring::hmac::HMAC_SHA256, b"secret"),
        format!("{}.{body}", headers["nhiguard-timestamp"].to_str()?).as_bytes(),
    );
    assert_eq!(
        headers["nhiguard-signature"],
        tag.as_ref().iter().fold("sha256=".to_owned(), |hex, byte| format!("{hex}{byte:02x}"))
    );
    let chat = receivers.wait_for("/chat", "BLOCK shop/cart in prod").await?.1;
    assert!(chat.contains(r"&lt;!channel&gt;, \\u{202e}ops") && body.contains(r"\u202eops"), "{chat}{body}");
    receivers.wait_for("/api/v2/alerts", "critical").await?;
    receivers.wait_for("otlp", &suspect.finding).await?;

    guard.cli("unblock shop/cart").await?;
    assert!(receivers.wait_for("/siem", "resolved").await?.1.contains(&suspect.finding));
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_receiver_that_never_answers_holds_up_nothing_else() -> Result<()> {
    let (receivers, silent) = (Receivers::default(), std::net::TcpListener::bind("127.0.0.1:0")?);
    receivers.up.store(true, Ordering::Relaxed);
    let config = format!(
        "notifications: [{{name: slow, kind: Webhook, url: 'http://{}'}}, {{name: siem, kind: Webhook, url: 'http://{}/siem'}}]",
        silent.local_addr()?,
        receivers.start().await?
    );
    let guard = Guard::start(&config).await?;
    steal(&guard.deploy("cart", 1, "").await?[0]).await?;
    receivers.wait_for("/siem", &guard.outcome("cart", nhiguard_crds::Done::Annotated).await?.0.finding).await?;
    until("the fault", async || Ok(guard.probe("healthz").await?.contains("slow: it did not answer").then_some(())))
        .await?;
    assert!(guard.metric("nhiguard_notifications_pending").await? >= 2.0);
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn output_that_nothing_reads_holds_up_nothing_else() -> Result<()> {
    let mut guard = Guard::start("").await?;
    guard.operator.kill();
    let mut pipes = Vec::new();
    for name in ["operator.out", "operator.log"] {
        std::fs::remove_file(guard.path(name))?;
        let mut make = std::process::Command::new("mkfifo");
        make.arg(guard.path(name));
        nhiguard_tests::run(make, "").await?;
        let pipe = pipe::OpenOptions::new().read_write(true).open_sender(guard.path(name))?;
        pipe.writable().await?;
        while pipe.try_write(&[b'\n'; 4096]).is_ok() {}
        pipes.push(pipe);
    }
    guard.operator.restart()?;
    ["operator.out", "operator.log"].into_iter().try_for_each(|name| std::fs::remove_file(guard.path(name)))?;
    for account in ["first", "second"] {
        steal(&guard.deploy(account, 1, "").await?[0]).await?;
        guard.outcome(account, nhiguard_crds::Done::Annotated).await?;
    }
    until("the fault", async || Ok(guard.probe("healthz").await?.contains("output: nothing reads it").then_some(())))
        .await
}

#[tokio::test(flavor = "multi_thread")]
async fn a_collector_that_takes_no_logs_is_not_asked_again_and_is_no_fault() -> Result<()> {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    let config = format!("notifications: [{{name: otlp, kind: Otlp, url: 'http://{}'}}]", listener.local_addr()?);
    tokio::spawn(axum::serve(listener, tonic::service::Routes::default().into_axum_router()).into_future());
    let guard = Guard::start(&config).await?;
    steal(&guard.deploy("cart", 1, "").await?[0]).await?;
    until("the warning", async || Ok(guard.operator.log().contains("takes no logs").then_some(()))).await?;
    guard.outcome("cart", nhiguard_crds::Done::Annotated).await?;
    until("an empty queue", async || Ok((guard.metric("nhiguard_notifications_pending").await? == 0.0).then_some(())))
        .await?;
    assert_eq!(guard.probe("healthz").await?, "ok\n");
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn metrics_and_traces_reach_a_collector() -> Result<()> {
    let (receivers, mut guard) = (Receivers::default(), Guard::start("").await?);
    receivers.up.store(true, Ordering::Relaxed);
    guard.operator.set_env("OTEL_EXPORTER_OTLP_ENDPOINT", &format!("http://{}", receivers.start().await?));
    guard.operator.set_env("OTEL_METRIC_EXPORT_INTERVAL", "500");
    guard.operator.restart()?;
    receivers.wait_for("/opentelemetry.proto.collector.metrics.v1.MetricsService/Export", "nhiguard_events").await?;
    receivers.wait_for("/opentelemetry.proto.collector.trace.v1.TraceService/Export", "ingest").await.map(drop)
}

#[tokio::test(flavor = "multi_thread")]
async fn the_wrong_log_is_a_condition_a_metric_and_a_diagnosis() -> Result<()> {
    let cluster = Cluster::start().await?;
    let log = cluster.path("linux.log");
    std::fs::write(&log, "type=SYSCALL msg=audit(1798848000.123:45): arch=c000003e\n".repeat(5))?;
    let guard = Guard::install(cluster, "", &log).await?;
    guard.account("cart", "").await?;
    guard.status("cart", |status| status.conditions[2].reason == "NothingParsed").await?;
    assert!(
        metrics(guard.metrics_ports[0])
            .await?
            .lines()
            .any(|line| line.starts_with("nhiguard_nothing_parsed") && line.ends_with(" 1"))
    );
    until("a diagnosis", async || {
        Ok(guard.cli("doctor").await.is_err_and(|error| error.to_string().contains("Linux auditd")).then_some(()))
    })
    .await
}

#[tokio::test(flavor = "multi_thread")]
async fn the_chart_renders_the_same_valid_objects_every_time() -> Result<()> {
    let cluster = Cluster::start_api_server().await?;
    cluster.kubectl("create namespace nhiguard").await?;
    let render = async |values: &str| helm(&cluster, "template nhiguard charts/nhiguard --values -", values).await;
    assert!(
        render("config: {maxResponce: Deny}").await.is_err()
            && render("admission: {timeoutSeconds: 10}").await.is_err()
    );
    let options = "{networkPolicy: {enabled: true}, isolation: {enabled: true}, telemetry: {otlpEndpoint: 'http://collector:4317'},
        operator: {secretName: urls, storage: {hostPath: /data}}, sidecar: {hostNetwork: true}}";
    let presets = nhiguard_tests::repository()
        .join("charts/nhiguard/presets")
        .read_dir()?
        .map(|entry| std::fs::read_to_string(entry?.path()));
    for values in presets.chain([Ok(options.to_owned())]) {
        let values = values?;
        let rendered = render(&values).await?;
        assert_eq!(rendered, render(&values).await?);
        nhiguard_tests::run(
            cluster.as_admin(nhiguard_tests::tool("kubectl"), "apply --dry-run=server -f -"),
            &rendered,
        )
        .await?;
    }
    // With no log file to read, nothing needs more than the restricted profile.
    cluster.kubectl("label namespace nhiguard pod-security.kubernetes.io/warn=restricted").await?;
    let restricted = render("audit: {file: {enabled: false}, webhook: {enabled: true}}").await?;
    nhiguard_tests::run(
        cluster.as_admin(nhiguard_tests::tool("kubectl"), "apply --dry-run=server --warnings-as-errors -f -"),
        &restricted,
    )
    .await?;
    let others = render("{certificates: {certManager: {enabled: true, issuerRef: {name: ca}}}, telemetry: {serviceMonitor: {enabled: true}}}").await?;
    assert!(
        others.contains("--external-certificates")
            && others.matches("kind: Certificate").count() == 2
            && others.contains("kind: ServiceMonitor")
    );
    Ok(())
}
