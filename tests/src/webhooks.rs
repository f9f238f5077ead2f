//! Has the API server ask the sidecar's webhooks.

use anyhow::Context;
use serde_json::json;

use crate::{Guard, helm};

impl Guard {
    /// With the files that the manual gives. It restarts the API server.
    pub async fn add_authorization(&mut self) -> anyhow::Result<()> {
        let (files, port) = (self.path("files").display().to_string(), self.webhook_port);
        self.cli(&format!("api-server-files --out {files} --mounted-at {files} --address 127.0.0.1:{port}")).await?;
        let flags = [
            format!("--authorization-config={files}/authorization.yaml"),
            format!("--audit-policy-file={files}/audit-policy.yaml"),
        ];
        self.cluster.api_server.reconfigure(&["--authorization-mode", "--audit-policy-file"], &flags)?;
        self.cluster.until_ready().await
    }

    /// The chart's configuration, with an address in place of its Service.
    pub async fn add_admission(&self) -> anyhow::Result<()> {
        let rendered = helm(self, "template nhiguard charts/nhiguard --show-only templates/admission.yaml", "").await?;
        let service =
            rendered.lines().map(str::trim).find(|line| line.starts_with("service:")).context("no Service")?;
        let (port, ca) = (self.webhook_port, json!(k8s_openapi::ByteString(self.ca().await?.into())));
        let direct = format!("{{url: 'https://127.0.0.1:{port}/admit', caBundle: {ca}}}");
        self.apply(&rendered.replace(service, &direct)).await.map(drop)
    }
}
