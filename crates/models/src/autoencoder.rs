//! An autoencoder: what it cannot rebuild, it has not seen.

use ndarray::Axis;
use rand::Rng;
use serde::{Deserialize, Serialize};

use crate::Matrix;
use crate::net::{self, Adam, Perceptron, Tape, Var};

const BOTTLENECK: usize = 6;
const STEPS: usize = 120;
const BATCH: usize = 16;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Autoencoder(Perceptron);

impl Autoencoder {
    pub fn fit(data: &Matrix, rng: &mut impl Rng) -> Self {
        let mut network = Perceptron::new(&[data.ncols(), BOTTLENECK, data.ncols()], rng);
        let mut adam = Adam::new(&network.weights, 0.04, 0.9);
        for _ in 0..STEPS {
            let batch = net::batch(data, BATCH, rng);
            let (_, gradients) = net::differentiate(&network.weights, |tape, weights| loss(tape, weights, batch));
            adam.step(&mut network.weights, &gradients);
        }
        Self(network)
    }

    /// The squared error of each row.
    pub fn scores(&self, rows: &Matrix) -> Vec<f64> {
        (self.0.apply(rows.clone()) - rows).map_axis(Axis(1), |error| error.dot(&error)).to_vec()
    }
}

pub fn loss(tape: &mut Tape, weights: &[Var], batch: Matrix) -> Var {
    let input = tape.leaf(batch);
    let output = tape.perceptron(weights, input);
    let error = tape.sub(output, input);
    tape.mean_square(error)
}
