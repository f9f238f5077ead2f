//! `Confine`, and the times when much changes at once and nothing is stolen.

use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use anyhow::Result;
use futures::future::try_join_all;
use nhiguard_engine::spec::Response;
use nhiguard_engine::{Decision, Withheld};
use nhiguard_tests::{Caller, Guard, Replica, run, tool, until};
use serde_json::json;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;

use crate::revoke::{legacy_token, outsider};
use crate::{MAY_REVOKE, REVOKE, is_running, steal};

/// RBAC allows it, and the account has never done it.
const SOMETHING_NEW: &str = "/api/v1/namespaces/shop/serviceaccounts/default";

async fn until_confined(thief: &Caller) -> Result<()> {
    let write = async || thief.send("POST", "/api/v1/namespaces/shop/configmaps?dryRun=All", "", "{}").await;
    until("a refusal", async || {
        let (_, response) = write().await?;
        anyhow::ensure!(response.contains("nhiguard"), "{response}");
        Ok(Some(()))
    })
    .await?;
    assert_eq!(thief.get(SOMETHING_NEW).await?, 403);
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_stateful_pod_and_a_shared_legacy_token_are_confined_and_their_owners_never_fail() -> Result<()> {
    let mut guard = Guard::start(MAY_REVOKE).await?;
    guard.add_authorization().await?;
    let pod = guard.stateful_set("ledger", REVOKE).await?;
    let client = outsider(&guard, "127.0.3.1", legacy_token(&guard, "ci", REVOKE).await?).await?;
    let traffic = [pod.caller.keep_working(), client.keep_working()];

    for (account, owner, withheld) in
        [("ledger", &pod.caller, Withheld::NotReplaceable), ("ci", &client, Withheld::WholeAccount)]
    {
        owner.stolen().pry().await?;
        let status =
            guard.status(account, |status| status.suspects.iter().any(|it| it.withheld == Some(withheld))).await?;
        assert_eq!(status.suspects[0].action, Some(Response::Confine));
        until_confined(&owner.stolen()).await?;
    }
    guard.kubectl(&format!("--as system:serviceaccount:shop:ci get --raw {SOMETHING_NEW}")).await?;
    assert!(is_running(&guard, &pod).await?);
    assert!(traffic.iter().all(|traffic| traffic.succeeded() > 0 && traffic.failed() == 0));
    Ok(())
}

async fn deploy_many(guard: &Guard, count: usize, spec: &str) -> Result<Vec<Replica>> {
    guard.account("first", "").await?;
    let deploy = async |number| Ok(guard.deploy(&format!("app{number}"), 1, spec).await?.remove(0));
    try_join_all((0..count).map(deploy)).await
}

#[tokio::test(flavor = "multi_thread")]
async fn the_later_blocks_of_a_crowd_only_confine_and_one_command_lifts_them_all() -> Result<()> {
    let guard = Guard::start(MAY_REVOKE).await?;
    let mut actions = Vec::new();
    for (number, replica) in deploy_many(&guard, 7, "{response: Deny}").await?.iter().enumerate() {
        steal(replica).await?;
        actions.extend(
            guard.status(&format!("app{number}"), |it| it.decision == Decision::Block).await?.suspects[0].action,
        );
    }
    assert_eq!(actions, [[Response::Deny; 5].as_slice(), &[Response::Confine; 2]].concat());

    for filter in ["--kind takeover_step", "-n default"] {
        assert!(guard.cli(&format!("unblock --all {filter}")).await?.contains("of 0 accounts"));
    }
    assert!(guard.cli("unblock --all --kind token_away_from_pod --since 10m -n shop").await?.contains("of 7 accounts"));
    until("no block", async || Ok((!guard.kubectl("-n shop get nhi").await?.contains("BLOCK")).then_some(()))).await
}

/// A way to the API server that carries nothing while its switch is off.
async fn stalling_proxy(server: SocketAddr) -> Result<(SocketAddr, watch::Sender<bool>)> {
    let (listener, (switch, flows)) = (TcpListener::bind("127.0.0.1:0").await?, watch::channel(true));
    let address = listener.local_addr()?;
    tokio::spawn(async move {
        while let (Ok((mut near, _)), Ok(mut far)) = (listener.accept().await, TcpStream::connect(server).await) {
            let mut flows = flows.clone();
            tokio::spawn(async move {
                let mut copying = std::pin::pin!(tokio::io::copy_bidirectional(&mut near, &mut far));
                while flows.wait_for(|&flows| flows).await.is_ok() {
                    tokio::select! {
                        _ = &mut copying => return,
                        _ = flows.changed() => {}
                    }
                }
            });
        }
    });
    Ok((address, switch))
}

/// What a pod does when it starts: an init container with a program of its own, and then its work.
async fn start_up(caller: &Caller) -> Result<()> {
    let mut init = caller.clone();
    init.agent = "wait-for/2.1";
    assert_eq!((init.get(SOMETHING_NEW).await?, caller.work().await?), (200, 200));
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_stalled_watch_and_a_mass_restart_refuse_nothing() -> Result<()> {
    let mut guard = Guard::start(MAY_REVOKE).await?;
    guard.add_authorization().await?;
    let ((proxy, flows), kubeconfig) = (stalling_proxy(guard.server).await?, guard.path("operator.conf"));
    std::fs::write(
        &kubeconfig,
        std::fs::read_to_string(&kubeconfig)?.replace(&guard.server.to_string(), &proxy.to_string()),
    )?;
    guard.operator.restart()?;
    let mut replicas = deploy_many(&guard, 8, REVOKE).await?;
    guard.status("app7", |status| status.activity.is_some()).await?;

    // Each pod comes back in a new sandbox, and the operator is not told.
    flows.send(false)?;
    tokio::time::sleep(Duration::from_secs(3)).await;
    for (replica, host) in replicas.iter_mut().zip(1..) {
        replica.caller.address = Ipv4Addr::new(127, 0, 9, host).into();
        let status = json!({"status": {"podIP": replica.caller.address, "podIPs": [{"ip": replica.caller.address}]}});
        let patch = format!("-n shop patch pod {} --subresource status --type merge -p {status}", replica.name);
        run(guard.as_admin(tool("kubectl"), &patch), "").await?;
        start_up(&replica.caller).await?;
    }
    let traffic: Vec<_> = replicas.iter().map(|replica| replica.caller.keep_working()).collect();
    tokio::time::sleep(Duration::from_secs(45)).await;
    flows.send(true)?;
    tokio::time::sleep(Duration::from_secs(3)).await;
    assert!(traffic.into_iter().all(|traffic| traffic.failed() == 0));

    guard.kubectl("-n shop delete pods --all").await?;
    for number in 0..replicas.len() {
        start_up(&guard.replicas(&format!("app{number}"), 1).await?[0].caller).await?;
    }
    // A theft after all that shows that the operator has caught up.
    steal(&guard.deploy("robbed", 1, "").await?[0]).await?;
    guard.status("robbed", |status| status.decision == Decision::Block).await?;
    let findings = guard.findings();
    assert!(
        findings.iter().all(|it| it.decision != Decision::Block || it.identities[0].ends_with(":robbed")),
        "{findings:#?}"
    );
    Ok(())
}
