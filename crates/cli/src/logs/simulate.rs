//! `nhiguard simulate`: made-up clusters, as the audit logs that they would write.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;
use clap::builder::PossibleValuesParser;
use nhiguard_engine::text::count;
use nhiguard_sim::fleet::Fleet;
use nhiguard_sim::scenarios::Scenario;

use crate::output;

const FLEET: &str = "fleet";

#[derive(clap::Args)]
pub struct Args {
    /// What to write. The default is every scenario but the large, benign fleet
    #[arg(value_name = "SCENARIO", value_parser = PossibleValuesParser::new(Scenario::ALL.map(Scenario::name).into_iter().chain([FLEET.to_owned()])))]
    scenarios: Vec<String>,
    /// The folder to write SCENARIO.log and SCENARIO.objects.json into
    #[arg(long, value_name = "DIR", default_value = "scenarios")]
    out: PathBuf,
    /// The same seed gives the same logs
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// The fleet's number of accounts
    #[arg(long, default_value_t = 500, requires = "scenarios", value_parser = clap::value_parser!(u32).range(10..=100_000))]
    accounts: u32,
    /// How long the fleet runs
    #[arg(long, value_name = "DURATION", default_value = "30d", requires = "scenarios", value_parser = humantime::parse_duration)]
    length: Duration,
    /// The mean time between the calls of one of the fleet's applications
    #[arg(long, value_name = "DURATION", default_value = "10m", requires = "scenarios", value_parser = humantime::parse_duration)]
    pace: Duration,
}

/// They are all held in memory to be sorted, at about 100 bytes each.
const MAX_CALLS: f64 = 50e6;

pub fn run(args: &Args) -> anyhow::Result<()> {
    let names =
        if args.scenarios.is_empty() { Scenario::ALL.map(Scenario::name).into() } else { args.scenarios.clone() };
    let calls = f64::from(args.accounts) * args.length.div_duration_f64(args.pace);
    anyhow::ensure!(
        calls <= MAX_CALLS && args.length.as_secs() >= 60,
        "a fleet must run for a minute or more and make at most {MAX_CALLS} calls"
    );
    fs::create_dir_all(&args.out).with_context(|| format!("cannot create {}", args.out.display()))?;
    for name in names {
        let fleet = Fleet {
            accounts: args.accounts as usize,
            length: args.length.as_micros().try_into()?,
            pace: args.pace.as_micros().try_into()?,
            ..Fleet::default()
        };
        let scenario = Scenario::ALL.into_iter().find(|scenario| scenario.name() == name);
        let log = scenario.map_or_else(|| fleet.generate(args.seed), |scenario| scenario.generate(args.seed));
        let [path, objects] = ["log", "objects.json"].map(|extension| args.out.join(format!("{name}.{extension}")));
        log.save(&path, &objects).with_context(|| format!("cannot write {}", path.display()))?;
        output::print(&format!(
            "nhiguard scan {} --objects {}  # {}",
            path.display(),
            objects.display(),
            count(log.calls.len() as u64, "call")
        ))?;
    }
    Ok(())
}
