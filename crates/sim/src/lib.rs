//! Simulated clusters, and the grading of recorded ones.

pub mod envelopes;
pub mod fleet;
pub mod flood;
mod log;
pub mod mimics;
pub mod people;
pub mod scenarios;
pub mod study;
pub mod thefts;

pub use log::{Call, Log, Pod, START, append};

/// Sample data that is too large for this repository, or not ours to put in it. It is looked for in `shared`, beside
/// the checkout.
pub fn sample(name: &str) -> Option<std::path::PathBuf> {
    let path = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared").join(name);
    if !path.exists() {
        eprintln!("skipped: there is no {}", path.display());
    }
    path.exists().then_some(path)
}
