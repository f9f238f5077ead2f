//! A one-block transformer encoder that classifies a short sequence.

use rand::Rng;
use serde::{Deserialize, Serialize};

use crate::Matrix;
use crate::net::{self, Adam, Perceptron, Tape, Var};

const WIDTH: usize = 16;
const BATCH: usize = 16;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Transformer {
    /// The embedding, queries, keys, values, feed-forward layers and head, in that order.
    pub weights: Vec<Matrix>,
}

impl Transformer {
    pub fn new(features: usize, classes: usize, rng: &mut impl Rng) -> Self {
        let square = &[WIDTH, WIDTH][..];
        let parts =
            [&[features, WIDTH, WIDTH], square, square, square, &[WIDTH, 2 * WIDTH, WIDTH], &[WIDTH, WIDTH, classes]];
        Self { weights: parts.into_iter().flat_map(|widths| Perceptron::new(widths, rng).weights).collect() }
    }

    /// Trains on a fresh example, a sequence and its class, for every slot of every batch.
    pub fn train(&mut self, steps: usize, mut example: impl FnMut() -> (Matrix, usize)) {
        let mut adam = Adam::new(&self.weights, 0.0, 0.9);
        for step in 0..steps {
            let (_, gradients) = net::differentiate(&self.weights, |tape, weights| {
                let zero = tape.leaf(Matrix::zeros((1, 1)));
                (0..BATCH).fold(zero, |sum, _| {
                    let (sequence, class) = example();
                    let logits = logits(tape, weights, sequence);
                    let loss = tape.cross_entropy(logits, class);
                    tape.add(sum, loss)
                })
            });
            adam.rate = 0.004 * (1.0 - step as f64 / steps as f64);
            adam.step(&mut self.weights, &gradients);
        }
    }

    /// The chance of each class.
    pub fn classify(&self, sequence: Matrix) -> Vec<f64> {
        let mut tape = Tape::default();
        let weights = tape.leaves(&self.weights);
        let logits = logits(&mut tape, &weights, sequence);
        let chances = tape.softmax(logits, tape.value(logits).ncols());
        tape.value(chances).iter().copied().collect()
    }
}

/// Order reaches the model through each row's features, which describe it against the rows before.
pub fn logits(tape: &mut Tape, weights: &[Var], sequence: Matrix) -> Var {
    let length = sequence.nrows();
    let input = tape.leaf(sequence);
    let tokens = tape.perceptron(&weights[..4], input);
    let [queries, keys, values] = [4, 6, 8].map(|at| tape.perceptron(&weights[at..at + 2], tokens));
    let affinity = tape.dot_t(queries, keys);
    let scaled = tape.affine(affinity, (WIDTH as f64).sqrt().recip(), 0.0);
    let attention = tape.softmax(scaled, length);
    let attended = tape.dot(attention, values);
    let mixed = tape.add(tokens, attended);
    let transformed = tape.perceptron(&weights[10..14], mixed);
    let encoded = tape.add(mixed, transformed);
    let pooled = tape.mean_row(encoded);
    tape.perceptron(&weights[14..], pooled)
}
