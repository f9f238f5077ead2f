//! Notices a record that arrives twice.

use foldhash::HashSet;
use nhiguard_engine::Event;
use serde::{Deserialize, Serialize};

/// A copy is noticed if fewer than this many other events came in between.
const WINDOW: usize = 50_000;

/// The fingerprints of recent events, in two generations so that the old ones go all at once.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Repeats {
    recent: HashSet<u64>,
    older: HashSet<u64>,
}

impl Repeats {
    pub fn is_repeat(&mut self, event: &Event<'_>) -> bool {
        if self.recent.len() >= WINDOW {
            std::mem::swap(&mut self.recent, &mut self.older);
            self.recent.clear();
        }
        event.fingerprint != 0 && (!self.recent.insert(event.fingerprint) || self.older.contains(&event.fingerprint))
    }
}
