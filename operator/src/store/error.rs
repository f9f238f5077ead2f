//! Why the store cannot be used, in words that say what to do.

use std::io::ErrorKind::{InvalidData, UnexpectedEof};
use std::path::PathBuf;

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("cannot use the store {}", .0.display())]
    Open(PathBuf, #[source] Box<StoreError>),
    #[error(
        "it has format version {found}, and this release reads up to {known}. Run the release that wrote it, or \
         `nhiguard restore` the copy that was kept before the upgrade"
    )]
    Newer { found: u32, known: u32 },
    #[error(
        "it is damaged: {0}. `nhiguard restore` a backup, or learn afresh on a new volume; blocks are kept in status"
    )]
    Damaged(String),
    #[error("it is not a whole backup of nhiguard's: {0}")]
    NotABackup(String),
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
                    redb::Error::Io(error) if matches!(error.kind(), InvalidData | UnexpectedEof) => Self::Damaged(error.to_string()),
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
    database: redb::DatabaseError, redb::TransactionError, redb::TableError, redb::StorageError, redb::CommitError, redb::CompactionError;
    encoding: postcard::Error, rmp_serde::decode::Error, rmp_serde::encode::Error, serde_json::Error
);
