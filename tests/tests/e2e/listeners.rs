//! The listeners under callers that send too much, too slowly or with no token.

use std::time::Duration;

use anyhow::Result;
use futures::future::{join_all, try_join_all};
use nhiguard_proto::score_client::ScoreClient;
use nhiguard_proto::trust_client::TrustClient;
use nhiguard_proto::{CheckManyRequest, Credential, ReportRequest, Subject};
use nhiguard_tests::{Caller, Guard, until};
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tonic::Code;

use crate::grpc::with;
use crate::steal;

/// The chart's limit.
const SIDECAR_MIB: u64 = 256;
const PATIENCE: Duration = Duration::from_secs(90);

async fn webhook_caller(guard: &Guard, host: u8) -> Result<Caller> {
    let server = ([127, 0, 0, 1], guard.webhook_port).into();
    Caller::of_server(server, &guard.ca().await?, [127, 0, 0, host].into(), "guess".to_owned())
}

fn head(path: &str, length: usize) -> String {
    format!("POST {path} HTTP/1.1\r\nhost: nhiguard\r\ncontent-length: {length}\r\n\r\n")
}

#[tokio::test(flavor = "multi_thread")]
async fn grpc_reads_no_body_of_a_stranger_and_no_huge_one_of_anyone() -> Result<()> {
    let guard = Guard::start("").await?;
    let score = ScoreClient::new(guard.channel(guard.score_port).await?);
    let before = guard.operator.peak_mib()?;
    let reports = (0..20).map(|_| async {
        let report = ReportRequest { message: "x".repeat(60_000_000), ..ReportRequest::default() };
        score.clone().report(report).await.unwrap_err().code()
    });
    assert_eq!(join_all(reports).await, [Code::Unauthenticated; 20]);
    let after = guard.operator.peak_mib()?;
    println!("the operator went from {before} to {after} MiB");
    assert!(after < before + 60, "not even one of them may have been read");

    let token = guard.token("nhiguard", "nhiguard-operator", Some("nhiguard")).await?;
    let trust = TrustClient::new(guard.channel(guard.trust_port).await?);
    let check = async |subject: &Subject, count| {
        trust.clone().check_many(with(&token, CheckManyRequest { subjects: vec![subject.clone(); count] })).await
    };
    let before = guard.sidecar.peak_mib()?;
    for count in [2_000_000, 250_000] {
        assert_eq!(check(&Subject::default(), count).await.unwrap_err().code(), Code::InvalidArgument);
    }
    let longest = Subject {
        account: format!("system:serviceaccount:{}:{}", "n".repeat(63), "a".repeat(253)),
        credential: Some(Credential { id: "i".repeat(75), pod_uid: "u".repeat(36) }),
        request: None,
    };
    assert_eq!(check(&longest, 1000).await?.get_ref().verdicts.len(), 1000);
    let after = guard.sidecar.peak_mib()?;
    println!("the sidecar went from {before} to {after} MiB");
    assert!(after < SIDECAR_MIB / 2 + before);
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn reviews_are_answered_among_slow_bodies_and_idle_connections() -> Result<()> {
    let guard = Guard::start("maxResponse: Deny").await?;
    let replica = &guard.deploy("cart", 1, "{response: Deny}").await?[0];
    let refuses = async || guard.refuses("system:serviceaccount:shop:cart", &replica.uid).await;
    steal(replica).await?;
    until("the block", async || Ok(refuses().await?.then_some(()))).await?;

    let (crowd, before) = (webhook_caller(&guard, 9).await?, guard.sidecar.peak_mib()?);
    let almost_all = head("/admit", 8_000_000) + &" ".repeat(7_999_999);
    let slow = try_join_all((0..40).map(|_| async {
        let mut stream = crowd.connect().await?;
        // Most are closed on the way.
        _ = stream.write_all(almost_all.as_bytes()).await;
        anyhow::Ok(stream)
    }));
    let reviews = async {
        for _ in 0..100 {
            assert!(refuses().await?);
        }
        anyhow::Ok(())
    };
    let (_slow, ()) = tokio::time::timeout(PATIENCE, async { tokio::try_join!(slow, reviews) }).await??;
    let mut idle = Vec::new();
    for _ in 0..600 {
        idle.push(crowd.connect().await?);
    }
    let large = json!({"request": {"uid": "1", "userInfo": {}, "object": "x".repeat(6 << 20)}}).to_string();
    assert_eq!(webhook_caller(&guard, 1).await?.send("POST", "/admit", "", &large).await?.0, 200);
    assert!(refuses().await?);
    assert!(guard.sidecar_metric("nhiguard_connections_shed_total").await? >= 80.0);
    let after = guard.sidecar.peak_mib()?;
    println!("the sidecar went from {before} to {after} MiB");
    assert!(after < SIDECAR_MIB);
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_body_that_never_comes_is_not_waited_for() -> Result<()> {
    let guard = Guard::start("").await?;
    let caller = webhook_caller(&guard, 1).await?;
    for (path, expected) in [("/authorize", b"HTTP/1.1 401"), ("/audit", b"HTTP/1.1 401"), ("/admit", b"HTTP/1.1 408")]
    {
        let (mut stream, mut answer) = (caller.connect().await?, [0; 12]);
        stream.write_all(head(path, 1000).as_bytes()).await?;
        tokio::time::timeout(PATIENCE, stream.read_exact(&mut answer)).await??;
        assert_eq!(&answer, expected, "{path}");
    }
    Ok(())
}
