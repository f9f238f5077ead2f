//! From evidence to trust, and from trust to a decision.

use statrs::distribution::{Beta, ContinuousCDF};

use crate::context::Subject;
use crate::tuning::{ODDS, weight};
use crate::vocabulary::finding::Decision;
use crate::vocabulary::spec::{Prior, Thresholds};
use crate::vocabulary::time::Time;

/// What one conformant event adds to alpha, and one anomalous event to beta.
pub(crate) const CONFORMANT: f64 = 0.3;
pub(crate) const ANOMALOUS: f64 = 0.5;
/// Alpha stops here, so that a long clean past cannot hide a thief.
const FULL_ALPHA: f64 = 10.0;
/// A prior alone decides nothing: a decision needs this share of the evidence that a full clean record would.
const EVIDENCE_FLOOR: f64 = 0.75;

/// A Beta distribution over the chance that a caller is the account's owner.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Trust {
    pub alpha: f64,
    pub beta: f64,
}

impl Trust {
    /// Where every caller of an identity starts: its prior and clean calls, scaled down once alpha is full.
    pub(crate) fn start(prior: Prior, clean_calls: u64) -> Self {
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

/// The odds that a caller is compromised, after this many signs in this many calls.
pub(crate) fn odds(signs: usize, calls: u32) -> f64 {
    let (prior, per_sign, per_call) = ODDS;
    prior * (per_sign * signs as f64 + per_call * f64::from(calls.min(32))).exp()
}

/// What counts against a caller.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Against {
    /// In anomalous events.
    pub evidence: f32,
    pub signs: usize,
}

/// Where an identity's callers start, and its thresholds, at one moment.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Scale {
    pub start: Trust,
    pub thresholds: Thresholds,
}

impl Scale {
    pub fn of(subject: &Subject, now: Time) -> Self {
        let (record, settings) = (&subject.identity.record, &subject.settings);
        let clean = if settings.rogue { 0 } else { record.events - record.anomalous };
        Self { start: Trust::start(settings.prior(), clean), thresholds: settings.thresholds(now) }
    }

    /// The beta that takes a full clean record down to `threshold`.
    fn needed(threshold: f64) -> f64 {
        FULL_ALPHA * (1.0 - threshold) / threshold
    }

    fn beta(self, against: Against) -> f64 {
        let (alert, block) = (Self::needed(self.thresholds.allow), Self::needed(self.thresholds.block));
        let cap = (1.5 * alert).clamp(0.4 * block, 0.7 * block);
        ANOMALOUS * f64::from(weight::SIGN) * against.signs as f64 + (ANOMALOUS * f64::from(against.evidence)).min(cap)
    }

    pub fn trust(self, against: Against) -> Trust {
        Trust { alpha: self.start.alpha, beta: self.start.beta + self.beta(against) }
    }

    pub fn decide(self, against: Against) -> Decision {
        let (trust, beta) = (self.trust(against).mean(), self.beta(against));
        let crosses = |threshold| trust < threshold && beta >= EVIDENCE_FLOOR * Self::needed(threshold);
        match self.thresholds {
            Thresholds { block, .. } if against.signs > 0 && crosses(block) => Decision::Block,
            Thresholds { allow, .. } if crosses(allow) => Decision::Alert,
            _ => Decision::Allow,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn scale(clean_calls: u64) -> Scale {
        Scale {
            start: Trust::start(Prior { alpha: 2.0, beta: 2.0 }, clean_calls),
            thresholds: Thresholds { allow: 0.9, block: 0.55 },
        }
    }

    #[test]
    fn a_prior_alone_decides_nothing() {
        assert_eq!(scale(0).start.mean(), 0.5);
        assert_eq!(scale(0).decide(Against { evidence: 0.5, signs: 0 }), Decision::Allow);
    }

    #[test]
    fn a_month_of_lease_renewals_hides_nobody() {
        assert_eq!(scale(1_296_000).decide(Against { evidence: 0.0, signs: 1 }), Decision::Block);
    }

    #[test]
    fn evidence_with_no_sign_never_blocks() {
        for calls in [0, 10, 10_000] {
            assert_eq!(scale(calls).decide(Against { evidence: 1e6, signs: 0 }), Decision::Alert);
        }
    }

    #[test]
    fn the_interval_matches_the_closed_form() {
        // Beta(a, 1) has the quantile p^(1/a).
        let [low, high] = Trust { alpha: 10.0, beta: 1.0 }.interval();
        assert!((low - 0.05_f64.powf(0.1)).abs() < 1e-4 && (high - 0.95_f64.powf(0.1)).abs() < 1e-4);
    }
}
