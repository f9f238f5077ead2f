//! The embedded store. It holds our own versioned bytes, so that no library's encoding is part of the format.

mod backup;
mod catch_up;
mod changes;
mod error;
mod file;
mod format;
mod history;
mod inspect;
mod load;
mod records;
mod tables;
#[cfg(test)]
mod tests;
mod v1;

pub(crate) use self::backup::is_restore_waiting;
pub use self::backup::restore;
pub(crate) use self::changes::Changes;
pub use self::error::StoreError;
pub(crate) use self::file::Store;
