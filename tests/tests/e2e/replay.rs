//! A recorded log gives the same findings through the sidecar and the operator as through `scan`.

use std::fs::File;
use std::path::Path;

use anyhow::Result;
use nhiguard_engine::Finding;
use nhiguard_tests::{Cluster, Guard, repository, run, tool, until};
use serde_json::Value;

/// Puts objects straight into etcd, since the API server would give them new UIDs and times.
async fn load(cluster: &Cluster, objects: &Path) -> Result<()> {
    let list: Value = serde_json::from_reader(zstd::Decoder::new(File::open(objects)?)?)?;
    let put = |object: &Value| {
        let mut object = object.clone();
        object["metadata"].as_object_mut()?.remove("resourceVersion");
        let (name, namespace) =
            (object["metadata"]["name"].as_str()?, object["metadata"]["namespace"].as_str().unwrap_or_default());
        let key = match object["kind"].as_str()? {
            "Pod" => format!("pods/{namespace}/{name}"),
            "ServiceAccount" => format!("serviceaccounts/{namespace}/{name}"),
            "Node" => format!("minions/{name}"),
            _ => return None,
        };
        Some((key, Value::from(object.to_string())))
    };
    let puts: std::collections::BTreeMap<_, _> =
        list["items"].as_array().into_iter().flatten().filter_map(put).collect();
    for some in puts.iter().map(|(key, value)| format!("put /registry/{key} {value}\n")).collect::<Vec<_>>().chunks(100)
    {
        let mut etcdctl = tool("etcdctl");
        etcdctl.args(["--endpoints", &cluster.etcd_url, "txn"]);
        run(etcdctl, &format!("\n{}\n\n", some.concat())).await?;
    }
    Ok(())
}

async fn replays_as_scan(log: &Path, objects: Option<&Path>) -> Result<usize> {
    let cluster = Cluster::start_api_server().await?;
    let mut scan = format!("scan {} -o json", log.display());
    if let Some(objects) = objects {
        load(&cluster, objects).await?;
        scan += &format!(" --objects {}", objects.display());
    }
    let guard = Guard::install(cluster, "", log).await?;
    let report: Value = serde_json::from_str(&guard.cli(&scan).await?)?;
    // The operator knows that the log is old, and withholds what scan would not.
    let comparable = |findings: Vec<Finding>| {
        let mut findings: Vec<_> = findings.into_iter().map(|finding| Finding { withheld: None, ..finding }).collect();
        nhiguard_engine::settle(&mut findings);
        findings
    };
    let expected = comparable(serde_json::from_value(report["findings"].clone())?);
    _ = until("the findings", async || Ok((comparable(guard.findings()).len() >= expected.len()).then_some(()))).await;
    tokio::time::sleep(std::time::Duration::from_secs(3)).await;
    assert_eq!(comparable(guard.findings()), expected);
    Ok(expected.len())
}

#[tokio::test(flavor = "multi_thread")]
async fn the_example() -> Result<()> {
    assert_eq!(replays_as_scan(&repository().join("examples/audit.log"), None).await?, 2);
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn the_labelled_corpus() -> Result<()> {
    let corpus = repository().join("../shared/corpus/dev");
    if !corpus.exists() {
        eprintln!("skipped: the labelled corpus is not at {}", corpus.display());
        return Ok(());
    }
    assert!(replays_as_scan(&corpus.join("audit.jsonl.zst"), Some(&corpus.join("objects.json.zst"))).await? > 18);
    Ok(())
}
