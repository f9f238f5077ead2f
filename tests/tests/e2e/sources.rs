//! The network sources under faults, against moto, librdkafka's mock cluster and a stand-in for Pub/Sub, all on loopback.
//!
//! Each test feeds numbered calls of one account, and waits for the operator to have counted each exactly once.

mod cloudwatch;
mod kafka;
mod pubsub;

use std::ops::Range;

use anyhow::Result;
use nhiguard_tests::{Cluster, Guard, until};
use serde_json::{Value, json};

const USER: &str = "system:serviceaccount:shop:cart";

async fn start(config: &str) -> Result<Guard> {
    let cluster = Cluster::start_api_server().await?;
    let log = cluster.path("empty.log");
    std::fs::write(&log, "")?;
    Guard::install(cluster, config, &log).await
}

fn calls(numbers: Range<u32>) -> impl Iterator<Item = String> {
    numbers.map(|number| {
        let object = json!({"resource": "configmaps", "namespace": "shop", "name": "settings"});
        json!({"auditID": number.to_string(), "stage": "ResponseComplete", "verb": "get", "user": {"username": USER}, "objectRef": object, "requestReceivedTimestamp": jiff::Timestamp::now()}).to_string()
    })
}

/// Waits for the count to reach `wanted`, which it must never pass.
async fn counted(guard: &Guard, wanted: u64) -> Result<()> {
    let what = format!("{wanted} events");
    let count = until(&what, async || {
        let export: Value =
            serde_json::from_str(&guard.cli(&format!("export --query 127.0.0.1:{}", guard.query_port)).await?)?;
        let count = export["accounts"][USER]["events"].as_u64().unwrap_or_default();
        anyhow::ensure!(count >= wanted, "there are {count}");
        Ok(Some(count))
    });
    assert_eq!(count.await?, wanted);
    Ok(())
}
