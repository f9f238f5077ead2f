//! From evidence to trust, and from trust to a decision.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use statrs::distribution::{Beta, ContinuousCDF};

use crate::evidence::Weights;
use crate::spec::{Prior, Thresholds};

/// What one conformant event adds to alpha, and one anomalous event to beta.
pub(crate) const CONFORMANT: f64 = 0.3;
pub(crate) const ANOMALOUS: f64 = 0.5;
/// Alpha stops here, so that a long clean past cannot hide a thief.
const FULL_ALPHA: f64 = 10.0;
/// A prior alone decides nothing: a decision needs this share of the evidence that a full clean record would.
const EVIDENCE_FLOOR: f64 = 0.75;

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

/// A Beta distribution over the chance that a caller is the account's owner.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Trust {
    pub alpha: f64,
    pub beta: f64,
}

impl Trust {
    /// Where every caller of an identity starts: its prior and clean calls, scaled down once alpha is full.
    pub(crate) fn standing(prior: Prior, clean_calls: u64) -> Self {
        let alpha = prior.alpha + CONFORMANT * clean_calls as f64;
        let scale = (FULL_ALPHA.max(prior.alpha) / alpha).min(1.0);
        Self { alpha: alpha * scale, beta: prior.beta * scale }
    }

    pub fn mean(self) -> f64 {
        self.alpha / (self.alpha + self.beta)
    }

    /// The central 90% credible interval.
    pub fn interval(self) -> [f64; 2] {
        // Quantiles are numerically poor for a vanishing beta, and indistinguishable from these.
        Beta::new(self.alpha.max(0.01), self.beta.max(0.01))
            .map_or([0.0, 1.0], |beta| [0.05, 0.95].map(|p| beta.inverse_cdf(p)))
    }
}

/// The two-state filter: the log-odds that a caller is compromised, over and above those of any caller.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Filter(f64);

impl Filter {
    /// The odds that a caller with nothing against it is compromised.
    const PRIOR: f64 = 1e-4;

    /// Lets a compromise last with the chance `stays`, and then adds a log-likelihood ratio.
    pub fn update(&mut self, stays: f32, nats: f32) {
        let (odds, stays) = (self.odds(), f64::from(stays));
        let predicted = (odds * stays / (1.0 + odds * (1.0 - stays))).max(Self::PRIOR);
        self.0 = ((predicted / Self::PRIOR).ln() + f64::from(nats)).min(100.0);
    }

    pub fn odds(self) -> f64 {
        Self::PRIOR * self.0.exp()
    }
}

/// An identity's standing and thresholds at one moment.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Scale {
    pub standing: Trust,
    pub thresholds: Thresholds,
}

impl Scale {
    /// The beta that takes a full clean record down to `threshold`.
    fn needed(threshold: f64) -> f64 {
        FULL_ALPHA * (1.0 - threshold) / threshold
    }

    fn beta(self, weights: Weights) -> f64 {
        let (alert, block) = (Self::needed(self.thresholds.allow), Self::needed(self.thresholds.block));
        let mild_cap = (1.5 * alert).clamp(0.4 * block, 0.7 * block);
        let strong = f64::from(weights.firm + weights.proof + weights.expiry);
        ANOMALOUS * strong + (ANOMALOUS * f64::from(weights.mild)).min(mild_cap)
    }

    pub fn trust(self, weights: Weights) -> Trust {
        Trust { alpha: self.standing.alpha, beta: self.standing.beta + self.beta(weights) }
    }

    pub fn decide(self, weights: Weights) -> Decision {
        let (trust, beta) = (self.trust(weights).mean(), self.beta(weights));
        let crosses = |threshold| trust < threshold && beta >= EVIDENCE_FLOOR * Self::needed(threshold);
        match self.thresholds {
            Thresholds { block, .. } if crosses(block) => Decision::Block,
            Thresholds { allow, .. } if crosses(allow) => Decision::Alert,
            _ => Decision::Allow,
        }
    }

    /// Whether `weight` alone is at least half of a BLOCK.
    pub fn carries(self, weight: f32) -> bool {
        ANOMALOUS * f64::from(weight) >= 0.5 * Self::needed(self.thresholds.block)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn scale(clean_calls: u64) -> Scale {
        Scale {
            standing: Trust::standing(Prior { alpha: 2.0, beta: 2.0 }, clean_calls),
            thresholds: Thresholds { allow: 0.9, block: 0.55 },
        }
    }

    #[test]
    fn a_prior_alone_decides_nothing() {
        assert_eq!(scale(0).standing.mean(), 0.5);
        assert_eq!(scale(0).decide(Weights { firm: 0.5, ..Weights::default() }), Decision::Allow);
    }

    #[test]
    fn a_month_of_lease_renewals_hides_nobody() {
        assert_eq!(scale(1_296_000).decide(Weights { firm: 17.0, ..Weights::default() }), Decision::Block);
    }

    #[test]
    fn mild_evidence_never_blocks() {
        for calls in [0, 10, 10_000] {
            assert_eq!(scale(calls).decide(Weights { mild: 1e6, ..Weights::default() }), Decision::Alert);
        }
    }

    #[test]
    fn the_interval_matches_the_closed_form() {
        // Beta(a, 1) has the quantile p^(1/a).
        let [low, high] = Trust { alpha: 10.0, beta: 1.0 }.interval();
        assert!((low - 0.05_f64.powf(0.1)).abs() < 1e-4 && (high - 0.95_f64.powf(0.1)).abs() < 1e-4);
    }
}
