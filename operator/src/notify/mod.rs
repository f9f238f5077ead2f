//! Sends every finding to every receiver, at least once, and again with each outcome and when it is resolved.

mod format;

use std::error::Error;
use std::io::Write;
use std::time::Duration;

use nhiguard_config::{Receiver, ReceiverKind};
use nhiguard_engine::time::{MINUTE, SECOND};
use nhiguard_runtime::backoff::Backoff;
use nhiguard_runtime::health::Health;
use nhiguard_runtime::telemetry::{self, KeyValue};
use nhiguard_runtime::{counter, json, now};
use opentelemetry_proto::tonic::collector::logs::v1::logs_service_client::LogsServiceClient;
use ring::hmac;
use serde_json::{Value, json};
use tonic::transport::{ClientTlsConfig, Endpoint};
use tonic::{Code, Status};

use self::format::Notice;
use crate::state::Shared;
use crate::state::outbox::{self, Entry, Stage, Standing};

const STDOUT: &str = "standard output";
const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_BACKOFF: Duration = Duration::from_secs(60);
/// Alertmanager forgets an alert that is not sent again.
const REPEAT_EVERY: Duration = Duration::from_secs(120);

counter!(NOTIFICATIONS, "nhiguard_notifications", "Attempts to deliver a notice");

type Failure = Box<dyn Error + Send + Sync>;

/// The receiver understood the notice and will never take it.
#[derive(Debug, thiserror::Error)]
#[error("the receiver refused the notice with {0}")]
struct Refused(String);

/// A collector that is set up for metrics or traces alone. That is its owner's choice, and no fault.
#[derive(Debug, thiserror::Error)]
#[error("the collector takes no logs, so it gets no findings")]
struct NoLogs;

pub(crate) async fn run(shared: &Shared, health: &Health) {
    let receivers = || [None].into_iter().chain(shared.config.notifications.iter().map(Some));
    shared.lock().outbox.set_receivers(receivers().map(|receiver| name(receiver).to_owned()));
    telemetry::start_at_zero(&NOTIFICATIONS, &[("result", ["delivered", "failed"].map(str::to_owned).into())]);
    outbox::start_counters();
    // Side by side, so that a slow receiver holds up no other.
    futures::future::join_all(receivers().map(|receiver| serve(receiver, shared, health))).await;
}

fn name(receiver: Option<&Receiver>) -> &str {
    receiver.map_or(STDOUT, |receiver| &receiver.name)
}

async fn serve(receiver: Option<&Receiver>, shared: &Shared, health: &Health) {
    let (name, cluster) = (name(receiver), &shared.config.cluster_name);
    let (part, mut news) = (format!("notifying {name}"), shared.to_send.subscribe());
    let mut backoff = Backoff::new(Duration::from_millis(500), MAX_BACKOFF);
    let (mut repeat, mut warned) = (tokio::time::interval(REPEAT_EVERY), false);
    loop {
        let next = shared.lock().outbox.peek(name);
        let Some((number, Entry(state, finding, standing))) = next else {
            tokio::select! {
                _ = news.changed() => {}
                _ = repeat.tick() => repeat_open(receiver, shared).await,
            }
            continue;
        };
        let notice = Notice { cluster, state, finding: &finding, standing: &standing };
        let mut sending = std::pin::pin!(send(receiver, &notice));
        let sent = match tokio::time::timeout(TIMEOUT, &mut sending).await {
            Ok(sent) => sent,
            Err(_) if receiver.is_some() => Err("it did not answer".into()),
            // A write cannot be taken back, so another would only queue behind it.
            Err(_) => {
                health.failing(&part, "nothing reads it".to_owned());
                sending.await
            }
        };
        NOTIFICATIONS.add(1, &[KeyValue::new("result", if sent.is_ok() { "delivered" } else { "failed" })]);
        match &sent {
            Ok(()) => health.fine(&part),
            Err(error) if error.is::<NoLogs>() => {
                if !std::mem::replace(&mut warned, true) {
                    tracing::warn!("{part}: {error}");
                }
                health.fine(&part);
            }
            Err(error) => health.failing(&part, nhiguard_runtime::chain(&**error)),
        }
        if sent.is_err_and(|error| !error.is::<Refused>() && !error.is::<NoLogs>()) {
            backoff.wait().await;
        } else {
            backoff.reset();
            shared.lock().outbox.taken(name, number);
        }
    }
}

async fn repeat_open(receiver: Option<&Receiver>, shared: &Shared) {
    let Some(receiver) = receiver.filter(|receiver| receiver.kind == ReceiverKind::Alertmanager) else { return };
    let alerts: Vec<_> = {
        let (state, cluster) = (shared.lock(), &shared.config.cluster_name);
        let open = state.outbox.open.values().filter(|finding| finding.decision >= receiver.from);
        let alert = |finding| {
            let standing = &Standing::of(finding, &state.recorder.incidents);
            Notice { cluster, state: Stage::Firing, finding, standing }.alertmanager(now(), now() + 15 * MINUTE)
        };
        open.map(alert).collect()
    };
    if !alerts.is_empty() {
        _ = tokio::time::timeout(TIMEOUT, post(receiver, &alerts.into())).await;
    }
}

async fn send(receiver: Option<&Receiver>, notice: &Notice<'_>) -> Result<(), Failure> {
    let Some(receiver) = receiver else {
        let line = json::escaped(serde_json::to_string(notice)?);
        let write = async move { writeln!(std::io::stdout(), "{line}") };
        return Ok(nhiguard_runtime::on_own_thread("stdout", write).await??);
    };
    match receiver.kind {
        _ if notice.finding.decision < receiver.from => Ok(()),
        ReceiverKind::Webhook => post(receiver, &json!(notice)).await,
        ReceiverKind::Slack => post(receiver, &notice.slack()).await,
        ReceiverKind::Alertmanager => post(receiver, &json!([notice.alertmanager(now(), now() + 15 * MINUTE)])).await,
        #[cfg(feature = "kafka")]
        ReceiverKind::Kafka => {
            let (file, topic) = receiver.properties_file.as_ref().zip(receiver.topic.as_ref()).ok_or("no topic")?;
            nhiguard_runtime::kafka::send(file, topic, &notice.finding.id, &json::escaped(json!(notice).to_string()))
                .await
        }
        #[cfg(not(feature = "kafka"))]
        ReceiverKind::Kafka => Err("this build lacks the feature kafka".into()),
        ReceiverKind::Otlp => {
            let channel = Endpoint::from_shared(url(receiver)?)?
                .tls_config(ClientTlsConfig::new().with_native_roots())?
                .connect()
                .await?;
            LogsServiceClient::new(channel).export(notice.otlp()).await.map(drop).map_err(otlp_failure)
        }
    }
}

/// OTLP's specification says which answers are worth another attempt.
fn otlp_failure(status: Status) -> Failure {
    use Code::{Aborted, Cancelled, DataLoss, DeadlineExceeded, OutOfRange, ResourceExhausted, Unavailable};
    match status.code() {
        Cancelled | DeadlineExceeded | Aborted | OutOfRange | Unavailable | DataLoss => status.into(),
        ResourceExhausted if String::from_utf8_lossy(status.details()).contains("google.rpc.RetryInfo") => {
            status.into()
        }
        // The connection broke, and the collector has said nothing.
        _ if status.source().is_some() => status.into(),
        Code::Unimplemented => NoLogs.into(),
        code => Refused(format!("{code:?}: {}", nhiguard_engine::text::printable(status.message(), 200))).into(),
    }
}

/// Files are read each time, so that a rotated Secret needs no restart.
fn read(path: &std::path::Path) -> Result<String, Failure> {
    Ok(std::fs::read_to_string(path)
        .map_err(|error| format!("cannot read {}: {error}", path.display()))?
        .trim()
        .to_owned())
}

fn url(receiver: &Receiver) -> Result<String, Failure> {
    receiver.url_file.as_deref().map_or_else(|| Ok(receiver.url.clone().unwrap_or_default()), read)
}

async fn post(receiver: &Receiver, body: &Value) -> Result<(), Failure> {
    let (body, timestamp) = (json::escaped(body.to_string()), now().0 / SECOND);
    let client = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none()).build()?;
    let mut request = client.post(url(receiver)?).header("content-type", "application/json");
    if let Some(key) = receiver.signing_key_file.as_deref().map(read).transpose()? {
        let tag =
            hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key.as_bytes()), format!("{timestamp}.{body}").as_bytes());
        let hex = hex::encode(tag.as_ref());
        request = request.header("nhiguard-timestamp", timestamp).header("nhiguard-signature", format!("sha256={hex}"));
    }
    // The URL may be a secret, and errors reach logs and the report.
    match request.body(body).send().await.map_err(reqwest::Error::without_url)?.status().as_u16() {
        200..300 => Ok(()),
        code @ (400 | 413 | 422) => Err(Refused(format!("HTTP {code}")).into()),
        code => Err(format!("it answered HTTP {code}").into()),
    }
}
