//! The statistics and models of one identity. They see what a look-up cannot: amounts, mixes, rhythms and trends.

pub mod amount;
pub mod entropy;
pub mod integrity;
mod observed;
pub mod pace;
mod point;
pub mod refit;

use serde::{Deserialize, Serialize};

pub use self::entropy::EntropyView;
pub use self::integrity::Training;
pub(crate) use self::observed::{Conclusion, Judged};
pub use self::refit::{Fit, LayerState, LayerView, Models};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Layers {
    pub traces: pace::Traces,
    pub peaks: amount::Peaks,
    pub learner: refit::Learner,
    pub entropy: entropy::Entropy,
    pub integrity: integrity::Integrity,
    pub pace: pace::Pace,
}

impl Layers {
    /// Reads what every call touches, to bring it into the cache.
    pub(crate) fn warm(&self) {
        let ends = (self.traces.newest_first().next(), self.traces.newest_first().next_back());
        std::hint::black_box((ends, self.peaks.clone(), self.entropy.is_waking(), self.integrity.verdict));
    }

    pub(crate) fn views(&self, events: u64, with_models: bool) -> Vec<LayerView> {
        let state = if events >= entropy::ACTIVE_FROM { LayerState::Active } else { LayerState::Waiting };
        let plain = ["amount", "entropy"].map(|name| LayerView { name: name.to_owned(), state, fit: None });
        self.learner.views().filter(|_| with_models).chain(plain).collect()
    }
}
