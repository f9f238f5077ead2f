use std::time::Duration;

use anyhow::Result;
use nhiguard_engine::time::{HOUR, SECOND};
use nhiguard_engine::{Decision, Kind};
use nhiguard_sim::{Call, append};
use nhiguard_tests::{Cluster, until};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::{SHORT, Story, is_by_application};
use crate::replay::findings_as_scan;

#[tokio::test(flavor = "multi_thread")]
async fn a_hundred_kills_during_rotation_change_no_finding() -> Result<()> {
    let (mut story, mut rng) = (Story::new(7, 6 * HOUR, 6), StdRng::seed_from_u64(7));
    // The trust in these findings depends on the baseline.
    for tenths in [6, 7, 8, 9] {
        let later = &story.log.calls[story.log.calls.len() * tenths / 10..];
        let is_fresh = |call: &&Call| is_by_application(call) && !story.victims.contains(&call.pod.user);
        let Call { time, pod, .. } = later.iter().find(is_fresh).cloned().unwrap();
        for (step, what) in
            (1..).zip(["list secrets", "create pods/exec", "create serviceaccounts/token", "list nodes"].repeat(2))
        {
            story.log.call(time + step * SECOND, &pod, what, format!("bank{tenths}-{step}"), "admin").code = 403;
        }
        story.log.sort();
    }
    let undisturbed = story.log.score().map_err(anyhow::Error::msg)?.1;
    let blocks = undisturbed.into_iter().filter(|finding| finding.decision == Decision::Block);
    story.victims = blocks.flat_map(|finding| finding.identities).collect();
    assert!(story.victims.len() >= 6, "{:?}", story.victims);
    let (mut guard, log) = story.install(Cluster::start_api_server().await?, "").await?;
    for (round, calls) in story.log.calls.chunks(story.log.calls.len().div_ceil(100)).enumerate() {
        if round > 0 && rng.random_bool(0.2) {
            std::fs::rename(&log, log.with_file_name(format!("audit-2027-01-02T00-00-00.{round:03}.log")))?;
        }
        let before = guard.metric("nhiguard_events_total").await.unwrap_or_default();
        append(&log, calls.iter().cloned())?;
        // Some kills come while it starts, and the rest while it works.
        if rng.random_bool(0.7) {
            until("work", async || Ok((guard.metric("nhiguard_events_total").await? > before).then_some(()))).await?;
        }
        tokio::time::sleep(Duration::from_millis(rng.random_range(0..300))).await;
        if rng.random() { &mut guard.operator } else { &mut guard.sidecar }.restart()?;
    }
    story.ends_well(&guard).await?;
    let (whole, objects) = (guard.path("whole.log"), guard.path("objects.json"));
    story.log.save(&whole, &objects)?;
    let findings = findings_as_scan(&guard, &format!("{} --objects {}", whole.display(), objects.display())).await?;
    assert!(findings.iter().any(|finding| !matches!(finding.kind, Kind::TokenAwayFromPod)));
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn files_rotated_away_unread_are_a_gap_that_is_counted_and_shown() -> Result<()> {
    let mut story = Story::new(8, SHORT, 0);
    let (mut guard, log) = story.install(Cluster::start_api_server().await?, "").await?;
    let third = story.log.calls.len() / 3;
    let after = story.log.calls.drain(third..).skip(third).collect::<Vec<_>>();
    append(&log, story.log.calls.iter().cloned())?;
    story.ends_well(&guard).await?;

    guard.sidecar.kill();
    std::fs::remove_file(&log)?;
    append(&log, after.iter().cloned())?;
    guard.sidecar.restart()?;
    story.log.calls.extend(after);
    story.ends_well(&guard).await?;
    assert_eq!(guard.metric("nhiguard_gaps_total").await?, 1.0);
    let advice = async || guard.cli("doctor").await.unwrap_or_else(|failed| failed.to_string());
    until("doctor to tell", async || Ok(advice().await.contains("1 gap").then_some(()))).await
}
