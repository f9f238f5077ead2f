//! From `helm install` to `helm uninstall`, with real pods: `make test-cluster`.

use std::os::unix::fs::PermissionsExt;
use std::time::{Duration, Instant};

use anyhow::Result;
use nhiguard_crds::Done;
use nhiguard_engine::Decision;
use nhiguard_tests::{Caller, Cluster, Replica, helm, tool, until};

const CHART: &str = concat!("nhiguard-", env!("CARGO_PKG_VERSION"), ".tgz");

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs root: make test-cluster"]
async fn from_install_to_uninstall() -> Result<()> {
    let mut cluster = Cluster::start_with_node().await?;
    let told = story(&mut cluster).await;
    if told.is_err() {
        println!("{}", cluster.kubectl("get pods,events -A").await?);
        let logs =
            std::process::Command::new("sh").args(["-c", "tail -n 20 /var/log/pods/nhiguard_*/*/*.log"]).output()?;
        println!("{}", String::from_utf8_lossy(&logs.stdout));
    }
    told
}

async fn story(cluster: &mut Cluster) -> Result<()> {
    defaults_only_annotate(cluster).await?;
    let denied = enforce(cluster).await?;
    revoke(cluster).await?;
    revoke_a_silent_pod(cluster).await?;
    survive(cluster, &denied).await?;
    helm(cluster, "uninstall nhiguard --wait", "").await?;
    assert_eq!(cluster.kubectl("get validatingwebhookconfigurations,validatingadmissionpolicies -o name").await?, "");
    until("the blocked pod to be left in peace", async || {
        Ok((attempts(&denied[0].caller).await? == ALLOWED).then_some(()))
    })
    .await?;
    assert!(cluster.kubectl("-n shop get nhiprofiles").await?.contains("denied"), "profiles are kept");
    Ok(())
}

async fn release(cluster: &Cluster, verb: &str, values: &str) -> Result<()> {
    helm(cluster, &format!("{verb} nhiguard {} --wait --timeout 3m --values -", cluster.path(CHART).display()), values)
        .await
        .map(drop)
}

async fn steal(replica: &Replica) -> Result<()> {
    for _ in 0..3 {
        replica.caller.stolen().work().await?;
    }
    Ok(())
}

async fn write(caller: &Caller) -> Result<(u16, String)> {
    caller.send("POST", "/api/v1/namespaces/shop/configmaps?dryRun=All", "", r#"{"metadata": {"name": "new"}}"#).await
}

/// Whether a read, a write, an exec and an impersonation get past nhiguard.
async fn attempts(caller: &Caller) -> Result<[bool; 4]> {
    let read = "/api/v1/namespaces/shop/configmaps/settings";
    let responses = [
        caller.send("GET", read, "", "").await?,
        write(caller).await?,
        caller.send("POST", "/api/v1/namespaces/shop/pods/absent/exec?command=id&stdout=true", "", "").await?,
        caller.send("GET", read, "Impersonate-User: system:serviceaccount:shop:watched\r\n", "").await?,
    ];
    Ok(responses.map(|(status, text)| !(status == 403 && text.contains("nhiguard has blocked"))))
}

const ALLOWED: [bool; 4] = [true; 4];

async fn defaults_only_annotate(cluster: &Cluster) -> Result<()> {
    let volume = cluster.path("volume");
    std::fs::create_dir(&volume)?;
    std::fs::set_permissions(&volume, std::fs::Permissions::from_mode(0o777))?;
    let spec = format!(
        "{{capacity: {{storage: 4Gi}}, accessModes: [ReadWriteOnce], hostPath: {{path: {}}}}}",
        volume.display()
    );
    cluster.apply(&format!("apiVersion: v1\nkind: PersistentVolume\nmetadata: {{name: data}}\nspec: {spec}")).await?;
    helm(cluster, &format!("package charts/nhiguard --destination {}", cluster.folder().display()), "").await?;
    let started = Instant::now();
    release(cluster, "install --create-namespace", "").await?;
    until("profiles", async || Ok(cluster.kubectl("-n kube-system get nhi").await?.contains("ALLOW").then_some(())))
        .await?;
    println!("helm install to the first profile: {:.1?}", started.elapsed());

    let watched = cluster.deploy("watched", 1, "").await?;
    steal(&watched[0]).await?;
    cluster.outcome("watched", Done::Annotated).await?;
    until("a warning", async || Ok(write(&watched[0].caller).await?.1.contains("nhiguard would block").then_some(())))
        .await?;
    assert_eq!(attempts(&watched[0].caller).await?, ALLOWED);
    // Through a real port-forward.
    assert!(cluster.cli("explain shop/watched").await?.contains("192.168.66.6"));
    assert!(cluster.cli("blast-radius shop/watched").await?.contains("can impersonate shop/default"));
    let advice = cluster.cli("doctor").await?;
    assert!(advice.contains("OK    admission") && advice.contains("WARN  authorization"), "{advice}");
    Ok(())
}

const ENFORCING: &str = "config: {maxResponse: Revoke}\ncertificates: {lifetime: 60s}";

async fn enforce(cluster: &mut Cluster) -> Result<Vec<Replica>> {
    release(cluster, "upgrade", ENFORCING).await?;
    let replicas = cluster.deploy("denied", 2, "{response: Deny}").await?;
    steal(&replicas[0]).await?;
    until("admission to refuse", async || {
        Ok((attempts(&replicas[0].caller).await?[..2] == [true, false]).then_some(()))
    })
    .await?;
    let exec = format!("/api/v1/namespaces/shop/pods/{}/exec?command=id&stdout=true", replicas[1].name);
    until("the reason", async || {
        Ok(replicas[0]
            .caller
            .send("POST", &exec, "", "")
            .await?
            .1
            .contains("token used away from its pod")
            .then_some(()))
    })
    .await?;

    let files = cluster.path("files").display().to_string();
    cluster.cli(&format!("api-server-files --out {files} --mounted-at {files}")).await?;
    cluster
        .api_server
        .reconfigure(&["--authorization-mode"], &[format!("--authorization-config={files}/authorization.yaml")])?;
    cluster.until_ready().await?;
    until("every refusal", async || Ok((attempts(&replicas[0].caller).await? == [false; 4]).then_some(()))).await?;
    assert_eq!(attempts(&replicas[1].caller).await?, ALLOWED);
    until("a clean bill", async || Ok((!cluster.cli("doctor").await?.contains("WARN  authorization")).then_some(())))
        .await?;

    cluster.cli("unblock shop/denied").await?;
    until("the pod to work again", async || {
        Ok((replicas[0].statuses()?.last() == Some(&200) && write(&replicas[0].caller).await?.0 == 201).then_some(()))
    })
    .await?;
    cluster.status("denied", |status| status.suspects.is_empty()).await?;
    steal(&replicas[0]).await?;
    cluster.status("denied", |status| status.decision == Decision::Block).await?;
    Ok(replicas)
}

async fn revoke(cluster: &Cluster) -> Result<()> {
    let replicas = cluster.deploy("revoked", 2, "{response: Revoke}").await?;
    let (thief, before) = (replicas[0].caller.stolen(), replicas[1].statuses()?.len());
    let deciding = Instant::now();
    while thief.work().await? == 200 && deciding.elapsed() < Duration::from_secs(90) {
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
    let refused = deciding.elapsed();
    thief.until_unauthorized().await?;
    println!("deciding request to refusal: {refused:.0?}; to 401: {:.1?}", deciding.elapsed());
    assert!(cluster.replicas("revoked", 2).await?.iter().all(|replica| replica.uid != replicas[0].uid));
    assert!(replicas[1].statuses()?[before..].iter().all(|&status| status == 200));
    Ok(())
}

async fn revoke_a_silent_pod(cluster: &Cluster) -> Result<()> {
    cluster.account("silent", "{response: Revoke}").await?;
    cluster.kubectl("create clusterrolebinding silent --clusterrole edit --serviceaccount shop:silent").await?;
    let pod = "{serviceAccountName: silent, containers: [{name: app, image: 'shop-app:1.4.0', args: [idle]}]}";
    cluster
        .apply(&format!(
            "apiVersion: apps/v1\nkind: Deployment\nmetadata: {{name: silent, namespace: shop}}
spec: {{selector: {{matchLabels: {{app: silent}}}}, template: {{metadata: {{labels: {{app: silent}}}}, spec: {pod}}}}}"
        ))
        .await?;
    cluster.kubectl("-n shop rollout status deployment/silent --timeout 90s").await?;
    let uid = cluster.kubectl("-n shop get pods -l app=silent -o jsonpath={.items[0].metadata.uid}").await?;
    // So soon after its start, a first address might be the pod's own way out.
    tokio::time::sleep(Duration::from_secs(11)).await;

    let thief = cluster.holder_of(&uid)?.stolen();
    assert_eq!(thief.get("/api/v1/secrets").await?, 200);
    assert_eq!(cluster.outcome("silent", Done::Evicted).await?.0.credential, format!("pod:{uid}"));
    thief.until_unauthorized().await
}

/// With the manual's two commands.
async fn back_up_and_restore(cluster: &Cluster) -> Result<()> {
    let copy = cluster.path("nhiguard.backup");
    cluster.cli(&format!("backup {}", copy.display())).await?;
    let mut restore =
        cluster.as_admin(tool("kubectl"), "-n nhiguard exec -i nhiguard-operator-0 -- /nhiguard restore -");
    let output = restore.stdin(std::fs::File::open(copy)?).output()?;
    anyhow::ensure!(output.status.success(), "{output:?}");
    until("the restored store", async || {
        let log = cluster.kubectl("-n nhiguard logs nhiguard-operator-0").await?;
        anyhow::ensure!(log.contains("restoring a copy") && log.contains("ready:"), "{log}");
        Ok(Some(()))
    })
    .await
}

async fn survive(cluster: &Cluster, denied: &[Replica]) -> Result<()> {
    let (blocked, bystander) = (&denied[0].caller, &denied[1]);
    let before = (bystander.statuses()?.len(), cluster.status("denied", |_| true).await?);
    let certificate = async || cluster.kubectl("-n nhiguard get secret nhiguard-sidecar-tls -o jsonpath={.data}").await;
    // Longer than a certificate lasts, so the one that was being served has expired by the end.
    let (first, started) = (certificate().await?, Instant::now());
    while started.elapsed() < Duration::from_secs(62) {
        assert_eq!((write(blocked).await?.0, write(&bystander.caller).await?.0), (403, 201));
        tokio::time::sleep(Duration::from_millis(500)).await;
    }
    assert_ne!(certificate().await?, first);

    release(cluster, "upgrade", &ENFORCING.replace("Revoke}", "Revoke, clusterName: renamed}")).await?;
    // A new operator has applied this, with all that it took from the store.
    cluster.kubectl(r#"-n shop patch nhi denied --type merge -p {"spec":{"owners":["shop"]}}"#).await?;
    let after = cluster.status("denied", |status| !status.settings.owners.is_empty()).await?;
    assert_eq!(
        after.activity.map(|activity| activity.first_seen),
        before.1.activity.map(|activity| activity.first_seen)
    );
    assert_eq!(after.suspects[0].finding, before.1.suspects[0].finding);

    back_up_and_restore(cluster).await?;
    cluster.kubectl("-n nhiguard scale statefulset/nhiguard-operator --replicas 0").await?;
    cluster.kubectl("-n nhiguard wait pod/nhiguard-operator-0 --for delete").await?;
    until("every refusal", async || Ok((attempts(blocked).await? == [false; 4]).then_some(()))).await?;

    cluster.kubectl("-n nhiguard delete daemonset/nhiguard-sidecar --cascade=foreground").await?;
    assert_eq!((bystander.caller.work().await?, write(&bystander.caller).await?.0), (200, 201));
    cluster.deploy("newcomer", 1, "").await?;
    assert!(bystander.statuses()?[before.0..].iter().all(|&status| status == 200));
    Ok(())
}
