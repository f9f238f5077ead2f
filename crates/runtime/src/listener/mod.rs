//! Serves HTTPS and gRPC to callers that anyone can be, within a fixed amount of memory.
//!
//! Each connection runs up a [`Tab`]: for its buffers, for each request that is open, and for the bodies that
//! [`whole_body`] reads. When the tabs pass the listener's memory, the costliest connection is closed. Nobody waits for
//! room, so a crowd of slow callers cannot keep a prompt one out.

mod body;
mod tab;

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::extract::Request;
use axum::response::Response;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::conn::auto::Builder;
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;
use tower::ServiceExt;

use self::body::holding;
pub use self::body::{answer_body, whole_body};
use self::tab::Tabs;
pub use self::tab::{Charge, Tab};
use crate::tls::Certificate;

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
const PING_EVERY: Duration = Duration::from_secs(20);
/// The most that HTTP/1 buffers, and so the longest head of a request.
const BUFFER: usize = 32 << 10;
/// What TLS and HTTP hold for a connection.
const CONNECTION: usize = 96 << 10;
/// What an open request holds beside its body: headers, a task and buffers.
const REQUEST: usize = 48 << 10;

#[derive(Clone, Copy)]
pub struct Limits {
    /// The bytes that all callers may hold together.
    pub memory: usize,
    /// The bytes that an HTTP/2 connection may send before they are read.
    pub window: u32,
}

impl Default for Limits {
    fn default() -> Self {
        Self { memory: 32 << 20, window: 128 << 10 }
    }
}

/// What answers a listener's requests.
pub trait Routes: Clone + Send + Sync + 'static {
    /// `is_certified` if the caller showed a certificate that the acceptor trusts.
    fn answer(self, request: Request, tab: Tab, is_certified: bool) -> impl Future<Output = Response> + Send;
}

/// Its handlers find the [`Tab`] and [`Certified`] among a request's extensions.
impl Routes for Router {
    async fn answer(self, mut request: Request, tab: Tab, is_certified: bool) -> Response {
        request.extensions_mut().insert(tab);
        if is_certified {
            request.extensions_mut().insert(Certified);
        }
        let Ok(response) = self.oneshot(request).await;
        response
    }
}

#[derive(Clone, Copy)]
pub struct Certified;

/// Takes connections until it is dropped.
pub async fn serve(certificate: &Arc<Certificate>, listener: TcpListener, limits: Limits, routes: impl Routes) {
    let acceptor = certificate.acceptor(rustls::server::WebPkiClientVerifier::no_client_auth());
    serve_with(|| acceptor.clone(), listener, limits, routes).await;
}

/// The same, with an acceptor that may change from one connection to the next.
pub async fn serve_with(
    acceptor: impl Fn() -> TlsAcceptor,
    listener: TcpListener,
    limits: Limits,
    routes: impl Routes,
) {
    let tabs = Tabs::new(limits.memory);
    loop {
        let Ok((socket, peer)) = listener.accept().await else {
            // Out of file descriptors, most likely.
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        let (acceptor, routes, tab) = (acceptor(), routes.clone(), tabs.open(peer.ip()));
        tokio::spawn(async move {
            tokio::select! {
                biased;
                () = tab.closed() => {}
                () = converse(socket, acceptor, limits.window, &tab, routes) => {}
            }
        });
    }
}

async fn converse(socket: TcpStream, acceptor: TlsAcceptor, window: u32, tab: &Tab, routes: impl Routes) {
    let mut buffers = tab.charge(CONNECTION);
    _ = socket.set_nodelay(true);
    let Ok(Ok(stream)) = tokio::time::timeout(HANDSHAKE_TIMEOUT, acceptor.accept(socket)).await else { return };
    let mut http = Builder::new(TokioExecutor::new());
    http.http1().max_buf_size(BUFFER);
    http.http2()
        .timer(TokioTimer::new())
        .keep_alive_interval(PING_EVERY)
        .initial_connection_window_size(window)
        .initial_stream_window_size(window)
        .max_send_buf_size(BUFFER);
    let http = if stream.get_ref().1.alpn_protocol() == Some(b"h2") {
        buffers.raise_to(CONNECTION + window as usize);
        http.http2_only()
    } else {
        http.http1_only()
    };
    let (tab, is_certified) = (tab.clone(), stream.get_ref().1.peer_certificates().is_some());
    let answer = tower::service_fn(move |request: http::Request<_>| {
        let open = tab.begin_request(REQUEST);
        let response = routes.clone().answer(request.map(Body::new), tab.clone(), is_certified);
        async move { Ok::<_, Infallible>(response.await.map(|body| holding(body, open))) }
    });
    _ = http.serve_connection(TokioIo::new(stream), TowerToHyperService::new(answer)).await;
}
