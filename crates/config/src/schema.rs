//! The file's JSON Schema, for the chart and for editors.

use nhiguard_engine::Policy;
use schemars::Schema;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use serde_json::{Map, Value, json};

use crate::Config;

impl Config {
    /// It has the shape of the file. Only [`from_yaml`](Self::from_yaml) checks what the values mean.
    pub fn schema() -> Value {
        let mut schema = json!({"type": "object", "additionalProperties": false, "properties": properties()});
        allow_empty_keys(&mut schema);
        schema
    }
}

pub(crate) fn properties() -> Map<String, Value> {
    let settings = SchemaSettings::draft07().with(|it| it.inline_subschemas = true);
    let generator = || settings.clone().with_transform(RecursiveTransform(as_read)).into_generator();
    let parts = [generator().into_root_schema_for::<Config>(), generator().into_root_schema_for::<Policy>()];
    parts.into_iter().filter_map(|schema| schema.get("properties")?.as_object().cloned()).flatten().collect()
}

/// Some of these types are described for the CRD, which may not refuse unknown keys. The file's reader does.
fn as_read(schema: &mut Schema) {
    for key in ["x-kubernetes-validations", "default", "format"] {
        schema.remove(key);
    }
    if schema.get("properties").is_some() {
        schema.insert("additionalProperties".to_owned(), false.into());
    }
}

/// A key whose entries are all commented out is null. Within a list's entry that is refused, since it could widen it.
fn allow_empty_keys(schema: &mut Value) {
    if let Some(kind) = schema.get_mut("type").filter(|kind| **kind == "array" || **kind == "object") {
        *kind = json!([kind, "null"]);
    }
    let properties = schema.get_mut("properties").and_then(Value::as_object_mut);
    properties.into_iter().flat_map(Map::values_mut).for_each(allow_empty_keys);
}
