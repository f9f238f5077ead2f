//! The store's file: opened, checked and brought to today's format.

use std::io::{self, Seek, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use redb::Database;

use super::error::StoreError;
use super::format::Format;
use super::records::Record;
use super::tables::{CACHE, FILE_NAME};
use super::{backup, inspect};

pub(crate) struct Store {
    pub(super) path: PathBuf,
    /// None after a failed write, since redb must then be opened again.
    database: Mutex<Option<Database>>,
    /// What the check of the file decoded, so that loading need not do that again.
    pub(super) inspected: Mutex<Vec<Record>>,
}

impl Store {
    /// Takes up a restore that is waiting, and migrates an older format. A store that is refused is not written to.
    pub fn open(folder: &Path) -> Result<Self, StoreError> {
        Self::open_as(folder, Format::CURRENT)
    }

    pub(super) fn open_as(folder: &Path, format: Format) -> Result<Self, StoreError> {
        let store = Self { path: folder.join(FILE_NAME), database: Mutex::default(), inspected: Mutex::default() };
        let prepare = || {
            std::fs::create_dir_all(folder)?;
            backup::take_up_restore(folder)?;
            let mut inspected = store.inspected.lock().unwrap_or_else(PoisonError::into_inner);
            match inspect::version(&store.path, format, |record| inspected.push(record))? {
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

    pub(super) fn with<T>(&self, work: impl FnOnce(&Database) -> Result<T, StoreError>) -> Result<T, StoreError> {
        let mut slot = self.database.lock().unwrap_or_else(PoisonError::into_inner);
        let database = match slot.take() {
            Some(database) => database,
            None => Database::builder().set_cache_size(CACHE).create(&self.path)?,
        };
        work(&database).inspect(|_| *slot = Some(database))
    }

    /// Writes a copy as of the last checkpoint. It is made on the volume first, so that no checkpoint waits for `out`.
    pub fn back_up(&self, mut out: impl Write) -> Result<(), StoreError> {
        let mut copy = tempfile::tempfile_in(self.path.with_file_name(""))?;
        self.with(|_| Ok(backup::compress(&self.path, &mut copy)))??;
        copy.rewind()?;
        io::copy(&mut copy, &mut out)?;
        Ok(out.flush()?)
    }
}
