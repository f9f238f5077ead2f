//! `Score` and `Trust`, as their callers meet them.

use anyhow::Result;
use nhiguard_proto::feed_request::Message;
use nhiguard_proto::score_client::ScoreClient;
use nhiguard_proto::trust_client::TrustClient;
use nhiguard_proto::{
    Action, CheckManyRequest, Credential, Decision, FeedRequest, ReportRequest, Subject, WatchRequest,
};
use nhiguard_tests::{Guard, NAMESPACE, run, tool, until};
use tonic::{Code, Request};

use crate::steal;

pub(crate) fn with<T>(token: &str, message: T) -> Request<T> {
    let mut request = Request::new(message);
    if let Ok(header) = format!("Bearer {token}").trim().parse() {
        request.metadata_mut().insert("authorization", header);
    }
    request
}

#[tokio::test(flavor = "multi_thread")]
async fn score_refuses_any_caller_but_the_sidecar() -> Result<()> {
    let guard = Guard::start("").await?;
    let cluster = &guard.cluster;
    cluster.account("nhiguard-sidecar", "").await?;
    let mut score = ScoreClient::new(guard.channel(guard.score_port).await?);
    for (token, expected) in [
        (String::new(), Code::Unauthenticated),
        ("not-a-token".to_owned(), Code::Unauthenticated),
        (cluster.token("nhiguard", "nhiguard-sidecar", None).await?, Code::Unauthenticated),
        (cluster.token("nhiguard", "nhiguard-operator", Some("nhiguard")).await?, Code::PermissionDenied),
        (cluster.token(NAMESPACE, "nhiguard-sidecar", Some("nhiguard")).await?, Code::PermissionDenied),
        (cluster.token("nhiguard", "nhiguard-sidecar", Some("nhiguard")).await?, Code::Ok),
    ] {
        let hello = futures::stream::iter([FeedRequest { message: Some(Message::Source("test".to_owned())) }]);
        let report = ReportRequest { result: "Annotated".to_owned(), ..ReportRequest::default() };
        assert_eq!(score.feed(with(&token, hello)).await.err().map_or(Code::Ok, |status| status.code()), expected);
        assert_eq!(score.report(with(&token, report)).await.err().map_or(Code::Ok, |status| status.code()), expected);
    }
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn trust_tells_credentials_apart_and_obeys_people_with_the_operator_gone() -> Result<()> {
    let mut guard = Guard::start("maxResponse: Deny").await?;
    let replicas = guard.cluster.deploy("cart", 2, "{response: Deny}").await?;
    let token = guard.cluster.token(NAMESPACE, "cart", Some("nhiguard")).await?;
    let mut trust = TrustClient::new(guard.channel(guard.trust_port).await?);
    let subject = |account: &str, pod: Option<usize>| Subject {
        account: account.to_owned(),
        credential: pod.map(|index| Credential { id: String::new(), pod_uid: replicas[index].uid.clone() }),
        request: None,
    };
    assert_eq!(trust.check(subject("shop/cart", None)).await.unwrap_err().code(), Code::Unauthenticated);

    let mut watch =
        trust.watch(with(&token, WatchRequest { subjects: vec![subject("shop/cart", Some(0))] })).await?.into_inner();
    let mut until_action = async |wanted| {
        let wait = async {
            while watch.message().await?.is_some_and(|verdict| verdict.action() != wanted) {}
            anyhow::Ok(())
        };
        tokio::time::timeout(std::time::Duration::from_secs(90), wait).await?
    };
    until_action(Action::None).await?;
    steal(&replicas[0]).await?;
    until_action(Action::Deny).await?;

    guard.operator.kill();
    let subjects = vec![
        subject("shop/cart", None),
        subject("shop/cart", Some(1)),
        subject("", Some(0)),
        subject("shop/nobody", None),
    ];
    let verdicts = trust.check_many(with(&token, CheckManyRequest { subjects })).await?.into_inner().verdicts;
    assert_eq!(
        verdicts.iter().map(|verdict| (verdict.decision(), verdict.action(), verdict.known)).collect::<Vec<_>>(),
        [
            (Decision::Block, Action::None, true),
            (Decision::Allow, Action::None, true),
            (Decision::Block, Action::Deny, true),
            (Decision::Allow, Action::None, false)
        ]
    );

    std::fs::write(guard.cluster.path("ca.crt"), guard.ca().await?)?;
    let grpcurl = async |arguments: &[&str], method: &str| {
        let mut command = tool("grpcurl");
        command
            .arg("-cacert")
            .arg(guard.cluster.path("ca.crt"))
            .args(arguments)
            .args([&format!("127.0.0.1:{}", guard.trust_port), method]);
        run(command, "").await
    };
    assert!(grpcurl(&[], "grpc.health.v1.Health/Check").await?.contains("SERVING"));
    let answer = grpcurl(
        &["-H", &format!("authorization: Bearer {token}"), "-d", r#"{"account": "shop/cart"}"#],
        "nhiguard.v1.Trust/Check",
    )
    .await?;
    assert!(answer.contains("token_away_from_pod"), "{answer}");

    guard.cli("pause").await?;
    until_action(Action::Annotate).await?;
    guard.cli("resume").await?;
    until_action(Action::Deny).await?;
    guard.cli(&format!("unblock shop/cart --credential {}", replicas[0].name)).await?;
    until_action(Action::None).await?;

    guard.operator.restart()?;
    guard.status("cart", |status| status.observed_generation == 2 && status.suspects.is_empty()).await?;
    until("an ALLOW", async || {
        Ok((trust.check(with(&token, subject("shop/cart", None))).await?.get_ref().decision() == Decision::Allow)
            .then_some(()))
    })
    .await
}
