//! How varied an identity's calls are, in type, resource, address and time, and how that variety moves.

use serde::{Deserialize, Serialize};

use super::observed::{Conclusion, Judged};
use super::pace::{Trace, Traces};
use crate::vocabulary::finding::{Kind, rounded};
use crate::vocabulary::text;
use crate::vocabulary::time::{self, DAY, HOUR, Span, Time};

pub(super) const ACTIVE_FROM: u64 = 60;
pub(super) const WINDOW: usize = 20;
/// The band follows about this many windows.
const BAND_MEMORY: u32 = 200;
/// No band is narrower than this many bits, or a periodic identity's would have no width.
const NARROWEST: f32 = 0.25;
const HORIZONS: [Span; 3] = [HOUR, DAY, 7 * DAY];

/// Evasion needs a varied past of this many windows, and then this many in a row that do not vary.
const VARIED_PAST: u32 = 30;
const STEADY_RUN: u32 = 12;
/// Drift is this many fortnights, more varied from month to month, and by this many bits in all.
const PERIODS: usize = 7;
const PERIOD: Span = 14 * DAY;
const DRIFT: f32 = 0.5;
const WAKING_CALLS: usize = 12;
const WAKING_DIVERGENCE: f32 = 3.0;
/// What has never been done counts as this share of the calls.
const RAREST: f32 = 1.0 / 256.0;

type Bits = [f32; 4];

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Entropy {
    windows: u32,
    latest: Bits,
    mean: Bits,
    variance: Bits,
    /// The resource entropy, smoothed over each horizon.
    smoothed: [f32; 3],
    at: Time,
    /// The share of recent windows far outside the band.
    outside: f32,
    /// Windows in a row within half a deviation of the mean, and the longest earlier such run.
    steady: u32,
    longest_steady: u32,
    /// The mean resource entropy of past periods, and the number, sum and count of the current one.
    periods: Vec<f32>,
    period: (i64, f32, u32),
    /// The silence that it woke from, and the calls since.
    waking: Option<(Span, usize)>,
}

/// In bits: type, resource, address and time.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct EntropyView {
    pub latest: [f64; 4],
    pub equilibrium: [f64; 4],
    pub deviation: [f64; 4],
    /// How far the resource entropy has moved against the last hour, day and week.
    pub velocity: [f64; 3],
}

/// The Shannon entropy of a window in each dimension.
pub(super) fn measure(window: impl Iterator<Item = Trace>) -> Bits {
    static TERMS: std::sync::LazyLock<[f32; WINDOW + 1]> =
        std::sync::LazyLock::new(|| std::array::from_fn(|n| n as f32 * (n.max(1) as f32).log2()));
    let (mut counts, mut sums, mut total, terms) = ([[0_u8; 256]; 4], [0.0; 4], 0, &*TERMS);
    for trace in window.take(WINDOW) {
        total += 1;
        for (dimension, value) in
            [trace.operation as u8, trace.object, trace.address, trace.gap / 8].into_iter().enumerate()
        {
            let count = &mut counts[dimension][usize::from(value)];
            *count += 1;
            sums[dimension] += terms[usize::from(*count)] - terms[usize::from(*count) - 1];
        }
    }
    sums.map(|sum| ((terms[total] - sum) / total.max(1) as f32).max(0.0))
}

impl Entropy {
    /// The largest distance from the mean, in deviations of at least `floor`.
    fn distance(&self, bits: Bits, floor: f32) -> f32 {
        (0..4).map(|d| (bits[d] - self.mean[d]).abs() / self.variance[d].sqrt().max(floor)).fold(0.0, f32::max)
    }

    pub(crate) fn note(
        &mut self,
        traces: &Traces,
        after: Judged,
        usual_share: impl Fn(u16) -> f32,
        conclude: &mut impl FnMut(Conclusion),
    ) {
        self.waking =
            after.woke_after.map(|silence| (silence, 0)).or(self.waking).map(|(silence, calls)| (silence, calls + 1));
        if let Some((silence, _)) = self.waking.take_if(|&mut (_, calls)| calls == WAKING_CALLS) {
            let bits = divergence(
                &traces.newest_first().take(WAKING_CALLS).map(|trace| trace.operation).collect::<Vec<_>>(),
                usual_share,
            );
            if bits > WAKING_DIVERGENCE && !after.change_expected {
                let reason = format!(
                    "after {} of silence, it came back with calls that it had seldom or never made",
                    text::span(silence)
                );
                conclude(Conclusion { kind: Kind::DormantReactivation, reason });
            }
        }
        if !after.events.is_multiple_of(WINDOW as u64) {
            return;
        }
        self.latest = measure(traces.newest_first());
        for (smoothed, horizon) in self.smoothed.iter_mut().zip(HORIZONS) {
            *smoothed = self.latest[1] + (*smoothed - self.latest[1]) * time::fade(after.time - self.at, horizon);
        }
        self.at = self.at.max(after.time);
        self.outside +=
            0.05 * (f32::from(self.windows >= 10 && self.distance(self.latest, NARROWEST) > 5.0) - self.outside);
        self.watch_steadiness(after, conclude);
        self.watch_drift(after, conclude);
        // A band that narrowed with the run would hide the run.
        if self.steady < 3 || !self.has_varied_past() {
            self.windows += 1;
            let rate = (self.windows.min(BAND_MEMORY) as f32).recip();
            for d in 0..4 {
                let step = self.latest[d] - self.mean[d];
                self.mean[d] += rate * step;
                self.variance[d] = (1.0 - rate) * (self.variance[d] + rate * step * step);
            }
        }
    }

    /// Regular is not suspicious: most controllers always were.
    fn has_varied_past(&self) -> bool {
        let varied = (0..4).filter(|&d| self.mean[d] >= 1.0 && self.variance[d] >= 0.15 * 0.15).count();
        self.windows >= VARIED_PAST && varied >= 2 && self.longest_steady < STEADY_RUN / 2
    }

    fn watch_steadiness(&mut self, after: Judged, conclude: &mut impl FnMut(Conclusion)) {
        let steady = self.windows >= 3 && self.distance(self.latest, 0.01) < 0.5;
        self.steady = if steady {
            self.steady.saturating_add(1)
        } else {
            self.longest_steady = self.longest_steady.max(self.steady);
            0
        };
        // Until a whole week has been seen, a steady stretch may be its weekend.
        if after.age <= 8 * DAY || after.change_expected || self.windows < VARIED_PAST {
            self.longest_steady = self.longest_steady.max(self.steady);
        } else if self.steady == STEADY_RUN && self.has_varied_past() {
            let reason = format!(
                "for {} calls in a row it kept to one fixed mix of calls, as a script that imitates it would; it had never done so for more than {}",
                STEADY_RUN as usize * WINDOW,
                (self.longest_steady as usize + 1) * WINDOW,
            );
            conclude(Conclusion { kind: Kind::EquilibriumEvasion, reason });
        }
    }

    fn watch_drift(&mut self, after: Judged, conclude: &mut impl FnMut(Conclusion)) {
        let (number, sum, count) = self.period;
        let now = after.time.0.div_euclid(PERIOD).max(number);
        if now > number && count > 0 {
            self.periods.push(sum / count as f32);
            self.periods.drain(..self.periods.len().saturating_sub(PERIODS));
            self.period = (now, 0.0, 0);
        }
        self.period = (now, self.period.1 + self.latest[1], self.period.2 + 1);
        // One step up is a change of habit. Drift keeps going.
        if let [first, _, early, _, late, _, last] = self.periods[..]
            && [early - first, late - early, last - late].iter().all(|&rise| rise > DRIFT / 10.0)
            && last - first >= DRIFT
        {
            let reason = format!(
                "the variety of what it touches has risen steadily for {} weeks, from {first:.1} to {last:.1} bits",
                2 * PERIODS
            );
            conclude(Conclusion { kind: Kind::EntropyDrift, reason });
            self.periods.clear();
        }
    }

    pub(super) fn is_waking(&self) -> bool {
        self.waking.is_some()
    }

    /// A release explains the variety that it brings, so the trend starts again.
    pub fn restart_trend(&mut self) {
        self.periods.clear();
    }

    /// This layer's part in the blended trust.
    pub fn trust(&self) -> f64 {
        1.0 - 0.5 * f64::from(self.outside)
    }

    pub fn view(&self) -> EntropyView {
        let shown = |bits: f32| rounded(bits.into());
        EntropyView {
            latest: self.latest.map(shown),
            equilibrium: self.mean.map(shown),
            deviation: self.variance.map(|variance| shown(variance.sqrt())),
            velocity: self.smoothed.map(|smoothed| shown(self.latest[1] - smoothed)),
        }
    }
}

/// The Kullback-Leibler divergence of `recent` from the usual shares, in bits.
fn divergence(recent: &[u16], usual_share: impl Fn(u16) -> f32) -> f32 {
    let share = |item: u16| recent.iter().filter(|&&other| other == item).count() as f32 / recent.len() as f32;
    recent.iter().map(|&item| (share(item) / usual_share(item).max(RAREST)).log2()).sum::<f32>() / recent.len() as f32
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn entropy_and_divergence_match_worked_examples() {
        let traces = (0..20).map(|n| Trace { operation: n % 4, object: u8::from(n < 5), ..Trace::default() });
        let bits = measure(traces);
        assert!(
            [2.0, 0.811_278, 0.0, 0.0].iter().zip(bits).all(|(expected, bits)| (bits - expected).abs() < 1e-4),
            "{bits:?}"
        );
        assert!((divergence(&[1, 1], |_| 0.25) - 2.0).abs() < 1e-6);
    }
}
