//! The way from format version 1, which was the engine's structs of the time in postcard. Nothing else reads it.

mod convert;
mod types;

use nhiguard_engine::rules::Rules;
use redb::{ReadableTable, WriteTransaction};

use super::error::StoreError;
use super::tables::{ACTIVITIES, IDENTITIES, META, MODELS, REPEATS, SURROUNDINGS};
use crate::codec::encode;

/// Findings, history, positions and notices were JSON already, and stay as they are.
pub(super) fn migrate(transaction: &WriteTransaction) -> Result<(), StoreError> {
    let (mut identities, mut activities) = (transaction.open_table(IDENTITIES)?, transaction.open_table(ACTIVITIES)?);
    let (rules, mut began) = (Rules::new(&[], &[]), None);
    let users = |table: &redb::Table<'_, &str, &[u8]>| -> Result<Vec<String>, StoreError> {
        table.iter()?.map(|entry| Ok(entry?.0.value().to_owned())).collect()
    };
    for user in users(&identities)? {
        let activity = activities.get(user.as_str())?.map(|bytes| postcard::from_bytes(bytes.value())).transpose()?;
        let Some(old) = identities.get(user.as_str())?.map(|bytes| postcard::from_bytes(bytes.value())).transpose()?
        else {
            continue;
        };
        let identity = convert::identity(&user, old, activity.as_ref(), &rules)?;
        began = began.into_iter().chain(identity.record.since).min();
        identities.insert(user.as_str(), &encode(&identity)?[..])?;
    }
    for user in users(&activities)? {
        let old = activities
            .get(user.as_str())?
            .map(|bytes| postcard::from_bytes::<types::Activity>(bytes.value()))
            .transpose()?;
        activities.insert(user.as_str(), &encode(&old)?[..])?;
    }
    // Its models were of single calls, and today's are of windows.
    transaction.open_table(MODELS)?.retain(|_, _| false)?;

    let mut meta = transaction.open_table(META)?;
    let surroundings = meta.get(SURROUNDINGS)?.map(|bytes| postcard::from_bytes(bytes.value())).transpose()?;
    if let Some(old) = surroundings {
        meta.insert(SURROUNDINGS, &encode(&convert::surroundings(old, began)?)?[..])?;
    }
    let repeats = meta.get(REPEATS)?.map(|bytes| postcard::from_bytes::<types::Repeats>(bytes.value())).transpose()?;
    if let Some(old) = repeats {
        meta.insert(REPEATS, &encode(&old)?[..])?;
    }
    Ok(())
}
