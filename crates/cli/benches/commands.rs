//! Times the commands as users run them, on simulated fleets. DuckDB runs beside `scan` if it is on PATH.

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use nhiguard_engine::time::{HOUR, MINUTE};
use nhiguard_sim::fleet::Fleet;
use nhiguard_sim::{Log, START, envelopes};

const NHIGUARD: &str = env!("CARGO_BIN_EXE_nhiguard");
const QUERY: &str = "select count(*) filter (verb = 'delete'), count(*) filter (objectRef.resource = 'secrets'),
    count(*) filter (responseStatus.code = 403), count(*) filter (\"user\".username like 'system:node%'),
    count(*) filter (userAgent like 'curl%'), count(*) filter (objectRef.namespace = 'kube-system'),
    count(*) filter (sourceIPs[1] like '192.%'), count(*) filter (requestURI like '%/exec%'),
    count(*) filter (stage = 'Panic'), count(*) filter (objectRef.resource = 'clusterrolebindings'),
    count(*) filter (objectRef.name = 'admin'), count(*) filter (verb = 'create' and objectRef.resource = 'pods')
    from read_ndjson('audit.log')";

/// The seconds of the fastest of three runs.
fn time(folder: &Path, program: &str, arguments: &[&str]) -> Option<f64> {
    let once = |_| {
        let (started, mut command) = (Instant::now(), Command::new(program));
        let status =
            command.args(arguments).current_dir(folder).stdout(Stdio::null()).stderr(Stdio::null()).status().ok()?;
        assert!(status.success(), "{program} {arguments:?} failed");
        Some(started.elapsed().as_secs_f64())
    };
    (0..3).filter_map(once).reduce(f64::min)
}

fn nhiguard(folder: &Path, arguments: &str) -> f64 {
    time(folder, NHIGUARD, &arguments.split(' ').collect::<Vec<_>>()).expect("the binary")
}

fn scan(folder: &Path) -> std::io::Result<()> {
    println!("| Log | Events | scan | Events a second | Against DuckDB |\n|---|---|---|---|---|");
    for (accounts, length) in [(100, 10 * HOUR), (100, 100 * HOUR), (10_000, HOUR)] {
        let log = Fleet { accounts, length, pace: MINUTE }.generate(77);
        log.save(&folder.join("audit.log"), &folder.join("objects.json"))?;
        let row = |name: &str, seconds: f64, peer: Option<f64>| {
            let (events, ratio) =
                (log.calls.len(), peer.map_or_else(String::new, |peer| format!("{:.2}", peer / seconds)));
            println!("| {name} | {events} | {seconds:.2} s | {:.0} | {ratio} |", events as f64 / seconds);
        };
        let peer = time(folder, "duckdb", &["-c", QUERY]);
        row(&format!("{accounts} accounts"), nhiguard(folder, "scan audit.log --objects objects.json"), peer);
        if length == 10 * HOUR {
            let text = std::fs::read_to_string(folder.join("audit.log"))?;
            let ((name, wrap), lines) = (envelopes::LOSSLESS[0], text.lines().collect::<Vec<_>>());
            let entries = lines.iter().map(|line| format!("{}\n", envelopes::gke_entry(line))).collect();
            for (name, text) in [(name, wrap(&lines)), ("GKE entries", entries)] {
                std::fs::write(folder.join("wrapped.log"), text)?;
                row(&format!("the same, as {name}"), nhiguard(folder, "scan wrapped.log --objects objects.json"), None);
            }
        }
    }
    Ok(())
}

/// 10,000 accounts and 25,000 pods in 1,000 namespaces. Some may start pods at home or next door, and one anywhere.
fn investigation(folder: &Path) -> std::io::Result<()> {
    let mut log = Log::new(77);
    for number in 0..10_000 {
        let (team, next, app) =
            (format!("team{}", number / 10), format!("team{}", (number / 10 + 1) % 1000), format!("app{number}"));
        log.account(&team, &app, "Persistent");
        let pods: Vec<_> = (0..2 + number % 2).map(|_| log.pod(&team, &app, 0, START)).collect();
        log.grant(
            &pods[0].user,
            Some(&team),
            &["get", "list"],
            &["configmaps", "pods", "secrets"][..1 + number as usize % 3],
        );
        if number % 5 == 0 {
            log.grant(
                &pods[0].user,
                Some(if number % 70 == 0 { &next } else { &team }).filter(|_| number > 0).map(String::as_str),
                &["create"],
                &["pods"],
            );
        }
        for (step, pod) in (0..10).zip(pods.iter().cycle()) {
            log.call(
                START + step * MINUTE + number,
                pod,
                ["get configmaps", "list pods"][(step * number % 2) as usize],
                &*team,
                "",
            );
        }
    }
    log.sort();
    log.save(&folder.join("audit.log"), &folder.join("objects.json"))?;
    println!("\n| Command | With loading |\n|---|---|");
    for command in ["status", "blast-radius team0/app0", "privileges", "exposure", "inventory", "rbac team0/app0"] {
        println!(
            "| {command} | {:.2} s |",
            nhiguard(folder, &format!("{command} --log audit.log --objects objects.json"))
        );
    }
    println!("| scan --html | {:.2} s |", nhiguard(folder, "scan audit.log --objects objects.json --html page.html"));
    let browser =
        "--headless --no-sandbox --disable-background-networking --user-data-dir=browser --dump-dom page.html";
    let arguments: Vec<_> = browser.split(' ').chain(["--host-resolver-rules=MAP * ~NOTFOUND"]).collect();
    if let Some(seconds) = time(folder, "chromium", &arguments) {
        let megabytes = folder.join("page.html").metadata()?.len() as f64 / 1e6;
        println!("| starting Chromium and drawing that page, of {megabytes:.1} MB | {seconds:.2} s |");
    }
    Ok(())
}

fn main() -> std::io::Result<()> {
    // `cargo test` runs this too, without the flag.
    if !std::env::args().any(|argument| argument == "--bench") {
        return Ok(());
    }
    let folder = tempfile::tempdir()?;
    investigation(folder.path()).and_then(|()| scan(folder.path()))
}
