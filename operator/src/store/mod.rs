//! The embedded store. It holds our own versioned bytes, so that no library's encoding is part of the format.

mod backup;
mod changes;
mod codec;
mod error;
mod format;
mod history;
mod inspect;
#[cfg(test)]
mod tests;
mod v1;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use nhiguard_audit::Repeats;
use nhiguard_engine::Time;
use nhiguard_runtime::report::Source;
use redb::{AccessGuard, Database, ReadTransaction, ReadableDatabase, ReadableTable, TableDefinition};
use serde::de::DeserializeOwned;

pub(crate) use self::backup::is_restore_waiting;
pub use self::backup::restore;
pub(crate) use self::changes::{Changes, Reached};
use self::codec::decode;
pub use self::error::StoreError;
use self::format::{Format, INSTALLED, RESTORED};
use crate::budget::Part;
use crate::notify::Outbox;
use crate::state::State;

const FILE_NAME: &str = "nhiguard.redb";

const META: TableDefinition<&str, &[u8]> = TableDefinition::new("meta");
const SURROUNDINGS: &str = "surroundings";
const REPEATS: &str = "repeats";
const IDENTITIES: TableDefinition<&str, &[u8]> = TableDefinition::new("identities");
const MODELS: TableDefinition<&str, &[u8]> = TableDefinition::new("models");
const ACTIVITIES: TableDefinition<&str, &[u8]> = TableDefinition::new("activities");
/// A store lacks it until a release that keeps incidents has written to it.
const INCIDENTS: TableDefinition<&str, &[u8]> = TableDefinition::new("incidents");
/// Responses and feedback as JSON, by time and account.
const HISTORY: TableDefinition<(i64, &str), &[u8]> = TableDefinition::new("history");
/// JSON, by time and id.
const FINDINGS: TableDefinition<(i64, &str), &[u8]> = TableDefinition::new("findings");

/// The engine holds all that it needs, so the store's own cache can be small.
const CACHE: usize = 4 << 20;

pub(crate) struct Store {
    path: PathBuf,
    /// None after a failed write, since redb must then be opened again.
    database: Mutex<Option<Database>>,
}

/// The small parts of the state.
struct Meta {
    restored: bool,
    installed: Time,
    sources: BTreeMap<String, Source>,
    outbox: Outbox,
    repeats: Repeats,
}

impl Meta {
    fn read(transaction: &ReadTransaction) -> Result<Self, StoreError> {
        fn json<T: DeserializeOwned + Default>(bytes: Option<AccessGuard<'_, &[u8]>>) -> serde_json::Result<T> {
            bytes.map_or_else(|| Ok(T::default()), |bytes| serde_json::from_slice(bytes.value()))
        }
        let meta = transaction.open_table(META)?;
        Ok(Self {
            restored: meta.get(RESTORED)?.is_some(),
            installed: json(meta.get(INSTALLED)?)?,
            sources: json(meta.get("sources")?)?,
            outbox: json(meta.get("outbox")?)?,
            repeats: meta.get(REPEATS)?.map(|bytes| decode(bytes.value())).transpose()?.unwrap_or_default(),
        })
    }
}

impl Store {
    /// Takes up a restore that is waiting, and migrates an older format. A store that is refused is not written to.
    pub fn open(folder: &Path) -> Result<Self, StoreError> {
        Self::open_as(folder, Format::CURRENT)
    }

    fn open_as(folder: &Path, format: Format) -> Result<Self, StoreError> {
        let store = Self { path: folder.join(FILE_NAME), database: Mutex::default() };
        let prepare = || {
            std::fs::create_dir_all(folder)?;
            backup::take_up_restore(folder)?;
            match inspect::version(&store.path, format)? {
                Some(current) if current == format.version() => store.with(|_| Ok(())),
                Some(older) => {
                    backup::keep_copy(folder, older)?;
                    store.with(|database| format.migrate(database, older))
                }
                None if store.path.exists() => Err(StoreError::Damaged("it is empty".to_owned())),
                // Aside, since one that a crash left half made would be refused as damaged.
                None => {
                    let new = tempfile::NamedTempFile::new_in(folder)?;
                    format.create(&Database::create(new.path())?)?;
                    Ok(backup::put(new, folder, FILE_NAME)?)
                }
            }
        };
        prepare().map_err(|error| StoreError::Open(store.path.clone(), error.into()))?;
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
            let restored;
            Meta {
                restored,
                installed: state.installed,
                sources: state.sources,
                outbox: state.outbox,
                repeats: state.repeats,
            } = Meta::read(&transaction)?;
            if let Some(surroundings) = transaction.open_table(META)?.get(SURROUNDINGS)? {
                state.engine.restore_surroundings(decode(surroundings.value())?);
            }
            for entry in transaction.open_table(IDENTITIES)?.iter()? {
                let (user, identity) = entry?;
                state.budget.note(user.value(), Part::Identity, identity.value().len());
                state.engine.restore(user.value(), decode(identity.value())?, nhiguard_runtime::now());
            }
            for entry in transaction.open_table(ACTIVITIES)?.iter()? {
                let (user, activity) = entry?;
                state.budget.note(user.value(), Part::Activity, activity.value().len());
                state.recorder.restore(user.value(), decode(activity.value())?);
            }
            for entry in transaction.open_table(MODELS)?.iter()? {
                let (user, models) = entry?;
                // Those of another version are fitted again.
                decode(models.value()).into_iter().for_each(|models| state.engine.restore_models(user.value(), models));
            }
            history::load_incidents(&transaction, state)?;
            Ok(restored)
        });
        state.catch_up(loaded.map_err(|error| StoreError::Open(self.path.clone(), error.into()))?);
        Ok(())
    }

    pub fn write(&self, changes: &Changes) -> Result<(), StoreError> {
        self.with(|database| {
            let transaction = database.begin_write()?;
            changes.write(&transaction)?;
            Ok(transaction.commit()?)
        })
    }
}
