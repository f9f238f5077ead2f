//! A logistic head that learns from one label at a time without forgetting the earlier ones.

use serde::{Deserialize, Serialize};

use crate::Matrix;
use crate::net::{self, Tape, Var};

/// λ in `L = L_new + λ |θ - θ*|²`, where θ* is the head before this label.
const ELASTICITY: f64 = 2.0;
const STEPS: usize = 30;
const RATE: f64 = 0.05;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Head {
    weights: Vec<f64>,
}

impl Head {
    /// The log-odds that one unit of `feature` adds. Zero until something has been learned.
    pub fn weight(&self, feature: usize) -> f64 {
        self.weights.get(feature).copied().unwrap_or_default()
    }

    pub fn learn(&mut self, features: &[f64], label: bool) {
        let anchor = Matrix::from_shape_fn((features.len(), 1), |(row, _)| self.weight(row));
        let mut weights = anchor.clone();
        for _ in 0..STEPS {
            let (_, gradients) = net::differentiate(std::slice::from_ref(&weights), |tape, weights| {
                loss(tape, weights[0], &anchor, features, label)
            });
            weights.scaled_add(-RATE, &gradients[0]);
        }
        self.weights = weights.into_iter().collect();
    }
}

pub fn loss(tape: &mut Tape, weights: Var, anchor: &Matrix, features: &[f64], label: bool) -> Var {
    let input = tape.leaf(Matrix::from_shape_fn((1, features.len()), |(_, column)| features[column]));
    let (logit, against_zero) = (tape.dot(input, weights), tape.leaf(ndarray::array![[0.0, 1.0]]));
    let logits = tape.dot(logit, against_zero);
    let (new, old) = (tape.cross_entropy(logits, label.into()), tape.leaf(anchor.clone()));
    let moved = tape.sub(weights, old);
    let spread = tape.mean_square(moved);
    let elastic = tape.affine(spread, ELASTICITY * features.len() as f64, 0.0);
    tape.add(new, elastic)
}
