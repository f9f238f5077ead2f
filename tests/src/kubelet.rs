//! Stands in for the scheduler and the kubelet: it places pods, gives them addresses, and finishes their deletion.

use std::net::Ipv4Addr;
use std::time::Duration;

use k8s_openapi::api::core::v1::{Container, Pod};
use kube::api::{DeleteParams, ListParams, Patch, PatchParams, PostParams};
use kube::{Api, ResourceExt};
use serde_json::{Value, json};
use tokio::task::AbortHandle;

use crate::Cluster;

const NODE: &str = "node-1";
const NODE_ADDRESS: &str = "127.0.1.1";

pub(crate) async fn start(cluster: &Cluster) -> anyhow::Result<AbortHandle> {
    let node = json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": NODE}, "status": {"addresses": [{"type": "InternalIP", "address": NODE_ADDRESS}]}});
    cluster.apply(&node.to_string()).await?;
    let client = cluster.client.clone();
    let task = tokio::spawn(async move {
        let mut next = Ipv4Addr::new(127, 0, 2, 10).to_bits();
        loop {
            // What fails, as it does while the API server restarts, is met again in the next round.
            for pod in Api::<Pod>::all(client.clone()).list(&ListParams::default()).await.into_iter().flatten() {
                _ = tend(&Api::namespaced(client.clone(), &pod.namespace().unwrap_or_default()), &pod, &mut next).await;
            }
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
    });
    Ok(task.abort_handle())
}

async fn tend(pods: &Api<Pod>, pod: &Pod, next_address: &mut u32) -> kube::Result<()> {
    let name = pod.name_any();
    if pod.metadata.deletion_timestamp.is_some() {
        pods.delete(&name, &DeleteParams::default().grace_period(0)).await?;
    } else if pod.spec.as_ref().is_some_and(|spec| spec.node_name.is_none()) {
        let binding =
            json!({"apiVersion": "v1", "kind": "Binding", "metadata": {"name": name}, "target": {"name": NODE}});
        pods.create_subresource::<_, Value>("binding", &name, &PostParams::default(), &binding).await?;
    } else if pod.status.as_ref().is_none_or(|status| status.pod_ip.is_none()) {
        *next_address += 1;
        let (address, ready) = (
            Ipv4Addr::from_bits(*next_address),
            json!({"type": "Ready", "status": "True", "lastTransitionTime": jiff::Timestamp::now()}),
        );
        let running = |container: &Container| json!({"name": container.name, "image": container.image, "imageID": "", "ready": true, "restartCount": 0, "state": {"running": {}}});
        let containers: Vec<_> = pod.spec.iter().flat_map(|spec| &spec.containers).map(running).collect();
        let status = json!({"phase": "Running", "hostIP": NODE_ADDRESS, "podIP": address, "podIPs": [{"ip": address}], "conditions": [ready], "containerStatuses": containers});
        pods.patch_status(&name, &PatchParams::default(), &Patch::Strategic(json!({"status": status}))).await?;
    }
    Ok(())
}
