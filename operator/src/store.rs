//! The embedded store. It holds our own versioned bytes, so that no library's encoding is part of the format.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use nhiguard_engine::{Finding, Time};
use nhiguard_investigate::Happening;
use redb::{Database, ReadableDatabase, ReadableTable, TableDefinition};

use crate::state::State;

/// Identities and surroundings are postcard, which has no field names: any change to their types is a new version.
pub const FORMAT_VERSION: u32 = 1;
pub const FILE_NAME: &str = "nhiguard.redb";

const META: TableDefinition<&str, &[u8]> = TableDefinition::new("meta");
const IDENTITIES: TableDefinition<&str, &[u8]> = TableDefinition::new("identities");
const MODELS: TableDefinition<&str, &[u8]> = TableDefinition::new("models");
const ACTIVITIES: TableDefinition<&str, &[u8]> = TableDefinition::new("activities");
/// Responses and feedback as JSON, by time and account.
const HISTORY: TableDefinition<(i64, &str), &[u8]> = TableDefinition::new("history");
/// JSON, by time and id.
const FINDINGS: TableDefinition<(i64, &str), &[u8]> = TableDefinition::new("findings");

/// The engine holds all that it needs, so the store's own cache can be small.
const CACHE: usize = 16 << 20;

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("cannot use the store {}", .0.display())]
    Open(PathBuf, #[source] Box<StoreError>),
    #[error("it has format version {0}, and this release reads up to {FORMAT_VERSION}: run the release that wrote it")]
    Newer(u32),
    #[error("it is damaged: {0}. Restore the volume, or move it away to learn afresh; blocks are kept in status")]
    Damaged(String),
    #[error(transparent)]
    Database(redb::Error),
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

macro_rules! store_errors {
    (database: $($database:ty),*; encoding: $($encoding:ty),*) => {
        $(impl From<$database> for StoreError {
            fn from(error: $database) -> Self {
                match redb::Error::from(error) {
                    redb::Error::Corrupted(why) => Self::Damaged(why),
                    redb::Error::Io(error) if error.kind() == std::io::ErrorKind::InvalidData => Self::Damaged(error.to_string()),
                    other => Self::Database(other),
                }
            }
        })*
        $(impl From<$encoding> for StoreError {
            fn from(error: $encoding) -> Self {
                Self::Damaged(error.to_string())
            }
        })*
    };
}

store_errors!(
    database: redb::DatabaseError, redb::TransactionError, redb::TableError, redb::StorageError, redb::CommitError;
    encoding: postcard::Error, serde_json::Error
);

pub(crate) struct Store {
    path: PathBuf,
    /// None after a failed write, since redb must then be opened again.
    database: Mutex<Option<Database>>,
}

/// What the next transaction writes.
#[derive(Default)]
pub(crate) struct Changes {
    /// None for one that is to go.
    identities: BTreeMap<String, Option<Vec<u8>>>,
    models: BTreeMap<String, Option<Vec<u8>>>,
    activities: BTreeMap<String, Option<Vec<u8>>>,
    happenings: Vec<Happening>,
    /// Findings and history from before this are to go.
    pub cutoff: Option<Time>,
    findings: Vec<Finding>,
    surroundings: Vec<u8>,
    sources: Vec<u8>,
    outbox: Option<Vec<u8>>,
    repeats: Option<Vec<u8>>,
    positions: BTreeMap<String, Vec<u8>>,
    moved: bool,
}

impl Changes {
    pub fn collect(&mut self, state: &mut State) -> Result<(), StoreError> {
        for user in state.forgotten.drain(..) {
            self.models.insert(user.clone(), None);
            self.activities.insert(user.clone(), None);
            self.identities.insert(user, None);
        }
        for (user, fit) in state.fitted.drain(..).filter(|(_, fit)| !fit.is_abandoned()) {
            self.models.insert(user, Some(postcard::to_stdvec(fit.models())?));
        }
        for (user, identity) in state.engine.take_changed() {
            self.identities.insert(user.to_owned(), Some(postcard::to_stdvec(identity)?));
        }
        for (user, activity) in state.recorder.take_changed() {
            self.activities.insert(user.to_owned(), Some(postcard::to_stdvec(activity)?));
        }
        self.happenings.append(&mut state.happenings);
        self.findings.append(&mut state.unstored);
        if state.outbox.take_changed() {
            self.outbox = Some(serde_json::to_vec(&state.outbox)?);
        }
        if std::mem::take(&mut state.may_repeat) {
            self.repeats = Some(postcard::to_stdvec(&state.repeats)?);
        }
        let sources = serde_json::to_vec(&state.sources)?;
        self.moved |= sources != self.sources;
        if !self.is_empty() {
            self.sources = sources;
            self.surroundings = postcard::to_stdvec(state.engine.surroundings())?;
            self.positions =
                state.sources.iter().map(|(name, source)| (name.clone(), source.position.clone())).collect();
        }
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.cutoff.is_none()
            && self.happenings.is_empty()
            && self.identities.is_empty()
            && self.models.is_empty()
            && self.findings.is_empty()
            && self.outbox.is_none()
            && !self.moved
    }

    /// Starts afresh after a write. Returns the positions that it stored.
    pub fn saved(&mut self) -> BTreeMap<String, Vec<u8>> {
        let saved = std::mem::take(self);
        self.sources = saved.sources;
        saved.positions
    }
}

impl Store {
    pub fn open(folder: &Path) -> Result<Self, StoreError> {
        let store = Self { path: folder.join(FILE_NAME), database: Mutex::default() };
        let prepared = std::fs::create_dir_all(folder).map_err(StoreError::from);
        let prepared = prepared.and_then(|()| inspect(&store.path)).and_then(|()| store.with(prepare));
        prepared.map_err(|error| StoreError::Open(store.path.clone(), error.into()))?;
        Ok(store)
    }

    fn with<T>(&self, work: impl FnOnce(&Database) -> Result<T, StoreError>) -> Result<T, StoreError> {
        let mut slot = self.database.lock().unwrap_or_else(PoisonError::into_inner);
        let database = match slot.take() {
            Some(database) => database,
            None => Database::builder().set_cache_size(CACHE).create(&self.path)?,
        };
        work(&database).inspect(|_| *slot = Some(database))
    }

    /// Fills the state, which must already have the cluster's facts and specs.
    pub fn load(&self, state: &mut State) -> Result<(), StoreError> {
        let loaded = self.with(|database| {
            let transaction = database.begin_read()?;
            let meta = transaction.open_table(META)?;
            if let Some(installed) = meta.get("installed")? {
                state.installed = serde_json::from_slice(installed.value())?;
            }
            if let Some(sources) = meta.get("sources")? {
                state.sources = serde_json::from_slice(sources.value())?;
            }
            if let Some(outbox) = meta.get("outbox")? {
                state.outbox = serde_json::from_slice(outbox.value())?;
            }
            if let Some(repeats) = meta.get("repeats")? {
                state.repeats = postcard::from_bytes(repeats.value())?;
            }
            if let Some(surroundings) = meta.get("surroundings")? {
                state.engine.restore_surroundings(postcard::from_bytes(surroundings.value())?);
            }
            for entry in transaction.open_table(IDENTITIES)?.iter()? {
                let (user, identity) = entry?;
                state.engine.restore(user.value(), postcard::from_bytes(identity.value())?, nhiguard_runtime::now());
            }
            for entry in transaction.open_table(ACTIVITIES)?.iter()? {
                let (user, activity) = entry?;
                state.recorder.restore(user.value(), postcard::from_bytes(activity.value())?);
            }
            for entry in transaction.open_table(MODELS)?.iter()? {
                let (user, models) = entry?;
                state.engine.restore_models(user.value(), postcard::from_bytes(models.value())?);
            }
            Ok(())
        });
        loaded.map_err(|error| StoreError::Open(self.path.clone(), error.into()))?;
        state.catch_up();
        Ok(())
    }

    pub fn history(&self) -> Result<(Vec<Finding>, Vec<Happening>), StoreError> {
        fn all<T: serde::de::DeserializeOwned>(
            database: &Database,
            table: TableDefinition<(i64, &str), &[u8]>,
        ) -> Result<Vec<T>, StoreError> {
            database
                .begin_read()?
                .open_table(table)?
                .iter()?
                .map(|entry| Ok(serde_json::from_slice(entry?.1.value())?))
                .collect()
        }
        self.with(|database| Ok((all(database, FINDINGS)?, all(database, HISTORY)?)))
    }

    pub fn write(&self, changes: &Changes) -> Result<(), StoreError> {
        self.with(|database| {
            let transaction = database.begin_write()?;
            {
                let mut meta = transaction.open_table(META)?;
                meta.insert("sources", &changes.sources[..])?;
                meta.insert("surroundings", &changes.surroundings[..])?;
                if let Some(outbox) = &changes.outbox {
                    meta.insert("outbox", &outbox[..])?;
                }
                if let Some(repeats) = &changes.repeats {
                    meta.insert("repeats", &repeats[..])?;
                }
                for (table, entries) in
                    [(IDENTITIES, &changes.identities), (MODELS, &changes.models), (ACTIVITIES, &changes.activities)]
                {
                    let mut table = transaction.open_table(table)?;
                    for (user, value) in entries {
                        match value {
                            Some(bytes) => table.insert(user.as_str(), &bytes[..])?,
                            None => table.remove(user.as_str())?,
                        };
                    }
                }
                let mut findings = transaction.open_table(FINDINGS)?;
                for finding in &changes.findings {
                    findings.insert((finding.time.0, finding.id.as_str()), &serde_json::to_vec(finding)?[..])?;
                }
                let mut history = transaction.open_table(HISTORY)?;
                for happening in &changes.happenings {
                    history.insert((happening.time.0, happening.user.as_str()), &serde_json::to_vec(happening)?[..])?;
                }
                if let Some(cutoff) = changes.cutoff {
                    findings.retain_in(..(cutoff.0, ""), |_, _| false)?;
                    history.retain_in(..(cutoff.0, ""), |_, _| false)?;
                }
            }
            Ok(transaction.commit()?)
        })
    }
}

/// Refuses a newer or damaged file without writing to it. One left by a crash can be read only once it is repaired.
fn inspect(path: &Path) -> Result<(), StoreError> {
    if !path.metadata().is_ok_and(|file| file.len() > 0) {
        return Ok(());
    }
    let database = match redb::ReadOnlyDatabase::open(path) {
        Err(redb::DatabaseError::RepairAborted) => return Ok(()),
        opened => opened?,
    };
    match database.begin_read()?.open_table(META) {
        Err(redb::TableError::TableDoesNotExist(_)) => Ok(()),
        meta => has_our_version(&meta?).map(drop),
    }
}

/// False if it has none yet.
fn has_our_version(meta: &impl ReadableTable<&'static str, &'static [u8]>) -> Result<bool, StoreError> {
    match meta.get("version")?.map(|version| serde_json::from_slice(version.value())).transpose()? {
        Some(other) if other != FORMAT_VERSION => Err(StoreError::Newer(other)),
        version => Ok(version.is_some()),
    }
}

/// Checks the version of a store, or writes it to a new one.
fn prepare(database: &Database) -> Result<(), StoreError> {
    let transaction = database.begin_write()?;
    {
        let mut meta = transaction.open_table(META)?;
        if has_our_version(&meta)? {
            return Ok(());
        }
        meta.insert("version", FORMAT_VERSION.to_string().as_bytes())?;
        meta.insert("installed", &serde_json::to_vec::<Time>(&nhiguard_runtime::now())?[..])?;
        transaction.open_table(IDENTITIES)?;
        transaction.open_table(MODELS)?;
        transaction.open_table(ACTIVITIES)?;
        transaction.open_table(HISTORY)?;
        transaction.open_table(FINDINGS)?;
    }
    Ok(transaction.commit()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_newer_or_damaged_store_is_refused_and_left_as_it_is() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join(FILE_NAME);
        let upgrade = |database: &Database| {
            let transaction = database.begin_write()?;
            transaction.open_table(META)?.insert("version", &b"2"[..])?;
            Ok(transaction.commit()?)
        };
        Store::open(folder.path()).unwrap().with(upgrade).unwrap();
        let newer = std::fs::read(&path).unwrap();
        for (bytes, cause) in
            [(&newer[..], "format version 2"), (&newer[..newer.len() / 3], "damaged"), (&[7; 9000], "damaged")]
        {
            std::fs::write(&path, bytes).unwrap();
            let error = nhiguard_runtime::chain(&Store::open(folder.path()).err().unwrap());
            assert!(error.contains(cause), "{error}");
            assert!(std::fs::read(&path).unwrap() == bytes, "{error}");
        }
    }
}
