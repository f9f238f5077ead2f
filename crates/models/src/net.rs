//! The one network module: a tape for first-order gradients, a perceptron, and Adam.

use ndarray::{Axis, Zip};
use rand::Rng;
use rand_distr::{Distribution, StandardNormal};
use serde::{Deserialize, Serialize};

use crate::Matrix;

const LEAK: f64 = 0.2;
const EPSILON: f64 = 1e-12;

/// A value on a [`Tape`].
#[derive(Clone, Copy, Debug)]
pub struct Var(usize);

#[derive(Clone, Copy)]
enum Op {
    Leaf,
    Dot(Var, Var),
    /// The second is transposed.
    DotT(Var, Var),
    /// The second may be one row, which is added to every row.
    Add(Var, Var),
    Mul(Var, Var),
    Affine(Var, f64),
    Leaky(Var),
    /// Over each run of this many columns.
    Softmax(Var, usize),
    Ln(Var),
    RowNorms(Var),
    MeanRow(Var),
    Mean(Var),
}

/// Records a computation so that it can be differentiated.
#[derive(Default)]
pub struct Tape {
    nodes: Vec<(Matrix, Op)>,
}

fn slope(x: f64) -> f64 {
    if x > 0.0 { 1.0 } else { LEAK }
}

impl Tape {
    fn push(&mut self, value: Matrix, op: Op) -> Var {
        self.nodes.push((value, op));
        Var(self.nodes.len() - 1)
    }

    pub fn value(&self, var: Var) -> &Matrix {
        &self.nodes[var.0].0
    }

    pub fn leaf(&mut self, value: Matrix) -> Var {
        self.push(value, Op::Leaf)
    }

    pub fn leaves(&mut self, values: &[Matrix]) -> Vec<Var> {
        values.iter().map(|value| self.leaf(value.clone())).collect()
    }

    pub fn dot(&mut self, a: Var, b: Var) -> Var {
        self.push(self.value(a).dot(self.value(b)), Op::Dot(a, b))
    }

    pub fn dot_t(&mut self, a: Var, b: Var) -> Var {
        self.push(self.value(a).dot(&self.value(b).t()), Op::DotT(a, b))
    }

    pub fn add(&mut self, a: Var, b: Var) -> Var {
        self.push(self.value(a) + self.value(b), Op::Add(a, b))
    }

    pub fn sub(&mut self, a: Var, b: Var) -> Var {
        let negated = self.affine(b, -1.0, 0.0);
        self.add(a, negated)
    }

    pub fn mul(&mut self, a: Var, b: Var) -> Var {
        self.push(self.value(a) * self.value(b), Op::Mul(a, b))
    }

    pub fn affine(&mut self, a: Var, scale: f64, shift: f64) -> Var {
        self.push(self.value(a).mapv(|x| scale * x + shift), Op::Affine(a, scale))
    }

    pub fn leaky(&mut self, a: Var) -> Var {
        self.push(self.value(a).mapv(|x| x * slope(x)), Op::Leaky(a))
    }

    pub fn softmax(&mut self, a: Var, width: usize) -> Var {
        let mut value = self.value(a).clone();
        for mut group in value.exact_chunks_mut((1, width)) {
            let top = group.fold(f64::MIN, |top, &x| top.max(x));
            group.mapv_inplace(|x| (x - top).exp());
            group /= group.sum();
        }
        self.push(value, Op::Softmax(a, width))
    }

    pub fn ln(&mut self, a: Var) -> Var {
        self.push(self.value(a).mapv(|x| (x + EPSILON).ln()), Op::Ln(a))
    }

    pub fn row_norms(&mut self, a: Var) -> Var {
        let norms = self.value(a).map_axis(Axis(1), |row| (row.dot(&row) + EPSILON).sqrt());
        self.push(norms.insert_axis(Axis(1)), Op::RowNorms(a))
    }

    pub fn mean_row(&mut self, a: Var) -> Var {
        let value = self.value(a);
        self.push(value.sum_axis(Axis(0)).insert_axis(Axis(0)) / value.nrows() as f64, Op::MeanRow(a))
    }

    pub fn mean(&mut self, a: Var) -> Var {
        self.push(Matrix::from_elem((1, 1), self.value(a).mean().unwrap_or(0.0)), Op::Mean(a))
    }

    pub fn mean_square(&mut self, a: Var) -> Var {
        let squares = self.mul(a, a);
        self.mean(squares)
    }

    /// The cross-entropy of one row of logits against the right class.
    pub fn cross_entropy(&mut self, logits: Var, class: usize) -> Var {
        let classes = self.value(logits).ncols();
        let (chances, pick) = (
            self.softmax(logits, classes),
            self.leaf(Matrix::from_shape_fn((classes, 1), |(row, _)| -f64::from(row == class))),
        );
        let logs = self.ln(chances);
        self.dot(logs, pick)
    }

    /// The gradient of the 1×1 `loss` with respect to each leaf in `of`.
    pub fn gradients(&self, loss: Var, of: &[Var]) -> Vec<Matrix> {
        let mut all: Vec<Option<Matrix>> = vec![None; self.nodes.len()];
        all[loss.0] = Some(Matrix::ones((1, 1)));
        for (index, (value, op)) in self.nodes.iter().enumerate().rev().filter(|(_, (_, op))| !matches!(op, Op::Leaf)) {
            let Some(g) = all[index].take() else { continue };
            let mut give = |to: Var, gradient: Matrix| match &mut all[to.0] {
                Some(sum) => *sum += &gradient,
                empty => *empty = Some(gradient),
            };
            match *op {
                Op::Leaf => {}
                Op::Dot(a, b) => {
                    give(a, g.dot(&self.value(b).t()));
                    give(b, self.value(a).t().dot(&g));
                }
                Op::DotT(a, b) => {
                    give(a, g.dot(self.value(b)));
                    give(b, g.t().dot(self.value(a)));
                }
                Op::Add(a, b) => {
                    give(
                        b,
                        if self.value(b).nrows() == 1 { g.sum_axis(Axis(0)).insert_axis(Axis(0)) } else { g.clone() },
                    );
                    give(a, g);
                }
                Op::Mul(a, b) => {
                    give(a, &g * self.value(b));
                    give(b, g * self.value(a));
                }
                Op::Affine(a, scale) => give(a, g * scale),
                Op::Leaky(a) => give(a, g * self.value(a).mapv(slope)),
                Op::Softmax(a, width) => {
                    let mut weighted = g * value;
                    Zip::from(weighted.exact_chunks_mut((1, width))).and(value.exact_chunks((1, width))).for_each(
                        |mut group, chances| {
                            group.scaled_add(-group.sum(), &chances);
                        },
                    );
                    give(a, weighted);
                }
                Op::Ln(a) => give(a, g / (self.value(a) + EPSILON)),
                Op::RowNorms(a) => give(a, self.value(a) * &(g / value)),
                Op::MeanRow(a) => {
                    give(a, Matrix::from_elem(self.value(a).dim(), 1.0 / self.value(a).nrows() as f64) * g)
                }
                Op::Mean(a) => give(a, Matrix::from_elem(self.value(a).dim(), g[(0, 0)] / self.value(a).len() as f64)),
            }
        }
        of.iter().map(|var| all[var.0].take().unwrap_or_else(|| Matrix::zeros(self.value(*var).dim()))).collect()
    }

    /// A perceptron with leaky units. `weights` holds each layer's matrix and then its bias.
    pub fn perceptron(&mut self, weights: &[Var], input: Var) -> Var {
        self.layers(weights, input).last().copied().unwrap_or(input)
    }

    /// Each layer's output before its activation.
    fn layers(&mut self, weights: &[Var], input: Var) -> Vec<Var> {
        let mut outputs: Vec<Var> = Vec::new();
        for layer in weights.chunks(2) {
            let x = outputs.last().map_or(input, |&before| self.leaky(before));
            let product = self.dot(x, layer[0]);
            outputs.push(self.add(product, layer[1]));
        }
        outputs
    }

    /// The gradient of a one-output perceptron with respect to its input, written as forward operations.
    /// Differentiating through that gives a true gradient penalty with no second-order machinery.
    pub fn input_gradient(&mut self, weights: &[Var], input: Var) -> Var {
        let outputs = self.layers(weights, input);
        let mut gradient = self.leaf(Matrix::ones((self.value(input).nrows(), 1)));
        for (index, layer) in weights.chunks(2).enumerate().rev() {
            gradient = self.dot_t(gradient, layer[0]);
            if index > 0 {
                let slopes = self.leaf(self.value(outputs[index - 1]).mapv(slope));
                gradient = self.mul(gradient, slopes);
            }
        }
        gradient
    }
}

pub fn noise(shape: (usize, usize), deviation: f64, rng: &mut impl Rng) -> Matrix {
    Matrix::from_shape_simple_fn(shape, || deviation * Distribution::<f64>::sample(&StandardNormal, rng))
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Perceptron {
    pub weights: Vec<Matrix>,
}

impl Perceptron {
    pub fn new(widths: &[usize], rng: &mut impl Rng) -> Self {
        let layer = |pair: &[usize]| {
            [noise((pair[0], pair[1]), (pair[0] as f64).sqrt().recip(), rng), Matrix::zeros((1, pair[1]))]
        };
        Self { weights: widths.windows(2).flat_map(layer).collect() }
    }

    pub fn apply(&self, input: Matrix) -> Matrix {
        let mut tape = Tape::default();
        let (weights, input) = (tape.leaves(&self.weights), tape.leaf(input));
        let output = tape.perceptron(&weights, input);
        tape.value(output).clone()
    }
}

pub struct Adam {
    pub rate: f64,
    momentum: f64,
    steps: i32,
    moments: Vec<(Matrix, Matrix)>,
}

impl Adam {
    const DECAY: f64 = 0.99;

    pub fn new(weights: &[Matrix], rate: f64, momentum: f64) -> Self {
        Self {
            rate,
            momentum,
            steps: 0,
            moments: weights.iter().map(|w| (Matrix::zeros(w.dim()), Matrix::zeros(w.dim()))).collect(),
        }
    }

    pub fn step(&mut self, weights: &mut [Matrix], gradients: &[Matrix]) {
        self.steps += 1;
        let momentum = self.momentum;
        let rate = self.rate * (1.0 - Self::DECAY.powi(self.steps)).sqrt() / (1.0 - momentum.powi(self.steps));
        for ((weight, gradient), (first, second)) in weights.iter_mut().zip(gradients).zip(&mut self.moments) {
            Zip::from(weight).and(gradient).and(first).and(second).for_each(|w, &g, m, v| {
                *m = momentum * *m + (1.0 - momentum) * g;
                *v = Self::DECAY * *v + (1.0 - Self::DECAY) * g * g;
                *w -= rate * *m / (v.sqrt() + 1e-8);
            });
        }
    }
}

/// The value and the gradients of the loss that `loss` builds from `weights`.
pub fn differentiate(weights: &[Matrix], loss: impl FnOnce(&mut Tape, &[Var]) -> Var) -> (f64, Vec<Matrix>) {
    let mut tape = Tape::default();
    let vars = tape.leaves(weights);
    let loss = loss(&mut tape, &vars);
    (tape.value(loss)[(0, 0)], tape.gradients(loss, &vars))
}

/// `count` rows of `data`, drawn with replacement.
pub fn batch(data: &Matrix, count: usize, rng: &mut impl Rng) -> Matrix {
    use rand::RngExt;
    data.select(Axis(0), &(0..count).map(|_| rng.random_range(0..data.nrows())).collect::<Vec<_>>())
}
