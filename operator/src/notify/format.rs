//! A notice, as each kind of receiver wants it.

use nhiguard_engine::{Decision, Finding, Time, names, text};
use nhiguard_investigate::incident::State;
use opentelemetry_proto::tonic::collector::logs::v1::ExportLogsServiceRequest;
use opentelemetry_proto::tonic::common::v1::{AnyValue, KeyValue, any_value};
use opentelemetry_proto::tonic::logs::v1::{LogRecord, ResourceLogs, ScopeLogs, SeverityNumber};
use opentelemetry_proto::tonic::resource::v1::Resource;
use serde::Serialize;
use serde_json::{Value, json};

use crate::state::outbox::{Stage, Standing};

#[derive(Serialize)]
pub(super) struct Notice<'a> {
    pub cluster: &'a str,
    pub state: Stage,
    #[serde(flatten)]
    pub finding: &'a Finding,
    #[serde(flatten)]
    pub standing: &'a Standing,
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
        let stage = match (self.state, self.standing.incident_state) {
            (Stage::Resolved, _) => "Resolved: ",
            (_, State::Contained) => "Contained: ",
            _ => "",
        };
        format!("{stage}{} {}{place}: {}", self.finding.decision, self.accounts(), self.finding.kind.title())
    }

    /// What has happened so far, and how to learn more.
    fn outcome(&self) -> String {
        let Standing { incident, situation, outcome, .. } = self.standing;
        let done = outcome.iter().map(|it| format!("{:?}: {}", it.result, text::printable(&it.message, 2000)));
        let now = (!incident.is_empty()).then(|| format!("Now {situation}. Run: nhiguard explain {incident}"));
        done.chain(now).collect::<Vec<_>>().join("\n")
    }

    /// With `<` escaped and markup off, text from a log can neither mention anyone nor link anywhere.
    pub fn slack(&self) -> Value {
        let (owners, id) = (shown(&self.finding.owners, ", "), &self.finding.id);
        let owners = if owners.is_empty() { String::new() } else { format!("Owners: {owners}. ") };
        let why = match self.state {
            Stage::Firing => format!("{}\n• {}\n", self.standing.headline, shown(&self.finding.reasons, "\n• ")),
            _ => String::new(),
        };
        let text = format!("{}\n{why}{}\n{owners}Finding {id}", self.summary(), self.outcome());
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
                "incident": self.standing.incident,
                "kind": finding.kind,
                "namespace": finding.identities.first().and_then(|user| names::service_account(user)).map_or("", |(namespace, _)| namespace),
            },
            "annotations": {"summary": self.summary(), "description": shown(&finding.reasons, "\n"), "headline": self.standing.headline,
                "state": self.standing.incident_state, "outcome": self.outcome(), "accounts": self.accounts(), "owners": shown(&finding.owners, ", ")},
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
                ("nhiguard.incident.id", self.standing.incident.clone()),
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
