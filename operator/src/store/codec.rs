//! State as bytes: MessagePack with the names of fields and variants, so that adding one needs no migration.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::StoreError;

pub(super) fn encode(value: &impl Serialize) -> Result<Vec<u8>, StoreError> {
    encode_in(value, &mut Vec::new())
}

/// At its exact size, since the identities together are most of the store.
pub(super) fn encode_in(value: &impl Serialize, scratch: &mut Vec<u8>) -> Result<Vec<u8>, StoreError> {
    scratch.clear();
    rmp_serde::encode::write_named(scratch, value)?;
    Ok(scratch.clone())
}

pub(super) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, StoreError> {
    Ok(rmp_serde::from_slice(bytes)?)
}
