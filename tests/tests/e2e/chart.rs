//! The chart's values, as the API server takes them.

use anyhow::Result;
use nhiguard_tests::{Cluster, helm};
use serde_json::{Value, json};

#[tokio::test(flavor = "multi_thread")]
async fn scheduling_values_reach_both_workloads() -> Result<()> {
    let cluster = Cluster::start().await?;
    let digest = format!("sha256:{}", "0f".repeat(32));
    let apart =
        json!({"requiredDuringSchedulingIgnoredDuringExecution": [{"topologyKey": "zone", "labelSelector": {}}]});
    let pod = json!({"podLabels": {"team": "a"}, "podAnnotations": {"note": "b"}, "priorityClassName": "high",
                     "affinity": {"podAntiAffinity": apart}});
    let values = json!({"image": {"digest": digest}, "operator": pod, "sidecar": pod}).to_string();
    let install = "upgrade --install nhiguard charts/nhiguard --create-namespace --values -";
    helm(&cluster, install, &values).await?;
    let get = async |object: &str| {
        anyhow::Ok(serde_json::from_str::<Value>(
            &cluster.kubectl(&format!("-n nhiguard get {object} -o json")).await?,
        )?)
    };
    for (workload, on_control_plane) in [("statefulset/nhiguard-operator", false), ("daemonset/nhiguard-sidecar", true)]
    {
        let Value::Object(template) = get(workload).await?["spec"]["template"].take() else { panic!("{workload}") };
        let (metadata, spec) = (&template["metadata"], &template["spec"]);
        assert_eq!([&metadata["labels"]["team"], &metadata["annotations"]["note"]], ["a", "b"]);
        assert_eq!((&spec["priorityClassName"], &spec["affinity"]["podAntiAffinity"]), (&json!("high"), &apart));
        assert_eq!(spec["affinity"]["nodeAffinity"].to_string().contains("kubernetes.io/master"), on_control_plane);
        assert!(spec["containers"][0]["image"].as_str().unwrap().ends_with(&format!("@{digest}")));
    }
    assert!(get("pdb/nhiguard-sidecar").await.is_err());
    helm(&cluster, &format!("{install} --values charts/nhiguard/presets/aks.yaml"), &values).await?;
    assert_eq!(get("pdb/nhiguard-sidecar").await?["spec"]["maxUnavailable"], 1);
    Ok(())
}
