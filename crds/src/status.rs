//! `NHIProfile.status`: the only path from a decision to its enforcement. Only the operator writes it.

use std::collections::BTreeMap;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use nhiguard_engine::layers::{LayerView, Training};
use nhiguard_engine::scope::Permits;
use nhiguard_engine::settings::Origin;
use nhiguard_engine::spec::{Exception, Lifecycle, MAX_SUGGESTED, OptIn, Prior, Response, Thresholds};
use nhiguard_engine::{Class, Decision, Kind, Layer, Phase, Sign, Verdict, Withheld};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The most suspects that are described. Further blocked ones go to [`Overflow`].
pub const MAX_SUSPECTS: usize = 16;

/// What nhiguard has concluded. Only the operator writes it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    /// The generation of the spec that this status reflects.
    pub observed_generation: i64,
    /// From 0 to 1: the lower of the account's blended trust and its worst caller's.
    pub trust: f64,
    /// The 90% credible interval of the worst caller's trust.
    pub trust_interval: Vec<f64>,
    /// The decision on the account's worst credential. Its other credentials are not affected.
    pub decision: Decision,
    /// Learning until 100 events or learningPeriod; Dormant after an unusual silence of a day or more.
    pub phase: Phase,
    /// Why the decision is not ALLOW, in a few words.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    pub settings: SettingsInForce,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub activity: Option<Activity>,
    /// The credentials under ALERT or BLOCK, worst first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = MAX_SUSPECTS))]
    pub suspects: Vec<Suspect>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub overflow: Option<Overflow>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub permits: Option<Permits>,
    /// What the layers have concluded about the account as a whole in the last 30 days.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub verdicts: Vec<Verdict>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub detection: Option<Detection>,
    /// Ready: all that is declared is in force. BaselineMature: every sign is enforced.
    /// Watched: audit events are arriving. Enforceable: nothing so far speaks against the guard or a response.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
}

/// The settings in force, from the spec, the configuration's defaults and the account's annotations, in that order.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SettingsInForce {
    pub lifecycle: Lifecycle,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expires_at: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub owners: Vec<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub rogue: bool,
    pub prior: Prior,
    pub thresholds: Thresholds,
    pub response: Response,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub guard: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub opt_in: Vec<OptIn>,
    /// Where each setting came from. One that is not listed has its built-in default.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub origins: BTreeMap<String, Origin>,
}

/// How the learned layers stand.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Detection {
    /// A Rejected model failed the check of its own fit, and has no weight.
    pub layers: Vec<LayerView>,
    /// Whether the calls that the account was learned from can be believed.
    pub training: Training,
    /// Whose pace its calls have, by timing and operations alone.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pace: Option<Class>,
}

/// The account's requests. It is refreshed at a bounded rate, so it can lag.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Activity {
    pub events: i64,
    pub first_seen: Timestamp,
    pub last_seen: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Suspect {
    /// `pod:UID` for a pod's tokens, `JTI=ID` for another token, `secret:NAME` for a legacy token, or `account`.
    pub credential: String,
    /// The credential id of the deciding request.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub credential_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod: Option<String>,
    /// Where the suspect calls came from, if not from the credential's own place.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub address: Option<String>,
    pub decision: Decision,
    /// When the deciding request was made.
    pub since: Timestamp,
    pub kind: Kind,
    /// The id of the finding.
    pub finding: String,
    /// The id of the incident that the finding belongs to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub incident: Option<String>,
    pub trust: f64,
    /// The unusual beside the usual.
    pub reasons: Vec<String>,
    /// What a BLOCK rests on.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub signs: Vec<Sign>,
    /// What `nhiguard allow` would add to the spec.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = MAX_SUGGESTED))]
    pub exceptions: Vec<Exception>,
    /// The evidence that each layer has added, in anomalous events.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(with = "BTreeMap<String, f64>")]
    pub layers: BTreeMap<Layer, f64>,
    /// What is to be enforced against this credential.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub action: Option<Response>,
    /// Why the action may not be Revoke.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub withheld: Option<Withheld>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outcome: Option<Outcome>,
    /// When the credential stopped being valid. It is shown as ALERT for a day after.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ended_at: Option<Timestamp>,
}

/// What the responder did.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Outcome {
    pub result: Done,
    /// What was done, what was not, and the command that finishes the job.
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Done {
    Annotated,
    Evicted,
    Isolated,
    SecretDeleted,
    AlreadyGone,
    CannotEndAlone,
    NotReplaceable,
    WorkloadAlreadyEvicted,
    RateLimited,
    Paused,
    NotTheAccounts,
    DisruptionBudget,
    Failed,
}

impl Done {
    /// Whether the responder tries again while the BLOCK stands.
    pub fn is_retried(self) -> bool {
        matches!(self, Self::RateLimited | Self::DisruptionBudget | Self::Failed)
    }
}

/// Blocked credentials for which `suspects` has no room.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Overflow {
    /// The credentials that are refused.
    #[serde(default)]
    pub denied: Vec<String>,
    /// The credentials that are held to the account's usual calls.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub confined: Vec<String>,
    /// The credentials that are only annotated.
    #[serde(default)]
    pub annotated: Vec<String>,
    /// Set when even these lists are full: every token with no pod is then blocked, except these older ones.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub established: Option<Vec<String>>,
}

impl Overflow {
    /// Each credential that is listed, with what is done about it.
    pub fn listed(&self) -> impl Iterator<Item = (&String, Response)> {
        let lists = [
            (&self.denied, Response::Deny),
            (&self.confined, Response::Confine),
            (&self.annotated, Response::Annotate),
        ];
        lists.into_iter().flat_map(|(list, action)| list.iter().map(move |credential| (credential, action)))
    }
}
