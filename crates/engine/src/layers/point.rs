//! A window as the models see it: how much was done, in what mix, and at what hour.

use nhiguard_models::Matrix;
use rand::{Rng, RngExt};
use serde::{Deserialize, Serialize};

use super::amount::{Measure, Window};
use crate::vocabulary::time::DAY;

const AMOUNTS: usize = 8;

/// Logarithms of the calls and of the different objects and Secrets; the shares of writes, deletions, reads of Secrets,
/// rare calls and refusals; and the time of day. Each fills a byte.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Point([u8; AMOUNTS], u8);

impl Point {
    pub fn of(window: &Window) -> Self {
        let calls = window.amount(Measure::Calls);
        let logarithm = |measure| (32.0 * window.amount(measure).ln_1p()) as u8;
        // A share of few calls says little, so it is drawn towards none.
        let share = |part: f32| (255.0 * part / (calls + f32::from(window.refused) + 2.0)) as u8;
        let [calls, objects, secrets] = [Measure::Calls, Measure::Objects, Measure::Secrets].map(logarithm);
        let [writes, deletions, reads, rare] =
            [Measure::Writes, Measure::Deletions, Measure::SecretReads, Measure::RareCalls]
                .map(|it| share(window.amount(it)));
        let hour = (window.start.0.rem_euclid(DAY) * 256 / DAY) as u8;
        Self([calls, objects, secrets, writes, deletions, reads, rare, share(window.refused.into())], hour)
    }

    /// The same window with much more of something.
    pub fn altered(mut self, rng: &mut impl Rng) -> Self {
        let amount = &mut self.0[rng.random_range(0..AMOUNTS)];
        *amount = amount.saturating_add(96);
        self
    }

    fn features(self) -> [f64; AMOUNTS + 2] {
        let (sine, cosine) = (f64::from(self.1) / 256.0 * std::f64::consts::TAU).sin_cos();
        let amount = |index: usize| self.0.get(index).map(|&amount| f64::from(amount) / 64.0);
        std::array::from_fn(|index| amount(index).unwrap_or(if index == AMOUNTS { sine } else { cosine } / 4.0))
    }
}

pub(crate) fn matrix(points: &[Point]) -> Matrix {
    points.iter().map(|point| point.features()).collect::<Vec<_>>().into()
}
