//! The Roles that `rbac` prints, in place of broad ones, under the same work by real programs.

use std::fs;

use anyhow::{Context, Result};
use nhiguard_tests::{Cluster, run, tool, until};

const SETTINGS: &str = "{apiVersion: v1, kind: ConfigMap, metadata: {name: NAME}, data: {a: VALUE}}";
const APPLICATION: &str = "{apiVersion: v1, kind: ServiceAccount, metadata: {name: app}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: app}, data: {a: '{{ .Values.a }}'}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: app}
rules: [{apiGroups: [''], resources: [endpoints], verbs: [get]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: app}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: app}
subjects: [{kind: ServiceAccount, name: app}]";

/// Each account's commands, which leave the cluster as they found it.
const WORK: [(&str, &[&str]); 6] = [
    (
        "helm",
        &[
            "helm install app chart --set a=1",
            "helm upgrade app chart --set a=2",
            "helm rollback app",
            "helm uninstall app",
        ],
    ),
    ("client-side", &["kubectl apply -f client-one", "kubectl apply -f client-two", "kubectl delete -f client-two"]),
    (
        "server-side",
        &[
            "kubectl apply --server-side -f server-one",
            "kubectl apply --server-side -f server-two",
            "kubectl delete -f server-two",
        ],
    ),
    (
        "replacer",
        &[
            "kubectl create -f other-one",
            "kubectl replace -f other-two",
            "kubectl label -f other-two a=b",
            "kubectl delete -f other-two",
        ],
    ),
    ("impersonator", &["kubectl get serviceaccounts --as dana --as-group support --as-uid 7"]),
    (
        "operator",
        &[
            "kubectl create deployment web --image web",
            "kubectl scale deployment web --replicas 2",
            "kubectl create token helm",
            "kubectl delete deployment web",
        ],
    ),
];

async fn as_account(cluster: &Cluster, account: &str, line: &str) -> Result<String> {
    let (program, arguments) = line.split_once(' ').context("no arguments")?;
    let mut command = cluster.as_admin(tool(program), &format!("{arguments} --namespace shop"));
    command.env("KUBECONFIG", cluster.path(&format!("{account}.conf"))).current_dir(cluster.folder());
    command.envs(["HELM_CACHE_HOME", "HELM_CONFIG_HOME", "HELM_DATA_HOME"].map(|name| (name, cluster.path("helm"))));
    run(command, "").await.with_context(|| format!("{account}: {line}"))
}

async fn work(cluster: &Cluster) -> Result<()> {
    let each = WORK.map(async |(account, lines)| {
        for line in lines {
            as_account(cluster, account, line).await?;
        }
        anyhow::Ok(())
    });
    futures::future::try_join_all(each).await.map(drop)
}

/// Bindings reach the authorizer in order, so the last one tells for all.
async fn until_powerful(cluster: &Cluster, wanted: bool) -> Result<()> {
    let is_powerful = async || as_account(cluster, "helm", "kubectl auth can-i delete nodes").await.is_ok();
    until("the bindings to count", async || Ok((is_powerful().await == wanted).then_some(()))).await
}

#[tokio::test(flavor = "multi_thread")]
async fn the_printed_roles_carry_the_same_work() -> Result<()> {
    let cluster = Cluster::start_api_server().await?;
    fs::create_dir_all(cluster.path("chart/templates"))?;
    fs::write(cluster.path("chart/Chart.yaml"), "{apiVersion: v2, name: app, version: 1.0.0}")?;
    fs::write(cluster.path("chart/templates/all.yaml"), APPLICATION)?;
    for (name, value) in ["client", "server", "other"].into_iter().flat_map(|name| [(name, "one"), (name, "two")]) {
        let yaml = SETTINGS.replace("NAME", name).replace("VALUE", value);
        fs::write(cluster.path(&format!("{name}-{value}")), format!("---\n{yaml}"))?;
    }
    cluster.kubectl("create namespace shop").await?;
    for (account, _) in WORK {
        cluster.kubectl(&format!("-n shop create serviceaccount {account}")).await?;
        cluster.kubeconfig(account, &cluster.token("shop", account, None).await?)?;
    }
    cluster.kubectl("create clusterrolebinding support --clusterrole=cluster-admin --group=support").await?;
    cluster
        .kubectl("create clusterrolebinding broad --clusterrole=cluster-admin --group=system:serviceaccounts:shop")
        .await?;
    until_powerful(&cluster, true).await?;
    work(&cluster).await?;

    // The release is there while the objects are read, as it would be on a cluster.
    as_account(&cluster, "helm", WORK[0].1[0]).await?;
    let objects = cluster.kubectl("get roles,clusterroles,rolebindings,clusterrolebindings -A -o json").await?;
    fs::write(cluster.path("objects.json"), objects)?;
    as_account(&cluster, "helm", WORK[0].1[3]).await?;
    let inputs =
        format!("--log {} --objects {}", cluster.path("audit").display(), cluster.path("objects.json").display());
    for (account, _) in WORK {
        let roles = cluster.cli(&format!("rbac shop/{account} {inputs}")).await?;
        let rules = roles.lines().filter(|line| !line.starts_with('#')).collect::<String>();
        assert!(["escalate", "- bind", "*"].iter().all(|broad| !rules.contains(broad)), "{roles}");
        assert!(account != "impersonator" || !rules.contains("- serviceaccounts"), "{roles}");
        cluster.apply(&roles).await?;
    }
    cluster.kubectl("delete clusterrolebinding broad").await?;
    until_powerful(&cluster, false).await?;
    work(&cluster).await?;
    for (account, _) in WORK {
        let error = as_account(&cluster, account, "kubectl get pods").await.unwrap_err();
        assert!(format!("{error:#}").contains("Forbidden"), "{error:#}");
    }
    Ok(())
}
