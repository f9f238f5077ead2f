//! The forest, the SVM, the autoencoder and the critic of one identity: their sample, their fit, and its check.

use std::sync::{Arc, OnceLock};

use nhiguard_models::autoencoder::Autoencoder;
use nhiguard_models::forest::Forest;
use nhiguard_models::svm::OneClassSvm;
use nhiguard_models::wgan::{Critic, Wgan};
use nhiguard_models::{Matrix, Seeded, auc};
use rand::SeedableRng;
use serde::{Deserialize, Serialize};

use super::point::{Point, matrix};
use super::{LayerState, LayerView, calibrate};
use crate::finding::rounded;
use crate::hash;

const ENSEMBLE_FROM: u64 = 50;
const CRITIC_FROM: u64 = 100;
/// Refits come at doubling counts up to this interval.
const LONGEST_INTERVAL: u64 = 12_800;
const TRAINING_SIZE: usize = 96;
const HELD_OUT_SIZE: usize = 32;
/// The sample leans towards about this many recent calls.
const MEMORY: u64 = 4096;
const GOOD_FIT: f64 = 0.75;
const NAMES: [&str; 4] = ["isolation-forest", "one-class-svm", "autoencoder", "wgan-critic"];

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Learner {
    sample: Sample,
    fit: Option<Fit>,
}

/// Every fourth call is held out of training, to check and calibrate the models.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Sample {
    calls: u64,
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
    seed: u64,
    /// In the order of [`NAMES`].
    checked: [Option<Checked>; 4],
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Checked {
    fit: f64,
    /// With its scores of the held-out calls. None if it failed its check.
    model: Option<(Model, Vec<f32>)>,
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
                Checked {
                    fit,
                    model: (fit >= GOOD_FIT).then(|| (model, usual.iter().map(|&score| score as f32).collect())),
                }
            };
            let checked = [
                Some(check(Model::Forest(Forest::fit(&training, 32, 64, rng)))),
                Some(
                    OneClassSvm::fit(&training, 0.05, 1.0)
                        .map_or(Checked { fit: 0.5, model: None }, |svm| check(Model::Svm(svm))),
                ),
                Some(check(Model::Autoencoder(Autoencoder::fit(&training, rng)))),
                (sample.calls >= CRITIC_FROM).then(|| check(Model::Critic(Wgan::fit(&training, rng).into_critic()))),
            ];
            Models { seed: *seed, checked }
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
    /// Adds a conformant call to the sample. Returns the new fit, if one is due and the sample has changed.
    pub fn note(&mut self, point: Point, identity: u64) -> Option<Fit> {
        let sample = &mut self.sample;
        sample.calls += 1;
        let draw = hash::key(identity, sample.calls.to_le_bytes());
        // By chance and not in turn, or a loop of four calls would hold out just one of them.
        let (points, size) =
            if draw >> 62 == 0 { (&mut sample.held_out, HELD_OUT_SIZE) } else { (&mut sample.training, TRAINING_SIZE) };
        if points.len() < size {
            points.push(point);
        } else if draw % sample.calls.min(MEMORY) < (TRAINING_SIZE + HELD_OUT_SIZE) as u64 {
            points[(draw >> 32) as usize % size] = point;
        }

        let calls = sample.calls;
        let doubled = calls.is_multiple_of(ENSEMBLE_FROM) && (calls / ENSEMBLE_FROM).is_power_of_two();
        if !(doubled || calls.is_multiple_of(LONGEST_INTERVAL)) || sample.held_out.is_empty() {
            return None;
        }
        let unseen = |fit: &Fit| sample.training.iter().filter(|point| !fit.0.sample.training.contains(point)).count();
        if calls > CRITIC_FROM && self.fit.as_ref().is_some_and(|fit| unseen(fit) * 10 < sample.training.len()) {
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
        if let Some(fit) = self.fit.as_ref().filter(|fit| fit.0.seed == models.seed) {
            _ = fit.0.models.set(models);
        }
    }

    /// The ratios of the ensemble and of the critic.
    pub fn ratios(&self, point: Point) -> [Option<f32>; 2] {
        let Some(fit) = &self.fit else { return [None; 2] };
        let row = matrix(&[point]);
        let ratios = fit.models().checked.each_ref().map(|checked| {
            let (model, usual) = checked.as_ref()?.model.as_ref()?;
            let score = model.scores(&row)[0] as f32;
            Some(calibrate(
                (1 + usual.iter().filter(|&&other| other >= score).count()) as f64 / (1 + usual.len()) as f64,
            ))
        });
        let members = || ratios[..3].iter().flatten();
        [members().next().map(|_| members().sum::<f32>() / members().count() as f32), ratios[3]]
    }

    /// What was done where, in the sample.
    pub fn places(&self) -> Vec<(u16, u16)> {
        self.sample.training.iter().chain(&self.sample.held_out).map(|point| point.place()).collect()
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
