//! What the engine reports: a decision that rose, or a verdict that appeared.

use std::net::IpAddr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::spec::{Exception, Response};
use super::time::Time;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Finding {
    /// The same whenever the same log is read.
    pub id: String,
    /// When the deciding request was made.
    pub time: Time,
    pub decision: Decision,
    pub kind: Kind,
    pub identities: Vec<String>,
    /// The credential id of the deciding request, if the log has one.
    pub credential: Option<String>,
    /// The credential as `status.suspects` and `--credential` name it.
    pub suspect: Option<String>,
    pub pod: Option<String>,
    pub address: Option<IpAddr>,
    pub trust: f64,
    /// The gravest first.
    pub reasons: Vec<String>,
    /// What a BLOCK rests on.
    pub signs: Vec<Sign>,
    /// Of the deciding request.
    #[serde(rename = "auditID", skip_serializing_if = "Option::is_none")]
    pub audit_id: Option<String>,
    /// The exceptions that would make all this expected.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub exceptions: Vec<Exception>,
    /// The rules that matched, each with its ATT&CK techniques.
    pub rules: Vec<String>,
    pub owners: Vec<String>,
    /// What is to be enforced, for a BLOCK.
    pub action: Option<Response>,
    pub withheld: Option<Withheld>,
    /// The ids of ALERTs from a moment before, which turned out to be part of this campaign.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub replaces: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum Decision {
    #[default]
    Allow,
    Alert,
    Block,
}

impl std::fmt::Display for Decision {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(match self {
            Self::Allow => "ALLOW",
            Self::Alert => "ALERT",
            Self::Block => "BLOCK",
        })
    }
}

// What shows a theft. No amount of novelty does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Sign {
    Place,
    Program,
    Step,
    Expiry,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Class {
    Human,
    #[default]
    Nhi,
    /// A script under a person's name.
    Rpa,
}

/// A source of evidence.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Layer {
    Rules,
    Ensemble,
    Critic,
    Entropy,
    Integrity,
    Evasion,
    Surprise,
    Credential,
    Pace,
    Campaign,
    Amount,
}

/// What a layer has concluded about the identity as a whole. It raises an ALERT and is never enforced.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Verdict {
    pub kind: Kind,
    #[schemars(with = "jiff::Timestamp")]
    pub since: Time,
    /// The id of the finding.
    pub finding: String,
    pub reason: String,
}

// What people's marks have taught is kept by a kind's position: add at the end.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    TokenAwayFromPod,
    UsedAfterExpiry,
    UsedAfterPodFinished,
    MintedBySuspect,
    SecondCaller,
    SensitiveOperation,
    #[default]
    UnusualOperations,
    UnusualNamespaces,
    UnusualObjects,
    Burst,
    OutsideExpectedWindow,
    Rogue,
    BlockedByPerson,
    HumanPace,
    EntropyDrift,
    DormantReactivation,
    SuspiciouslyClean,
    BaselinePoisoned,
    PostTrainingShift,
    EquilibriumEvasion,
    CoordinatedCampaign,
    AnotherProgram,
    TakeoverStep,
    StepRefused,
    UnusualAmount,
    UnusualPattern,
    Crowd,
}

impl Kind {
    /// A few words for a table's cell. They hold nothing from the log.
    pub fn title(self) -> &'static str {
        match self {
            Self::TokenAwayFromPod => "token used away from its pod",
            Self::UsedAfterExpiry => "used after its declared expiry",
            Self::UsedAfterPodFinished => "token used after its pod finished",
            Self::MintedBySuspect => "token minted by a suspect",
            Self::SecondCaller => "a second caller has the token",
            Self::SensitiveOperation => "sensitive operation, new for it",
            Self::UnusualOperations => "operations new for it",
            Self::UnusualNamespaces => "namespaces new for it",
            Self::UnusualObjects => "objects new for it",
            Self::Burst => "burst of calls",
            Self::OutsideExpectedWindow => "active outside its expected windows",
            Self::Rogue => "declared rogue",
            Self::BlockedByPerson => "blocked by a person",
            Self::HumanPace => "moves at a person's pace",
            Self::EntropyDrift => "its mix of calls is drifting",
            Self::DormantReactivation => "woke up changed",
            Self::SuspiciouslyClean => "changed after an unvarying start",
            Self::BaselinePoisoned => "misbehaved while being learned",
            Self::PostTrainingShift => "changed once it was learned",
            Self::EquilibriumEvasion => "repeats a fixed mix of calls",
            Self::CoordinatedCampaign => "several accounts, same new targets",
            Self::AnotherProgram => "another program has the token",
            Self::TakeoverStep => "takeover step, new for it",
            Self::StepRefused => "the guard refused a new step",
            Self::UnusualAmount => "far more than usual",
            Self::UnusualPattern => "unusual mix or hour of calls",
            Self::Crowd => "many accounts at once",
        }
    }

    /// The name in JSON and status.
    pub fn code(self) -> String {
        super::text::word(self)
    }

    /// The layer that raises it.
    pub(crate) fn layer(self) -> Layer {
        match self {
            Self::SensitiveOperation | Self::TakeoverStep | Self::StepRefused => Layer::Rules,
            Self::Burst | Self::UnusualAmount => Layer::Amount,
            Self::UnusualPattern => Layer::Ensemble,
            Self::UnusualOperations | Self::UnusualNamespaces | Self::UnusualObjects | Self::AnotherProgram => {
                Layer::Surprise
            }
            Self::HumanPace => Layer::Pace,
            Self::EntropyDrift | Self::DormantReactivation => Layer::Entropy,
            Self::SuspiciouslyClean | Self::BaselinePoisoned | Self::PostTrainingShift => Layer::Integrity,
            Self::EquilibriumEvasion => Layer::Evasion,
            Self::CoordinatedCampaign => Layer::Campaign,
            _ => Layer::Credential,
        }
    }

    /// Which kind leads when a caller has several: the higher.
    pub(crate) fn gravity(self) -> u8 {
        match self {
            Self::TokenAwayFromPod | Self::UsedAfterExpiry | Self::UsedAfterPodFinished | Self::MintedBySuspect => 4,
            Self::SecondCaller => 3,
            Self::TakeoverStep | Self::StepRefused => 2,
            Self::AnotherProgram => 1,
            _ => 0,
        }
    }
}

/// Why a BLOCK may not go as far as `Revoke`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Withheld {
    ProtectedAccount,
    RestsOnAnnotation,
    BaselineTooYoung,
    OldLog,
    WholeAccount,
    ResponseRaisedLater,
    OddsTooLow,
    OneSign,
    HasCause,
    Crowd,
    NotReplaceable,
}

impl Withheld {
    pub fn explanation(self) -> &'static str {
        match self {
            Self::ProtectedAccount => "the account is protected: nhiguard never refuses or revokes it",
            Self::RestsOnAnnotation => "the expiry comes from a ServiceAccount annotation, which tenants can edit",
            Self::BaselineTooYoung => "the account has been watched for less than learningPeriod",
            Self::OldLog => "it was decided by an old request, a restored store or an edit of the settings",
            Self::WholeAccount => "more would stop the account's rightful callers too, and optIn lacks WholeAccount",
            Self::ResponseRaisedLater => "response was raised after this BLOCK",
            Self::OddsTooLow => "the odds of compromise are below falseRevocationCost",
            Self::OneSign => "there is only one sign of theft",
            Self::HasCause => "a release or a restart may explain it",
            Self::Crowd => "many accounts were blocked alike at once, which is seldom theft",
            Self::NotReplaceable => "no ReplicaSet or DaemonSet would replace the pod, and optIn lacks AnyPod",
        }
    }
}

/// Puts findings in time order. One that was made again, as a campaign is when it grows, stands once, as it last was,
/// and one that a campaign replaces goes.
pub fn settle(findings: &mut Vec<Finding>) {
    let replaced: foldhash::HashSet<_> = findings.iter().flat_map(|finding| finding.replaces.clone()).collect();
    findings.retain(|finding| !replaced.contains(&finding.id));
    findings.reverse();
    findings.sort_by(|a, b| (a.time, &a.id).cmp(&(b.time, &b.id)));
    findings.dedup_by(|later, first| later.id == first.id);
}

/// Rounds a trust to the two decimals that are shown.
pub fn rounded(value: f64) -> f64 {
    (value * 100.0).round() / 100.0
}
