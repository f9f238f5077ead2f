//! What the engine reports: a decision that rose, or a verdict that appeared.

use std::net::IpAddr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::layers::Layer;
use crate::spec::Response;
use crate::time::Time;
use crate::trust::Decision;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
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
    pub reasons: Vec<String>,
    /// The rules that matched, each with its ATT&CK techniques.
    pub rules: Vec<String>,
    pub owners: Vec<String>,
    /// What is to be enforced, for a BLOCK.
    pub action: Option<Response>,
    pub withheld: Option<Withheld>,
    /// The ids of ALERTs from a moment before, which turned out to be part of this campaign.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub replaces: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    TokenAwayFromPod,
    UsedAfterExpiry,
    UsedAfterPodFinished,
    MintedBySuspect,
    SecondCaller,
    SensitiveOperation,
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
            Self::SuspiciouslyClean => "became unnaturally regular",
            Self::BaselinePoisoned => "misbehaved while being learned",
            Self::PostTrainingShift => "changed once it was learned",
            Self::EquilibriumEvasion => "its variety is held steady",
            Self::CoordinatedCampaign => "several accounts, same new targets",
        }
    }

    /// The name in JSON and status.
    pub fn code(self) -> String {
        crate::text::word(self)
    }

    /// The layer that raises it.
    pub(crate) fn layer(self) -> Layer {
        match self {
            Self::SensitiveOperation => Layer::Rules,
            Self::UnusualOperations | Self::UnusualNamespaces | Self::UnusualObjects | Self::Burst => Layer::Surprise,
            Self::HumanPace => Layer::Pace,
            Self::EntropyDrift | Self::DormantReactivation => Layer::Entropy,
            Self::SuspiciouslyClean | Self::BaselinePoisoned | Self::PostTrainingShift => Layer::Integrity,
            Self::EquilibriumEvasion => Layer::Evasion,
            Self::CoordinatedCampaign => Layer::Campaign,
            _ => Layer::Credential,
        }
    }

    pub(crate) fn is_about_credential(self) -> bool {
        use Kind::{MintedBySuspect, SecondCaller, TokenAwayFromPod, UsedAfterExpiry, UsedAfterPodFinished};
        matches!(self, TokenAwayFromPod | UsedAfterExpiry | UsedAfterPodFinished | MintedBySuspect | SecondCaller)
    }
}

/// Why less is done about a BLOCK than `response` says.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Withheld {
    ProtectedAccount,
    RestsOnAnnotation,
    BaselineTooYoung,
    OldLog,
    WholeAccount,
    ResponseRaisedLater,
    OddsTooLow,
}

impl Withheld {
    pub fn explanation(self) -> &'static str {
        match self {
            Self::ProtectedAccount => "the account is protected: nhiguard never denies or revokes it",
            Self::RestsOnAnnotation => "the expiry comes from a ServiceAccount annotation, which tenants can edit",
            Self::BaselineTooYoung => "the BLOCK rests on novelty and the baseline is younger than learningPeriod",
            Self::OldLog => "it was decided by an old request, a restored store or an edit of the settings",
            Self::WholeAccount => "acting would stop the account's rightful callers too, and optIn lacks WholeAccount",
            Self::ResponseRaisedLater => "response was raised after this BLOCK",
            Self::OddsTooLow => "the odds of compromise are below falseRevocationCost",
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
