//! Saves the state and the sources' positions together, so that a restart loses nothing and counts nothing twice.

use std::sync::Arc;
use std::time::{Duration, Instant};

use nhiguard_engine::Time;
use nhiguard_engine::time::HOUR;
use nhiguard_runtime::health::Health;
use nhiguard_runtime::now;

use crate::state::Shared;
use crate::store::{Changes, Store, StoreError};

const INTERVAL: Duration = Duration::from_secs(2);
/// Saving takes at most one part in this many of the time, however large the cluster.
const DUTY: u32 = 20;
/// Unless a slow disk or a backup held it up.
const LONGEST_REST: Duration = Duration::from_secs(30);
pub(crate) const PART: &str = "store";

pub(crate) struct Checkpoints {
    shared: Arc<Shared>,
    store: Arc<Store>,
    health: Health,
    unsaved: Changes,
    expired: Time,
}

impl Checkpoints {
    pub fn new(shared: Arc<Shared>, store: Arc<Store>, health: Health) -> Self {
        Self { shared, store, health, unsaved: Changes::default(), expired: Time(0) }
    }

    /// Saves until `stop`, and once more then. It blocks, so it needs a thread of its own.
    pub async fn run(mut self, stop: impl Future) -> Result<(), StoreError> {
        tokio::select! {
            () = self.keep_saving() => {}
            _ = stop => {}
        }
        self.save()
    }

    async fn keep_saving(&mut self) {
        loop {
            let started = Instant::now();
            match self.save() {
                Ok(()) => self.health.fine(PART),
                Err(error) => self.health.failing(PART, nhiguard_runtime::chain(&error)),
            }
            tokio::time::sleep((started.elapsed() * DUTY).min(LONGEST_REST)).await;
            _ = tokio::time::timeout(INTERVAL, self.shared.to_store.notified()).await;
        }
    }

    fn save(&mut self) -> Result<(), StoreError> {
        {
            let mut state = self.shared.lock();
            if now() - self.expired > HOUR {
                self.expired = now();
                let cutoff = now() + -self.shared.config.history.retention;
                state.expire(cutoff);
                self.unsaved.cutoff = Some(cutoff);
            }
            state.keep_budget();
        }
        self.unsaved.save(&self.store, &self.shared)
    }
}
