//! The format's version, and the way from each older one.

use redb::{Database, WriteTransaction};

use super::error::StoreError;
use super::tables::{ACTIVITIES, FINDINGS, HISTORY, IDENTITIES, META, MODELS};

// These keys of `META` mean the same in every version, so that any release can inspect and restore any store.
pub(super) const VERSION: &str = "version";
pub(super) const INSTALLED: &str = "installed";
/// Present from a restore until the first checkpoint after it.
pub(super) const RESTORED: &str = "restored";

type Migration = fn(&WriteTransaction) -> Result<(), StoreError>;

/// The first migration leads from version 1 to version 2, and so on.
#[derive(Clone, Copy)]
pub(super) struct Format(pub &'static [Migration]);

impl Format {
    /// State is stored by the names of its fields. Only renaming or reinterpreting one needs a migration here, and a
    /// new store in `operator/fixtures`.
    pub const CURRENT: Self = Self(&[super::v1::migrate]);

    pub fn version(self) -> u32 {
        self.0.len() as u32 + 1
    }

    pub fn create(self, database: &Database) -> Result<(), StoreError> {
        let transaction = database.begin_write()?;
        mark_installed(&transaction)?;
        [IDENTITIES, MODELS, ACTIVITIES].into_iter().try_for_each(|table| transaction.open_table(table).map(drop))?;
        [HISTORY, FINDINGS].into_iter().try_for_each(|table| transaction.open_table(table).map(drop))?;
        self.commit(transaction)
    }

    /// Brings a store of an older version to this one. It does all of that or nothing.
    pub fn migrate(self, database: &Database, older: u32) -> Result<(), StoreError> {
        let transaction = database.begin_write()?;
        self.0[older as usize - 1..].iter().try_for_each(|migrate| migrate(&transaction))?;
        self.commit(transaction)
    }

    fn commit(self, transaction: WriteTransaction) -> Result<(), StoreError> {
        transaction.open_table(META)?.insert(VERSION, self.version().to_string().as_bytes())?;
        Ok(transaction.commit()?)
    }
}

/// Makes every earlier event history, which is scored but never acted on.
pub(super) fn mark_installed(transaction: &WriteTransaction) -> Result<(), StoreError> {
    transaction.open_table(META)?.insert(INSTALLED, &serde_json::to_vec(&nhiguard_runtime::now())?[..])?;
    Ok(())
}
