//! The main job, told step by step: `make demo`. With a folder as its argument, it also records the example log there.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::ensure;
use nhiguard_crds::Done;
use nhiguard_engine::Decision;
use nhiguard_tests::{Guard, NAMESPACE};

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    // Either way the story is dropped, which stops its processes and deletes their files.
    tokio::select! {
        biased;
        _ = nhiguard_runtime::terminated() => anyhow::bail!("interrupted; everything has been cleaned up"),
        ended = story() => ended,
    }
}

async fn story() -> anyhow::Result<()> {
    let started = Instant::now();
    let step = |text: &str| println!("\n[{:4.1} s] {text}", started.elapsed().as_secs_f32());
    step("Starting etcd, kube-apiserver and kube-controller-manager on loopback, then the operator and a sidecar.");
    // Learning takes a week by default.
    let mut guard = Guard::start("{maxResponse: Revoke, learningPeriod: 2s}").await?;
    guard.add_authorization().await?;
    let cluster = &guard.cluster;
    let show = async |arguments: &str| {
        println!("$ kubectl {arguments}\n{}", cluster.kubectl(arguments).await?.trim_end());
        anyhow::Ok(())
    };
    let (profiles, pods) = (format!("-n {NAMESPACE} get nhiprofiles cart"), format!("-n {NAMESPACE} get pods"));

    step("Deploying search, with guard: true. RBAC lets it read every Secret, and it has never read one.");
    cluster.kubectl("create clusterrolebinding search --clusterrole edit --serviceaccount shop:search").await?;
    let mut intruder = cluster.deploy("search", 1, "{guard: true}").await?.remove(0).caller;
    let search = intruder.keep_working();
    guard.status("search", |status| status.permits.as_ref().is_some_and(|permits| permits.guarded)).await?;
    tokio::time::sleep(Duration::from_secs(1)).await;
    step("The guard is armed. Somebody inside its pod asks for all Secrets.");
    intruder.agent = "curl/8.5.0";
    let (code, response) = intruder.send("GET", "/api/v1/secrets", "", "").await?;
    let body: serde_json::Value = serde_json::from_str(response.split_once("\r\n\r\n").unwrap_or_default().1)?;
    println!("the first call: HTTP {code}\n{}", body["message"].as_str().unwrap_or_default());
    ensure!(code == 403, "the guard served the call");

    step("Deploying two replicas of cart, with response: Revoke. Each reads its ConfigMap five times a second.");
    let replicas = cluster.deploy("cart", 2, "{lifecycle: Persistent, response: Revoke}").await?;
    let (victim, bystander) = (&replicas[0], &replicas[1]);
    let (_victim_traffic, traffic) = (victim.caller.keep_working(), bystander.caller.keep_working());
    guard.status("cart", |status| status.phase == nhiguard_engine::Phase::Active).await?;
    show(&profiles).await?;

    let thief = victim.caller.stolen();
    step(&format!(
        "Copying the token of {} (at {}) and using it from {}.",
        victim.name, victim.caller.address, thief.address
    ));
    let stolen = Instant::now();
    println!("the copy reads the ConfigMap: HTTP {}", thief.work().await?);
    let status = guard.status("cart", |status| status.decision == Decision::Block).await?;
    step(&format!("BLOCK, {:.2} s after the first stolen call.", stolen.elapsed().as_secs_f32()));
    show(&profiles).await?;
    status.suspects[0].reasons.iter().for_each(|reason| println!("reason: {reason}"));
    println!("outcome: {}", guard.outcome("cart", Done::Evicted).await?.1);

    println!("the copy tries again: HTTP {}", thief.work().await?);

    step("Waiting for the API server's 10 s cache of the token to run out.");
    thief.until_unauthorized().await?;
    step(&format!("The copy gets HTTP 401, {:.1} s after the first stolen call.", stolen.elapsed().as_secs_f32()));
    cluster.replicas("cart", 2).await?;
    tokio::time::sleep(Duration::from_secs(1)).await;
    show(&pods).await?;
    step(&format!(
        "The other replica, {}, made {} calls; {} failed.",
        bystander.name,
        traffic.succeeded(),
        traffic.failed()
    ));
    ensure!(traffic.failed() + search.failed() == 0, "rightful work was affected");

    std::env::args().nth(1).map_or(Ok(()), |folder| record(&guard, Path::new(&folder)))
}

/// Keeps the workload's own lines, so that the example is small.
fn record(guard: &Guard, folder: &Path) -> anyhow::Result<()> {
    let mut files = std::fs::read_dir(guard.cluster.path("audit"))?
        .map(|entry| Ok(entry?.path()))
        .collect::<anyhow::Result<Vec<_>>>()?;
    files.sort();
    let log = files.iter().map(std::fs::read_to_string).collect::<Result<String, _>>()?;
    let user = format!("\"username\":\"system:serviceaccount:{NAMESPACE}:");
    Ok(std::fs::write(
        folder.join("audit.log"),
        log.split_inclusive('\n').filter(|line| line.contains(&user)).collect::<String>(),
    )?)
}
