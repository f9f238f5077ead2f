//! `make bench`: nhiguard through the interfaces that users call, beside each peer that is on PATH.

mod cost;
mod guarded;
mod investigate;
mod live;
mod pods;
mod reviews;
mod scan;
mod year;

use anyhow::Context;

/// No default of the detectors was chosen on the fleets of this seed.
const SEED: u64 = 4217;
const PARTS: [&str; 6] = ["scan", "engine", "investigate", "reviews", "live", "year"];

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let named: Vec<_> = std::env::args().skip(1).collect();
    anyhow::ensure!(named.iter().all(|name| PARTS.contains(&name.as_str())), "the parts are {}", PARTS.join(", "));
    let folder = tempfile::tempdir()?;
    for part in PARTS.into_iter().filter(|part| named.is_empty() || named.iter().any(|name| name == part)) {
        match part {
            "scan" => scan::run(folder.path())?,
            "engine" => scan::engine()?,
            "investigate" => investigate::run(folder.path())?,
            "reviews" => guarded::run().await?,
            "live" => live::run().await?,
            _ => year::run().await?,
        }
    }
    Ok(())
}

/// How many accounts the large live clusters have.
fn accounts() -> anyhow::Result<usize> {
    std::env::var("ACCOUNTS").map_or(Ok(10_000), |text| text.parse()).context("ACCOUNTS is a number")
}

fn table(columns: &[&str]) {
    println!("\n| {} |\n|{}", columns.join(" | "), "---|".repeat(columns.len()));
}

/// `program`, if it is installed.
fn peer(program: &str) -> Option<std::process::Command> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    std::env::split_paths(&path)
        .map(|folder| folder.join(program))
        .find(|path| path.is_file())
        .map(std::process::Command::new)
}
