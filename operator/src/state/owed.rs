//! The accounts that a running checkpoint has yet to store.
//!
//! A checkpoint holds the state of one moment, but encoding every account at that moment would stop scoring and copy
//! them all. So they are encoded a few at a time, and one that is about to change goes first.

use indexmap::IndexSet;
use nhiguard_engine::Engine;
use nhiguard_investigate::Recorder;
use rmp_serde::encode::{Error, write_named};
use serde::Serialize;

/// Beyond this many bytes of rows, the scoring of a backlog gives the checkpoint time to write them.
const MAX_WAITING: usize = 2 << 20;

#[derive(Default)]
pub(crate) struct Owed {
    users: IndexSet<String, foldhash::fast::RandomState>,
    rows: Vec<Result<Row, Error>>,
    bytes: usize,
    /// Some of them have changed unannounced, so the checkpoint must choose a later moment.
    pub is_outdated: bool,
    scratch: Vec<u8>,
}

/// An account as it is stored. A part that is absent is to go.
pub(crate) struct Row {
    pub user: String,
    pub identity: Option<Vec<u8>>,
    pub activity: Option<Vec<u8>>,
}

impl Owed {
    pub fn extend(&mut self, users: impl Iterator<Item = String>) {
        self.users.extend(users);
    }

    pub fn preserve(&mut self, user: &str, engine: &Engine, recorder: &Recorder) {
        if let Some(user) = self.users.swap_take(user) {
            self.encode(user, engine, recorder);
        }
    }

    /// An account must not be stored with the effects of a finding that is stored only later.
    pub fn note_finding(&mut self, user: &str) {
        self.is_outdated |= self.users.contains(user);
    }

    pub fn is_crowded(&self) -> bool {
        self.bytes > MAX_WAITING
    }

    /// The rows that wait, and up to `most` more. None once all are taken.
    pub fn take(&mut self, most: usize, engine: &Engine, recorder: &Recorder) -> Result<Vec<Row>, Error> {
        for _ in 0..most {
            let Some(user) = self.users.pop() else { break };
            self.encode(user, engine, recorder);
        }
        self.bytes = 0;
        self.rows.drain(..).collect()
    }

    fn encode(&mut self, user: String, engine: &Engine, recorder: &Recorder) {
        let identity = self.bytes_of(engine.identity(&user));
        let activity = self.bytes_of(recorder.get(&user));
        self.rows.push(identity.and_then(|identity| Ok(Row { user, identity, activity: activity? })));
    }

    fn bytes_of(&mut self, part: Option<&impl Serialize>) -> Result<Option<Vec<u8>>, Error> {
        let Some(part) = part else { return Ok(None) };
        self.scratch.clear();
        write_named(&mut self.scratch, part)?;
        self.bytes += self.scratch.len();
        Ok(Some(self.scratch.clone()))
    }
}
