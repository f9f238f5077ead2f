//! Copies of the store, and the way back from one. A copy is the store's file, compressed with zstd.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::Path;

use tempfile::NamedTempFile;

use super::error::StoreError;
use super::format::{self, Format, RESTORED};
use super::inspect;
use super::tables::{CACHE, FILE_NAME, META};

/// A checked copy that the operator has yet to take up.
const WAITING: &str = "nhiguard.restore.redb";
/// The stores that the latest restores replaced, newest first.
const REPLACED: [&str; 3] = ["nhiguard.replaced.1.redb", "nhiguard.replaced.2.redb", "nhiguard.replaced.3.redb"];

pub(super) fn compress(store: &Path, out: impl Write) -> io::Result<()> {
    let mut encoder = zstd::Encoder::new(out, 1)?;
    encoder.include_checksum(true)?;
    io::copy(&mut File::open(store)?, &mut encoder)?;
    encoder.finish()?.flush()
}

/// Keeps what the release of this format version would need after a rollback.
pub(super) fn keep_copy(folder: &Path, version: u32) -> io::Result<()> {
    let (mut copy, name) = (NamedTempFile::new_in(folder)?, format!("nhiguard.v{version}.backup"));
    compress(&folder.join(FILE_NAME), &mut copy)?;
    tracing::info!("migrating the store from format version {version}, which is kept as {name}");
    put(copy, folder, &name)
}

/// Checks a copy, and leaves it in the store's folder for the operator to take up.
pub fn restore(mut copy: impl Read, folder: &Path) -> Result<(), StoreError> {
    let mut staged = NamedTempFile::new_in(folder)?;
    io::copy(&mut copy, &mut staged).map_err(|error| match error.raw_os_error() {
        Some(_) => StoreError::Io(error),
        None => StoreError::NotABackup(error.to_string()),
    })?;
    match inspect::version(staged.path(), Format::CURRENT, drop) {
        Ok(Some(_)) => {}
        Ok(None) => return Err(StoreError::NotABackup("it holds no store".to_owned())),
        Err(StoreError::Damaged(why)) => return Err(StoreError::NotABackup(why)),
        Err(error) => return Err(error),
    }
    let mut database = redb::Database::builder().set_cache_size(CACHE).open(staged.path())?;
    let transaction = database.begin_write()?;
    format::mark_installed(&transaction)?;
    transaction.open_table(META)?.insert(RESTORED, &[][..])?;
    transaction.commit()?;
    database.compact(redb::CompactionMode::Balanced)?;
    drop(database);
    Ok(put(staged, folder, WAITING)?)
}

pub(crate) fn is_restore_waiting(folder: &Path) -> bool {
    folder.join(WAITING).exists()
}

/// A crash between the steps leaves the copy waiting.
pub(super) fn take_up_restore(folder: &Path) -> io::Result<()> {
    if !is_restore_waiting(folder) {
        return Ok(());
    }
    if folder.join(FILE_NAME).exists() {
        let [first, second, third] = REPLACED;
        for (from, to) in [(second, third), (first, second), (FILE_NAME, first)] {
            if folder.join(from).exists() {
                fs::rename(folder.join(from), folder.join(to))?;
            }
        }
        tracing::info!("restoring a copy. The store that it replaces is kept as {first}");
    }
    fs::rename(folder.join(WAITING), folder.join(FILE_NAME))?;
    File::open(folder)?.sync_all()
}

/// Gives a finished file its name.
pub(super) fn put(file: NamedTempFile, folder: &Path, name: &str) -> io::Result<()> {
    file.as_file().sync_all()?;
    file.persist(folder.join(name))?;
    File::open(folder)?.sync_all()
}
