//! nhiguard against a real API server. Each test has a control plane of its own.

mod chart;
mod config;
mod confine;
mod faults;
mod grpc;
mod guard;
mod import;
mod incidents;
mod investigate;
mod listeners;
mod outputs;
mod page;
mod policy_engines;
mod profiles;
mod replay;
mod revoke;
mod roles;
mod safety;
mod sources;
mod tampering;
mod versions;
mod webhooks;

use anyhow::Result;
use k8s_openapi::api::core::v1::Pod;
use nhiguard_tests::{Guard, NAMESPACE, Replica};

const MAY_REVOKE: &str = "maxResponse: Revoke";
const REVOKE: &str = "{response: Revoke}";

/// Uses a copy of the replica's token from another machine.
async fn steal(replica: &Replica) -> Result<()> {
    for _ in 0..3 {
        replica.caller.stolen().work().await?;
    }
    // As a real pod's do, its own calls go on. One is needed if the operator learns its address only after the theft.
    let owner = replica.caller.clone();
    tokio::spawn(async move {
        for seconds in [1, 2, 4, 8, 16, 32] {
            tokio::time::sleep(std::time::Duration::from_secs(seconds)).await;
            _ = owner.work().await;
        }
    });
    Ok(())
}

async fn is_running(guard: &Guard, replica: &Replica) -> Result<bool> {
    let pod = guard.cluster.api::<Pod>(NAMESPACE).get_opt(&replica.name).await?;
    Ok(pod.is_some_and(|pod| pod.metadata.deletion_timestamp.is_none()))
}
