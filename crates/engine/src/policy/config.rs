//! The engine's part of the configuration file.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, de};

use super::rules::Rule;
use crate::tuning;
use crate::vocabulary::finding::Layer;
use crate::vocabulary::names::{self, OPERATOR_ACCOUNT, SIDECAR_ACCOUNT};
use crate::vocabulary::pattern::{Patterns, Ranges};
use crate::vocabulary::spec::{Declared, Response};
use crate::vocabulary::time::{DAY, Span};

/// Layers that run only if `enabledLayers` lists them.
const OPTIONAL_LAYERS: [Layer; 2] = [Layer::Ensemble, Layer::Critic];

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[schemars(!default)]
pub struct Policy {
    /// The namespace that nhiguard runs in.
    pub namespace: String,
    /// How long an account is watched before a sign other than its place is enforced.
    #[serde(deserialize_with = "span")]
    #[schemars(with = "String")]
    pub learning_period: Span,
    pub max_response: Response,
    /// How many missed thefts a false revocation costs as much as. The odds of compromise must exceed it.
    #[schemars(range(min = 1, max = 1_000_000))]
    pub false_revocation_cost: f64,
    /// Accounts that are never refused or revoked, beside nhiguard's and the control plane's.
    #[serde(deserialize_with = "or_default")]
    pub protected_accounts: Patterns,
    #[serde(deserialize_with = "or_default")]
    pub networks: Vec<Network>,
    #[serde(deserialize_with = "or_default")]
    pub indicators: Indicators,
    /// The user's own rules, beside the built-in ones.
    #[serde(deserialize_with = "or_default")]
    pub rules: Vec<Rule>,
    /// The ids of built-in rules to leave out.
    #[serde(deserialize_with = "or_default")]
    pub disabled_rules: Vec<String>,
    #[serde(deserialize_with = "or_default")]
    pub disabled_layers: Vec<Layer>,
    /// Layers that are off unless they are listed here.
    #[serde(deserialize_with = "or_default")]
    pub enabled_layers: Vec<Layer>,
    /// When given, the users outside `system:` that are expected in the log.
    #[serde(deserialize_with = "or_default")]
    pub allowed_users: Patterns,
    /// When given, the names that a node may join under.
    #[serde(deserialize_with = "or_default")]
    pub allowed_nodes: Patterns,
    /// For each field, the first entry that matches an account and sets it wins.
    #[serde(deserialize_with = "or_default")]
    pub defaults: Vec<Defaults>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Network {
    pub name: String,
    pub kind: NetworkKind,
    pub ranges: Ranges,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
pub enum NetworkKind {
    /// Hides who is calling, so its addresses are no evidence.
    Proxy,
    /// Where the cluster's own traffic leaves from. No evidence either.
    Egress,
    /// Only a name, for reasons and exceptions.
    Region,
}

/// Things known to be hostile.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Indicators {
    #[serde(deserialize_with = "or_default")]
    pub addresses: Ranges,
    #[serde(deserialize_with = "or_default")]
    pub agents: Patterns,
    #[serde(deserialize_with = "or_default")]
    pub images: Patterns,
    /// STIX 2.1 bundles or plain lists, which whoever reads the configuration adds to the above.
    #[serde(deserialize_with = "or_default")]
    pub files: Vec<PathBuf>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Defaults {
    #[serde(default, rename = "match")]
    pub selector: Selector,
    pub spec: Declared,
}

/// An empty key is refused here: it would match every account.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Selector {
    pub namespaces: Patterns,
    pub names: Patterns,
    /// Labels of the ServiceAccount.
    pub labels: BTreeMap<String, String>,
    /// Labels of its Namespace.
    pub namespace_labels: BTreeMap<String, String>,
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            namespace: "nhiguard".to_owned(),
            learning_period: 7 * DAY,
            max_response: Response::Annotate,
            false_revocation_cost: 100.0,
            protected_accounts: Patterns::default(),
            networks: Vec::new(),
            indicators: Indicators::default(),
            rules: Vec::new(),
            disabled_rules: Vec::new(),
            disabled_layers: Vec::new(),
            enabled_layers: Vec::new(),
            allowed_users: Patterns::default(),
            allowed_nodes: Patterns::default(),
            defaults: Vec::new(),
        }
    }
}

impl Policy {
    /// Whether `user` may never be refused or revoked.
    pub fn protects(&self, user: &str) -> bool {
        names::service_account(user).is_none_or(|(namespace, name)| {
            self.is_own(user)
                || (namespace == "kube-system" && names::control_plane().any(|account| account == name))
                || names::is_listed(&self.protected_accounts.0, user)
        })
    }

    pub fn is_own(&self, user: &str) -> bool {
        matches!(names::service_account(user), Some((namespace, OPERATOR_ACCOUNT | SIDECAR_ACCOUNT)) if namespace == self.namespace)
    }

    pub fn uses(&self, layer: Layer) -> bool {
        !self.disabled_layers.contains(&layer)
            && (!OPTIONAL_LAYERS.contains(&layer) || self.enabled_layers.contains(&layer))
    }

    pub(crate) fn uses_models(&self) -> bool {
        OPTIONAL_LAYERS.into_iter().any(|layer| self.enabled_layers.contains(&layer) && self.uses(layer))
    }

    pub(crate) fn network_of(&self, address: IpAddr) -> Option<&Network> {
        self.networks.iter().find(|network| network.ranges.contains(address))
    }

    pub(crate) fn hides_callers(&self, address: IpAddr) -> bool {
        self.networks.iter().any(|network| network.kind != NetworkKind::Region && network.ranges.contains(address))
    }

    pub(crate) fn warm_up(&self) -> Span {
        self.learning_period.clamp(tuning::WARM_UP.0, tuning::WARM_UP.1)
    }
}

/// Reads a duration such as `7d`.
pub fn span<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Span, D::Error> {
    let text = String::deserialize(deserializer)?;
    let duration = humantime::parse_duration(&text)
        .map_err(|error| de::Error::custom(format!("{text:?} is not a duration such as 7d, 12h or 30m: {error}")))?;
    Span::try_from(duration.as_micros()).map_err(de::Error::custom)
}

/// For a key whose entries may all be commented out.
pub fn or_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(deserializer: D) -> Result<T, D::Error> {
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn protection_is_a_list_and_not_all_of_kube_system() {
        let policy: Policy =
            serde_saphyr::from_str("protectedAccounts: [cni/*, 'system:serviceaccount:dns:cache']").unwrap();
        let protects = |namespace, name| policy.protects(&names::username(namespace, name));
        assert!(protects("kube-system", "job-controller") && protects("nhiguard", SIDECAR_ACCOUNT));
        assert!(protects("cni", "agent") && protects("dns", "cache"));
        assert!(!protects("kube-system", "dashboard") && !protects("shop", "job-controller"));
        assert!(policy.protects("system:node:worker"));
    }
}
