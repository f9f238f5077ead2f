//! Checks every page and all the state in a store without writing to it.

use std::fs::File;
use std::io;
use std::num::NonZeroU32;
use std::os::unix::fs::FileExt;
use std::panic::AssertUnwindSafe;
use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};

use redb::{BackendError, Database, ReadableDatabase, ReadableTable, StorageBackend};

use super::error::StoreError;
use super::format::{Format, VERSION};
use super::records::{self, Record};
use super::tables::{CACHE, META};

/// None for a store with nothing in it yet. It is an error if it is damaged, or newer than `format`.
/// `take` is given the records of one in today's format.
pub(super) fn version(path: &Path, format: Format, take: impl FnMut(Record)) -> Result<Option<u32>, StoreError> {
    let file = match File::open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        opened => opened?,
    };
    let length = file.metadata()?.len();
    let draft = Draft { file, changes: Mutex::new(Unsaved { length, from_file: length, writes: Vec::new() }) };
    // redb follows some pointers before it has checked them.
    let read = std::panic::catch_unwind(AssertUnwindSafe(|| read_version(draft, take)));
    match read.unwrap_or_else(|_| Err(StoreError::Damaged("its pages do not fit together".to_owned())))? {
        Some(found) if found > format.version() => Err(StoreError::Newer { found, known: format.version() }),
        version => Ok(version),
    }
}

fn read_version(draft: Draft, take: impl FnMut(Record)) -> Result<Option<u32>, StoreError> {
    let mut database = Database::builder().set_cache_size(CACHE).create_with_backend(draft)?;
    if !database.check_integrity()? {
        return Err(StoreError::Damaged("a checksum is wrong".to_owned()));
    }
    let meta = match database.begin_read()?.open_table(META) {
        Err(redb::TableError::TableDoesNotExist(_)) => return Ok(None),
        meta => meta?,
    };
    let version = meta.get(VERSION)?.map(|version| serde_json::from_slice(version.value())).transpose()?;
    let version = version.map(NonZeroU32::get);
    if version == Some(Format::CURRENT.version()) {
        records::read(&database.begin_read()?, take)?;
    }
    Ok(version)
}

/// A file whose changes stay in memory. redb writes as it opens, checks, or recovers from a crash.
#[derive(Debug)]
struct Draft {
    file: File,
    changes: Mutex<Unsaved>,
}

#[derive(Debug)]
struct Unsaved {
    length: u64,
    /// How much of the file has never been cut off.
    from_file: u64,
    /// Oldest first. There are only a few.
    writes: Vec<(u64, Vec<u8>)>,
}

impl Draft {
    fn changes(&self) -> MutexGuard<'_, Unsaved> {
        self.changes.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl StorageBackend for Draft {
    fn len(&self) -> Result<u64, BackendError> {
        Ok(self.changes().length)
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result<(), BackendError> {
        let (changes, end) = (self.changes(), offset + out.len() as u64);
        if end > changes.length {
            return Err(io::Error::from(io::ErrorKind::UnexpectedEof).into());
        }
        let (stored, added) = out.split_at_mut(changes.from_file.min(end).saturating_sub(offset) as usize);
        self.file.read_exact_at(stored, offset)?;
        added.fill(0);
        for (at, bytes) in &changes.writes {
            let (from, to) = (offset.max(*at), end.min(at + bytes.len() as u64));
            if from < to {
                let within = |start: u64| (from - start) as usize..(to - start) as usize;
                out[within(offset)].copy_from_slice(&bytes[within(*at)]);
            }
        }
        Ok(())
    }

    fn set_len(&self, length: u64) -> Result<(), BackendError> {
        let mut changes = self.changes();
        (changes.length, changes.from_file) = (length, changes.from_file.min(length));
        changes.writes.iter_mut().for_each(|(at, bytes)| bytes.truncate(length.saturating_sub(*at) as usize));
        Ok(())
    }

    fn sync_data(&self) -> Result<(), BackendError> {
        Ok(())
    }

    fn write(&self, offset: u64, data: &[u8]) -> Result<(), BackendError> {
        self.changes().writes.push((offset, data.to_vec()));
        Ok(())
    }
}
