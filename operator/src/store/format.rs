//! The format's version, and the way from each older one.

use redb::{Database, WriteTransaction};

use super::{ACTIVITIES, FINDINGS, HISTORY, IDENTITIES, META, MODELS, StoreError};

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
    /// Identities, models, activities and surroundings are postcard, which has no field names. Any change to their
    /// types needs a migration here, and a new store in `operator/fixtures`.
    pub const CURRENT: Self = Self(&[]);

    pub fn version(self) -> u32 {
        self.0.len() as u32 + 1
    }

    /// Brings a store of version `found`, or a new one, to this format. It does all of that or nothing.
    pub fn adopt(self, database: &Database, found: Option<u32>) -> Result<(), StoreError> {
        if found == Some(self.version()) {
            return Ok(());
        }
        let transaction = database.begin_write()?;
        match found {
            Some(older) => self.0[older as usize - 1..].iter().try_for_each(|migrate| migrate(&transaction))?,
            None => {
                mark_installed(&transaction)?;
                [IDENTITIES, MODELS, ACTIVITIES]
                    .into_iter()
                    .try_for_each(|table| transaction.open_table(table).map(drop))?;
                [HISTORY, FINDINGS].into_iter().try_for_each(|table| transaction.open_table(table).map(drop))?;
            }
        }
        transaction.open_table(META)?.insert(VERSION, self.version().to_string().as_bytes())?;
        Ok(transaction.commit()?)
    }
}

/// Makes every earlier event history, which is scored but never acted on.
pub(super) fn mark_installed(transaction: &WriteTransaction) -> Result<(), StoreError> {
    transaction.open_table(META)?.insert(INSTALLED, &serde_json::to_vec(&nhiguard_runtime::now())?[..])?;
    Ok(())
}
