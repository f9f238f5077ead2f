//! The audit streams of a CloudWatch log group, as EKS writes them.
//!
//! Each API server writes its own stream in order, but streams lag one another by minutes. So each has its own
//! cursor, and the one that is furthest behind is read first.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use aws_sdk_cloudwatchlogs::Client;
use aws_smithy_http_client::tls::{Provider, rustls_provider::CryptoMode};
use futures::FutureExt;
use futures::future::BoxFuture;
use serde::{Deserialize, Serialize};

use super::{Closed, Outlet, Reading, Source};

const STREAMS: &str = "kube-apiserver-audit";
const POLL_EVERY: Duration = Duration::from_secs(2);
const LIST_EVERY: Duration = Duration::from_secs(10);
/// In milliseconds, like all of CloudWatch's times.
const HOUR: i64 = 3_600_000;

pub struct CloudWatch {
    pub group: String,
}

/// Page tokens expire after a day, so a position holds times.
#[derive(Serialize, Deserialize)]
struct Position {
    /// Where a stream with no cursor starts.
    floor: i64,
    cursors: BTreeMap<String, Cursor>,
}

/// The time of the last event read, and how many of that time have been.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Cursor(i64, usize);

/// A run through a stream's pages: from where, less how many events, and how far it has got.
struct Paging {
    start: Cursor,
    token: Option<String>,
}

enum Stop {
    Closed,
    Failed(String),
}

impl From<Closed> for Stop {
    fn from(_: Closed) -> Self {
        Self::Closed
    }
}

fn failed(error: impl std::error::Error + 'static) -> Stop {
    Stop::Failed(nhiguard_runtime::chain(&error))
}

fn now() -> i64 {
    nhiguard_runtime::now().0 / 1000
}

struct Reader<'a> {
    client: Client,
    group: &'a str,
    position: Position,
    paging: HashMap<String, Paging>,
}

impl Reader<'_> {
    async fn follow(&mut self, outlet: &mut Outlet) -> Result<(), Stop> {
        loop {
            let started = now();
            self.list().await?;
            let listed = Instant::now();
            outlet
                .fault(match self.position.cursors.is_empty() {
                    true => format!("{} has no recent {STREAMS} stream: turn on the cluster's audit log", self.group),
                    false => String::new(),
                })
                .await?;
            while listed.elapsed() < LIST_EVERY {
                let mut behind: Vec<_> = self.position.cursors.keys().cloned().collect();
                // One stream's backlog must not keep the others, or a new one, waiting.
                while listed.elapsed() < LIST_EVERY
                    && let Some(index) = (0..behind.len()).min_by_key(|&index| self.position.cursors[&behind[index]].0)
                {
                    if !self.page(&behind[index], outlet).await? {
                        behind.swap_remove(index);
                    }
                }
                if behind.is_empty() {
                    self.position.floor = self.position.floor.max(started - HOUR);
                    tokio::time::sleep(POLL_EVERY).await;
                }
            }
        }
    }

    /// Gives new streams a cursor, and takes it from those that ended before the floor.
    async fn list(&mut self) -> Result<(), Stop> {
        let request = self.client.describe_log_streams().log_group_name(self.group).log_stream_name_prefix(STREAMS);
        let streams = request.into_paginator().items().send().try_collect().await.map_err(failed)?;
        let Position { floor, cursors } = &mut self.position;
        let live = streams.into_iter().filter_map(|stream| {
            let cursor = cursors.get(stream.log_stream_name()?).copied();
            // The listing's times can be an hour behind.
            let latest = stream.last_ingestion_time.max(stream.creation_time).map(|time| time + 2 * HOUR);
            (latest.max(cursor.map(|cursor| cursor.0))? >= *floor)
                .then_some((stream.log_stream_name?, cursor.unwrap_or(Cursor(*floor, 0))))
        });
        *cursors = live.collect();
        self.paging.retain(|stream, _| cursors.contains_key(stream));
        Ok(())
    }

    /// Delivers a stream's next page. Returns whether more may follow: only a repeated token means no.
    async fn page(&mut self, stream: &str, outlet: &mut Outlet) -> Result<bool, Stop> {
        let Some(cursor) = self.position.cursors.get_mut(stream) else { return Ok(false) };
        let paging = self.paging.entry(stream.to_owned()).or_insert(Paging { start: *cursor, token: None });
        let request = self.client.get_log_events().log_group_name(self.group).log_stream_name(stream);
        let request = request.start_from_head(true).start_time(paging.start.0).set_next_token(paging.token.clone());
        let page = request.send().await.map_err(failed)?;
        let mut text = String::new();
        for event in page.events() {
            let time = event.timestamp.unwrap_or(cursor.0);
            if time == paging.start.0 && paging.start.1 > 0 {
                paging.start.1 -= 1;
                continue;
            }
            *cursor = if time > cursor.0 {
                Cursor(time, 1)
            } else {
                Cursor(cursor.0, cursor.1 + usize::from(time == cursor.0))
            };
            // In its envelope, a message that CloudWatch has cut still has a time.
            text += &format!("{}\n", serde_json::json!({"timestamp": time, "message": event.message}));
        }
        let more = page.next_forward_token.is_some() && page.next_forward_token != paging.token;
        paging.token = page.next_forward_token.or(paging.token.take());
        if !text.is_empty() {
            let mut reading = Reading::default();
            reading.add_bytes(text.as_bytes());
            outlet.deliver(reading, serde_json::to_vec(&self.position).map_err(failed)?).await?;
        }
        Ok(more)
    }
}

impl Source for CloudWatch {
    fn name(&self) -> String {
        format!("cloudwatch:{}", self.group)
    }

    fn is_exclusive(&self) -> bool {
        true
    }

    fn read(self: Arc<Self>, position: Vec<u8>, mut outlet: Outlet) -> BoxFuture<'static, ()> {
        async move {
            let https =
                aws_smithy_http_client::Builder::new().tls_provider(Provider::Rustls(CryptoMode::Ring)).build_https();
            let timeouts =
                aws_config::timeout::TimeoutConfig::builder().operation_attempt_timeout(Duration::from_secs(30));
            let config = aws_config::from_env().http_client(https).timeout_config(timeouts.build()).load().await;
            let position =
                serde_json::from_slice(&position).unwrap_or(Position { floor: now() - HOUR, cursors: BTreeMap::new() });
            let mut reader =
                Reader { client: Client::new(&config), group: &self.group, position, paging: HashMap::new() };
            while let Err(Stop::Failed(why)) = reader.follow(&mut outlet).await {
                reader.paging.clear();
                outlet.give_up(why).await;
            }
        }
        .boxed()
    }
}
