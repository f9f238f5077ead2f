//! Each algorithm against an independent answer. `reference.py` wrote `reference.json`.

use nhiguard_models::autoencoder::{self, Autoencoder};
use nhiguard_models::forest::Forest;
use nhiguard_models::head::{self, Head};
use nhiguard_models::net::{self, Perceptron, Tape, Var};
use nhiguard_models::svm::OneClassSvm;
use nhiguard_models::transformer::{self, Transformer};
use nhiguard_models::wgan::{self, Trainer};
use nhiguard_models::{Matrix, Seeded, auc, privacy};
use rand::SeedableRng;
use serde::Deserialize;

#[derive(Deserialize)]
struct Reference {
    train: Vec<[f64; 4]>,
    probes: Vec<[f64; 4]>,
    forest: Vec<f64>,
    svm: Vec<f64>,
    accountant: Vec<(f64, f64, f64, u64, f64)>,
}

fn reference() -> Reference {
    serde_json::from_str(include_str!("reference.json")).expect("valid JSON")
}

fn rng() -> Seeded {
    Seeded::seed_from_u64(1)
}

fn largest_gap(a: &[f64], b: &[f64]) -> f64 {
    assert_eq!(a.len(), b.len());
    a.iter().zip(b).map(|(a, b)| (a - b).abs()).fold(0.0, f64::max)
}

#[test]
fn the_forest_agrees_with_scikit_learn() {
    let Reference { train, probes, forest, .. } = reference();
    // The two draw different trees, so they agree only as far as 2,000 of them average out.
    let gap = largest_gap(&Forest::fit(&train.into(), 2000, 64, &mut rng()).scores(&probes.into()), &forest);
    assert!(gap < 0.015, "{gap}");
}

#[test]
fn the_svm_agrees_with_scikit_learn() {
    let Reference { train, probes, svm, .. } = reference();
    let gap = largest_gap(&OneClassSvm::fit(&train.into(), 0.1, 0.25).unwrap().scores(&probes.into()), &svm);
    assert!(gap < 1e-5, "{gap}");
}

#[test]
fn the_accountant_agrees_with_dp_accounting() {
    for (rate, noise, steps, order, expected) in reference().accountant {
        let epsilon = privacy::epsilon(steps * privacy::divergence(rate, noise, order), order, 1e-6);
        assert!((epsilon - expected).abs() < 1e-8, "{epsilon} against {expected}");
    }
}

#[track_caller]
fn check_gradients(weights: &[Matrix], loss: impl Fn(&mut Tape, &[Var]) -> Var) {
    let (_, gradients) = net::differentiate(weights, &loss);
    assert!(gradients.iter().flatten().any(|gradient| gradient.abs() > 1e-3));
    for (which, gradient) in gradients.iter().enumerate() {
        for (at, &analytic) in gradient.indexed_iter() {
            let shifted = |by: f64| {
                let mut weights = weights.to_vec();
                weights[which][at] += by;
                net::differentiate(&weights, &loss).0
            };
            let numeric = (shifted(1e-6) - shifted(-1e-6)) / 2e-6;
            assert!((analytic - numeric).abs() < 1e-6, "weight {which} at {at:?}: {analytic} against {numeric}");
        }
    }
}

#[test]
fn every_loss_has_the_gradients_of_finite_differences() {
    let rng = &mut rng();
    let rows = [(); 3].map(|()| net::noise((5, 4), 1.0, rng));
    check_gradients(&Perceptron::new(&[4, 6, 5, 1], rng).weights, |tape, critic| {
        wgan::critic_loss(tape, critic, rows.clone())
    });
    check_gradients(&Perceptron::new(&[4, 2, 4], rng).weights, |tape, weights| {
        autoencoder::loss(tape, weights, rows[0].clone())
    });
    check_gradients(&Transformer::new(4, 3, rng).weights, |tape, weights| {
        let logits = transformer::logits(tape, weights, rows[0].clone());
        tape.cross_entropy(logits, 1)
    });
    let anchor = net::noise((2, 1), 1.0, rng);
    check_gradients(&[net::noise((2, 1), 1.0, rng)], |tape, weights| {
        head::loss(tape, weights[0], &anchor, &[0.3, 0.7], true)
    });
}

#[test]
fn the_penalised_gradient_is_the_critics_own() {
    let rng = &mut rng();
    let (critic, input) = (Perceptron::new(&[4, 6, 5, 1], rng), net::noise((1, 4), 1.0, rng));
    let mut tape = Tape::default();
    let (weights, input) = (tape.leaves(&critic.weights), tape.leaf(input));
    let (output, forward) = (tape.perceptron(&weights, input), tape.input_gradient(&weights, input));
    assert!((tape.value(forward) - &tape.gradients(output, &[input])[0]).iter().all(|gap| gap.abs() < 1e-12));
}

#[test]
fn the_generator_finds_the_data() {
    let rng = &mut rng();
    let data = net::noise((200, 2), 0.1, rng) + ndarray::array![[2.0, -1.0]];
    let mut trainer = Trainer::new(2, None, rng);
    for step in 0..3000 {
        let gradients = trainer.critic_gradients(net::batch(&data, 16, rng), rng);
        trainer.step_critic(&gradients);
        if step % 5 == 4 {
            trainer.step_generator(16, rng);
        }
    }
    let mean = trainer.wgan.generate(500, rng).mean_axis(ndarray::Axis(0)).unwrap();
    assert!(largest_gap(&mean.to_vec(), &[2.0, -1.0]) < 0.3, "{mean}");
}

#[test]
fn the_autoencoder_tells_what_is_off_its_plane() {
    let rng = &mut rng();
    let plane = net::noise((2, 16), 0.5, rng);
    let model = Autoencoder::fit(&net::noise((96, 2), 1.0, rng).dot(&plane), rng);
    assert!(
        auc(&model.scores(&net::noise((50, 16), 0.7, rng)), &model.scores(&net::noise((50, 2), 1.0, rng).dot(&plane)))
            > 0.95
    );
}

#[test]
fn the_head_keeps_what_a_label_says_nothing_about_and_moves_little_for_one() {
    let mut head = Head::default();
    (0..10).for_each(|_| head.learn(&[1.0, 0.0], true));
    let learned = head.weight(0);
    head.learn(&[0.0, 1.0], false);
    assert!(learned > 0.5 && head.weight(0) == learned && (-0.2..0.0).contains(&head.weight(1)));
}
