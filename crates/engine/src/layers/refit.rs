//! The forest, the SVM, the autoencoder and the critic of one identity: their sample, their fit, and its check.

use std::sync::{Arc, OnceLock};

use nhiguard_models::autoencoder::Autoencoder;
use nhiguard_models::forest::Forest;
use nhiguard_models::svm::OneClassSvm;
use nhiguard_models::wgan::{Critic, Wgan};
use nhiguard_models::{Matrix, Seeded, auc};
use rand::SeedableRng;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::amount::Window;
use super::point::{Point, matrix};
use crate::vocabulary::finding::rounded;
use crate::vocabulary::hash;

/// Stored models of another version are fitted again.
const VERSION: u32 = 2;
const FIRST_FIT: u64 = 200;
/// Refits come at doubling counts of windows up to this interval.
const LONGEST_INTERVAL: u64 = 1600;
const TRAINING_SIZE: usize = 192;
const HELD_OUT_SIZE: usize = 128;
/// The sample leans towards about this many recent windows.
const MEMORY: u64 = 4096;
const GOOD_FIT: f64 = 0.75;
const NAMES: [&str; 4] = ["isolation-forest", "one-class-svm", "autoencoder", "wgan-critic"];

/// How one model or layer stands.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LayerView {
    pub name: String,
    pub state: LayerState,
    /// For a model: how well it tells held-out windows from altered ones, as an AUC. Below 0.75 it is rejected.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fit: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum LayerState {
    Waiting,
    Active,
    Rejected,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Learner {
    sample: Sample,
    fit: Option<Fit>,
}

/// Two windows in five are held out of training, to check and calibrate the models.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
struct Sample {
    windows: u64,
    training: Vec<Point>,
    held_out: Vec<Point>,
}

/// The models for one sample. They follow from it and the seed alone, so any thread may fit them at any time: the
/// operator does so in the background, and `scan` only if they are asked something.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Fit(Arc<Job>);

#[derive(Debug, Serialize, Deserialize)]
struct Job {
    sample: Sample,
    seed: u64,
    /// Stored apart, since they change far less often than the identity.
    #[serde(skip)]
    models: OnceLock<Models>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Models {
    version: u32,
    seed: u64,
    /// In the order of [`NAMES`].
    checked: [Option<Checked>; 4],
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Checked {
    fit: f64,
    /// With its highest score of a held-out window. None if it failed its check.
    model: Option<(Model, f64)>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
enum Model {
    Forest(Forest),
    Svm(OneClassSvm),
    Autoencoder(Autoencoder),
    Critic(Critic),
}

impl Model {
    fn scores(&self, rows: &Matrix) -> Vec<f64> {
        match self {
            Self::Forest(model) => model.scores(rows),
            Self::Svm(model) => model.scores(rows),
            Self::Autoencoder(model) => model.scores(rows),
            Self::Critic(model) => model.scores(rows),
        }
    }
}

impl Fit {
    /// Fits the models, unless that has been done.
    pub fn models(&self) -> &Models {
        let Job { sample, seed, models } = &*self.0;
        models.get_or_init(|| {
            let rng = &mut Seeded::seed_from_u64(*seed);
            let altered: Vec<_> =
                sample.held_out.iter().flat_map(|point| [point.altered(rng), point.altered(rng)]).collect();
            let [training, held_out, altered] =
                [&sample.training, &sample.held_out, &altered].map(|points| matrix(points));
            let check = |model: Model| {
                let usual = model.scores(&held_out);
                let fit = auc(&model.scores(&altered), &usual);
                Checked { fit, model: (fit >= GOOD_FIT).then(|| (model, usual.into_iter().fold(f64::MIN, f64::max))) }
            };
            let checked = [
                Some(check(Model::Forest(Forest::fit(&training, 32, 64, rng)))),
                Some(
                    OneClassSvm::fit(&training, 0.05, 1.0)
                        .map_or(Checked { fit: 0.5, model: None }, |svm| check(Model::Svm(svm))),
                ),
                Some(check(Model::Autoencoder(Autoencoder::fit(&training, rng)))),
                Some(check(Model::Critic(Wgan::fit(&training, rng).into_critic()))),
            ];
            Models { version: VERSION, seed: *seed, checked }
        })
    }

    pub fn is_done(&self) -> bool {
        self.0.models.get().is_some()
    }

    /// Whether its identity has gone, or has moved on to a later sample.
    pub fn is_abandoned(&self) -> bool {
        Arc::strong_count(&self.0) == 1
    }
}

impl Learner {
    /// Adds a usual window to the sample. Returns the new fit, if one is due.
    pub(crate) fn note(&mut self, window: &Window, identity: u64) -> Option<Fit> {
        let (point, sample) = (Point::of(window), &mut self.sample);
        sample.windows += 1;
        let draw = hash::key(identity, sample.windows.to_le_bytes());
        // By chance and not in turn, or a loop of five windows would hold out just one of them.
        let (points, size) = if (draw >> 48) % 5 < 2 {
            (&mut sample.held_out, HELD_OUT_SIZE)
        } else {
            (&mut sample.training, TRAINING_SIZE)
        };
        if points.len() < size {
            points.push(point);
        } else if draw % sample.windows.min(MEMORY) < (TRAINING_SIZE + HELD_OUT_SIZE) as u64 {
            points[(draw >> 32) as usize % size] = point;
        }

        let count = sample.windows;
        let doubled = count.is_multiple_of(FIRST_FIT) && (count / FIRST_FIT).is_power_of_two();
        if !(doubled || count.is_multiple_of(LONGEST_INTERVAL)) || sample.held_out.is_empty() {
            return None;
        }
        Some(
            self.fit.insert(Fit(Arc::new(Job { sample: sample.clone(), seed: draw, models: OnceLock::new() }))).clone(),
        )
    }

    pub fn fit(&self) -> Option<&Fit> {
        self.fit.as_ref()
    }

    /// Takes back stored models, if they are those of the current sample.
    pub fn restore(&self, models: Models) {
        if let Some(fit) = self.fit.as_ref().filter(|fit| fit.0.seed == models.seed && models.version == VERSION) {
            _ = fit.0.models.set(models);
        }
    }

    /// Whether the ensemble, by most of its members, and the critic find a window stranger than any held-out one.
    pub(crate) fn finds_unusual(&self, window: &Window) -> [bool; 2] {
        let Some(fit) = &self.fit else { return [false; 2] };
        let row = matrix(&[Point::of(window)]);
        let votes = fit.models().checked.each_ref().map(|checked| {
            let (model, highest) = checked.as_ref()?.model.as_ref()?;
            Some(model.scores(&row)[0] > *highest)
        });
        let members = || votes[..3].iter().flatten();
        [2 * members().filter(|&&unusual| unusual).count() > members().count(), votes[3] == Some(true)]
    }

    pub fn views(&self) -> impl Iterator<Item = LayerView> {
        let models = self.fit.as_ref().and_then(|fit| fit.0.models.get());
        NAMES.into_iter().enumerate().map(move |(index, name)| {
            let checked = models.and_then(|models| models.checked[index].as_ref());
            let state = checked.map_or(LayerState::Waiting, |checked| {
                if checked.model.is_some() { LayerState::Active } else { LayerState::Rejected }
            });
            LayerView { name: name.to_owned(), state, fit: checked.map(|checked| rounded(checked.fit)) }
        })
    }
}
