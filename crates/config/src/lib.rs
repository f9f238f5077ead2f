//! The one configuration file, read by the operator, the sidecar and `scan`. The engine's part of it is a [`Policy`].

mod receiver;
mod schema;

use std::collections::BTreeMap;
use std::path::PathBuf;

use nhiguard_engine::Policy;
use nhiguard_engine::policy::config::{or_default, span};
use nhiguard_engine::policy::validate::{Invalid, require};
use nhiguard_engine::time::{DAY, HOUR, Span};
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};

pub use self::receiver::{Receiver, ReceiverKind};

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Config {
    /// Its keys stand beside the others in the file.
    #[serde(skip)]
    pub policy: Policy,
    #[serde(deserialize_with = "or_default")]
    #[schemars(with = "Option<String>")]
    pub cluster_name: String,
    #[serde(deserialize_with = "or_default")]
    pub rates: Rates,
    #[schemars(range(min = 1))]
    pub eviction_grace_seconds: u32,
    /// Where findings go, beside standard output.
    #[serde(deserialize_with = "or_default")]
    pub notifications: Vec<Receiver>,
    #[serde(deserialize_with = "or_default")]
    pub history: History,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
#[schemars(!default)]
pub struct Rates {
    /// The most tokens revoked in the whole cluster within `revocationWindow`.
    pub revocations: usize,
    #[serde(deserialize_with = "span")]
    #[schemars(with = "String")]
    pub revocation_window: Span,
    /// Status writes a second for changes that no enforcement depends on.
    #[schemars(range(min = 0.01, max = 1000))]
    pub status_writes: f64,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
#[schemars(!default)]
pub struct History {
    #[serde(deserialize_with = "span")]
    #[schemars(with = "String")]
    pub retention: Span,
    /// A file with a secret key. With it, people's names become pseudonyms before they are scored or stored.
    pub pseudonym_key_file: Option<PathBuf>,
}

#[derive(Debug, thiserror::Error)]
pub enum ConfigError {
    #[error("{0}")]
    Syntax(String),
    #[error(transparent)]
    Invalid(#[from] Invalid),
}

impl Default for Config {
    fn default() -> Self {
        let (policy, cluster_name, rates, notifications, history) = Default::default();
        Self { policy, cluster_name, rates, eviction_grace_seconds: 3, notifications, history }
    }
}

impl Default for Rates {
    fn default() -> Self {
        Self { revocations: 5, revocation_window: HOUR, status_writes: 2.0 }
    }
}

impl Default for History {
    fn default() -> Self {
        Self { retention: 90 * DAY, pseudonym_key_file: None }
    }
}

impl std::ops::Deref for Config {
    type Target = Policy;

    fn deref(&self) -> &Policy {
        &self.policy
    }
}

type Keys = BTreeMap<String, IgnoredAny>;

/// Where in a file the configuration is.
#[derive(Clone, Copy)]
enum Layout {
    Whole,
    Values,
}

impl Layout {
    fn read<T: DeserializeOwned + Default>(self, text: &str) -> Result<T, ConfigError> {
        #[derive(Deserialize)]
        struct Values<T> {
            config: Option<T>,
        }
        let read = match self {
            Self::Whole => serde_saphyr::from_str(text),
            Self::Values => serde_saphyr::from_str(text).map(|values: Option<Values<T>>| values?.config),
        };
        read.map(Option::unwrap_or_default).map_err(|error| ConfigError::Syntax(error.to_string()))
    }
}

impl Config {
    pub fn from_yaml(text: &str) -> Result<Self, ConfigError> {
        Self::read(text, Layout::Whole)
    }

    /// The configuration in a file of the chart's values.
    pub fn from_values(text: &str) -> Result<Self, ConfigError> {
        let is_set = Layout::Values.read::<Keys>(text)?.contains_key("namespace");
        require(!is_set, "config.namespace", "the chart sets it to the release's namespace")?;
        Self::read(text, Layout::Values)
    }

    /// The two parts are read one after the other, since flattening one into the other would lose the lines of errors.
    fn read(text: &str, layout: Layout) -> Result<Self, ConfigError> {
        let known = schema::properties();
        let keys: Vec<_> = known.keys().map(String::as_str).collect();
        for key in layout.read::<Keys>(text)?.keys() {
            require(keys.contains(&key.as_str()), key, &format!("unknown key; there are {}", keys.join(", ")))?;
        }
        let config = Self { policy: layout.read(text)?, ..layout.read(text)? };
        config.validate()?;
        Ok(config)
    }

    fn validate(&self) -> Result<(), Invalid> {
        let problem = "must be at least 1: with 0 the pod is forgotten while it may still run";
        require(self.eviction_grace_seconds > 0, "evictionGraceSeconds", problem)?;
        let problem = "cannot be used with history.pseudonymKeyFile, which hides the names that it lists";
        require(self.history.pseudonym_key_file.is_none() || self.allowed_users.is_empty(), "allowedUsers", problem)?;
        require(
            (0.01..=1000.0).contains(&self.rates.status_writes),
            "rates.statusWrites",
            "must be between 0.01 and 1000",
        )?;
        receiver::validate(&self.notifications)?;
        self.policy.validate()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_empty_file_or_key_gives_the_defaults() {
        for text in ["", "# nothing\n", "{}", "rules:\n# - id: x\nindicators:\n  agents:\nrates:\nnotifications:\n"] {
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
            ("defaults: [{match: {namespace: x}, spec: {}}]", "namespace"),
            ("defaults: [{match: {names: [shop/cart]}, spec: {}}]", "can match no name"),
            ("protectedAccounts: [cart]", "can match no account"),
            ("defaults: [{spec: {exceptions: [{reason: r, steps: [exce]}]}}]", "can match no step"),
            ("defaults: [{spec: {exceptions: [{reason: r, resources: [Secrets]}]}}]", "can match no resource"),
            ("defaults: [{spec: {exceptions: [{reason: r, verb: [get]}]}}]", "verb"),
            ("rules: [{id: a, title: b, severity: low, step: true, when: [{signals: DENIED}]}]", "before the request"),
        ] {
            let error = Config::from_yaml(text).unwrap_err().to_string();
            assert!(error.contains(expected), "{error}");
        }
    }
}
