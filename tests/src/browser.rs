//! A real Chromium, driven over its debugging pipe.

use std::process::Stdio;

use anyhow::{Context, ensure};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, ChildStdin, ChildStdout, Command};

use crate::{PATIENCE, until};

/// Chromium wants the pipe as descriptors 3 and 4. It can resolve no name, so it reaches only loopback.
const LAUNCH: &str = "exec chromium --headless --no-sandbox --disable-gpu --no-first-run --disable-background-networking \
    --disable-component-update '--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1' --no-proxy-server \
    --remote-debugging-pipe --user-data-dir=\"$0\" 3<&0 4>&1 </dev/null >/dev/null 2>&1";

pub struct Browser {
    requests: ChildStdin,
    replies: BufReader<ChildStdout>,
    session: Option<String>,
    sent: u64,
    _process: Child,
    _profile: TempDir,
}

impl Browser {
    pub async fn start() -> anyhow::Result<Self> {
        let (profile, mut shell) = (TempDir::new()?, Command::new("sh"));
        shell.args(["-c", LAUNCH]).arg(profile.path()).stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true);
        let mut process = shell.spawn()?;
        let (requests, replies) = process.stdin.take().zip(process.stdout.take()).context("no pipe")?;
        let replies = BufReader::new(replies);
        let mut browser = Self { requests, replies, session: None, sent: 0, _process: process, _profile: profile };
        let tab = browser.call("Target.createTarget", json!({"url": "about:blank"})).await?;
        let attached =
            browser.call("Target.attachToTarget", json!({"targetId": tab["targetId"], "flatten": true})).await?;
        browser.session = attached["sessionId"].as_str().map(str::to_owned);
        browser.call("Emulation.setFocusEmulationEnabled", json!({"enabled": true})).await?;
        Ok(browser)
    }

    /// A method of the DevTools protocol.
    pub async fn call(&mut self, method: &str, params: Value) -> anyhow::Result<Value> {
        self.sent += 1;
        let mut request = json!({"id": self.sent, "method": method, "params": params});
        self.session.iter().for_each(|session| request["sessionId"] = session.as_str().into());
        self.requests.write_all(format!("{request}\0").as_bytes()).await?;
        loop {
            let mut message = Vec::new();
            tokio::time::timeout(PATIENCE, self.replies.read_until(0, &mut message)).await??;
            ensure!(message.pop() == Some(0), "Chromium has ended, or is missing: `make tools` installs it");
            let mut reply: Value = serde_json::from_slice(&message)?;
            if reply["id"] == self.sent {
                ensure!(reply["error"].is_null(), "{method}: {}", reply["error"]);
                return Ok(reply["result"].take());
            }
        }
    }

    pub async fn eval(&mut self, expression: &str) -> anyhow::Result<Value> {
        let params = json!({"expression": expression, "returnByValue": true, "awaitPromise": true});
        let mut answer = self.call("Runtime.evaluate", params).await?;
        ensure!(answer["exceptionDetails"].is_null(), "{}", answer["exceptionDetails"]);
        Ok(answer["result"]["value"].take())
    }

    /// `scheme` is `light` or `dark`.
    pub async fn set_screen(&mut self, width: u32, scheme: &str) -> anyhow::Result<()> {
        let size = json!({"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": false});
        self.call("Emulation.setDeviceMetricsOverride", size).await?;
        let features = json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]});
        self.call("Emulation.setEmulatedMedia", features).await.map(drop)
    }

    pub async fn open(&mut self, url: &str) -> anyhow::Result<()> {
        self.call("Page.navigate", json!({"url": url})).await.map(drop)
    }

    /// Waits until the page shows this text, and returns all that it shows.
    pub async fn showing(&mut self, wanted: &str) -> anyhow::Result<String> {
        until(&format!("the page to show {wanted}"), async || {
            let text = self.eval("document.body.innerText").await?.as_str().unwrap_or_default().to_owned();
            ensure!(text.contains(wanted), "it shows {text}");
            Ok(Some(text))
        })
        .await
    }

    /// Reloads until the page shows this text.
    pub async fn reload_until(&mut self, wanted: &str) -> anyhow::Result<String> {
        until(&format!("a reload to show {wanted}"), async || {
            self.eval("document.body.replaceChildren(); location.reload()").await?;
            let text = self.showing("Incidents").await?;
            ensure!(text.contains(wanted), "it shows {text}");
            Ok(Some(text))
        })
        .await
    }

    /// `Tab` or `Enter`.
    pub async fn press(&mut self, key: &str) -> anyhow::Result<()> {
        let (code, text) = if key == "Enter" { (13, "\r") } else { (9, "") };
        for kind in ["keyDown", "keyUp"] {
            let event = json!({"type": kind, "key": key, "windowsVirtualKeyCode": code, "text": text});
            self.call("Input.dispatchKeyEvent", event).await?;
        }
        Ok(())
    }

    /// Presses Tab until an element that matches `selector` has the focus. Returns how often.
    pub async fn tab_to(&mut self, selector: &str) -> anyhow::Result<usize> {
        for presses in 1..50 {
            self.press("Tab").await?;
            if self.eval(&format!("document.activeElement.matches({})", json!(selector))).await? == true {
                return Ok(presses);
            }
        }
        anyhow::bail!("the keyboard does not reach {selector}")
    }

    pub async fn type_text(&mut self, text: &str) -> anyhow::Result<()> {
        for letter in text.chars() {
            self.call("Input.insertText", json!({"text": letter})).await?;
        }
        Ok(())
    }
}
