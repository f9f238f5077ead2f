//! State as bytes: MessagePack with the names of fields and variants, so that adding one needs no migration.

pub(crate) use rmp_serde::{from_slice as decode, to_vec_named as encode};
