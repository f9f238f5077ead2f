//! A notice, as each kind of receiver wants it.

use nhiguard_engine::{Decision, Finding, Time, names, text};
use opentelemetry_proto::tonic::collector::logs::v1::ExportLogsServiceRequest;
use opentelemetry_proto::tonic::common::v1::{AnyValue, KeyValue, any_value};
use opentelemetry_proto::tonic::logs::v1::{LogRecord, ResourceLogs, ScopeLogs, SeverityNumber};
use opentelemetry_proto::tonic::resource::v1::Resource;
use serde::Serialize;
use serde_json::{Value, json};

use super::outbox::Stage;

#[derive(Serialize)]
pub(super) struct Notice<'a> {
    pub cluster: &'a str,
    pub state: Stage,
    #[serde(flatten)]
    pub finding: &'a Finding,
}

/// For a receiver that shows the text to people.
fn shown(texts: &[String], between: &str) -> String {
    texts.iter().map(|one| text::printable(one, 2000)).collect::<Vec<_>>().join(between)
}

impl Notice<'_> {
    fn accounts(&self) -> String {
        text::printable(
            &self.finding.identities.iter().map(|user| names::short(user)).collect::<Vec<_>>().join(", "),
            500,
        )
    }

    fn summary(&self) -> String {
        let place = if self.cluster.is_empty() { String::new() } else { format!(" in {}", self.cluster) };
        let resolved = if self.state == Stage::Resolved { "Resolved: " } else { "" };
        format!("{resolved}{} {}{place}: {}", self.finding.decision, self.accounts(), self.finding.kind.title())
    }

    /// With `<` escaped and markup off, text from a log can neither mention anyone nor link anywhere.
    pub fn slack(&self) -> Value {
        let (owners, id) = (shown(&self.finding.owners, ", "), &self.finding.id);
        let owners = if owners.is_empty() { String::new() } else { format!("Owners: {owners}. ") };
        let text = format!("{}\n• {}\n{owners}Finding {id}", self.summary(), shown(&self.finding.reasons, "\n• "));
        json!({"text": text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;"), "mrkdwn": false, "unfurl_links": false})
    }

    /// A firing alert ends by itself at `lapses`, unless it is sent again.
    pub fn alertmanager(&self, now: Time, lapses: Time) -> Value {
        let finding = self.finding;
        json!({
            "labels": {
                "alertname": "NHIGuardFinding",
                "severity": if finding.decision == Decision::Block { "critical" } else { "warning" },
                "cluster": self.cluster,
                "finding": finding.id,
                "kind": finding.kind,
                "namespace": finding.identities.first().and_then(|user| names::service_account(user)).map_or("", |(namespace, _)| namespace),
            },
            "annotations": {"summary": self.summary(), "description": shown(&finding.reasons, "\n"), "accounts": self.accounts(), "owners": shown(&finding.owners, ", ")},
            "startsAt": finding.time.min(now),
            "endsAt": if self.state == Stage::Resolved { now } else { lapses },
        })
    }

    pub fn otlp(&self) -> ExportLogsServiceRequest {
        let value = |text: String| Some(AnyValue { value: Some(any_value::Value::StringValue(text)) });
        let pair =
            |(key, text): (&str, String)| KeyValue { key: key.to_owned(), value: value(text), ..KeyValue::default() };
        let record = LogRecord {
            time_unix_nano: self.finding.time.0 as u64 * 1000,
            severity_number: match (self.state, self.finding.decision) {
                (Stage::Resolved, _) => SeverityNumber::Info,
                (_, Decision::Block) => SeverityNumber::Error,
                _ => SeverityNumber::Warn,
            } as i32,
            event_name: "nhiguard.finding".to_owned(),
            body: value(nhiguard_runtime::json::escaped(json!(self).to_string())),
            attributes: [
                ("nhiguard.finding.id", self.finding.id.clone()),
                ("nhiguard.finding.summary", self.summary()),
            ]
            .map(pair)
            .into(),
            ..LogRecord::default()
        };
        let attributes =
            [("service.name", "nhiguard-operator".to_owned()), ("k8s.cluster.name", self.cluster.to_owned())]
                .map(pair)
                .into();
        let scope_logs = vec![ScopeLogs { log_records: vec![record], ..ScopeLogs::default() }];
        ExportLogsServiceRequest {
            resource_logs: vec![ResourceLogs {
                resource: Some(Resource { attributes, ..Resource::default() }),
                scope_logs,
                ..ResourceLogs::default()
            }],
        }
    }
}
