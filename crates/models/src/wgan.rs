//! A Wasserstein GAN with a gradient penalty.

use rand::{Rng, RngExt};
use serde::{Deserialize, Serialize};

use crate::Matrix;
use crate::net::{self, Adam, Perceptron, Tape, Var};

const LATENT: usize = 4;
const HIDDEN: usize = 16;
const PENALTY: f64 = 10.0;
const BATCH: usize = 16;
const ROUNDS: usize = 40;
const CRITIC_STEPS: usize = 3;

#[derive(Clone, Debug)]
pub struct Wgan {
    generator: Perceptron,
    critic: Perceptron,
    /// If the data is one-hot, the width of each group, over which the generator's output is a softmax.
    one_hot: Option<usize>,
}

/// The half of a [`Wgan`] that scoring needs.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Critic(Perceptron);

impl Critic {
    /// Its distaste for each row.
    pub fn scores(&self, rows: &Matrix) -> Vec<f64> {
        self.0.apply(rows.clone()).iter().map(|value| -value).collect()
    }
}

/// A [`Wgan`] with its two optimisers.
pub struct Trainer {
    pub wgan: Wgan,
    pub generator: Adam,
    pub critic: Adam,
}

impl Wgan {
    pub fn fit(data: &Matrix, rng: &mut impl Rng) -> Self {
        let mut trainer = Trainer::new(data.ncols(), None, rng);
        for _ in 0..ROUNDS {
            for _ in 0..CRITIC_STEPS {
                let gradients = trainer.critic_gradients(net::batch(data, BATCH, rng), rng);
                trainer.step_critic(&gradients);
            }
            trainer.step_generator(BATCH, rng);
        }
        trainer.wgan
    }

    pub fn into_critic(self) -> Critic {
        Critic(self.critic)
    }

    pub fn generate(&self, count: usize, rng: &mut impl Rng) -> Matrix {
        let mut tape = Tape::default();
        let weights = tape.leaves(&self.generator.weights);
        let fake = self.forge(&mut tape, &weights, count, rng);
        tape.value(fake).clone()
    }

    fn forge(&self, tape: &mut Tape, generator: &[Var], count: usize, rng: &mut impl Rng) -> Var {
        let latent = tape.leaf(net::noise((count, LATENT), 1.0, rng));
        let output = tape.perceptron(generator, latent);
        self.one_hot.map_or(output, |width| tape.softmax(output, width))
    }
}

impl Trainer {
    pub fn new(width: usize, one_hot: Option<usize>, rng: &mut impl Rng) -> Self {
        let (generator, critic) =
            (Perceptron::new(&[LATENT, HIDDEN, width], rng), Perceptron::new(&[width, HIDDEN, 1], rng));
        Self {
            generator: Adam::new(&generator.weights, 0.005, 0.5),
            critic: Adam::new(&critic.weights, 0.02, 0.5),
            wgan: Wgan { generator, critic, one_hot },
        }
    }

    /// The only step that sees real data.
    pub fn critic_gradients(&self, real: Matrix, rng: &mut impl Rng) -> Vec<Matrix> {
        let fake = self.wgan.generate(real.nrows(), rng);
        let mix = Matrix::from_shape_simple_fn((real.nrows(), 1), || rng.random());
        let between = &fake + (&real - &fake) * mix;
        net::differentiate(&self.wgan.critic.weights, |tape, critic| critic_loss(tape, critic, [real, fake, between])).1
    }

    pub fn critic_shapes(&self) -> impl Iterator<Item = (usize, usize)> {
        self.wgan.critic.weights.iter().map(Matrix::dim)
    }

    pub fn step_critic(&mut self, gradients: &[Matrix]) {
        self.critic.step(&mut self.wgan.critic.weights, gradients);
    }

    pub fn step_generator(&mut self, count: usize, rng: &mut impl Rng) {
        let (_, gradients) = net::differentiate(&self.wgan.generator.weights, |tape, generator| {
            let (fake, critic) = (self.wgan.forge(tape, generator, count, rng), tape.leaves(&self.wgan.critic.weights));
            let judged = tape.perceptron(&critic, fake);
            let mean = tape.mean(judged);
            tape.affine(mean, -1.0, 0.0)
        });
        self.generator.step(&mut self.wgan.generator.weights, &gradients);
    }
}

/// `E[f(fake)] - E[f(real)] + λ E[(|∇f(between)| - 1)²]`, for rows that are real, fake and between the two.
pub fn critic_loss(tape: &mut Tape, critic: &[Var], rows: [Matrix; 3]) -> Var {
    let [real, fake, between] = rows.map(|rows| tape.leaf(rows));
    let (on_fake, on_real) = (tape.perceptron(critic, fake), tape.perceptron(critic, real));
    let gap = tape.sub(on_fake, on_real);
    let distance = tape.mean(gap);
    let slopes = tape.input_gradient(critic, between);
    let norms = tape.row_norms(slopes);
    let excess = tape.affine(norms, PENALTY.sqrt(), -PENALTY.sqrt());
    let penalty = tape.mean_square(excess);
    tape.add(distance, penalty)
}
