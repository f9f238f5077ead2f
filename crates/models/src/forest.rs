//! Isolation Forest: what a few random cuts set apart is unusual.

use ndarray::ArrayView1;
use rand::seq::{IteratorRandom, index};
use rand::{Rng, RngExt};
use serde::{Deserialize, Serialize};

use crate::Matrix;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Forest {
    /// Every tree, in pre-order: a cut's left child follows it.
    nodes: Vec<Node>,
    roots: Vec<u32>,
    sample: usize,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
enum Node {
    Cut {
        feature: u8,
        to_right: u16,
        at: f32,
    },
    /// The path's length, with what the rows left here would have added.
    Leaf(f32),
}

/// The mean depth at which a search among `rows` fails.
fn expected_depth(rows: usize) -> f64 {
    match rows as f64 {
        ..2.0 => 0.0,
        ..3.0 => 1.0,
        n => 2.0 * ((n - 1.0).ln() + std::f64::consts::EULER_GAMMA) - 2.0 * (n - 1.0) / n,
    }
}

impl Forest {
    pub fn fit(data: &Matrix, trees: usize, sample: usize, rng: &mut impl Rng) -> Self {
        let mut forest = Self { nodes: Vec::new(), roots: Vec::new(), sample: sample.min(data.nrows()) };
        for _ in 0..trees {
            forest.roots.push(forest.nodes.len() as u32);
            forest.grow(data, index::sample(rng, data.nrows(), forest.sample).into_vec(), 0, rng);
        }
        forest.nodes.shrink_to_fit();
        forest
    }

    fn grow(&mut self, data: &Matrix, rows: Vec<usize>, depth: u32, rng: &mut impl Rng) {
        let range = |feature: usize| {
            let (low, high) = rows
                .iter()
                .map(|&row| data[(row, feature)])
                .fold((f64::MAX, f64::MIN), |(low, high), x| (low.min(x), high.max(x)));
            (low < high).then_some((feature, low..high))
        };
        let deep_enough = depth >= self.sample.next_power_of_two().ilog2();
        let Some((feature, range)) = (0..data.ncols()).take_while(|_| !deep_enough).filter_map(range).choose(rng)
        else {
            return self.nodes.push(Node::Leaf((f64::from(depth) + expected_depth(rows.len())) as f32));
        };
        let (at, here) = (rng.random_range(range) as f32, self.nodes.len());
        let (left, right) = rows.iter().partition(|&&row| data[(row, feature)] as f32 <= at);
        self.nodes.push(Node::Leaf(0.0));
        self.grow(data, left, depth + 1, rng);
        self.nodes[here] = Node::Cut { feature: feature as u8, to_right: (self.nodes.len() - here) as u16, at };
        self.grow(data, right, depth + 1, rng);
    }

    /// From 0 to 1. Above one half is unusual.
    pub fn scores(&self, rows: &Matrix) -> Vec<f64> {
        let path = |row: ArrayView1<'_, f64>, mut index: usize| loop {
            match self.nodes[index] {
                Node::Leaf(length) => break f64::from(length),
                Node::Cut { feature, to_right, at } => {
                    index += if row[usize::from(feature)] as f32 <= at { 1 } else { to_right.into() }
                }
            }
        };
        let scale = self.roots.len() as f64 * expected_depth(self.sample).max(1.0);
        rows.outer_iter()
            .map(|row| (-self.roots.iter().map(|&root| path(row, root as usize)).sum::<f64>() / scale).exp2())
            .collect()
    }
}
