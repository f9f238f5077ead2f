//! `Trust` as JSON, asked as the recipes in the docs have Kyverno and Gatekeeper ask it.

use anyhow::{Context, Result};
use nhiguard_proto::trust_client::TrustClient;
use nhiguard_proto::{Request, Subject};
use nhiguard_tests::{Guard, NAMESPACE, Replica, until};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, ExtendedKeyUsagePurpose, IsCa, KeyPair};
use serde_json::{Value, json};

use crate::grpc::with;
use crate::import::{restart_gently, until_heard};
use crate::steal;

/// Ends the learning period only now: with none from the start, the administrator's setting up would be a takeover.
pub(crate) async fn arm_guard(guard: &mut Guard, account: &str) -> Result<()> {
    until_heard(guard, account).await?;
    let config = guard.path("config.yaml");
    std::fs::write(&config, std::fs::read_to_string(&config)? + "\nlearningPeriod: 2s")?;
    restart_gently(guard).await
}

fn recipe(kind: &str) -> Result<Value> {
    let page = include_str!("../../../docs/policy-engines.md");
    let blocks = page.split("```yaml\n").skip(1).filter_map(|rest| rest.split("```").next());
    let objects = blocks.map(serde_saphyr::from_str::<Value>).collect::<Result<Vec<_>, _>>()?;
    objects.into_iter().find(|object| object["kind"] == kind).context("no such recipe")
}

/// A pod's change to a Deployment, as an API server tells a policy engine of it.
fn review(replica: &Replica) -> Value {
    let extra = json!({"authentication.kubernetes.io/credential-id": ["JTI=any"], "authentication.kubernetes.io/pod-uid": [replica.uid]});
    json!({
        "uid": "705ab4f5-6393-11e8-b7cc-42010a800002", "operation": "UPDATE", "namespace": NAMESPACE, "name": "cart",
        "resource": {"group": "apps", "version": "v1", "resource": "deployments"}, "object": {}, "oldObject": {},
        "userInfo": {"username": "system:serviceaccount:shop:cart", "uid": "1", "groups": [], "extra": extra},
    })
}

/// Fills in `{{ request.FIELD }}` and `{{ request.FIELD || '' }}`.
fn substitute(template: &Value, review: &Value) -> Value {
    match template {
        Value::Object(fields) => fields.iter().map(|(key, value)| (key.clone(), substitute(value, review))).collect(),
        _ => {
            let variable = template.as_str().and_then(|text| text.strip_prefix("{{ request.")).unwrap_or_default();
            let value = review.get(variable.split(' ').next().unwrap_or_default());
            value.cloned().or(variable.contains("|| ''").then(|| json!(""))).unwrap_or_default()
        }
    }
}

/// The status and the body. `url` is the one in the cluster.
async fn post(guard: &Guard, client: &reqwest::Client, url: &Value, token: &str, body: Value) -> Result<(u16, Value)> {
    let path =
        url.as_str().and_then(|url| url.strip_prefix("https://nhiguard.nhiguard.svc:9444")).context("the URL")?;
    let request = client.post(format!("https://127.0.0.1:{}{path}", guard.trust_port)).body(body.to_string());
    let response = if token.is_empty() { request } else { request.bearer_auth(token) }.send().await?;
    let (status, text) = (response.status().as_u16(), response.text().await?);
    Ok((status, serde_json::from_str(&text).unwrap_or(text.into())))
}

/// A CA as Gatekeeper makes it, and a client with its webhook's certificate.
fn gatekeeper(server_ca: &str) -> Result<(String, reqwest::Client)> {
    let mut params = CertificateParams::new([])?;
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.distinguished_name.push(rcgen::DnType::CommonName, "gatekeeper-ca");
    let (ca, key) = (CertifiedIssuer::self_signed(params, KeyPair::generate()?)?, KeyPair::generate()?);
    let mut params = CertificateParams::new(["gatekeeper-webhook-service.gatekeeper-system.svc".to_owned()])?;
    params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth, ExtendedKeyUsagePurpose::ClientAuth];
    let identity = reqwest::Identity::from_pem((params.signed_by(&key, &ca)?.pem() + &key.serialize_pem()).as_bytes())?;
    let client = reqwest::Client::builder().tls_certs_only([reqwest::Certificate::from_pem(server_ca.as_bytes())?]);
    Ok((ca.pem(), client.identity(identity).no_proxy().pool_max_idle_per_host(0).build()?))
}

#[tokio::test(flavor = "multi_thread")]
async fn the_recipes_tell_a_stolen_token_from_its_twin() -> Result<()> {
    let guard = Guard::start("maxResponse: Deny").await?;
    let replicas = guard.deploy("cart", 2, "{response: Deny}").await?;
    steal(&replicas[0]).await?;
    until("the block", async || {
        Ok(guard.refuses("system:serviceaccount:shop:cart", &replicas[0].uid).await?.then_some(()))
    })
    .await?;
    as_kyverno(&guard, &replicas).await?;
    as_gatekeeper(&guard, &replicas).await?;
    in_every_spelling(&guard, &replicas[0]).await
}

async fn as_kyverno(guard: &Guard, replicas: &[Replica]) -> Result<()> {
    let call = &recipe("ClusterPolicy")?["spec"]["rules"][0]["context"][0]["apiCall"];
    let ask = async |token: &str, replica| {
        let data = call["data"].as_array().into_iter().flatten();
        let body = data.map(|it| (it["key"].as_str().unwrap_or_default(), substitute(&it["value"], &review(replica))));
        post(guard, &guard.https, &call["service"]["url"], token, body.collect()).await
    };
    let token = guard.token(NAMESPACE, "cart", Some("kyverno-svc.kyverno.io")).await?;
    let [(_, stolen), (_, twin)] = [ask(&token, &replicas[0]).await?, ask(&token, &replicas[1]).await?];
    assert_eq!(json!([stolen["decision"], stolen["action"], stolen["refused"]]), json!(["BLOCK", "DENY", true]));
    assert_eq!(json!([twin["decision"], twin["message"], twin["refused"]]), json!(["ALLOW", "", false]));
    for token in ["", &guard.token(NAMESPACE, "cart", None).await?] {
        assert_eq!(ask(token, &replicas[0]).await?.0, 401);
    }
    Ok(())
}

async fn as_gatekeeper(guard: &Guard, replicas: &[Replica]) -> Result<()> {
    let (url, template) = (&recipe("Provider")?["spec"]["url"], recipe("ConstraintTemplate")?);
    let rego = template["spec"]["targets"][0]["rego"].as_str().context("no Rego")?;
    let fields = rego.lines().find_map(|line| line.trim().strip_prefix("fields := ")).context("no fields")?;
    let fields: Vec<String> = serde_json::from_str(fields)?;
    let key = |review: Value| {
        let kept: Value = fields.iter().filter_map(|field| Some((field, review.get(field)?.clone()))).collect();
        json!({"review": kept}).to_string()
    };
    let keys = [key(review(&replicas[0])), key(review(&replicas[1])), "shop/cart".to_owned()];
    let body = json!({"apiVersion": "externaldata.gatekeeper.sh/v1beta1", "kind": "ProviderRequest", "request": {"keys": keys}});
    let ask = async |client| post(guard, client, url, "", body.clone()).await;

    let [(ca, client), (_, stranger)] = [gatekeeper(&guard.ca().await?)?, gatekeeper(&guard.ca().await?)?];
    assert_eq!(ask(&client).await?.0, 401);
    std::fs::write(guard.path("ca.crt"), ca)?;
    let create = "-n nhiguard create configmap nhiguard-client-ca --from-file";
    guard.kubectl(&format!("{create} {}", guard.path("ca.crt").display())).await?;
    let (_, answer) = until("the CA", async || Ok(Some(ask(&client).await?).filter(|it| it.0 == 200))).await?;
    let items = &answer["response"]["items"];
    assert_eq!(json!([answer["kind"], items[0]["key"]]), json!(["ProviderResponse", keys[0]]));
    assert_eq!([&items[0]["value"]["decision"], &items[1]["value"]["decision"]], ["BLOCK", "ALLOW"]);
    assert!(items[2]["error"].as_str().is_some_and(|why| why.starts_with("not a subject")), "{answer}");
    assert!(ask(&stranger).await.is_err(), "a certificate from another CA ends the handshake");
    assert_eq!(ask(&guard.https).await?.0, 401);
    Ok(())
}

async fn in_every_spelling(guard: &Guard, stolen: &Replica) -> Result<()> {
    let status = guard.status("cart", |status| !status.suspects.is_empty()).await?;
    let (id, pod) = (status.suspects[0].credential_id.as_deref().context("no id")?, &status.suspects[0].credential);
    let token = guard.token(NAMESPACE, "cart", Some("nhiguard")).await?;
    let url = json!("https://nhiguard.nhiguard.svc:9444/v1/check");
    let ask = async |subject: Value| post(guard, &guard.https, &url, &token, subject).await;
    let ids = [id, id.trim_start_matches("JTI="), pod, &stolen.uid].map(|id| json!({"id": id}));
    for credential in ids.into_iter().chain([json!({"podUid": pod}), json!({"id": null, "podUid": stolen.uid})]) {
        for account in ["", "shop/cart"] {
            let (_, verdict) = ask(json!({"account": account, "credential": credential})).await?;
            assert_eq!(verdict["action"], "DENY", "{credential} of {account:?}: {verdict}");
        }
    }
    for (subject, cause) in [
        (json!({"acount": "shop/cart"}), "acount"),
        (json!({"credential": {"id": "secret:old"}}), "needs an account"),
        (json!({"account": "shop/cart", "request": {"verb": "get"}}), "a verb and a resource"),
    ] {
        let (status, why) = ask(subject).await?;
        assert!(status == 400 && why.to_string().contains(cause), "{why}");
    }
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_subject_with_a_request_is_judged_as_the_guard_would() -> Result<()> {
    let mut guard = Guard::start("maxResponse: Confine").await?;
    let replica = &guard.deploy("cart", 1, "{guard: true}").await?[0];
    let _traffic = replica.caller.keep_working();
    let token = guard.token(NAMESPACE, "cart", Some("nhiguard")).await?;
    arm_guard(&mut guard, "cart").await?;
    let trust = TrustClient::new(guard.channel(guard.trust_port).await?);
    let step = async |verb: &str, resource: &str| {
        let request = Request { verb: verb.into(), resource: resource.into(), ..Request::default() };
        let subject = Subject { account: "shop/cart".into(), credential: None, request: Some(request.into()) };
        let verdict = trust.clone().check(with(&token, subject)).await?.into_inner();
        anyhow::Ok(verdict.refused.then_some(verdict.step))
    };
    assert_eq!(until("the guard", async || step("list", "secrets").await).await?, "secrets-listed-widely");
    assert_eq!(step("list", "pods").await?, None);

    let mut review = review(replica);
    review["object"] =
        json!({"spec": {"template": {"spec": {"containers": [{"securityContext": {"privileged": true}}]}}}});
    let url = json!("https://nhiguard.nhiguard.svc:9444/v1/check");
    let (_, verdict) = post(&guard, &guard.https, &url, &token, json!({"review": review})).await?;
    assert_eq!([&verdict["decision"], &verdict["step"]], ["ALLOW", "privileged-pod"]);
    Ok(())
}
