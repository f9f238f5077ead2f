//! A profile as the operator and the sidecars read it.

use kube::Resource;
use kube::api::ObjectMeta;
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};

use crate::{NHIProfile, NHIProfileSpec, Status};

/// What is malformed in it, as after a rollback, neither stalls a watch nor hides the rest.
#[derive(Clone, Debug, Deserialize, Resource)]
#[resource(inherit = NHIProfile)]
pub struct LenientProfile {
    pub metadata: ObjectMeta,
    #[serde(default)]
    pub spec: LenientSpec,
    #[serde(default = "no_status", deserialize_with = "or_error")]
    pub status: Result<Option<Status>, String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(from = "Value")]
pub struct LenientSpec {
    pub readable: NHIProfileSpec,
    /// Why some field is left out.
    pub fault: Option<String>,
}

impl From<Value> for LenientSpec {
    fn from(spec: Value) -> Self {
        let Value::Object(mut fields) = spec else {
            return Self { fault: Some("it is not an object".to_owned()), ..Self::default() };
        };
        let mut fault = None;
        fields.retain(|name, value| {
            let alone = Map::from_iter([(name.clone(), value.clone())]);
            NHIProfileSpec::deserialize(alone).map_err(|error| fault = Some(format!("{name}: {error}"))).is_ok()
        });
        Self { readable: NHIProfileSpec::deserialize(fields).unwrap_or_default(), fault }
    }
}

fn no_status() -> Result<Option<Status>, String> {
    Ok(None)
}

fn or_error<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Result<Option<Status>, String>, D::Error> {
    Ok(serde_json::from_value(Value::deserialize(deserializer)?).map_err(|error| error.to_string()))
}
