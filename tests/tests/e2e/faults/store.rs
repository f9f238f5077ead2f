use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use nhiguard_crds::NHIProfile;
use nhiguard_engine::Phase;
use nhiguard_engine::spec::Response;
use nhiguard_sim::{Call, append};
use nhiguard_tests::{Cluster, Guard, NAMESPACE, Replica, run, until};

use super::{DENY, SHORT, Story, is_by_application, is_refused, query, snapshot, until_probe, until_refused};
use crate::steal;

async fn block(guard: &Guard, account: &str) -> Result<Replica> {
    let replica = guard.deploy(account, 1, "").await?.remove(0);
    steal(&replica).await?;
    until_refused(guard, &replica, true).await.map(|()| replica)
}

/// A theft that is caught shows that the operator has read all that came before, and written what follows from it.
async fn catch_up(guard: &Guard, account: &str) -> Result<()> {
    block(guard, account).await.map(drop)
}

#[tokio::test(flavor = "multi_thread")]
async fn a_damaged_store_is_refused_and_a_backup_replaces_it_without_reviving_a_lifted_block() -> Result<()> {
    let mut guard = Guard::start(DENY).await?;
    let (before, lifted) = (block(&guard, "before").await?, block(&guard, "lifted").await?);
    let (data, copy) = (guard.path("data"), guard.path("copy"));
    // Calls never stop in a live cluster, so no count of unstored events tells that these are stored.
    guard.operator.signal("TERM").await?;
    until("the operator to stop", async || Ok(guard.operator.check().err())).await?;
    guard.operator.restart()?;
    until("a backup", async || guard.cli(&format!("backup {} {}", copy.display(), query(&guard))).await.map(Some))
        .await?;

    let after = block(&guard, "after").await?;
    guard.cli("unblock shop/lifted").await?;
    guard.status("lifted", |status| status.suspects.is_empty()).await?;
    // With it goes the record of the unblock.
    guard.kubectl("-n shop delete nhi lifted --wait=false").await?;
    guard.status("lifted", |status| status.observed_generation == 1).await?;

    guard.operator.kill();
    let mut damaged = fs::read(data.join("nhiguard.redb"))?;
    damaged.truncate((damaged.len() / 2) | 1);
    fs::write(data.join("nhiguard.redb"), &damaged)?;
    guard.operator.restart()?;
    until_probe(&guard, "readyz", "it is damaged").await?;
    assert!(fs::read(data.join("nhiguard.redb"))? == damaged && is_refused(&guard, &after).await?);

    let restore = format!("restore {} --data {}", copy.display(), data.display());
    guard.cli(&restore).await?;
    catch_up(&guard, "fourth").await?;
    assert!(fs::read(data.join("nhiguard.replaced.1.redb"))? == damaged);
    let refused = async |guard: &Guard| {
        tokio::try_join!(is_refused(guard, &before), is_refused(guard, &lifted), is_refused(guard, &after))
    };
    assert_eq!(refused(&guard).await?, (true, false, true));

    // A running operator stops for it, and is started again as the kubelet would.
    guard.cli(&restore).await?;
    until("the operator to stop", async || Ok(guard.operator.check().err())).await?;
    guard.operator.restart()?;
    catch_up(&guard, "fifth").await?;
    assert_eq!(refused(&guard).await?, (true, false, true));
    let status = guard.api::<NHIProfile>(NAMESPACE).get("before").await?.status.unwrap();
    assert_eq!(status.suspects.len(), 1);
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn with_the_volume_and_the_old_logs_lost_blocks_hold_and_baselines_are_learned_again() -> Result<()> {
    let mut story = Story::new(11, SHORT, 0);
    let (mut guard, log) = story.install(Cluster::start_api_server().await?, DENY).await?;
    let second_half = story.log.calls.split_off(story.log.calls.len() / 2);
    let victim = story.log.calls.iter().rfind(|call| is_by_application(call)).cloned().unwrap();
    append(&log, story.log.calls.drain(..).chain(victim.stolen(nhiguard_runtime::now())))?;
    until("the block", async || Ok(guard.refuses(&victim.pod.user, &victim.pod.uid).await?.then_some(()))).await?;

    guard.operator.kill();
    fs::remove_dir_all(guard.path("data"))?;
    fs::remove_file(&log)?;
    append(&log, second_half.iter().cloned())?;
    guard.operator.restart()?;
    (story.log.calls, story.victims) = (second_half, [victim.pod.user.clone()].into());
    story.ends_well(&guard).await?;
    let account = snapshot(&guard).await?.accounts.remove(&victim.pod.user).unwrap();
    assert_eq!((account.phase, account.suspects[0].action), (Phase::Active, Some(Response::Deny)));
    assert!(guard.refuses(&victim.pod.user, &victim.pod.uid).await?);
    Ok(())
}

struct Mount(PathBuf);

impl Mount {
    async fn new(folder: &Path, size: &str) -> Result<Self> {
        fs::create_dir(folder)?;
        let mut mount = Command::new("mount");
        mount.args(["-t", "tmpfs", "-o", &format!("size={size}"), "tmpfs"]).arg(folder);
        run(mount, "").await.map(|_| Self(folder.to_owned()))
    }
}

impl Drop for Mount {
    fn drop(&mut self) {
        _ = Command::new("umount").arg("--lazy").arg(&self.0).status();
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs root: make test-cluster"]
async fn a_full_disk_delays_checkpoints_and_nothing_else() -> Result<()> {
    let (mut story, cluster) = (Story::new(12, SHORT, 2), Cluster::start_api_server().await?);
    let volume = Mount::new(&cluster.path("data"), "16m").await?;
    let (mut guard, log) = story.install(cluster, DENY).await?;
    let ballast = volume.0.join("ballast");
    assert_eq!(fs::write(&ballast, vec![1; 16 << 20]).unwrap_err().kind(), std::io::ErrorKind::StorageFull);

    let is_fresh = |call: &&Call| is_by_application(call) && !story.victims.contains(&call.pod.user);
    let victim = story.log.calls.iter().rfind(is_fresh).cloned().unwrap();
    story.log.calls.extend(victim.stolen(nhiguard_runtime::now()));
    story.victims.insert(victim.pod.user.clone());
    append(&log, story.log.calls.iter().cloned())?;
    for crash in [true, false] {
        story.ends_well(&guard).await?;
        until("the block", async || Ok(guard.refuses(&victim.pod.user, &victim.pod.uid).await?.then_some(()))).await?;
        until_probe(&guard, "healthz", "No space left").await?;
        assert!(guard.metric("nhiguard_events_unstored").await? > 0.0);
        if crash {
            guard.operator.restart()?;
        }
    }

    fs::remove_file(ballast)?;
    until("a checkpoint", async || Ok((guard.metric("nhiguard_events_unstored").await? == 0.0).then_some(()))).await?;
    guard.sidecar.kill();
    guard.operator.restart()?;
    story.ends_well(&guard).await?;
    drop(volume);
    Ok(())
}
