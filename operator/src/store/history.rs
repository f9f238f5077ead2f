//! Reads findings, responses, people's acts and incidents.

use nhiguard_engine::{Finding, Time};
use nhiguard_investigate::Happening;
use redb::{ReadTransaction, ReadableDatabase, ReadableTable, TableDefinition, TableError};
use serde::de::DeserializeOwned;

use super::error::StoreError;
use super::file::Store;
use super::tables::{FINDINGS, HISTORY, INCIDENTS};
use crate::codec::decode;
use crate::state::State;

/// Only the entries whose name is wanted are decoded.
fn read<T: DeserializeOwned>(
    transaction: &ReadTransaction,
    table: TableDefinition<(i64, &str), &[u8]>,
    is_wanted: impl Fn(&str) -> bool,
) -> Result<Vec<T>, StoreError> {
    let mut all = Vec::new();
    for entry in transaction.open_table(table)?.iter()? {
        let (key, value) = entry?;
        if is_wanted(key.value().1) {
            all.push(serde_json::from_slice(value.value())?);
        }
    }
    Ok(all)
}

impl Store {
    pub fn history(&self) -> Result<(Vec<Finding>, Vec<Happening>), StoreError> {
        self.with(|database| {
            let transaction = database.begin_read()?;
            Ok((read(&transaction, FINDINGS, |_| true)?, read(&transaction, HISTORY, |_| true)?))
        })
    }

    /// The findings with these times and ids, and what happened to these users.
    pub fn history_of<'a>(
        &self,
        findings: impl Iterator<Item = &'a (Time, String)>,
        is_wanted: impl Fn(&str) -> bool,
    ) -> Result<(Vec<Finding>, Vec<Happening>), StoreError> {
        self.with(|database| {
            let transaction = database.begin_read()?;
            let (table, mut found) = (transaction.open_table(FINDINGS)?, Vec::new());
            for (time, id) in findings {
                found.extend(
                    table.get((time.0, id.as_str()))?.map(|it| serde_json::from_slice(it.value())).transpose()?,
                );
            }
            Ok((found, read(&transaction, HISTORY, is_wanted)?))
        })
    }
}

/// A store from before incidents gets them from its findings. What was resolved then does not page anyone again.
pub(super) fn load_incidents(transaction: &ReadTransaction, state: &mut State) -> Result<(), StoreError> {
    match transaction.open_table(INCIDENTS) {
        Err(TableError::TableDoesNotExist(_)) => {
            read(transaction, FINDINGS, |_| true)?.iter().for_each(|finding| state.recorder.file(finding));
            let State { recorder, outbox, .. } = state;
            recorder.incidents.close_if(
                |incident| incident.findings.iter().all(|(_, id)| !outbox.open.contains_key(id)),
                "it was resolved before incidents were kept",
            );
        }
        table => {
            for entry in table?.iter()? {
                state.recorder.incidents.restore(decode(entry?.1.value())?);
            }
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use nhiguard_audit::Pseudonyms;

    use super::super::{Changes, restore};
    use super::*;
    use crate::state::Shared;

    #[test]
    fn a_store_from_before_incidents_gets_them_once() -> Result<(), Box<dyn std::error::Error>> {
        let folder = tempfile::tempdir()?;
        restore(zstd::Decoder::new(&include_bytes!("../../fixtures/v1.backup")[..])?, folder.path())?;
        let store = Store::open(folder.path())?;
        let start = || {
            let shared = Shared::new(Default::default(), Pseudonyms::default(), std::sync::mpsc::channel().0);
            store.load(&mut shared.lock())?;
            Changes::default().save(&store, &shared)?;
            let mut incidents: Vec<_> = shared.lock().recorder.incidents.iter().cloned().collect();
            incidents.sort_by(|a, b| a.id.cmp(&b.id));
            Ok::<_, StoreError>(incidents)
        };
        let (incidents, findings) = (start()?, store.history()?.0);
        assert!(!findings.is_empty());
        assert!(findings.iter().all(|finding| incidents.iter().any(|it| it.has_finding(&finding.id))));
        assert_eq!(start()?, incidents);
        Ok(())
    }
}
