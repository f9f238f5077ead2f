//! A profile as the operator and the sidecars read it.

use kube::Resource;
use kube::api::ObjectMeta;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};

use crate::{NHIProfile, NHIProfileSpec, Status};

/// Its two halves are read apart, so that a malformed one neither stalls a watch nor hides the other.
#[derive(Clone, Debug, Deserialize, Resource)]
#[resource(inherit = NHIProfile)]
pub struct LenientProfile {
    pub metadata: ObjectMeta,
    #[serde(default = "absent", deserialize_with = "or_why_not")]
    pub spec: Result<NHIProfileSpec, String>,
    #[serde(default = "absent", deserialize_with = "or_why_not")]
    pub status: Result<Option<Status>, String>,
}

fn absent<T: Default>() -> Result<T, String> {
    Ok(T::default())
}

fn or_why_not<'de, D: Deserializer<'de>, T: DeserializeOwned>(deserializer: D) -> Result<Result<T, String>, D::Error> {
    Ok(serde_json::from_value(Deserialize::deserialize(deserializer)?).map_err(|error| error.to_string()))
}
