//! Waits that double after each failure.

use std::time::Duration;

pub struct Backoff {
    first: Duration,
    longest: Duration,
    last: Duration,
}

impl Backoff {
    pub fn new(first: Duration, longest: Duration) -> Self {
        Self { first, longest, last: Duration::ZERO }
    }

    pub async fn wait(&mut self) {
        self.last = (2 * self.last).clamp(self.first, self.longest);
        tokio::time::sleep(self.last).await;
    }

    pub fn reset(&mut self) {
        self.last = Duration::ZERO;
    }
}
