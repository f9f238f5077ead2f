//! Real processes under faults. After each, no innocent account is blocked and no event is lost or counted twice.

mod crashes;
mod crowds;
mod objects;
mod outages;
mod store;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use anyhow::Result;
use nhiguard_engine::Decision;
use nhiguard_engine::time::{MINUTE, SECOND, Span};
use nhiguard_investigate::Snapshot;
use nhiguard_sim::fleet::Fleet;
use nhiguard_sim::{Call, Log};
use nhiguard_tests::{Cluster, Guard, NAMESPACE, Replica, until};

const DENY: &str = "{maxResponse: Deny, defaults: [{spec: {response: Deny}}]}";

const SHORT: Span = 10 * MINUTE;

/// A simulated cluster, with some thefts in the traffic that it has just had.
struct Story {
    log: Log,
    victims: BTreeSet<String>,
}

impl Story {
    fn new(seed: u64, length: Span, thefts: usize) -> Self {
        let start = nhiguard_runtime::now() + -length;
        let fleet = Fleet { accounts: 30, start, length, pace: length / 400, ..Fleet::default() };
        let (mut log, mut victims) = (fleet.generate(seed), BTreeSet::new());
        let count = log.calls.len();
        for number in 1..=thefts {
            let is_fresh = |call: &&Call| is_by_application(call) && !victims.contains(&call.pod.user);
            let Some(call) = log.calls[count * number / (thefts + 1)..count].iter().find(is_fresh).cloned() else {
                break;
            };
            log.calls.extend(call.stolen(call.time + SECOND / 10));
            victims.insert(call.pod.user.clone());
        }
        log.sort();
        Self { log, victims }
    }

    /// nhiguard, following a log that is still empty.
    async fn install(&self, cluster: Cluster, config: &str) -> Result<(Guard, PathBuf)> {
        cluster.load(&self.log.objects()).await?;
        let path = cluster.path("story/audit.log");
        std::fs::create_dir(cluster.path("story"))?;
        Ok((Guard::install(cluster, config, &path).await?, path))
    }

    /// Waits for the operator to have counted each call exactly once. Then only the victims may be blocked.
    async fn ends_well(&self, guard: &Guard) -> Result<()> {
        let mut calls = BTreeMap::<&str, u64>::new();
        self.log.calls.iter().for_each(|call| *calls.entry(&call.pod.user).or_default() += 1);
        let snapshot = until("every call", async || {
            let snapshot = snapshot(guard).await?;
            let counted: u64 = snapshot.accounts.values().map(|account| account.events).sum();
            anyhow::ensure!(
                counted >= self.log.calls.len() as u64,
                "{counted} of {} are counted",
                self.log.calls.len()
            );
            Ok(Some(snapshot))
        })
        .await?;
        let counted = snapshot.accounts.iter().map(|(user, account)| (user.as_str(), account.events));
        assert_eq!(counted.filter(|&(_, events)| events > 0).collect::<BTreeMap<_, _>>(), calls);
        assert_eq!(blocked(&snapshot), self.victims);
        Ok(())
    }
}

fn is_by_application(call: &Call) -> bool {
    call.pod.name.starts_with("app") && call.pod.agent.starts_with("app") && call.code == 200
}

fn query(guard: &Guard) -> String {
    format!("--query 127.0.0.1:{}", guard.query_port)
}

async fn snapshot(guard: &Guard) -> Result<Snapshot> {
    Ok(serde_json::from_str(&guard.cli(&format!("export {}", query(guard))).await?)?)
}

/// The accounts that are blocked, or ever were.
fn blocked(snapshot: &Snapshot) -> BTreeSet<String> {
    let now = snapshot.accounts.iter().filter(|(_, account)| account.decision == Decision::Block).map(|(user, _)| user);
    let findings = snapshot.findings.iter().filter(|finding| finding.decision == Decision::Block);
    now.chain(findings.flat_map(|finding| &finding.identities)).cloned().collect()
}

async fn is_refused(guard: &Guard, replica: &Replica) -> Result<bool> {
    let account = nhiguard_engine::names::stem(&replica.name);
    guard.refuses(&nhiguard_engine::names::username(NAMESPACE, account), &replica.uid).await
}

async fn until_refused(guard: &Guard, replica: &Replica, wanted: bool) -> Result<()> {
    let what = format!("{} to be {}", replica.name, if wanted { "refused" } else { "admitted" });
    until(&what, async || Ok((is_refused(guard, replica).await? == wanted).then_some(()))).await
}

/// Waits for a probe of the operator's to say `text`.
async fn until_probe(guard: &Guard, path: &str, text: &str) -> Result<()> {
    until(text, async || {
        let answer = guard.probe(path).await?;
        anyhow::ensure!(answer.contains(text), "it says {answer}");
        Ok(Some(()))
    })
    .await
}
