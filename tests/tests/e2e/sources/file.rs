use std::io::Write;
use std::time::Duration;

use anyhow::Result;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::{calls, counted, start};

#[tokio::test(flavor = "multi_thread")]
async fn a_hundred_kills_during_rotation_lose_nothing_and_count_nothing_twice() -> Result<()> {
    let (mut guard, mut rng) = (start("").await?, StdRng::seed_from_u64(7));
    let log = guard.path("empty.log");
    for round in 0..100 {
        if round > 0 && rng.random_bool(0.2) {
            std::fs::rename(&log, guard.path(&format!("empty-2027-01-02T00-00-00.{round:03}.log")))?;
        }
        let mut file = std::fs::File::options().create(true).append(true).open(&log)?;
        calls(round * 100..(round + 1) * 100).try_for_each(|call| file.write_all(format!("{call}\n").as_bytes()))?;

        tokio::time::sleep(Duration::from_millis(rng.random_range(0..600))).await;
        if rng.random() { &mut guard.operator } else { &mut guard.sidecar }.restart()?;
    }
    counted(&guard, 10_000).await?;
    assert_eq!(guard.findings(), []);
    Ok(())
}
