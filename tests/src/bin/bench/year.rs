//! A year in which 500 nodes and 1,000 accounts come and go each day, through the operator under the chart's limit.

use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Instant;

use anyhow::{Context, Result};
use nhiguard_engine::time::{DAY, HOUR, MINUTE, SECOND};
use nhiguard_engine::{Time, names};
use nhiguard_runtime::now;
use nhiguard_sim::fleet::Fleet;
use nhiguard_sim::{Call, Pod};
use nhiguard_tests::{Cluster, Guard};

use crate::{SEED, cost, live, table};

const LIMIT: u64 = 1 << 30;
const DAYS: i64 = 365;
const PARTS: i64 = 5;
const NODES_A_DAY: i64 = 500;
const ACCOUNTS_A_DAY: i64 = 1000;

pub async fn run() -> Result<()> {
    let start = now() + -DAYS * DAY;
    let fleet = Fleet { accounts: 100, start, length: DAYS * DAY, pace: 2 * HOUR, ..Fleet::default() }.generate(SEED);
    let cluster = Cluster::start_api_server().await?;
    let log = cluster.path("fleet.log");
    cluster.load(&fleet.objects()).await?;
    let cap = Cap::new().context("a memory limit needs root")?;
    let mut guard = Guard::install(cluster, "", &log).await?;
    table(&["Day", "Events so far", "Identities kept", "Peak memory", "Store", "Start after `kill -9`"]);
    let mut events = 0;
    for last in (1..=PARTS).map(|part| part * DAYS / PARTS) {
        cap.hold(guard.operator.id()?)?;
        let days = last - DAYS / PARTS..last;
        let period = start + days.start * DAY..start + days.end * DAY;
        let mut calls: Vec<_> = fleet.calls.iter().filter(|call| period.contains(&call.time)).cloned().collect();
        calls.extend(days.flat_map(|day| visitors(start, day, &fleet.calls[0])));
        calls.sort_by_key(|call| call.time);
        events += calls.len();
        live::ingest(&guard, &log, calls.into_iter()).await?;
        let peak = cost::mib(guard.operator.id()?, "VmHWM")?;
        let inventory = guard.cli(&format!("inventory -o json --query 127.0.0.1:{}", guard.query_port)).await?;
        let kept = serde_json::from_str::<Vec<serde::de::IgnoredAny>>(&inventory)?.len();
        let (store, started) = (guard.path("data/nhiguard.redb").metadata()?.len() >> 20, Instant::now());
        live::restart(&mut guard).await?;
        println!(
            "| {last} | {events} | {kept} | {peak:.0} MiB | {store} MiB | {:.2} s |",
            started.elapsed().as_secs_f64()
        );
    }
    Ok(())
}

/// The calls of one day's nodes and accounts. Each has an address of its own, lives for an hour and never returns.
fn visitors(start: Time, day: i64, model: &Call) -> impl Iterator<Item = Call> {
    const ALL: i64 = NODES_A_DAY + ACCOUNTS_A_DAY;
    (0..ALL).flat_map(move |turn| {
        let number = day * ALL + turn;
        let (namespace, node) = (format!("preview-{number}"), format!("spot-{number}"));
        let pod = Pod {
            user: names::username(&namespace, "runner"),
            name: "runner-0".to_owned(),
            uid: format!("{number:036}"),
            credential_id: format!("JTI={number:036}"),
            address: Ipv4Addr::from_bits(0x0a80_0000 + number as u32).into(),
            agent: "runner/v1.0.0".to_owned(),
            namespace,
            ..(*model.pod).clone()
        };
        let (pod, calls) = if turn % (ALL / NODES_A_DAY) == 0 {
            let (user, [name, uid, namespace]) = (format!("system:node:{node}"), Default::default());
            (Pod { user, name, uid, namespace, ..pod }, [("get", "nodes"), ("list", "pods"), ("patch", "nodes/status")])
        } else {
            (pod, [("get", "configmaps"), ("list", "pods"), ("patch", "configmaps")])
        };
        let (pod, born) = (Rc::new(pod), start + day * DAY + turn * (22 * HOUR / ALL));
        [SECOND, 10 * MINUTE, HOUR].into_iter().zip(calls).map(move |(age, (verb, target))| Call {
            time: born + age,
            verb,
            target,
            namespace: pod.namespace.as_str().into(),
            name: if verb == "list" { "" } else { &node }.into(),
            code: 200,
            pod: pod.clone(),
        })
    })
}

/// A cgroup, in which the kernel kills what passes [`LIMIT`].
struct Cap(PathBuf);

impl Cap {
    fn new() -> std::io::Result<Self> {
        let own = std::fs::read_to_string("/proc/self/cgroup")?;
        let (parent, setting) = match own.lines().find_map(|line| line.split_once(":memory:")) {
            Some((_, own)) => (format!("/sys/fs/cgroup/memory{own}"), "memory.limit_in_bytes"),
            None => ("/sys/fs/cgroup".to_owned(), "memory.max"),
        };
        let cap = Self(PathBuf::from(parent).join(format!("nhiguard-bench-{}", std::process::id())));
        std::fs::create_dir(&cap.0)?;
        std::fs::write(cap.0.join(setting), LIMIT.to_string()).map(|()| cap)
    }

    fn hold(&self, process: u32) -> std::io::Result<()> {
        std::fs::write(self.0.join("cgroup.procs"), process.to_string())
    }
}

impl Drop for Cap {
    fn drop(&mut self) {
        _ = std::fs::remove_dir(&self.0);
    }
}
