//! What differs between versions of Kubernetes. `make test-versions` runs these on the oldest and the newest.

use anyhow::Result;
use nhiguard_tests::{Guard, until};

use crate::steal;

#[tokio::test(flavor = "multi_thread")]
async fn the_api_server_starts_with_its_files_and_refuses_a_blocked_read() -> Result<()> {
    let mut guard = Guard::start("maxResponse: Deny").await?;
    guard.add_authorization().await?;
    let replicas = guard.deploy("cart", 2, "{response: Deny}").await?;
    steal(&replicas[0]).await?;
    until("a refusal", async || Ok((replicas[0].caller.stolen().work().await? == 403).then_some(()))).await?;
    assert_eq!(replicas[1].caller.work().await?, 200);

    let table = guard.kubectl("get nhi -A").await?;
    assert!(table.lines().any(|row| row.contains("cart") && row.contains("BLOCK")), "{table}");
    Ok(())
}
