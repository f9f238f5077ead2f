//! `ui`: the page, on this machine's loopback.

use std::net::Ipv4Addr;

use anyhow::Context;
use axum::http::{StatusCode, header};
use axum::response::Html;
use nhiguard_investigate::page;

use super::Origin;
use crate::output;

#[derive(clap::Args)]
pub struct Args {
    /// The port. The default is any that is free
    #[arg(long, default_value_t = 0, hide_default_value = true)]
    port: u16,
    #[command(flatten)]
    source: Origin,
}

async fn render(source: Origin) -> anyhow::Result<String> {
    let answers = source.ask_each(|origin| async move { origin.all().await }).await?;
    let views: Vec<_> =
        answers.each.iter().map(|(name, (snapshot, cluster))| (name.as_deref(), snapshot, cluster)).collect();
    Ok(page::render_all(&views, &answers.failures))
}

pub async fn run(Args { port, source }: Args) -> anyhow::Result<()> {
    let listener = tokio::net::TcpListener::bind((Ipv4Addr::LOCALHOST, port))
        .await
        .with_context(|| format!("cannot listen on port {port}"))?;
    let live = source.is_live();
    let first = render(source.clone()).await?;
    // Other users of this machine, and other sites in the browser, cannot guess the path.
    let path = format!("/{:032x}", rand::random::<u128>());
    output::print(&format!("http://{}{path}", listener.local_addr()?))?;
    eprintln!("Open that address. {}Ctrl-C stops.", if live { "Reloading shows the latest. " } else { "" });
    let serve = async move || {
        let (status, page) = match if live { render(source).await } else { Ok(first) } {
            Ok(page) => (StatusCode::OK, page),
            Err(error) => (StatusCode::BAD_GATEWAY, page::render_all(&[], &[nhiguard_runtime::chain(error.as_ref())])),
        };
        (status, [(header::CACHE_CONTROL, "no-store")], Html(page))
    };
    Ok(axum::serve(listener, axum::Router::new().route(&path, axum::routing::get(serve))).await?)
}
