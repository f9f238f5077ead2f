//! The learning algorithms. They know numbers, and nothing of Kubernetes. Each is seeded by its caller.

pub mod autoencoder;
pub mod forest;
pub mod head;
pub mod net;
pub mod privacy;
pub mod svm;
pub mod transformer;
pub mod wgan;

/// One example a row.
pub type Matrix = ndarray::Array2<f64>;

/// Its sequence is the same in every release of `rand`, which keeps findings reproducible.
pub type Seeded = rand::rngs::Xoshiro256PlusPlus;

/// The chance that a random positive scores above a random negative, a tie counting half.
pub fn auc(positives: &[f64], negatives: &[f64]) -> f64 {
    let mut sorted = negatives.to_vec();
    sorted.sort_by(f64::total_cmp);
    let rank =
        |&score: &f64| sorted.partition_point(|&other| other < score) + sorted.partition_point(|&other| other <= score);
    positives.iter().map(rank).sum::<usize>() as f64 / (2 * positives.len() * negatives.len()).max(1) as f64
}
