//! DP-SGD for the WGAN's critic, and the Rényi accountant that prices it.

use ndarray::Axis;
use rand::{CryptoRng, RngExt};
use serde::{Deserialize, Serialize};
use statrs::function::factorial::ln_binomial;

use crate::Matrix;
use crate::net;
use crate::wgan::{Trainer, Wgan};

/// The one Rényi order that the budget is kept at. Fixing it beforehand lets later steps depend on earlier
/// results, as the sampling rate does on the noisy count.
pub const ORDER: u64 = 40;
/// The share of the budget that buys the noisy count.
const COUNT_SHARE: f64 = 0.05;
const CLIP: f64 = 1.0;
const STEPS: usize = 900;
const BATCH: f64 = 256.0;
const CRITIC_STEPS: usize = 3;

/// The Rényi divergence of one Gaussian step on a Poisson sample, at an integer order.
pub fn divergence(rate: f64, noise: f64, order: u64) -> f64 {
    if rate >= 1.0 {
        return order as f64 / (2.0 * noise * noise);
    }
    let term = |k: u64| {
        let (taken, left) = (k as f64, (order - k) as f64);
        ln_binomial(order, k)
            + taken * rate.ln()
            + left * (-rate).ln_1p()
            + taken * (taken - 1.0) / (2.0 * noise * noise)
    };
    let top = (0..=order).map(term).fold(f64::MIN, f64::max);
    (top + (0..=order).map(|k| (term(k) - top).exp()).sum::<f64>().ln()) / (order - 1) as f64
}

/// The ε that a total divergence at `order` gives for `delta`.
pub fn epsilon(divergence: f64, order: u64, delta: f64) -> f64 {
    let order = order as f64;
    divergence + (-order.recip()).ln_1p() - (delta * order).ln() / (order - 1.0)
}

/// What a private fit spent, and on what. All of it may be published.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Receipt {
    pub epsilon: f64,
    pub delta: f64,
    pub noisy_count: u64,
    pub sampling_rate: f64,
    pub noise_multiplier: f64,
    pub steps: usize,
}

/// Fits one-hot `data` so that adding or removing any one row changes the result by at most (`target`, `delta`).
pub fn fit(data: &Matrix, one_hot: usize, target: f64, delta: f64, secret: &mut impl CryptoRng) -> (Wgan, Receipt) {
    let budget = target - epsilon(0.0, ORDER, delta);
    let count_noise = (ORDER as f64 / (2.0 * COUNT_SHARE * budget)).sqrt();
    let count = (data.nrows() as f64 + net::noise((1, 1), count_noise, secret)[(0, 0)]).round().max(1.0);
    let rate = (BATCH / count).min(1.0);
    let spent = |noise| divergence(1.0, count_noise, ORDER) + STEPS as f64 * divergence(rate, noise, ORDER);
    let mut noise = 0.5;
    while spent(noise) > budget {
        noise *= 1.01;
    }

    let mut trainer = Trainer::new(data.ncols(), Some(one_hot), secret);
    for step in 0..STEPS {
        let mut sum: Vec<_> = trainer.critic_shapes().map(|shape| net::noise(shape, noise * CLIP, secret)).collect();
        for row in data.axis_chunks_iter(Axis(0), 1) {
            if secret.random_bool(rate) {
                // The penalty is computed on real data too, so it is clipped with the rest.
                let gradients = trainer.critic_gradients(row.to_owned(), secret);
                let norm = gradients.iter().flatten().map(|g| g * g).sum::<f64>().sqrt();
                sum.iter_mut()
                    .zip(&gradients)
                    .for_each(|(sum, gradient)| sum.scaled_add(CLIP / norm.max(CLIP), gradient));
            }
        }
        let left = 1.0 - step as f64 / STEPS as f64;
        (trainer.critic.rate, trainer.generator.rate) = (0.02 * left, 0.01 * left);
        trainer.step_critic(&sum);
        if step % CRITIC_STEPS == CRITIC_STEPS - 1 {
            trainer.step_generator(64, secret);
        }
    }
    let epsilon = epsilon(spent(noise), ORDER, delta);
    (
        trainer.wgan,
        Receipt {
            epsilon,
            delta,
            noisy_count: count as u64,
            sampling_rate: rate,
            noise_multiplier: noise,
            steps: STEPS,
        },
    )
}
