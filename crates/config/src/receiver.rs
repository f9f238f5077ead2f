//! Where findings are sent.

use std::path::PathBuf;

use nhiguard_engine::policy::validate::{Invalid, require};
use nhiguard_engine::{Decision, names};
use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Receiver {
    /// What has been delivered is remembered under this name.
    pub name: String,
    pub kind: ReceiverKind,
    pub url: Option<String>,
    /// A file that holds the URL, for one that is a secret.
    pub url_file: Option<PathBuf>,
    /// A file that holds the key for the HMAC of each request.
    pub signing_key_file: Option<PathBuf>,
    /// For Kafka, in place of a URL: the topic, and a file of the client's properties.
    pub topic: Option<String>,
    pub properties_file: Option<PathBuf>,
    /// The least decision that is sent.
    #[serde(default)]
    pub from: Decision,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
pub enum ReceiverKind {
    Webhook,
    Slack,
    Alertmanager,
    Otlp,
    Kafka,
}

pub(crate) fn validate(receivers: &[Receiver]) -> Result<(), Invalid> {
    for (index, receiver) in receivers.iter().enumerate() {
        let repeated = receivers[..index].iter().any(|other| other.name == receiver.name);
        let Receiver { url, url_file, topic, properties_file, .. } = receiver;
        let given = [url.is_some(), url_file.is_some(), topic.is_some(), properties_file.is_some()];
        let addressed = match receiver.kind {
            ReceiverKind::Kafka => given == [false, false, true, true],
            _ => matches!(given, [true, false, false, false] | [false, true, false, false]),
        };
        let is_posted = !matches!(receiver.kind, ReceiverKind::Kafka | ReceiverKind::Otlp);
        let field = format!("notifications[{index}]");
        require(
            is_posted || receiver.signing_key_file.is_none(),
            &format!("{field}.signingKeyFile"),
            "only what is sent by POST is signed",
        )?;
        let problem =
            "needs a lower-case name of its own, and one of url and urlFile, or for Kafka topic and propertiesFile";
        require(names::is_name(&receiver.name) && !repeated && addressed, &field, problem)?;
    }
    Ok(())
}
