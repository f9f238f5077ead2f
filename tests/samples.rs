//! The build script of each crate with tests that need the sample data in `shared`, beside the checkout. It sets
//! `cfg(samples)` if that is there, and those tests are ignored if not.

fn main() {
    let here = std::env::current_dir().unwrap_or_default();
    let checkout = here.ancestors().find(|folder| folder.join("Cargo.lock").exists()).unwrap_or(&here);
    let samples = checkout.join("../shared/corpus");
    println!("cargo::rustc-check-cfg=cfg(samples)");
    // Watching a path that is absent would rebuild the crate every time.
    println!("cargo::rerun-if-changed={}", checkout.join("tests/samples.rs").display());
    if samples.exists() {
        println!("cargo::rerun-if-changed={}", samples.display());
        println!("cargo::rustc-cfg=samples");
    }
}
