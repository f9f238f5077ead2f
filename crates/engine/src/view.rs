//! An identity as status and reports show it.

use std::collections::BTreeMap;
use std::net::IpAddr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::config::Config;
use crate::credential::Credential;
use crate::finding::{self, Kind, Withheld};
use crate::identity::{Class, Identity, MAX_BLOCKED, SHOWN_AFTER_END};
use crate::layers::{EntropyView, Layer, LayerView, Training};
use crate::settings::Settings;
use crate::spec::{Response, Thresholds};
use crate::time::{DAY, MINUTE, Span, Time};
use crate::token::{Charge, Token};
use crate::trust::{ANOMALOUS, CONFORMANT, Decision, Scale, Trust};
use crate::verdict::{self, Verdict};

/// From this many events on, every layer is active.
const LEARNED_AT: u64 = 100;
/// An API server goes on accepting a revoked token from its cache for a moment.
pub(crate) const VALID_AFTER_END: Span = MINUTE;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Phase {
    #[default]
    Learning,
    Active,
    Dormant,
}

#[derive(Clone, Debug)]
pub struct View {
    pub class: Class,
    /// What its timing and operations alone suggest, once it has made enough calls.
    pub pace: Option<Class>,
    pub layers: Vec<LayerView>,
    pub entropy: EntropyView,
    pub training: Training,
    /// Newest first.
    pub verdicts: Vec<Verdict>,
    /// The lower of the blend and the worst caller's trust.
    pub trust: f64,
    /// The worst caller's distribution.
    pub distribution: Trust,
    pub decision: Decision,
    pub phase: Phase,
    pub events: u64,
    /// What it usually does, in words.
    pub usual: String,
    /// The first and the last event.
    pub seen: Option<(Time, Time)>,
    /// When the baseline is old enough for novelty to be enforced.
    pub mature_at: Option<Time>,
    pub thresholds: Thresholds,
    pub settings: Settings,
    /// Those that are enforced first, then the worst and newest.
    pub suspects: Vec<Suspect>,
    /// When more credentials are blocked than are kept: the unbound ones from before, which are not.
    pub established: Option<Vec<String>>,
}

/// A credential under ALERT or BLOCK.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Suspect {
    pub credential: String,
    pub credential_id: Option<String>,
    pub pod: Option<String>,
    pub address: Option<IpAddr>,
    pub decision: Decision,
    pub since: Time,
    pub kind: Kind,
    pub finding: String,
    pub trust: f64,
    pub reasons: Vec<String>,
    pub action: Option<Response>,
    pub withheld: Option<Withheld>,
    pub ended: Option<Time>,
    /// The evidence that each layer has added, in anomalous events.
    pub shares: BTreeMap<Layer, f64>,
}

impl View {
    /// The ids of the findings that still call for attention.
    pub fn standing_findings(self, now: Time) -> Vec<String> {
        let suspects =
            self.suspects.into_iter().filter(|suspect| suspect.ended.is_none()).map(|suspect| suspect.finding);
        suspects
            .chain(
                self.verdicts
                    .into_iter()
                    .filter(|verdict| now - verdict.since < verdict::ALERTS_FOR)
                    .map(|verdict| verdict.finding),
            )
            .collect()
    }
}

impl Identity {
    pub(crate) fn view(&self, config: &Config, now: Time) -> View {
        let (record, scale) = (&self.record, self.scale(now));
        let mut suspects: Vec<_> =
            self.tokens.values().filter_map(|token| self.suspect(token, scale, config, now)).collect();
        suspects.sort_by_key(|suspect| {
            std::cmp::Reverse((suspect.action, suspect.ended.is_none(), suspect.decision, suspect.since))
        });

        let distribution = self.worst_trust(now);
        let trust = suspects
            .iter()
            .map(|suspect| suspect.trust)
            .fold(distribution.mean().min(self.blend(scale, distribution, now)), f64::min);

        let mature_at = (record.events > 0).then(|| record.first + config.learning_period);
        let phase = match mature_at {
            Some(_) if now - record.last > record.dormant_after().max(DAY) => Phase::Dormant,
            Some(at) if record.events >= LEARNED_AT || now >= at => Phase::Active,
            _ => Phase::Learning,
        };
        let verdicts: Vec<_> =
            self.verdicts.iter().rev().filter(|verdict| now - verdict.since < verdict::SHOWN_FOR).cloned().collect();
        let by_verdict =
            verdicts.first().filter(|verdict| now - verdict.since < verdict::ALERTS_FOR).map(|_| Decision::Alert);
        let worst = suspects.iter().map(|suspect| suspect.decision).chain(by_verdict).max().unwrap_or_default();
        View {
            class: record.class,
            pace: self.layers.pace.class(),
            layers: self.layers.views(record.events),
            entropy: self.layers.entropy.view(),
            training: self.layers.integrity.verdict,
            verdicts,
            trust: finding::rounded(trust),
            distribution,
            decision: if self.settings.rogue { Decision::Block } else { worst },
            phase,
            events: record.events,
            usual: self.baseline.usual(self.baseline.calls),
            seen: mature_at.map(|_| (record.first, record.last)),
            mature_at,
            thresholds: scale.thresholds,
            settings: self.settings.clone(),
            established: self.established(),
            suspects,
        }
    }

    pub(crate) fn worst_trust(&self, now: Time) -> Trust {
        let scale = self.scale(now);
        let live = self.tokens.values().filter(|token| token.ended.is_none_or(|ended| now - ended < VALID_AFTER_END));
        let callers = live.filter_map(|token| token.worst(now)).map(|caller| scale.trust(caller.weights(now)));
        callers.fold(scale.standing, |worst, trust| if trust.mean() < worst.mean() { trust } else { worst })
    }

    /// Behaviour, entropy, context and history, weighted 35, 30, 20 and 15.
    fn blend(&self, scale: Scale, worst: Trust, now: Time) -> f64 {
        let (record, prior) = (&self.record, self.settings.prior());
        let reputation = Trust {
            alpha: prior.alpha + CONFORMANT * (record.events - record.anomalous) as f64,
            beta: prior.beta + ANOMALOUS * record.anomalous as f64,
        };
        let used_out_of_place = self.settings.expired(record.last)
            || (now - record.last < DAY && self.settings.expects(record.last) == Some(false));
        let context = if used_out_of_place { worst.mean() } else { 1.0 };
        0.35 * scale.standing.mean() + 0.30 * self.layers.entropy.trust() + 0.20 * context + 0.15 * reputation.mean()
    }

    fn suspect(&self, token: &Token, scale: Scale, config: &Config, now: Time) -> Option<Suspect> {
        let charge: &Charge = token.charge.as_ref()?;
        let gone_for = token.ended.map_or(0, |ended| now - ended);
        if token.alert_has_lapsed(scale, now) || gone_for >= SHOWN_AFTER_END {
            return None;
        }
        let blocked = charge.decision == Decision::Block && gone_for < VALID_AFTER_END;
        let ceiling = match charge.kind {
            _ if self.settings.protected => Response::Annotate,
            Kind::BlockedByPerson => config.max_response,
            _ => self.settings.response,
        };
        let raised = charge.action < ceiling && charge.kind != Kind::BlockedByPerson;
        let trust = match token.worst(now) {
            Some(caller) if charge.decision == Decision::Alert => {
                finding::rounded(scale.trust(caller.weights(now)).mean())
            }
            _ if blocked => charge.trust,
            _ => scale.thresholds.block,
        };
        Some(Suspect {
            credential: token.credential.to_string(),
            credential_id: charge.credential_id.clone(),
            pod: Some(token.pod_name.to_string()).filter(|name| !name.is_empty()),
            address: charge.address,
            decision: if blocked { Decision::Block } else { Decision::Alert },
            since: charge.since,
            kind: charge.kind,
            finding: charge.finding.clone(),
            trust,
            reasons: charge.reasons.clone(),
            action: blocked.then_some(charge.action.min(ceiling)),
            withheld: charge.withheld.or(raised.then_some(Withheld::ResponseRaisedLater)).filter(|_| blocked),
            ended: token.ended,
            shares: token
                .worst(now)
                .and_then(|caller| caller.evidence.as_ref())
                .map(|evidence| evidence.shares())
                .unwrap_or_default(),
        })
    }

    fn established(&self) -> Option<Vec<String>> {
        let since = self.flooded.or_else(|| self.blocked().nth(MAX_BLOCKED).map(|token| token.first))?;
        let first_block = self.blocked().map(|token| token.first).fold(since, Ord::min);
        let before =
            self.tokens.values().filter(|token| token.first <= first_block && token.decision() != Decision::Block);
        let unbound = before.filter(|token| matches!(token.credential(), Credential::Id(_)));
        Some(unbound.take(MAX_BLOCKED).map(|token| token.credential.to_string()).collect())
    }
}

impl Suspect {
    /// The charge that would show as this suspect.
    pub(crate) fn into_charge(self) -> Charge {
        Charge {
            decision: self.decision,
            since: self.since,
            kind: self.kind,
            finding: self.finding,
            credential_id: self.credential_id,
            address: self.address,
            trust: self.trust,
            reasons: self.reasons,
            action: self.action.unwrap_or_default(),
            withheld: self.withheld,
        }
    }
}
