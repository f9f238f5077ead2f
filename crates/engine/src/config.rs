//! The one configuration file, read by the operator, the sidecar and `scan`.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::path::PathBuf;

use serde::{Deserialize, Deserializer, de};

use crate::layers::Layer;
use crate::names;
use crate::pattern::{Patterns, Ranges};
use crate::rules::Rule;
use crate::settings::Settings;
use crate::spec::{Declared, Response};
use crate::time::{DAY, HOUR, MINUTE, Span};
use crate::trust::Decision;

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Config {
    pub cluster_name: String,
    /// The namespace that nhiguard runs in.
    pub namespace: String,
    /// How old a baseline must be before a BLOCK that rests on novelty is enforced.
    #[serde(deserialize_with = "span")]
    pub learning_period: Span,
    pub max_response: Response,
    /// How many missed thefts a false revocation costs as much as. The odds of compromise must exceed it.
    pub false_revocation_cost: f64,
    pub rates: Rates,
    pub eviction_grace_seconds: u32,
    /// Accounts, as `namespace/name`, that are never denied or revoked, beside nhiguard's and the control plane's.
    pub protected_accounts: Patterns,
    pub networks: Vec<Network>,
    pub indicators: Indicators,
    /// The user's own rules, beside the built-in ones.
    pub rules: Vec<Rule>,
    /// The ids of built-in rules to leave out.
    pub disabled_rules: Vec<String>,
    pub disabled_layers: Vec<Layer>,
    /// When given, the users outside `system:` that are expected in the log.
    pub allowed_users: Patterns,
    /// When given, the names that a node may join under.
    pub allowed_nodes: Patterns,
    /// Where findings go, beside standard output.
    pub notifications: Vec<Receiver>,
    pub history: History,
    /// For each field, the first entry that matches an account and sets it wins.
    pub defaults: Vec<Defaults>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Rates {
    /// The most tokens revoked in the whole cluster within `revocation_window`.
    pub revocations: usize,
    #[serde(deserialize_with = "span")]
    pub revocation_window: Span,
    /// Status writes a second for changes that no enforcement depends on.
    pub status_writes: f64,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Network {
    pub name: String,
    pub kind: NetworkKind,
    pub ranges: Ranges,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub enum NetworkKind {
    /// Hides who is calling, so its addresses are no evidence.
    Proxy,
    /// Where the cluster's own traffic leaves from. No evidence either.
    Egress,
    /// Only a name, for reasons and exceptions.
    Region,
}

#[derive(Clone, Debug, Deserialize)]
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

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub enum ReceiverKind {
    Webhook,
    Slack,
    Alertmanager,
    Otlp,
    Kafka,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct History {
    #[serde(deserialize_with = "span")]
    pub retention: Span,
    /// A file with a secret key. With it, people's names become pseudonyms before they are scored or stored.
    pub pseudonym_key_file: Option<PathBuf>,
}

impl Default for History {
    fn default() -> Self {
        Self { retention: 90 * DAY, pseudonym_key_file: None }
    }
}

/// Things known to be hostile.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Indicators {
    pub addresses: Ranges,
    pub agents: Patterns,
    pub images: Patterns,
    /// STIX 2.1 bundles or plain lists, which whoever reads the configuration adds to the above.
    pub files: Vec<PathBuf>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Defaults {
    #[serde(default, rename = "match")]
    pub selector: Selector,
    pub spec: Declared,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Selector {
    pub namespaces: Patterns,
    pub names: Patterns,
    /// Labels of the ServiceAccount.
    pub labels: BTreeMap<String, String>,
}

#[derive(Debug, thiserror::Error)]
pub enum ConfigError {
    #[error("{0}")]
    Syntax(String),
    #[error("{field}: {problem}")]
    Invalid { field: String, problem: String },
}

/// The accounts that nhiguard itself runs as, in its own namespace.
pub const OPERATOR_ACCOUNT: &str = "nhiguard-operator";
pub const SIDECAR_ACCOUNT: &str = "nhiguard-sidecar";

impl Default for Config {
    fn default() -> Self {
        Self {
            cluster_name: String::new(),
            namespace: "nhiguard".to_owned(),
            learning_period: 7 * DAY,
            max_response: Response::Annotate,
            false_revocation_cost: 100.0,
            rates: Rates::default(),
            eviction_grace_seconds: 3,
            protected_accounts: Patterns::default(),
            networks: Vec::new(),
            indicators: Indicators::default(),
            rules: Vec::new(),
            disabled_rules: Vec::new(),
            disabled_layers: Vec::new(),
            allowed_users: Patterns::default(),
            allowed_nodes: Patterns::default(),
            notifications: Vec::new(),
            history: History::default(),
            defaults: Vec::new(),
        }
    }
}

impl Default for Rates {
    fn default() -> Self {
        Self { revocations: 5, revocation_window: HOUR, status_writes: 2.0 }
    }
}

impl Config {
    pub fn from_yaml(text: &str) -> Result<Self, ConfigError> {
        let config: Option<Self> =
            serde_saphyr::from_str(text).map_err(|error| ConfigError::Syntax(error.to_string()))?;
        let config = config.unwrap_or_default();
        config.validate()?;
        Ok(config)
    }

    fn validate(&self) -> Result<(), ConfigError> {
        let invalid =
            |field: &str, problem: &str| Err(ConfigError::Invalid { field: field.into(), problem: problem.into() });
        if !names::is_name(&self.namespace) {
            return invalid("namespace", "not a valid namespace name");
        }
        if self.eviction_grace_seconds == 0 {
            return invalid(
                "evictionGraceSeconds",
                "must be at least 1: with 0 the pod is forgotten while it may still run",
            );
        }
        if !(1.0..=1e6).contains(&self.false_revocation_cost) {
            return invalid("falseRevocationCost", "must be between 1 and 1,000,000");
        }
        if self.history.pseudonym_key_file.is_some() && !self.allowed_users.is_empty() {
            return invalid(
                "allowedUsers",
                "cannot be used with history.pseudonymKeyFile, which hides the names that it lists",
            );
        }
        if !(0.01..=1000.0).contains(&self.rates.status_writes) {
            return invalid("rates.statusWrites", "must be between 0.01 and 1000");
        }
        let built_in = |id: &str| Rule::built_in().iter().any(|rule| rule.id == id);
        for (index, rule) in self.rules.iter().enumerate() {
            if built_in(&rule.id) || self.rules[..index].iter().any(|other| other.id == rule.id) {
                return invalid(&format!("rules[{index}].id"), "another rule has this id");
            }
            if rule.is_unconditional() {
                return invalid(&format!("rules[{index}].when"), "needs at least one condition, and none may be empty");
            }
        }
        if let Some(id) = self.disabled_rules.iter().find(|id| !built_in(id)) {
            return invalid("disabledRules", &format!("there is no built-in rule {id:?}"));
        }
        for (index, receiver) in self.notifications.iter().enumerate() {
            let repeated = self.notifications[..index].iter().any(|other| other.name == receiver.name);
            let Receiver { url, url_file, topic, properties_file, .. } = receiver;
            let given = [url.is_some(), url_file.is_some(), topic.is_some(), properties_file.is_some()];
            let addressed = match receiver.kind {
                ReceiverKind::Kafka => given == [false, false, true, true],
                _ => matches!(given, [true, false, false, false] | [false, true, false, false]),
            };
            let is_posted = !matches!(receiver.kind, ReceiverKind::Kafka | ReceiverKind::Otlp);
            if receiver.signing_key_file.is_some() && !is_posted {
                return invalid(
                    &format!("notifications[{index}].signingKeyFile"),
                    "only what is sent by POST is signed",
                );
            }
            if !names::is_name(&receiver.name) || repeated || !addressed {
                return invalid(
                    &format!("notifications[{index}]"),
                    "needs a lower-case name of its own, and one of url and urlFile, or for Kafka topic and propertiesFile",
                );
            }
        }
        for (index, defaults) in self.defaults.iter().enumerate() {
            if let Some(problem) = Settings::problems_of(&defaults.spec, self).first() {
                return invalid(&format!("defaults[{index}].spec"), problem);
            }
        }
        Ok(())
    }

    /// Whether `user` may never be denied or revoked.
    pub fn protects(&self, user: &str) -> bool {
        names::service_account(user).is_none_or(|(namespace, name)| {
            self.is_own(user)
                || (namespace == "kube-system" && names::control_plane().any(|account| account == name))
                || self.protected_accounts.matches(&names::short(user))
        })
    }

    pub fn is_own(&self, user: &str) -> bool {
        matches!(names::service_account(user), Some((namespace, OPERATOR_ACCOUNT | SIDECAR_ACCOUNT)) if namespace == self.namespace)
    }

    pub(crate) fn uses(&self, layer: Layer) -> bool {
        !self.disabled_layers.contains(&layer)
    }

    pub(crate) fn network_of(&self, address: IpAddr) -> Option<&Network> {
        self.networks.iter().find(|network| network.ranges.contains(address))
    }

    pub(crate) fn hides_callers(&self, address: IpAddr) -> bool {
        self.networks.iter().any(|network| network.kind != NetworkKind::Region && network.ranges.contains(address))
    }

    /// How long a new identity or a new release takes to show its habits.
    pub(crate) fn warm_up(&self) -> Span {
        self.learning_period.min(10 * MINUTE)
    }
}

fn span<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Span, D::Error> {
    let text = String::deserialize(deserializer)?;
    let duration = humantime::parse_duration(&text)
        .map_err(|error| de::Error::custom(format!("{text:?} is not a duration such as 7d, 12h or 30m: {error}")))?;
    Span::try_from(duration.as_micros()).map_err(de::Error::custom)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_empty_file_gives_the_defaults() {
        for text in ["", "# nothing\n", "{}"] {
            assert_eq!(Config::from_yaml(text).unwrap().learning_period, 7 * DAY);
        }
    }

    #[test]
    fn mistakes_are_named() {
        for (text, expected) in [
            ("maxResponce: Revoke", "maxResponce"),
            ("learningPeriod: soon", "not a duration"),
            ("evictionGraceSeconds: 0", "at least 1"),
            ("networks: [{name: lb, kind: Proxy, ranges: [10.0.0/8]}]", "10.0.0/8"),
            ("defaults: [{spec: {thresholds: {allow: 0.4, block: 0.6}}}]", "defaults[0].spec"),
        ] {
            let error = Config::from_yaml(text).unwrap_err().to_string();
            assert!(error.contains(expected), "{error}");
        }
    }

    #[test]
    fn protection_is_a_list_and_not_all_of_kube_system() {
        let config = Config::from_yaml("protectedAccounts: [cni/*]").unwrap();
        let protects = |namespace, name| config.protects(&names::username(namespace, name));
        assert!(
            protects("kube-system", "job-controller")
                && protects("nhiguard", SIDECAR_ACCOUNT)
                && protects("cni", "agent")
        );
        assert!(!protects("kube-system", "dashboard") && !protects("shop", "job-controller"));
        assert!(config.protects("system:node:worker"));
    }
}
