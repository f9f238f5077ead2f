//! `nhiguard scan`: the engine over log files, with no cluster.

mod table;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use nhiguard_engine::{Class, Decision, Finding, Kind, Phase, Refusal, Time};
use nhiguard_investigate::{Wanted, page};
use serde::Serialize;

use crate::logs::offline::{self, Inputs, Replay};
use crate::output::{self, Format};

#[derive(clap::Args)]
#[command(after_help = "Exit status: 0 when it ran, 1 when --fail-on is met, 2 when the input is unusable.")]
pub struct Args {
    /// Audit logs: files (plain, gzip or zstd), folders of them, or - for standard input
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    inputs: Inputs,
    /// How to print the report
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
    /// Also write the page, as one file
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Exit with 1 if there is a finding of this decision or a worse one
    #[arg(long, value_enum, ignore_case = true)]
    fail_on: Option<FailOn>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum FailOn {
    Alert,
    Block,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Report<'a> {
    records: u64,
    skipped: u64,
    partial: u64,
    repeated: u64,
    from: Time,
    to: Time,
    /// The rules that the log's level cannot feed.
    blind_rules: Vec<&'static str>,
    identities: Vec<IdentityRow<'a>>,
    findings: &'a [Finding],
    /// What the configuration would have refused, with both webhooks and no delay.
    refusals: &'a [Refusal],
    more_refusals: u64,
}

#[derive(Serialize)]
struct IdentityRow<'a> {
    name: &'a str,
    class: Class,
    /// What its timing and operations alone suggest.
    pace: Option<Class>,
    trust: f64,
    /// The 90% credible interval of the worst caller's trust.
    interval: [f64; 2],
    decision: Decision,
    phase: Phase,
    events: u64,
    verdicts: Vec<Kind>,
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let replay = offline::replay(&args.paths, &args.inputs, args.html.is_some())?;
    let report = Report::of(&replay);
    match args.output {
        Format::Json => output::print_json(&report)?,
        Format::Table => output::print(&table::render(&report))?,
    }
    let limit = args.fail_on.map(|level| match level {
        FailOn::Alert => Decision::Alert,
        FailOn::Block => Decision::Block,
    });
    // In a flood, a decision may have no finding.
    let decisions = report.findings.iter().map(|it| it.decision).chain(report.identities.iter().map(|it| it.decision));
    let failed = limit.is_some() && decisions.max() >= limit;
    if let Some(path) = &args.html {
        let (snapshot, cluster) = replay.into_snapshot(&Wanted::ALL);
        std::fs::write(path, page::render(&snapshot, &cluster))
            .with_context(|| format!("cannot write {}", path.display()))?;
    } else {
        // Freeing a large cluster piece by piece takes longer than the report.
        std::mem::forget(replay);
    }
    Ok(ExitCode::from(u8::from(failed)))
}

impl<'a> Report<'a> {
    fn of(replay: &'a Replay) -> Self {
        let Replay { engine, tally, period: (from, to), .. } = replay;
        let row = |name| {
            let view = engine.view(name, *to);
            let interval = view.distribution.interval().map(nhiguard_engine::rounded);
            IdentityRow {
                name,
                class: view.class,
                pace: view.pace,
                verdicts: view.verdicts.iter().map(|verdict| verdict.kind).collect(),
                trust: view.trust,
                interval,
                decision: view.decision,
                phase: view.phase,
                events: view.events,
            }
        };
        let (refusals, refused) = engine.refusals();
        let mut identities: Vec<_> = engine.users().map(row).collect();
        identities.sort_by_key(|row| (std::cmp::Reverse(row.decision), row.name));
        Self {
            records: tally.records,
            skipped: tally.skipped,
            partial: tally.partial,
            repeated: replay.repeated,
            from: *from,
            to: *to,
            blind_rules: replay.coverage.blind_rules(),
            identities,
            findings: &replay.findings,
            refusals,
            more_refusals: refused - refusals.len() as u64,
        }
    }
}
