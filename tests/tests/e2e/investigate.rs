//! The investigation commands against a live cluster, and their RBAC answers beside the API server's.

use anyhow::Result;
use k8s_openapi::api::authorization::v1::SubjectAccessReview;
use kube::Api;
use nhiguard_audit::objects::Objects;
use nhiguard_engine::{Decision, names};
use nhiguard_investigate::rbac::Request;
use nhiguard_tests::{Cluster, Guard, until};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use crate::{is_running, steal};

const VERBS: [&str; 6] = ["get", "list", "create", "patch", "impersonate", "bind"];
const RESOURCES: [(&str, &str); 9] = [
    ("", "pods"),
    ("", "pods/exec"),
    ("", "secrets"),
    ("", "serviceaccounts/token"),
    ("", "nodes/proxy"),
    ("apps", "deployments"),
    ("apps", "deployments/scale"),
    ("rbac.authorization.k8s.io", "roles"),
    ("example.com", "widgets"),
];
const PATHS: [&str; 4] = ["/metrics", "/logs/kubelet", "/healthz", "/debug/pprof"];
const SPACES: [&str; 4] = ["north", "south", "east", "west"];
const NAMES: [&str; 6] = ["a", "b", "c", "d", "e", "f"];

fn one<T: Copy>(rng: &mut StdRng, of: &[T]) -> T {
    *of.choose(rng).expect("a choice")
}

/// A few of `of`, or now and then one of the `wild` cards.
fn some(rng: &mut StdRng, of: &[&'static str], wild: &[&'static str]) -> Vec<&'static str> {
    if rng.random_bool(0.15) { vec![one(rng, wild)] } else { (0..3).map(|_| one(rng, of)).collect() }
}

/// Roles and bindings with wildcards, resource names, paths, aggregation and each kind of subject.
fn random_rbac(rng: &mut StdRng) -> Value {
    let version = "rbac.authorization.k8s.io/v1";
    let mut items: Vec<_> = SPACES
        .iter()
        .map(|name| json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}))
        .collect();
    let (groups, resources): (Vec<_>, Vec<_>) = RESOURCES.into_iter().unzip();
    for number in 0..80 {
        let (name, place) = (format!("role{number}"), (number % 2 == 0).then(|| one(rng, &SPACES)));
        let kind = if place.is_some() { "Role" } else { "ClusterRole" };
        let mut rule = json!({"verbs": some(rng, &VERBS, &["*"])});
        if place.is_none() && rng.random_bool(0.2) {
            rule["nonResourceURLs"] = json!(some(rng, &PATHS, &["*", "/logs/*"]));
        } else {
            rule["apiGroups"] = json!(some(rng, &groups, &["*"]));
            rule["resources"] = json!(some(rng, &resources, &["*", "*/scale", "pods/*"]));
            rule["resourceNames"] = json!(rng.random_bool(0.3).then(|| some(rng, &NAMES, &["*"])));
        }
        let labels = json!({"rbac.authorization.k8s.io/aggregate-to-view": rng.random_bool(0.2).to_string()});
        let metadata = json!({"name": name, "namespace": place, "labels": labels});
        items.push(json!({"apiVersion": version, "kind": kind, "metadata": metadata, "rules": [rule]}));

        let place = place.or_else(|| rng.random_bool(0.5).then(|| one(rng, &SPACES)));
        let (space, account) = (one(rng, &SPACES), one(rng, &NAMES));
        let subject = match rng.random_range(0..12) {
            0 => json!({"kind": "Group", "name": one(rng, &["system:serviceaccounts", "system:authenticated"])}),
            1 | 2 => json!({"kind": "Group", "name": format!("system:serviceaccounts:{space}")}),
            3 => json!({"kind": "User", "name": names::username(space, account)}),
            4 if place.is_some() => json!({"kind": "ServiceAccount", "name": account}),
            _ => json!({"kind": "ServiceAccount", "namespace": space, "name": account}),
        };
        let mut role = match rng.random_bool(0.2) {
            true => json!({"kind": "ClusterRole", "name": one(rng, &["view", "edit", "admin", "missing"])}),
            false => json!({"kind": kind, "name": name}),
        };
        role["apiGroup"] = "rbac.authorization.k8s.io".into();
        let kind = if place.is_some() { "RoleBinding" } else { "ClusterRoleBinding" };
        let metadata = json!({"name": name, "namespace": place});
        items.push(
            json!({"apiVersion": version, "kind": kind, "metadata": metadata, "roleRef": role, "subjects": [subject]}),
        );
    }
    json!({"apiVersion": "v1", "kind": "List", "items": items})
}

async fn is_allowed(cluster: &Cluster, user: &str, request: Request<'_>) -> Result<bool> {
    let Request { verb, group, resource: whole, namespace, name } = request;
    let own = format!("system:serviceaccounts:{}", names::service_account(user).unwrap_or_default().0);
    let mut spec = json!({"user": user, "groups": [own, "system:serviceaccounts", "system:authenticated"]});
    let (resource, subresource) = whole.split_once('/').unwrap_or((whole, ""));
    if resource.is_empty() {
        spec["nonResourceAttributes"] = json!({"verb": verb, "path": whole});
    } else {
        spec["resourceAttributes"] = json!({"verb": verb, "group": group, "resource": resource, "subresource": subresource, "namespace": namespace, "name": name});
    }
    let reviews = Api::<SubjectAccessReview>::all(cluster.client.clone());
    let review = reviews.create(&Default::default(), &serde_json::from_value(json!({"spec": spec}))?).await?;
    Ok(review.status.is_some_and(|status| status.allowed))
}

#[tokio::test(flavor = "multi_thread")]
async fn rbac_answers_agree_with_the_api_server() -> Result<()> {
    let (cluster, rng) = (Cluster::start().await?, &mut StdRng::seed_from_u64(5));
    cluster.apply(&random_rbac(rng).to_string()).await?;
    // The controller fills `view`, then `edit` from it, then `admin`. Three equal readings mean that it is done.
    let mut readings = Vec::new();
    until("aggregation to end", async || {
        readings.push(cluster.kubectl("get roles,clusterroles,rolebindings,clusterrolebindings -A -o json").await?);
        Ok(matches!(&readings[..], [.., a, b, c] if a == b && b == c).then_some(()))
    })
    .await?;
    // nhiguard aggregates by itself, as it must for manifests.
    let mut dump: Value = serde_json::from_str(&readings.pop().unwrap())?;
    let aggregates =
        dump["items"].as_array_mut().unwrap().iter_mut().filter(|role| role.get("aggregationRule").is_some());
    aggregates.for_each(|role| role["rules"] = json!([]));
    let mut objects = Objects::default();
    objects.add_text(&dump.to_string()).map_err(anyhow::Error::msg)?;
    let rbac = nhiguard_investigate::Cluster::new(objects).rbac;

    let mut allowed = 0;
    for _ in 0..2000 {
        let (user, verb) = (names::username(one(rng, &SPACES), one(rng, &NAMES)), one(rng, &VERBS));
        let (group, resource) = one(rng, &RESOURCES);
        let mut or_none = |of| if rng.random_bool(0.2) { "" } else { one(rng, of) };
        let mut request = Request { verb, group, resource, namespace: or_none(&SPACES[..]), name: or_none(&NAMES) };
        if rng.random_bool(0.1) {
            request = Request { verb, resource: one(rng, &PATHS), ..Request::default() };
        }
        let truth = is_allowed(&cluster, &user, request).await?;
        assert_eq!(rbac.allows(&user, request), truth, "{user} {request:?}");
        allowed += usize::from(truth);
    }
    assert!((200..1800).contains(&allowed), "{allowed} were allowed, so the questions say little");
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
#[cfg_attr(not(samples), ignore = "needs ../shared")]
async fn a_suggested_role_allows_the_past_and_refuses_the_episode() -> Result<()> {
    let corpus = nhiguard_sim::sample("corpus/dev").expect("the sample data");
    let labels = std::fs::read_to_string(corpus.join("labels.json"))?;
    let (labels, log): (Value, _) = (serde_json::from_str(&labels)?, corpus.join("audit.jsonl.zst"));
    let lines = nhiguard_audit::input::read_to_string(&log)?;
    let cluster = Cluster::start_api_server().await?;
    let mut refused = 0;
    for episode in labels["episodes"].as_array().unwrap().iter().filter(|episode| episode["grade"] == "hard") {
        let (user, start) = (episode["identities"][0].as_str().unwrap(), episode["start"].as_str().unwrap());
        let roles = cluster.cli(&format!("rbac {user} --until {start} --log {}", log.display())).await?;
        let calls =
            lines.lines().filter(|line| line.contains(user)).map(|line| serde_json::from_str::<Value>(line).unwrap());
        let calls: Vec<_> =
            calls.filter(|call| call["user"]["username"] == user && call["objectRef"].is_object()).collect();
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let mut kinds = [(); 2].map(|()| std::collections::BTreeSet::new());
        for call in calls.iter().filter(|call| call["responseStatus"]["code"].as_u64() < Some(400)) {
            let [group, resource, subresource, namespace, name] =
                ["apiGroup", "resource", "subresource", "namespace", "name"].map(|key| text(&call["objectRef"][key]));
            let resource = format!("{resource}/{subresource}").trim_end_matches('/').to_owned();
            let late = text(&call["requestReceivedTimestamp"]).as_str() >= start;
            kinds[usize::from(late)].insert([text(&call["verb"]), group, resource, namespace, name]);
        }
        for [.., namespace, _] in &kinds[0] {
            _ = cluster.kubectl(&format!("create namespace {namespace}")).await;
        }
        cluster.apply(&roles).await?;
        let is_new = |call: &&[String; 5]| {
            !kinds[0].iter().any(|old| old[..3] == call[..3] && (old[3] == call[3] || old[3].is_empty()))
        };
        let new = kinds[1].iter().filter(is_new).filter(|call| !call[2].starts_with("selfsubject"));
        for ([verb, group, resource, namespace, name], wanted) in
            kinds[0].iter().map(|old| (old, true)).chain(new.map(|new| (new, false)))
        {
            let request = Request { verb, group, resource, namespace, name };
            let what = format!("{user} {request:?} to be {wanted}");
            until(&what, async || Ok((is_allowed(&cluster, user, request).await? == wanted).then_some(()))).await?;
            refused += usize::from(!wanted);
        }
    }
    assert!(refused > 10, "{refused}");
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn an_engineer_goes_from_the_finding_to_revoking_the_token() -> Result<()> {
    let mut guard = Guard::start("").await?;
    let replicas = guard.deploy("cart", 2, "").await?;
    steal(&replicas[0]).await?;
    guard.status("cart", |status| status.decision == Decision::Block).await?;
    let query = format!("--query 127.0.0.1:{}", guard.query_port);
    let expected = [
        ("status", "token used away from its pod"),
        ("findings", "shop/cart"),
        ("explain shop/cart", "127.66.0.6"),
        ("blast-radius shop/cart", "shop/default, through RoleBinding shop/cart"),
        ("inventory", "never-used"),
        ("privileges", "RoleBinding shop/cart"),
        ("rbac shop/cart", "- settings"),
        ("exposure", "shop/cart"),
    ];
    for (command, part) in expected {
        let output = guard.cli(&format!("{command} {query}")).await?;
        assert!(output.contains(part), "{part} is not in\n{output}");
    }

    assert!(guard.cli("revoke shop/cart --dry-run").await?.contains(&replicas[0].name));
    assert!(is_running(&guard, &replicas[0]).await?);
    guard.cli("revoke shop/cart").await?;
    replicas[0].caller.stolen().until_unauthorized().await?;
    assert_eq!(replicas[1].caller.work().await?, 200);

    guard.cli("mark confirmed shop/cart --reason leaked").await?;
    for _ in ["before", "after a restart"] {
        until("the history", async || {
            let export = guard.cli(&format!("export {query}")).await?;
            Ok(["MarkConfirmed", "leaked", "127.66.0.6"].iter().all(|part| export.contains(part)).then_some(()))
        })
        .await?;
        guard.operator.restart()?;
    }
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn an_unbound_token_ends_only_by_recreating_the_account_after_confirmation() -> Result<()> {
    let guard = Guard::start("").await?;
    let old = guard.deploy("cart", 1, "").await?.remove(0);
    let token = guard.token("shop", "cart", None).await?;
    let outsider = nhiguard_tests::Caller::new(&guard, "127.0.0.9".parse()?, token)?;
    assert_eq!(outsider.work().await?, 200);
    guard.status("cart", |_| true).await?;
    guard.cli("block shop/cart").await?;
    guard.status("cart", |status| status.decision == Decision::Block).await?;

    assert!(guard.cli("revoke shop/cart").await.unwrap_err().to_string().contains("--yes"));
    assert!(is_running(&guard, &old).await?);
    guard.cli("revoke shop/cart --yes").await?;
    outsider.until_unauthorized().await?;
    assert_ne!(guard.replicas("cart", 1).await?[0].uid, old.uid);
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn pods_are_known_from_the_operator_and_only_those_under_a_strict_budget_are_listed() -> Result<()> {
    let guard = Guard::start("").await?;
    guard.deploy("cart", 2, "").await?;
    guard.deploy("till", 2, "").await?;
    guard.kubectl("-n shop create pdb cart --selector app=cart --min-available 2").await?;
    guard.kubectl("-n shop wait pdb/cart --for jsonpath={.status.currentHealthy}=2").await?;
    guard.status("till", |status| status.activity.is_some()).await?;
    let query = format!("--query 127.0.0.1:{}", guard.query_port);

    let readiness: Value = serde_json::from_str(&guard.cli(&format!("readiness -n shop -o json {query}")).await?)?;
    let revoke = |row: &Value| row["recommended"]["revoke"].as_str().unwrap_or_default().to_owned();
    let advice: Vec<_> = readiness["accounts"].as_array().into_iter().flatten().map(revoke).collect();
    assert_eq!(advice, ["denies: a disruption budget forbids eviction", "evicts one pod while the others go on"]);

    let list = guard.path("indicators");
    std::fs::write(&list, "image:shop-app*")?;
    let exposure = guard.cli(&format!("exposure --indicators {} {query}", list.display())).await?;
    assert!(exposure.contains("shop/till: runs the listed image shop-app"), "{exposure}");
    Ok(())
}
