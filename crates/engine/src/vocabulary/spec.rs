//! What people declare about an account: in an NHIProfile's spec, or as defaults in the configuration.
//!
//! The doc comments here are the CRD's field descriptions.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::scope::Scope;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(!deny_unknown_fields)]
pub struct Declared {
    /// How long the account is meant to live. It sets the default thresholds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lifecycle: Option<Lifecycle>,
    /// Any use after this time is evidence of theft.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expires_at: Option<Timestamp>,
    /// The people or teams to tell.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 16), inner(length(min = 1, max = 253)))]
    pub owners: Option<Vec<String>>,
    /// The account is known to be compromised: every credential is blocked when it is used.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rogue: Option<bool>,
    /// The Beta distribution that trust starts from. The default is alpha 2, beta 2.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prior: Option<Prior>,
    /// Replaces the lifecycle's thresholds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub thresholds: Option<Thresholds>,
    /// When the account is expected to be active. Calls at other times raise an ALERT.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 16))]
    pub expected_windows: Option<Vec<Window>>,
    /// What happens on BLOCK, capped by the configuration's maxResponse. The default is Annotate.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub response: Option<Response>,
    /// Refuse a takeover step that the account has never taken, on its first call. It needs a maxResponse of
    /// Confine or more.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub guard: Option<bool>,
    /// Responses that are withheld unless listed: WholeAccount acts on a credential that the account's rightful
    /// users share, AnyPod evicts a running pod that no ReplicaSet or DaemonSet would replace, and Isolate cuts a
    /// pod off the network in place of evicting it.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 3))]
    pub opt_in: Option<Vec<OptIn>>,
    /// Behaviour that is expected although the account has not shown it before.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = MAX_EXCEPTIONS))]
    pub exceptions: Vec<Exception>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Lifecycle {
    Ephemeral,
    Persistent,
    #[default]
    Undeclared,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub enum Response {
    #[default]
    Annotate,
    Confine,
    Deny,
    Revoke,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum OptIn {
    WholeAccount,
    AnyPod,
    Isolate,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(!deny_unknown_fields, extend("x-kubernetes-validations" = [{
    "rule": "self.alpha > 0.0 && self.alpha <= 100.0 && self.beta > 0.0 && self.beta <= 100.0",
    "message": PRIOR_RANGE,
}]))]
pub struct Prior {
    /// Conformant evidence assumed at the start.
    pub alpha: f64,
    /// Anomalous evidence assumed at the start.
    pub beta: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(!deny_unknown_fields, extend("x-kubernetes-validations" = [{
    "rule": "0.0 < self.block && self.block < self.allow && self.allow < 1.0",
    "message": THRESHOLD_ORDER,
}]))]
pub struct Thresholds {
    /// Trust below this is ALERT.
    pub allow: f64,
    /// Trust below this is BLOCK.
    pub block: f64,
}

pub(crate) const PRIOR_RANGE: &str = "alpha and beta must be above 0 and at most 100";
pub(crate) const THRESHOLD_ORDER: &str = "thresholds must satisfy 0 < block < allow < 1";
pub(crate) const EXCEPTION_SCOPE: &str =
    "an exception must list steps, verbs, resources, namespaces, names, addresses or callers";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(!deny_unknown_fields)]
pub struct Window {
    /// The days on which the window opens. The default is every day.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 7))]
    pub days: Vec<Day>,
    /// When it opens, as HH:MM.
    #[schemars(pattern(r"^([01][0-9]|2[0-3]):[0-5][0-9]$"))]
    pub start: String,
    /// When it closes, as HH:MM. A time not after start is on the next day.
    #[schemars(pattern(r"^([01][0-9]|2[0-3]):[0-5][0-9]$"))]
    pub end: String,
    /// An IANA name such as Europe/Berlin. The default is UTC.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 64))]
    pub time_zone: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Day {
    Mon,
    Tue,
    Wed,
    Thu,
    Fri,
    Sat,
    Sun,
}

/// A request is excepted when it matches every list that is given. `*` in an entry matches any text.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(!deny_unknown_fields, extend("x-kubernetes-validations" = [{
    "rule": "[self.?steps, self.?verbs, self.?resources, self.?namespaces, self.?names, self.?addresses, self.?callers].exists(l, l.hasValue() && size(l.value()) > 0)",
    "message": EXCEPTION_SCOPE,
}]))]
pub struct Exception {
    /// Why this is expected.
    #[schemars(length(min = 1, max = 512))]
    pub reason: String,
    #[serde(flatten)]
    pub scope: Scope,
    /// Addresses, CIDR ranges or names of configured networks that the account's tokens may be used from.
    /// With no other list, only the address is excepted: what the caller does is still judged.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32), inner(length(max = 253)))]
    pub addresses: Vec<String>,
    /// Accounts, as namespace/name, whose pods may call with this account's tokens. With no other list, what they
    /// do is still judged.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32), inner(length(max = 253)))]
    pub callers: Vec<String>,
}

/// The most exceptions that a profile holds, and that are suggested for one suspect.
pub const MAX_EXCEPTIONS: usize = 32;
pub const MAX_SUGGESTED: usize = 8;

/// The most overrides that a profile holds.
pub const MAX_OVERRIDES: usize = 32;

/// A person's decision. Each is applied once, in order.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Override {
    /// Block stops a credential. Unblock lifts a block and clears the evidence from before `at`. MarkBenign also
    /// teaches the baseline that the behaviour is the account's own. MarkConfirmed says that it was not, and holds
    /// the credential as far as response allows. Close ends the incident whose id is in `credential`, and lifts nothing.
    pub action: OverrideAction,
    /// A credential as status.suspects names it. The default is the whole account.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 600))]
    pub credential: Option<String>,
    /// When the decision was made.
    pub at: Timestamp,
    /// Why.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 512))]
    pub reason: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum OverrideAction {
    Block,
    Unblock,
    MarkBenign,
    MarkConfirmed,
    Close,
}

/// An override that names no credential is about them all.
pub(crate) fn covers(named: Option<&str>, credential: &str) -> bool {
    named.is_none_or(|named| named == credential)
}

impl Override {
    pub fn covers(&self, credential: &str) -> bool {
        covers(self.credential.as_deref(), credential)
    }

    pub fn lifts(&self) -> bool {
        matches!(self.action, OverrideAction::Unblock | OverrideAction::MarkBenign)
    }
}
