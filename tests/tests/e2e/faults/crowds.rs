use anyhow::Result;
use nhiguard_crds::Done;
use nhiguard_engine::time::{HOUR, MINUTE};
use nhiguard_runtime::now;
use nhiguard_sim::{Call, append, flood};
use nhiguard_tests::{Cluster, Guard, Process, sum_of, until};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::{DENY, SHORT, Story, is_by_application};
use crate::{MAY_REVOKE, REVOKE, steal};

#[tokio::test(flavor = "multi_thread")]
async fn three_sidecars_share_each_account_and_one_is_five_minutes_behind() -> Result<()> {
    let (story, mut rng) = (Story::new(9, HOUR, 5), StdRng::seed_from_u64(9));
    let (guard, first) = story.install(Cluster::start_api_server().await?, "").await?;
    let logs = [first, guard.path("second.log"), guard.path("late.log")];
    let _others = [guard.add_sidecar("node-2", &logs[1])?, guard.add_sidecar("node-3", &logs[2])?];

    let arrival = |call: &Call| {
        let server = rng.random_range(0..3);
        ((call.time.0 + if server == 2 { 5 * MINUTE } else { 0 }) / MINUTE, server, call.clone())
    };
    let (mut arrivals, mut written): (Vec<_>, _) = (story.log.calls.iter().map(arrival).collect(), 0);
    arrivals.sort_by_key(|&(minute, ..)| minute);
    for minute in arrivals.chunk_by(|a, b| a.0 == b.0) {
        for (server, log) in logs.iter().enumerate() {
            append(log, minute.iter().filter(|arrival| arrival.1 == server).map(|arrival| arrival.2.clone()))?;
        }
        written += minute.len();
        let taken = async || Ok((guard.metric("nhiguard_events_total").await? == written as f64).then_some(()));
        until("the minute's calls", taken).await?;
    }
    story.ends_well(&guard).await
}

#[tokio::test(flavor = "multi_thread")]
async fn of_two_sidecars_only_one_responds_even_if_it_freezes_and_wakes() -> Result<()> {
    let cluster = Cluster::start().await?;
    let (unused, log) = (cluster.path("unused.log"), cluster.audit_log());
    let guard = Guard::install(cluster, MAY_REVOKE, &unused).await?;
    let rival = guard.add_sidecar("node-2", &log)?;
    let evict = async |account: &str| {
        steal(&guard.deploy(account, 1, REVOKE).await?[0]).await?;
        guard.outcome(account, Done::Evicted).await
    };
    evict("first").await?;
    guard.sidecar.signal("STOP").await?;
    evict("second").await?;
    guard.sidecar.signal("CONT").await?;
    evict("third").await?;

    let acted = |sidecar: &Process| {
        ["first", "second", "third"].map(|account| sidecar.log().contains(&format!("shop/{account}: ")))
    };
    assert_eq!((acted(&guard.sidecar), acted(&rival)), ([true, false, false], [false, true, true]));
    let is_eviction = |series: &str| series.starts_with("apiserver_request_total") && series.contains("\"eviction\"");
    assert_eq!(sum_of(&guard.kubectl("get --raw /metrics").await?, is_eviction), 3.0);
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_flood_of_inventions_frees_no_block_and_touches_no_other_account() -> Result<()> {
    let mut story = Story::new(10, SHORT, 0);
    let (guard, log) = story.install(Cluster::start_api_server().await?, DENY).await?;
    let mut latest = story.log.calls.iter().rev().filter(|call| is_by_application(call)).cloned();
    let flooder = latest.next().unwrap();
    let other = latest.find(|call| call.pod.user != flooder.pod.user).unwrap();

    let start = now();
    let flood: Vec<_> = flood::calls(&flooder, start + 3).take(60_000).collect();
    let theft = other.stolen(flood[flood.len() - 1].time);
    story.log.calls.extend(flooder.stolen(start).into_iter().chain(flood).chain(theft));
    story.victims.extend([&flooder, &other].map(|call| call.pod.user.clone()));
    append(&log, story.log.calls.iter().cloned())?;
    story.ends_well(&guard).await?;

    until("the other's block", async || Ok(guard.refuses(&other.pod.user, &other.pod.uid).await?.then_some(())))
        .await?;
    assert!(guard.refuses(&flooder.pod.user, &flooder.pod.uid).await?);
    assert!(guard.findings().len() < 150 && guard.metric("nhiguard_findings_unreported").await? > 1000.0);
    Ok(())
}
