//! Decodes the state that a store holds.

use std::collections::BTreeMap;

use nhiguard_audit::Repeats;
use nhiguard_engine::Time;
use nhiguard_engine::state::identity::Identity;
use nhiguard_engine::state::surroundings::Surroundings;
use nhiguard_investigate::activity::Activity;
use nhiguard_runtime::report::Source;
use redb::{AccessGuard, ReadTransaction, ReadableTable, TableDefinition};
use serde::de::DeserializeOwned;

use super::error::StoreError;
use super::format::{INSTALLED, RESTORED};
use super::tables::{ACTIVITIES, IDENTITIES, META, REPEATS, SURROUNDINGS};
use crate::codec::decode;
use crate::state::outbox::Outbox;

/// An account's parts come with its username and their stored size.
pub(super) enum Record {
    Meta(Box<Meta>),
    Identity(String, Box<Identity>, usize),
    Activity(String, Box<Activity>, usize),
}

/// What belongs to no one account.
pub(super) struct Meta {
    pub restored: bool,
    pub installed: Time,
    pub sources: BTreeMap<String, Source>,
    pub outbox: Outbox,
    pub repeats: Repeats,
    pub surroundings: Surroundings,
}

/// Gives each record to `take`, [`Meta`] first.
pub(super) fn read(transaction: &ReadTransaction, mut take: impl FnMut(Record)) -> Result<(), StoreError> {
    let meta = transaction.open_table(META)?;
    take(Record::Meta(Box::new(Meta {
        restored: meta.get(RESTORED)?.is_some(),
        installed: json(meta.get(INSTALLED)?)?,
        sources: json(meta.get("sources")?)?,
        outbox: json(meta.get("outbox")?)?,
        repeats: meta.get(REPEATS)?.map(|it| named(REPEATS, it.value())).transpose()?.unwrap_or_default(),
        surroundings: meta
            .get(SURROUNDINGS)?
            .map(|it| named(SURROUNDINGS, it.value()))
            .transpose()?
            .unwrap_or_default(),
    })));
    each(transaction, IDENTITIES, |user, identity, size| take(Record::Identity(user, identity, size)))?;
    each(transaction, ACTIVITIES, |user, activity, size| take(Record::Activity(user, activity, size)))
}

fn each<T: DeserializeOwned>(
    transaction: &ReadTransaction,
    table: TableDefinition<&str, &[u8]>,
    mut take: impl FnMut(String, T, usize),
) -> Result<(), StoreError> {
    for entry in transaction.open_table(table)?.iter()? {
        let (user, bytes) = entry?;
        take(user.value().to_owned(), named(user.value(), bytes.value())?, bytes.value().len());
    }
    Ok(())
}

fn named<T: DeserializeOwned>(name: &str, bytes: &[u8]) -> Result<T, StoreError> {
    decode(bytes).map_err(|error| StoreError::Damaged(format!("{name} cannot be read: {error}")))
}

fn json<T: DeserializeOwned + Default>(bytes: Option<AccessGuard<'_, &[u8]>>) -> serde_json::Result<T> {
    bytes.map_or_else(|| Ok(T::default()), |bytes| serde_json::from_slice(bytes.value()))
}
