use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use anyhow::Result;
use axum::http::StatusCode;
use nhiguard_tests::{Process, free_port, tool, until};
use serde_json::{Value, json};

use super::{calls, counted, start};

const GROUP: &str = "/aws/eks/shop/cluster";

#[derive(Clone)]
struct Moto(u16, reqwest::Client);

impl Moto {
    async fn call(&self, action: &str, request: Value) -> Result<(StatusCode, String)> {
        let scope =
            "AWS4-HMAC-SHA256 Credential=test/20270101/us-east-1/logs/aws4_request, SignedHeaders=host, Signature=0";
        let post = self.1.post(format!("http://127.0.0.1:{}", self.0)).header("authorization", scope);
        let post = post
            .header("x-amz-target", format!("Logs_20140328.{action}"))
            .header("content-type", "application/x-amz-json-1.1");
        let response = post.body(request.to_string()).send().await?;
        Ok((response.status(), response.text().await?))
    }

    /// All with one time, so that a time alone cannot say how far reading has got.
    async fn put(&self, stream: &str, time: i64, numbers: Range<u32>) -> Result<()> {
        self.call("CreateLogStream", json!({"logGroupName": GROUP, "logStreamName": stream})).await?;
        let events: Value = calls(numbers).map(|call| json!({"timestamp": time, "message": call})).collect();
        let (status, why) = self
            .call("PutLogEvents", json!({"logGroupName": GROUP, "logStreamName": stream, "logEvents": events}))
            .await?;
        anyhow::ensure!(status.is_success(), "{why}");
        Ok(())
    }

    /// Passes calls on with small pages, after adding the throttling and the empty pages that moto lacks.
    async fn behind_faults(self) -> Result<u16> {
        let (listener, calls) = (tokio::net::TcpListener::bind("127.0.0.1:0").await?, Arc::new(AtomicU32::new(0)));
        let pass = async move |headers: http::HeaderMap, body: String| {
            let action = headers["x-amz-target"].to_str().unwrap_or_default().rsplit('.').next().unwrap_or_default();
            let mut request: Value = serde_json::from_str(&body).unwrap_or_default();
            let token = request["nextToken"].as_str().map(str::to_owned);
            match (calls.fetch_add(1, Ordering::Relaxed), token) {
                // The second run of them outlasts the SDK's own retries.
                (4 | 9..=12, _) => {
                    return (StatusCode::BAD_REQUEST, json!({"__type": "ThrottlingException"}).to_string());
                }
                (call, Some(token)) if call % 3 == 0 => {
                    return (StatusCode::OK, json!({"events": [], "nextForwardToken": token + "+"}).to_string());
                }
                (_, Some(token)) => request["nextToken"] = token.trim_end_matches('+').into(),
                _ => {}
            }
            request["limit"] = if action == "GetLogEvents" { 70 } else { 50 }.into();
            self.call(action, request).await.unwrap_or((StatusCode::BAD_GATEWAY, String::new()))
        };
        let port = listener.local_addr()?.port();
        tokio::spawn(axum::serve(listener, axum::Router::new().fallback(pass)).into_future());
        Ok(port)
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn nothing_is_lost_or_counted_twice() -> Result<()> {
    let mut guard = start("").await?;
    let (moto, mut server) = (Moto(free_port(), reqwest::Client::builder().no_proxy().build()?), tool("moto_server"));
    server.args(["--host", "127.0.0.1", "--port", &moto.0.to_string()]).env("AWS_EC2_METADATA_DISABLED", "true");
    let _server = Process::start(server, guard.folder(), "moto")?;
    until("moto", async || moto.call("CreateLogGroup", json!({"logGroupName": GROUP})).await.map(Some)).await?;
    let endpoint = format!("http://127.0.0.1:{}", moto.clone().behind_faults().await?);
    let configure = |sidecar: &mut Process| {
        let settings = [
            ("AWS_ENDPOINT_URL", &*endpoint),
            ("AWS_REGION", "us-east-1"),
            ("AWS_ACCESS_KEY_ID", "test"),
            ("AWS_SECRET_ACCESS_KEY", "test"),
            ("AWS_EC2_METADATA_DISABLED", "true"),
            ("AWS_CONFIG_FILE", "/dev/null"),
            ("AWS_SHARED_CREDENTIALS_FILE", "/dev/null"),
        ];
        settings.into_iter().for_each(|(name, value)| sidecar.set_env(name, value));
        sidecar.reconfigure(&[], &[format!("--cloudwatch-group={GROUP}")])
    };

    let now = jiff::Timestamp::now().as_millisecond();
    moto.put("kube-apiserver-audit-a", now, 0..500).await?;
    moto.put("kube-apiserver-a", now, 9000..9010).await?;
    configure(&mut guard.sidecar)?;
    counted(&guard, 500).await?;

    // The stream rotates, and the new one is ten minutes behind the old.
    guard.operator.restart()?;
    moto.put("kube-apiserver-audit-a", now, 500..600).await?;
    moto.put("kube-apiserver-audit-b", now - 600_000, 600..1000).await?;
    counted(&guard, 1000).await?;

    // Another sidecar takes over where the first had got to.
    let mut second = guard.add_sidecar("node-2", &guard.path("empty.log"))?;
    configure(&mut second)?;
    guard.sidecar.kill();
    moto.put("kube-apiserver-audit-b", now - 600_000, 1000..1200).await?;
    counted(&guard, 1200).await?;
    // Copies would be dropped before they were counted, so ask how many records were read.
    until("the report", async || {
        let report = guard.kubectl("-n nhiguard get configmaps -o yaml").await?;
        anyhow::ensure!(report.replace(' ', "").contains("\"records\":1200"), "{report}");
        Ok(Some(()))
    })
    .await
}
