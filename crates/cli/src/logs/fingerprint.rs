//! `nhiguard fingerprint`, and the ledger that lets no event pay for two of them.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Write;
use std::path::PathBuf;

use anyhow::Context;
use nhiguard_audit::Logs;
use nhiguard_engine::{Time, names};
use nhiguard_investigate::fingerprint::{self, Fingerprint};
use serde::{Deserialize, Serialize};

use crate::cluster::Account;
use crate::logs::offline;
use crate::output;

#[derive(clap::Args)]
#[command(
    after_help = "Each event pays for one fingerprint (epsilon 0.5, delta 1e-6). A refit uses only the events after the last one's \
                        --until; asking again for the same --until prints the same fingerprint."
)]
pub struct Args {
    /// The service account, as NAMESPACE/NAME or its username
    account: Account,
    /// Audit logs: files, folders, or - for standard input
    #[arg(long, value_name = "PATH", required = true)]
    log: Vec<PathBuf>,
    /// Use the events up to this time, such as 2027-01-31T00:00:00Z. The default is now
    #[arg(long, value_name = "TIME")]
    until: Option<jiff::Timestamp>,
    /// The record of what has been spent. Keep one for each cluster, and do not lose it
    #[arg(long, value_name = "FILE", default_value = "nhiguard-privacy-ledger.jsonl")]
    ledger: PathBuf,
}

#[derive(Serialize, Deserialize)]
struct Entry {
    account: String,
    after: Option<Time>,
    until: Time,
    fingerprint: Fingerprint,
}

/// Fewer events than this give a fingerprint of noise.
const USEFUL_FROM: u64 = 1000;

pub fn run(args: &Args) -> anyhow::Result<()> {
    let account = names::username(&args.account.namespace, &args.account.name);
    let context = || format!("cannot use the ledger {}", args.ledger.display());
    let mut ledger = File::options().read(true).append(true).create(true).open(&args.ledger).with_context(context)?;
    ledger.lock().with_context(context)?;
    let entries = serde_json::Deserializer::from_reader(std::io::BufReader::new(&ledger))
        .into_iter()
        .collect::<Result<Vec<Entry>, _>>();
    let spent: BTreeMap<_, _> = entries
        .with_context(context)?
        .into_iter()
        .filter(|entry| entry.account == account)
        .map(|entry| (entry.until, entry))
        .collect();

    let (after, until) = (spent.keys().next_back().copied(), args.until.map_or_else(nhiguard_runtime::now, Time::from));
    let mut rows = Vec::new();
    let files = Logs::find(&args.log)?.read(|event, _| {
        if event.user == account && Some(event.time) > after && event.time <= until {
            rows.push(fingerprint::row(event));
        }
    })?;
    offline::account_for(files, &args.log)?;
    if rows.is_empty() {
        let earlier = spent.range(until..).next().or(spent.last_key_value()).map(|(_, entry)| entry);
        let earlier = earlier.with_context(|| format!("the log has no request by {} up to {until}", args.account))?;
        eprintln!("note: these events have spent their budget, so this is the fingerprint that they paid for");
        return output::print_json(earlier);
    }

    // The noise comes from the operating system, and is kept nowhere.
    let entry = Entry { account, after, until, fingerprint: Fingerprint::fit(&rows, &mut rand::rng()) };
    // On disk before it is shown.
    ledger
        .write_all((serde_json::to_string(&entry)? + "\n").as_bytes())
        .and_then(|()| ledger.sync_all())
        .with_context(context)?;
    if entry.fingerprint.privacy.noisy_count < USEFUL_FROM {
        eprintln!("warning: with fewer than about {USEFUL_FROM} events the fingerprint is mostly noise");
    }
    output::print_json(&entry)
}
