//! A synthetic, differentially private picture of how an identity behaves, fit to leave the cluster.
//!
//! Each event becomes a row of fixed categories that depend on that event alone, so one event is one row, and no
//! name from the log can appear in the result.

use std::collections::BTreeMap;

use nhiguard_engine::policy::signals::is_public;
use nhiguard_engine::time::{DAY, HOUR};
use nhiguard_engine::{Action, Event, names, rounded};
use nhiguard_models::Matrix;
use nhiguard_models::privacy::{self, Receipt};
use rand::CryptoRng;
use serde::{Deserialize, Serialize};

pub const EPSILON: f64 = 0.5;
pub const DELTA: f64 = 1e-6;
const SAMPLES: usize = 4000;
const WIDTH: usize = 4;

/// Each trait, with the dimension that it belongs to and its categories.
const TRAITS: [(&str, &str, [&str; WIDTH]); 7] = [
    ("temporal", "hourUtc", ["00-06", "06-12", "12-18", "18-24"]),
    ("temporal", "weekday", ["mon-tue", "wed-thu", "fri", "sat-sun"]),
    ("operational", "action", ["get", "list", "write", "connect"]),
    ("operational", "resource", ["secrets", "configuration", "workloads", "other"]),
    ("operational", "outcome", ["ok", "refused", "missing", "error"]),
    ("contextual", "namespace", ["own", "system", "other", "cluster"]),
    ("ipTopology", "address", ["private-v4", "private-v6", "public", "unknown"]),
];

/// The category of one event in each trait.
pub type Row = [u8; TRAITS.len()];

pub fn row(event: &Event<'_>) -> Row {
    let own = names::service_account(event.user).map(|(namespace, _)| namespace);
    [
        (event.time.0.rem_euclid(DAY) / (6 * HOUR)) as u8,
        // The epoch was a Thursday.
        [1, 2, 3, 3, 0, 0, 1][event.time.0.div_euclid(DAY).rem_euclid(7) as usize],
        match Action::of(event) {
            Action::Get => 0,
            Action::List => 1,
            Action::Create | Action::Update | Action::Delete => 2,
            Action::Connect => 3,
        },
        match event.resource {
            "secrets" => 0,
            "configmaps" | "leases" | "services" | "endpoints" | "endpointslices" => 1,
            "pods" | "deployments" | "replicasets" | "statefulsets" | "daemonsets" | "jobs" | "cronjobs" => 2,
            _ => 3,
        },
        match event.code {
            0..400 => 0,
            403 => 1,
            404 => 2,
            _ => 3,
        },
        match event.namespace {
            "" => 3,
            namespace if Some(namespace) == own => 0,
            namespace if namespace.starts_with("kube-") => 1,
            _ => 2,
        },
        event.address.map_or(3, |address| if is_public(address) { 2 } else { address.is_ipv6().into() }),
    ]
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Fingerprint {
    /// By dimension, trait and category: the share of calls.
    #[serde(flatten)]
    pub shares: BTreeMap<String, BTreeMap<String, BTreeMap<String, f64>>>,
    /// The fifth dimension: the entropy of each trait, in bits.
    pub entropy: BTreeMap<String, f64>,
    pub privacy: Receipt,
}

impl Fingerprint {
    /// Spends the whole budget of the events behind `rows`. Whoever knows `secret` can remove the noise.
    pub fn fit(rows: &[Row], secret: &mut impl CryptoRng) -> Self {
        let one_hot =
            |(row, column): (usize, usize)| f64::from(usize::from(rows[row][column / WIDTH]) == column % WIDTH);
        let (wgan, privacy) = privacy::fit(
            &Matrix::from_shape_fn((rows.len(), WIDTH * TRAITS.len()), one_hot),
            WIDTH,
            EPSILON,
            DELTA,
            secret,
        );
        let means = (wgan.generate(SAMPLES, secret).sum_axis(ndarray::Axis(0)) / SAMPLES as f64).to_vec();
        let mut fingerprint = Self { shares: BTreeMap::new(), entropy: BTreeMap::new(), privacy };
        for ((dimension, name, categories), shares) in TRAITS.into_iter().zip(means.chunks(WIDTH)) {
            let named =
                categories.into_iter().zip(shares).map(|(category, &share)| (category.to_owned(), rounded(share)));
            fingerprint.shares.entry(dimension.to_owned()).or_default().insert(name.to_owned(), named.collect());
            fingerprint
                .entropy
                .insert(name.to_owned(), rounded(shares.iter().map(|share| -share * share.max(1e-12).log2()).sum()));
        }
        fingerprint
    }

    /// The total variation distance from the true shares, averaged over the traits. It is not private.
    pub fn distance_from(&self, rows: &[Row]) -> f64 {
        let gap = |(index, (dimension, name, categories)): (usize, (&str, &str, [&str; WIDTH]))| {
            let share = |category: usize| {
                rows.iter().filter(|row| usize::from(row[index]) == category).count() as f64 / rows.len() as f64
            };
            (0..WIDTH)
                .map(|category| (self.shares[dimension][name][categories[category]] - share(category)).abs() / 2.0)
                .sum::<f64>()
        };
        TRAITS.into_iter().enumerate().map(gap).sum::<f64>() / TRAITS.len() as f64
    }
}
