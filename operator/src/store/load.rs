//! Fills the state from the store.

use std::sync::PoisonError;

use nhiguard_runtime::now;
use redb::{ReadableDatabase, ReadableTable};

use super::error::StoreError;
use super::file::Store;
use super::history;
use super::records::{self, Meta, Record};
use super::tables::MODELS;
use crate::codec::decode;
use crate::state::{Part, State};

impl Store {
    /// The state must already have the cluster's facts and specs.
    pub fn load(&self, state: &mut State) -> Result<(), StoreError> {
        let inspected = std::mem::take(&mut *self.inspected.lock().unwrap_or_else(PoisonError::into_inner));
        let loaded = self.with(|database| {
            let (transaction, mut restored) = (database.begin_read()?, false);
            let take = |record| restored |= state.take(record);
            if inspected.is_empty() {
                records::read(&transaction, take)?;
            } else {
                inspected.into_iter().for_each(take);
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
}

impl State {
    /// Returns whether the record says that the store was restored from a copy.
    fn take(&mut self, record: Record) -> bool {
        match record {
            Record::Meta(meta) => {
                let Meta { restored, installed, sources, outbox, repeats, surroundings } = *meta;
                (self.installed, self.sources, self.outbox, self.repeats) = (installed, sources, outbox, repeats);
                self.engine.restore_surroundings(surroundings);
                return restored;
            }
            Record::Identity(user, identity, size) => {
                self.budget.note(&user, Part::Identity, size);
                self.engine.restore(&user, *identity, now());
            }
            Record::Activity(user, activity, size) => {
                self.budget.note(&user, Part::Activity, size);
                self.recorder.restore(&user, *activity);
            }
        }
        false
    }
}
