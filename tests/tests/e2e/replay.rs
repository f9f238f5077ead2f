//! A recorded log gives the same findings through the sidecar and the operator as through `scan`.

use std::path::Path;

use anyhow::Result;
use nhiguard_engine::Finding;
use nhiguard_tests::{Cluster, Guard, repository, until};
use serde_json::Value;

/// Waits for the operator to have made the findings that `scan` makes with these arguments, and returns them.
pub async fn findings_as_scan(guard: &Guard, arguments: &str) -> Result<Vec<Finding>> {
    let report: Value = serde_json::from_str(&guard.cli(&format!("scan {arguments} -o json")).await?)?;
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
    Ok(expected)
}

async fn replays_as_scan(log: &Path, objects: Option<&Path>) -> Result<usize> {
    let cluster = Cluster::start_api_server().await?;
    let mut arguments = log.display().to_string();
    if let Some(objects) = objects {
        cluster.load(&nhiguard_audit::input::read_to_string(objects)?).await?;
        arguments += &format!(" --objects {}", objects.display());
    }
    Ok(findings_as_scan(&Guard::install(cluster, "", log).await?, &arguments).await?.len())
}

#[tokio::test(flavor = "multi_thread")]
async fn the_example() -> Result<()> {
    assert_eq!(replays_as_scan(&repository().join("examples/audit.log"), None).await?, 1);
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
#[cfg_attr(not(samples), ignore = "needs ../shared")]
async fn the_labelled_corpus() -> Result<()> {
    let corpus = nhiguard_sim::sample("corpus/dev").expect("the sample data");
    assert!(replays_as_scan(&corpus.join("audit.jsonl.zst"), Some(&corpus.join("objects.json.zst"))).await? > 18);
    Ok(())
}
