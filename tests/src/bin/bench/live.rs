//! The operator and a sidecar against a real API server: a small cluster, and the largest that Kubernetes supports.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use nhiguard_engine::time::{HOUR, MINUTE};
use nhiguard_runtime::now;
use nhiguard_sim::fleet::Fleet;
use nhiguard_sim::{Call, append, flood};
use nhiguard_tests::{Cluster, Guard, nhiguard, sum_of, until};

use crate::reviews::{ORDINARY, Reviews};
use crate::{SEED, cost, table};

const CONFIG: &str = "{maxResponse: Deny, defaults: [{spec: {response: Deny}}]}";
const RATE: u32 = 20_000;
const THEFTS: usize = 300;

pub async fn run() -> Result<()> {
    small_cluster().await?;
    large_cluster().await
}

async fn small_cluster() -> Result<()> {
    let length = 200 * HOUR;
    let fleet = Fleet { accounts: 100, replicas: 6, start: now() + -length, length, pace: MINUTE }.generate(SEED);
    let cluster = Cluster::start_api_server().await?;
    let log = cluster.path("fleet.log");
    cluster.load(&fleet.objects()).await?;
    let guard = Guard::install(cluster, CONFIG, &log).await?;
    table(&["With 100 accounts, after", "Events a CPU-second", "Operator", "Sidecar"]);
    let rate = ingest(&guard, &log, fleet.calls.iter().cloned()).await?;
    row(&guard, &format!("the first {} events", fleet.calls.len()), Some(rate))
}

async fn large_cluster() -> Result<()> {
    let (accounts, length) = (crate::accounts()?, 6 * HOUR);
    let fleet = Fleet { accounts, replicas: 8, start: now() + -length, length, pace: MINUTE }.generate(SEED);
    let cluster = Cluster::start_api_server().await?;
    let (log, objects) = (cluster.path("fleet.log"), fleet.objects());
    cluster.load_edited(&objects, crate::pods::fill_out).await?;
    let (pods, started) = (objects.matches(r#""kind":"Pod""#).count(), Instant::now());
    let mut guard = Guard::install(cluster, CONFIG, &log).await?;
    while guard.metric("nhiguard_profiles").await? < accounts as f64 {
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
    println!("\n{accounts} accounts and {pods} pods: every profile has its status after {:.0?}.", started.elapsed());

    table(&["After", "Events a CPU-second", "Operator", "Sidecar"]);
    row(&guard, "the start", None)?;
    let (learned, later) = fleet.calls.split_at(fleet.calls.len() * 2 / 3);
    let rate = ingest(&guard, &log, learned.iter().cloned()).await?;
    row(&guard, &format!("the first {} events", learned.len()), Some(rate))?;
    let rate = ingest(&guard, &log, later.iter().cloned()).await?;
    row(&guard, &format!("a backlog of {} more", later.len()), Some(rate))?;

    // The last call of each application, by a pod that still runs.
    let at_home = |call: &&Call| call.pod.name.starts_with("app") && call.pod.agent.starts_with("app");
    let latest: BTreeMap<_, _> =
        fleet.calls.iter().filter(at_home).map(|call| (&call.pod.user, call.clone())).collect();
    let latest: Vec<_> = latest.into_values().collect();
    let (victims, steady) = latest.split_at(THEFTS + 1);
    let flowing = async |work: std::pin::Pin<&mut dyn Future<Output = Result<()>>>| {
        tokio::select! {
            done = work => done,
            Err(error) = flow(&log, steady) => Err(error),
        }
    };
    flowing(std::pin::pin!(quiet(&guard))).await?;

    let reviews = Reviews::new(&guard, latest.iter().map(|call| &*call.pod).collect()).await?;
    table(&["Request", "Requests a CPU-second", "Against OPA", "p50", "p99"]);
    reviews.measure(ORDINARY, "").await?;
    flowing(std::pin::pin!(reviews.measure(ORDINARY, ", during ingest"))).await?;
    flowing(std::pin::pin!(refusals(&guard, &log, &victims[..THEFTS]))).await?;
    let peak = |process: &nhiguard_tests::Process| cost::mib(process.id()?, "VmHWM");
    println!("Peak memory: operator {:.0} MiB, sidecar {:.0} MiB.", peak(&guard.operator)?, peak(&guard.sidecar)?);
    if let Some((opa, _)) = { reviews }.opa {
        println!("OPA's: {:.0} MiB.", peak(&opa)?);
    }

    table(&["After", "Events a CPU-second", "Operator", "Sidecar"]);
    let mut flooded = flood::calls(&victims[THEFTS], now() + -2 * MINUTE);
    for millions in 1..=2 {
        let rate = ingest(&guard, &log, flooded.by_ref().take(1_000_000)).await?;
        row(&guard, &format!("a flood of {millions} million inventions"), Some(rate))?;
    }
    commands(&mut guard, &nhiguard_engine::names::short(&victims[0].pod.user)).await
}

fn cpu(guard: &Guard) -> Result<f64> {
    Ok(cost::cpu(guard.operator.id()?)? + cost::cpu(guard.sidecar.id()?)?)
}

fn row(guard: &Guard, after: &str, rate: Option<f64>) -> Result<()> {
    let ([operator, sidecar], rate) = (
        [&guard.operator, &guard.sidecar].map(|it| cost::mib(it.id()?, "VmRSS")),
        rate.map(|rate| format!("{rate:.0}")).unwrap_or_default(),
    );
    println!("| {after} | {rate} | {:.0} MiB | {:.0} MiB |", operator?, sidecar?);
    Ok(())
}

async fn events(guard: &Guard) -> Result<f64> {
    guard.metric("nhiguard_events_total").await
}

/// Events a CPU-second of both processes, from the file until they are stored.
pub async fn ingest(guard: &Guard, log: &Path, calls: impl Iterator<Item = Call>) -> Result<f64> {
    // So that what came before is not counted as this.
    tokio::time::sleep(Duration::from_secs(2)).await;
    let (mut count, before, cpu_before) = (0.0, events(guard).await?, cpu(guard)?);
    append(log, calls.inspect(|_| count += 1.0))?;
    while events(guard).await? < before + count || guard.metric("nhiguard_events_unstored").await? > 0.0 {
        tokio::time::sleep(Duration::from_millis(500)).await;
    }
    Ok(count / (cpu(guard)? - cpu_before))
}

/// Makes these calls again and again, [`RATE`] a second, until it is dropped.
async fn flow(log: &Path, calls: &[Call]) -> Result<std::convert::Infallible> {
    let (started, mut calls, mut written) = (Instant::now(), calls.iter().cycle(), 0);
    loop {
        tokio::time::sleep(Duration::from_millis(5)).await;
        let due = (started.elapsed().as_secs_f64() * f64::from(RATE)) as usize;
        append(log, calls.by_ref().take(due - written).map(|call| Call { time: now(), ..call.clone() }))?;
        written = due;
    }
}

async fn quiet(guard: &Guard) -> Result<()> {
    let writes = async || {
        let metrics = guard.kubectl("get --raw /metrics").await?;
        let is_write = |series: &str| {
            series.starts_with("apiserver_request_total")
                && ["POST", "PUT", "PATCH", "APPLY", "DELETE"]
                    .iter()
                    .any(|verb| series.contains(&format!("verb=\"{verb}\"")))
        };
        anyhow::Ok(sum_of(&metrics, is_write))
    };
    let (written, started) = (writes().await?, Instant::now());
    for minute in 1..=2 {
        let (before, cpu_before) = (events(guard).await?, cpu(guard)?);
        tokio::time::sleep(Duration::from_secs(60)).await;
        let rate = (events(guard).await? - before) / (cpu(guard)? - cpu_before);
        let writes = (writes().await? - written) / started.elapsed().as_secs_f64();
        row(
            guard,
            &format!("minute {minute} at {RATE} events a second, with {writes:.1} API writes a second"),
            Some(rate),
        )?;
    }
    Ok(())
}

async fn refusals(guard: &Guard, log: &Path, victims: &[Call]) -> Result<()> {
    let refusal = async |(turn, victim): (u32, &Call)| {
        tokio::time::sleep(turn * Duration::from_millis(200)).await;
        append(log, victim.stolen(now()))?;
        let written = Instant::now();
        // So many thefts are a crowd, whose later tokens are only confined.
        while !guard.review(&victim.pod.user, &victim.pod.uid).await?.contains(r#""allowed":false"#) {
            if written.elapsed().as_secs() > 30 {
                let account = nhiguard_engine::names::short(&victim.pod.user);
                let told = guard.cli(&format!("explain {account} --query 127.0.0.1:{}", guard.query_port)).await?;
                anyhow::bail!("the theft from {} was not refused:\n{told}", victim.pod.name);
            }
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
        Ok(written.elapsed())
    };
    let [p50, p99] = cost::percentiles(futures::future::try_join_all((0..).zip(victims).map(refusal)).await?);
    println!("\nFrom the deciding event to a refusal, over {THEFTS} thefts: p50 {p50:.0} ms, p99 {p99:.0} ms.");
    Ok(())
}

pub async fn restart(guard: &mut Guard) -> Result<()> {
    let starts = |guard: &Guard| guard.operator.log().matches("ready:").count();
    let before = starts(guard);
    guard.operator.restart()?;
    until("the operator", async || Ok((starts(guard) > before).then_some(()))).await
}

async fn commands(guard: &mut Guard, account: &str) -> Result<()> {
    table(&["Live command", "Time", "The operator's peak since its start"]);
    let backup = guard.path("backup");
    let about_one = ["explain", "blast-radius", "rbac", "unblock"].map(|command| format!("{command} {account}"));
    let about_all = ["status", "findings", "inventory", "privileges", "exposure", "readiness", "incidents", "export"]
        .map(str::to_owned);
    for arguments in about_all.into_iter().chain(about_one).chain([format!("backup {}", backup.display())]) {
        let mut command = guard.as_admin(nhiguard(), &arguments);
        let seconds = cost::once(command.env("NHIGUARD_QUERY", format!("127.0.0.1:{}", guard.query_port)))?.seconds;
        let name = arguments.split(' ').next().context("no command")?;
        println!("| {name} | {seconds:.2} s | {:.0} MiB |", cost::mib(guard.operator.id()?, "VmHWM")?);
    }
    let (started, serving) = (Instant::now(), cost::cpu(guard.api_server.id()?)?);
    restart(guard).await?;
    let (peak, seconds) = (cost::mib(guard.operator.id()?, "VmHWM")?, started.elapsed().as_secs_f64());
    println!("| a restart after `kill -9` | {seconds:.2} s | {peak:.0} MiB |");
    let (ours, serving) = (cost::cpu(guard.operator.id()?)?, cost::cpu(guard.api_server.id()?)? - serving);
    println!("\nThat start took {ours:.1} CPU-seconds of the operator's, and {serving:.1} of the API server's.");
    let [store, backup] =
        [guard.path("data/nhiguard.redb"), backup].map(|path| path.metadata().map(|file| file.len() >> 20));
    println!("\nThe store has {} MiB, and its backup {} MiB.", store?, backup?);
    Ok(())
}
