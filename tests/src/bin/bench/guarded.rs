//! The webhooks with every account guarded. The operator learns each one's steps from a log, as it would in a cluster.

use std::time::Duration;

use anyhow::{Context, Result};
use nhiguard_engine::time::{MINUTE, SECOND};
use nhiguard_runtime::now;
use nhiguard_sim::{Log, append};
use nhiguard_tests::{Cluster, Guard};

use crate::reviews::{self, Reviews};
use crate::{SEED, cost, table};

const CONFIG: &str =
    "{maxResponse: Deny, learningPeriod: 10m, rates: {statusWrites: 1000}, defaults: [{spec: {guard: true}}]}";
/// Every account has the first, one in two the second as well, and so on.
const HABITS: [(&str, &str); 5] = [
    ("get configmaps", "settings"),
    ("list secrets", ""),
    ("create pods/exec", "worker-0"),
    ("create pods", "worker"),
    ("create serviceaccounts/token", "worker"),
];
/// For all the profiles to be written.
const PATIENCE: Duration = Duration::from_secs(1200);

pub async fn run() -> Result<()> {
    let accounts = crate::accounts()?;
    let (mut log, start) = (Log::new(SEED), now() + -30 * MINUTE);
    // The guard arms only if the log began before a pod did.
    let earlier = log.pod("platform", "agent", 0, start);
    log.call(start, &earlier, "get configmaps", "platform", "settings");
    let mut pods = Vec::new();
    for number in 0..accounts {
        let (namespace, name) = (format!("team{}", number / 10), format!("app{number}"));
        log.account(&namespace, &name, "Persistent");
        let pod = log.pod(&namespace, &name, 0, start + MINUTE);
        for time in (0..8).map(|round| start + MINUTE + round * 4 * MINUTE + (number % 50) as i64 * SECOND) {
            for (_, (what, object)) in (1..).zip(HABITS).filter(|(one_in, _)| number % one_in == 0) {
                log.call(time, &pod, what, namespace.as_str(), object);
            }
        }
        pods.push(pod);
    }
    log.sort();
    let cluster = Cluster::start_api_server().await?;
    let file = cluster.path("fleet.log");
    cluster.load(&log.objects()).await?;
    append(&file, log.calls)?;
    let guard = Guard::install(cluster, CONFIG, &file).await?;
    let all_guarded = async {
        while reviews::allow_lists(&guard).await?.len() < accounts {
            tokio::time::sleep(Duration::from_secs(5)).await;
        }
        anyhow::Ok(())
    };
    tokio::time::timeout(PATIENCE, all_guarded).await.context("some guards did not arm")??;

    let reviews = Reviews::new(&guard, pods.iter().map(|pod| &**pod).collect()).await?;
    reviews.compare().await?;
    table(&[&format!("With {accounts} guarded profiles"), "Requests a CPU-second", "Against OPA", "p50", "p99"]);
    reviews.measure(reviews::GUARDED, "").await?;
    println!("\nThe sidecar's peak memory: {:.0} MiB.", cost::mib(guard.sidecar.id()?, "VmHWM")?);
    if let Some((opa, _)) = &reviews.opa {
        println!("OPA's: {:.0} MiB.", cost::mib(opa.id()?, "VmHWM")?);
    }
    Ok(())
}
