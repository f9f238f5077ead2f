//! A client of the API server with a chosen address, token and user agent.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use anyhow::Context;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpSocket, TcpStream};
use tokio::task::AbortHandle;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

use crate::{Cluster, NAMESPACE, until};

#[derive(Clone)]
pub struct Caller {
    pub address: IpAddr,
    pub token: String,
    pub agent: &'static str,
    server: SocketAddr,
    tls: TlsConnector,
}

impl Caller {
    pub fn new(cluster: &Cluster, address: IpAddr, token: String) -> anyhow::Result<Self> {
        Self::of_server(cluster.server, &cluster.certificate, address, token)
    }

    pub fn of_server(server: SocketAddr, ca: &str, address: IpAddr, token: String) -> anyhow::Result<Self> {
        let mut roots = rustls::RootCertStore::empty();
        roots.add(CertificateDer::from_pem_slice(ca.as_bytes())?)?;
        let config = rustls::ClientConfig::builder_with_provider(nhiguard_runtime::crypto::provider().into())
            .with_safe_default_protocol_versions()?;
        let tls = Arc::new(config.with_root_certificates(roots).with_no_client_auth()).into();
        Ok(Self { address, token, agent: "shop-app/1.4.0", server, tls })
    }

    /// The same token, on another machine, with curl.
    pub fn stolen(&self) -> Self {
        let address =
            if self.server.ip().is_loopback() { Ipv4Addr::new(127, 66, 0, 6) } else { Ipv4Addr::new(192, 168, 66, 6) };
        Self { address: address.into(), agent: "curl/8.5.0", ..self.clone() }
    }

    pub async fn connect(&self) -> anyhow::Result<TlsStream<TcpStream>> {
        let socket = TcpSocket::new_v4()?;
        socket.set_nodelay(true)?;
        socket.bind((self.address, 0).into())?;
        Ok(self.tls.connect(ServerName::from(self.server.ip()), socket.connect(self.server).await?).await?)
    }

    /// The HTTP status of a GET.
    pub async fn get(&self, path: &str) -> anyhow::Result<u16> {
        Ok(self.send("GET", path, "", "").await?.0)
    }

    /// The HTTP status and the whole response. Each of `headers` ends in CRLF.
    pub async fn send(&self, method: &str, path: &str, headers: &str, body: &str) -> anyhow::Result<(u16, String)> {
        let (mut stream, server) = (self.connect().await?, self.server);
        let Self { token, agent, .. } = self;
        let request = format!(
            "{method} {path} HTTP/1.1\r\nHost: {server}\r\nAuthorization: Bearer {token}\r\nUser-Agent: {agent}\r\nConnection: close\r\n\
             Content-Type: application/json\r\nContent-Length: {}\r\n{headers}\r\n{body}",
            body.len()
        );
        stream.write_all(request.as_bytes()).await?;
        let mut response = String::new();
        // Some servers close with no TLS farewell, which costs nothing once the response is in.
        _ = stream.read_to_string(&mut response).await;
        Ok((response.split(' ').nth(1).context("no status line")?.parse()?, response))
    }

    /// What the workload does for a living.
    pub async fn work(&self) -> anyhow::Result<u16> {
        self.get(&format!("/api/v1/namespaces/{NAMESPACE}/configmaps/settings")).await
    }

    /// What a thief does first.
    pub async fn pry(&self) -> anyhow::Result<()> {
        for path in ["secrets", "namespaces/kube-system/secrets", "namespaces", "pods", "serviceaccounts"] {
            self.get(&format!("/api/v1/{path}")).await?;
        }
        Ok(())
    }

    pub async fn until_unauthorized(&self) -> anyhow::Result<()> {
        until("a 401", async || Ok((self.work().await? == 401).then_some(()))).await
    }

    /// Works five times a second until the result is dropped.
    pub fn keep_working(&self) -> Traffic {
        let (caller, counts) = (self.clone(), Arc::<[AtomicU64; 2]>::default());
        let tally = counts.clone();
        let task = tokio::spawn(async move {
            loop {
                tally[usize::from(!matches!(caller.work().await, Ok(200)))].fetch_add(1, Ordering::Relaxed);
                tokio::time::sleep(Duration::from_millis(200)).await;
            }
        });
        Traffic { counts, task: task.abort_handle() }
    }
}

pub struct Traffic {
    counts: Arc<[AtomicU64; 2]>,
    task: AbortHandle,
}

impl Traffic {
    pub fn succeeded(&self) -> u64 {
        self.counts[0].load(Ordering::Relaxed)
    }

    pub fn failed(&self) -> u64 {
        self.counts[1].load(Ordering::Relaxed)
    }
}

impl Drop for Traffic {
    fn drop(&mut self) {
        self.task.abort();
    }
}
