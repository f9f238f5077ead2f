//! Waits that double after each failure, for loops that never give up.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};

pub struct Backoff {
    plan: ExponentialBuilder,
    waits: ExponentialBackoff,
}

impl Backoff {
    pub fn new(first: Duration, longest: Duration) -> Self {
        let plan = ExponentialBuilder::new().with_min_delay(first).with_max_delay(longest).without_max_times();
        Self { plan, waits: plan.build() }
    }

    pub async fn wait(&mut self) {
        tokio::time::sleep(self.waits.next().unwrap_or_default()).await;
    }

    pub fn reset(&mut self) {
        self.waits = self.plan.build();
    }
}
