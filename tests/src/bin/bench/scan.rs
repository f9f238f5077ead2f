//! `scan` beside DuckDB and rsigma, and the engine alone.

use std::path::Path;
use std::process::Command;
use std::time::Instant;

use anyhow::Result;
use nhiguard_engine::time::{HOUR, MINUTE, Span};
use nhiguard_engine::{Layer, Policy, WARMED_AT_ONCE};
use nhiguard_sim::fleet::Fleet;
use nhiguard_sim::{Log, envelopes};
use nhiguard_tests::{built, nhiguard};
use serde::de::IgnoredAny;

use crate::cost::{self, Cost};
use crate::{SEED, peer, table};

/// Each as SQL and as a Sigma selection.
const CONDITIONS: [(&str, &str); 12] = [
    ("verb = 'deletecollection'", "verb: deletecollection"),
    ("verb = 'delete' and objectRef.resource = 'secrets'", "verb: delete, objectRef.resource: secrets"),
    ("responseStatus.code = 401", "responseStatus.code: 401"),
    ("\"user\".username like 'system:node%'", "user.username|startswith: 'system:node'"),
    ("userAgent like 'curl%'", "userAgent|startswith: curl"),
    ("objectRef.namespace = 'kube-system'", "objectRef.namespace: kube-system"),
    ("sourceIPs[1] like '192.%'", "sourceIPs|startswith: '192.'"),
    ("requestURI like '%/exec%'", "requestURI|contains: /exec"),
    ("stage = 'Panic'", "stage: Panic"),
    ("objectRef.resource = 'clusterrolebindings'", "objectRef.resource: clusterrolebindings"),
    ("objectRef.name = 'admin'", "objectRef.name: admin"),
    ("verb = 'create' and objectRef.resource = 'pods'", "verb: create, objectRef.resource: pods"),
];
const SCAN: [&str; 4] = ["scan", "audit.log", "--objects", "objects.json"];

fn fleet(accounts: usize, length: Span) -> Log {
    Fleet { accounts, length, pace: MINUTE, ..Fleet::default() }.generate(SEED)
}

pub fn run(folder: &Path) -> Result<()> {
    let rule = |(_, selection)| {
        format!(
            "---\ntitle: rule\nlogsource: {{product: kubernetes}}\ndetection: {{it: {{{selection}}}, condition: it}}\n"
        )
    };
    std::fs::write(folder.join("rules.yml"), CONDITIONS.map(rule).concat())?;
    let counts = CONDITIONS.map(|(condition, _)| format!("count(*) filter ({condition})")).join(", ");
    let query = format!("select {counts} from read_ndjson('audit.log')");

    table(&[
        "Accounts",
        "Events",
        "Time",
        "Memory",
        "Events a CPU-second",
        "Against DuckDB",
        "Against rsigma",
        "Two cores against one",
    ]);
    for (accounts, longest) in [(100, 200 * HOUR), (10_000, 5 * HOUR)] {
        let mut short = None::<(f64, f64, Option<f64>)>;
        for length in [longest / 10, longest / 2, longest] {
            let log = fleet(accounts, length);
            log.save(&folder.join("audit.log"), &folder.join("objects.json"))?;
            let events = { log }.calls.len() as f64;
            let ours = cost::of(nhiguard().args(SCAN).current_dir(folder))?;
            let one_core =
                cost::of(Command::new("taskset").arg("1").arg(built("nhiguard")).args(SCAN).current_dir(folder))?;
            let duckdb =
                peer("duckdb").map(|mut it| cost::of(it.args(["-c", &query]).current_dir(folder))).transpose()?;
            let rules = "engine eval -r rules.yml -e @audit.log".split(' ');
            let rsigma = peer("rsigma").filter(|_| length == longest / 10);
            let rsigma = rsigma.map(|mut it| cost::once(it.args(rules).current_dir(folder))).transpose()?;
            let against = |peer: Option<Cost>| ratio(peer.map(|peer| peer.cpu), ours.cpu);
            let (Cost { seconds, cpu, peak_mib }, [duck, sigma]) = (ours, [duckdb, rsigma].map(against));
            let (rate, gain) = (events / cpu, one_core.seconds / seconds);
            println!(
                "| {accounts} | {events} | {seconds:.2} s | {peak_mib:.0} MiB | {rate:.0} | {duck} | {sigma} | {gain:.2} |"
            );

            // By half way, the objects are loaded and most accounts are past their first calls, which cost most.
            let duckdb = duckdb.map(|duckdb| duckdb.cpu);
            if let Some((fewer, less, peer_less)) = short.replace((events, cpu, duckdb)).filter(|_| length == longest) {
                let duck = ratio(duckdb.zip(peer_less).map(|(long, short)| long - short), cpu - less);
                println!(
                    "| {accounts} | the second half alone | | | {:.0} | {duck} | | |",
                    (events - fewer) / (cpu - less)
                );
            }
        }
    }
    other_forms(folder)
}

fn ratio(peer_cpu: Option<f64>, cpu: f64) -> String {
    peer_cpu.map(|peer| format!("{:.2}", peer / cpu)).unwrap_or_default()
}

fn other_forms(folder: &Path) -> Result<()> {
    table(&["Log", "Time", "CPU-seconds"]);
    let time = |name: &str, command: &mut Command| {
        cost::of(command).map(|Cost { seconds, cpu, .. }| println!("| {name} | {seconds:.2} s | {cpu:.2} |"))
    };
    if let Some(corpus) = nhiguard_sim::sample("corpus/dev") {
        time(
            "the labelled recording",
            nhiguard().args(["scan", "audit.jsonl.zst", "--objects", "objects.json.zst"]).current_dir(corpus),
        )?;
    }
    fleet(100, 20 * HOUR).save(&folder.join("audit.log"), &folder.join("objects.json"))?;
    let text = std::fs::read_to_string(folder.join("audit.log"))?;
    let ((name, wrap), lines) = (envelopes::LOSSLESS[0], text.lines().collect::<Vec<_>>());
    let entries = lines.iter().map(|line| format!("{}\n", envelopes::gke_entry(line))).collect();
    for (name, text) in [("native lines", text.clone()), (name, wrap(&lines)), ("GKE entries", entries)] {
        std::fs::write(folder.join("audit.log"), text)?;
        time(&format!("{} events as {name}", lines.len()), nhiguard().args(SCAN).current_dir(folder))?;
    }
    Ok(())
}

fn micros_each(work: impl FnOnce() -> usize) -> f64 {
    let (started, count) = (Instant::now(), work());
    started.elapsed().as_secs_f64() * 1e6 / count as f64
}

pub fn engine() -> Result<()> {
    table(&["Accounts", "serde_json passing over a record", "Decoding it", "Scoring it"]);
    for (accounts, length) in [(100, 200 * HOUR), (10_000, 5 * HOUR)] {
        let log = fleet(accounts, length);
        let mut text = Vec::new();
        log.calls[..100_000].iter().try_for_each(|call| call.write(&mut text))?;
        let lines: Vec<_> = str::from_utf8(&text)?.lines().collect();
        let parsing =
            micros_each(|| lines.iter().filter(|line| serde_json::from_str::<IgnoredAny>(line).is_ok()).count());
        let decoding = micros_each(|| nhiguard_audit::decode(&text[..]).map(|decoded| decoded.batch.len()).sum());

        let (mut engine, mut batch) = (log.engine().map_err(anyhow::Error::msg)?, nhiguard_engine::Batch::default());
        log.calls.iter().for_each(|call| batch.push(&call.event()));
        let half = batch.len() / 2;
        let mut score = |range: std::ops::Range<usize>| {
            for first in range.clone().step_by(WARMED_AT_ONCE) {
                let events: Vec<_> = (first..range.end).take(WARMED_AT_ONCE).map(|index| batch.get(index)).collect();
                engine.warm(&events);
                events.iter().for_each(|event| _ = engine.observe(event));
            }
            range.len()
        };
        score(0..half);
        let scoring = micros_each(|| score(half..batch.len()));
        println!("| {accounts} | {parsing:.2} µs | {decoding:.2} µs | {scoring:.2} µs |");
    }
    models()
}

fn models() -> Result<()> {
    let policy = Policy { enabled_layers: vec![Layer::Ensemble, Layer::Critic], ..Policy::default() };
    let (mut engine, _) = fleet(100, 100 * HOUR).score_with(policy).map_err(anyhow::Error::msg)?;
    let (fits, started) = (engine.take_fits(), Instant::now());
    let bytes = fits.iter().map(|(_, fit)| rmp_serde::to_vec_named(fit.models()).map(|bytes| bytes.len()));
    let kib = bytes.sum::<Result<usize, _>>()? / fits.len().max(1) / 1024;
    let millis = started.elapsed().as_secs_f64() * 1e3 / fits.len() as f64;
    println!("\nFitting an account's optional models takes {millis:.1} ms, and storing them {kib} KiB.");
    Ok(())
}
