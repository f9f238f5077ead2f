//! The learned layers of one identity, and how their answers fuse.
//!
//! Surprise decides whether a call is evidence at all. These layers then say how unlike the identity it is, each as
//! a log-likelihood ratio, and their weighted sum scales that evidence.

mod entropy;
mod integrity;
pub mod pace;
mod planner;
mod point;
mod refit;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::entropy::Entropy;
pub use self::entropy::EntropyView;
use self::integrity::Integrity;
pub use self::integrity::Training;
use self::pace::{Pace, Step, Steps};
pub(crate) use self::planner::Planner;
use self::point::Point;
use self::refit::Learner;
pub use self::refit::{Fit, Models};
use crate::event::Event;
use crate::finding::Kind;
use crate::operation::Operation;
use crate::time::{Span, Time};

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
}

impl Layer {
    pub const ALL: [Self; 10] = [
        Self::Rules,
        Self::Ensemble,
        Self::Critic,
        Self::Entropy,
        Self::Integrity,
        Self::Evasion,
        Self::Surprise,
        Self::Credential,
        Self::Pace,
        Self::Campaign,
    ];
    /// The weights of the first six, which are fused.
    const WEIGHTS: [f32; FUSED] = [0.12, 0.28, 0.22, 0.22, 0.08, 0.08];
}

const FUSED: usize = 6;

/// The log-likelihood ratio of each fused layer, or none for one that has no say yet.
#[derive(Clone, Copy, Debug, Default)]
pub struct Ratios(pub [Option<f32>; FUSED]);

impl Ratios {
    /// Each layer's part of the weighted sum. The weight of a layer with no say goes to the others.
    pub fn parts(self) -> [f32; FUSED] {
        let total: f32 = self.0.iter().zip(Layer::WEIGHTS).filter_map(|(ratio, weight)| ratio.map(|_| weight)).sum();
        std::array::from_fn(|layer| self.0[layer].map_or(0.0, |ratio| ratio * Layer::WEIGHTS[layer] / total))
    }

    pub fn fused(self) -> f32 {
        self.parts().iter().sum()
    }

    /// What an event's evidence is multiplied by. It is bounded, so that no model can block or excuse alone.
    pub(crate) fn gain(self) -> f32 {
        (self.fused() / 3.0).exp().clamp(0.75, 1.4)
    }
}

/// Turns a p-value into a log-likelihood ratio whose exponential averages one on normal traffic.
fn calibrate(p: f64) -> f32 {
    (0.5 / p.clamp(1e-3, 1.0).sqrt()).ln() as f32
}

/// How one model or layer stands.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LayerView {
    pub name: String,
    pub state: LayerState,
    /// For a model: how well it tells held-out calls from altered ones, as an AUC. Below 0.75 it is rejected.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fit: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum LayerState {
    Waiting,
    Active,
    Rejected,
}

/// Something that a layer concludes about the identity as a whole.
pub(crate) struct Conclusion {
    pub kind: Kind,
    pub reason: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Layers {
    steps: Steps,
    pub learner: Learner,
    pub entropy: Entropy,
    pub integrity: Integrity,
    pub planner: Planner,
    pub pace: Pace,
}

/// One call, as the layers see it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Sight {
    pub step: Step,
    point: Point,
}

impl Sight {
    pub fn new(event: &Event<'_>, operation: Operation, gap: Span) -> Self {
        let step = Step::new(event, operation, gap);
        Self { step, point: Point::new(event, operation, step) }
    }

    pub fn set_new_name(&mut self) {
        self.point.set_new_name();
    }
}

/// What became of a call, for the layers to learn from.
#[derive(Clone, Copy)]
pub(crate) struct Aftermath {
    pub time: Time,
    /// The identity's calls so far, with this one.
    pub events: u64,
    pub age: Span,
    pub anomalous: bool,
    /// What made it so was the owner doing something new.
    pub novel: bool,
    /// The caller is the owner and under no charge.
    pub teaches: bool,
    pub under_charge: bool,
    pub probing: bool,
    /// A release or the identity's trade explains a change in its mix.
    pub change_expected: bool,
    /// It was the first call after an unusual silence of this length.
    pub woke_after: Option<Span>,
    pub identity: u64,
}

impl Layers {
    /// The ratios for a call that has not been learned yet. This is what fits the models, if nothing has.
    pub fn consult(&self, sight: Sight, time: Time, matched_rule: bool) -> Ratios {
        let [ensemble, critic] = self.learner.ratios(sight.point);
        let entropy = self.entropy.ratio(&self.steps, sight.step).map(|ratio| ratio + self.planner.ratio(time));
        let flag = |raised: bool| Some(if raised { calibrate(0.01) } else { 0.0 });
        Ratios([
            flag(matched_rule),
            ensemble,
            critic,
            entropy,
            flag(self.integrity.is_suspect()),
            flag(self.entropy.is_held_steady()),
        ])
    }

    pub fn learn(&mut self, sight: Sight, after: Aftermath, mut conclude: impl FnMut(Conclusion)) -> Option<Fit> {
        self.steps.push(sight.step);
        if after.change_expected {
            self.entropy.restart_trend();
        }
        self.pace.note(&self.steps, after.events);
        self.entropy.note(&self.steps, after, || self.learner.places(), &mut conclude);
        self.integrity.note(&self.steps, after, &mut conclude);
        if !after.teaches || after.anomalous {
            return None;
        }
        self.planner.note(after.time);
        self.learner.note(sight.point, after.identity)
    }

    pub fn views(&self, events: u64) -> Vec<LayerView> {
        let state = if events >= entropy::ACTIVE_FROM { LayerState::Active } else { LayerState::Waiting };
        self.learner.views().chain([LayerView { name: "entropy".to_owned(), state, fit: None }]).collect()
    }
}
