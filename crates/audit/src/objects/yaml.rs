//! Objects that were written as YAML, by kubectl or by hand.

use serde::{Deserialize, Deserializer};
use serde_json::Value;

/// Each document as JSON text. No tree is built, which would take ten times the file's size.
pub(crate) fn to_json(text: &str) -> Result<Vec<String>, serde_saphyr::Error> {
    struct Json(String);
    impl<'de> Deserialize<'de> for Json {
        fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
            let mut json = Vec::new();
            serde_transcode::transcode(deserializer, &mut serde_json::Serializer::new(&mut json))
                .map_err(serde::de::Error::custom)?;
            String::from_utf8(json).map(Self).map_err(serde::de::Error::custom)
        }
    }
    // A dump of a large cluster is far past the parser's default budget. Its limits on depth and aliases still apply.
    let budget = serde_saphyr::budget! {
        max_events: usize::MAX,
        max_nodes: usize::MAX,
        max_documents: usize::MAX,
        max_total_scalar_bytes: usize::MAX,
        max_aliases: usize::MAX,
        max_anchors: usize::MAX,
        max_merge_keys: usize::MAX,
        enforce_alias_anchor_ratio: false,
    };
    let documents: Vec<Json> =
        serde_saphyr::from_multiple_with_options(text, serde_saphyr::options! { budget: budget })?;
    Ok(documents.into_iter().map(|json| json.0).collect())
}

/// Reads what was left empty as the API server does: as an absent field, or as an empty string in a list or among
/// labels. A label that lacks its quotes is the text that it looks like.
pub(crate) fn fill_in(value: &mut Value) {
    match value {
        Value::Null => *value = "".into(),
        Value::Array(items) => items.iter_mut().for_each(fill_in),
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            for (key, field) in fields {
                match (key.as_str(), field) {
                    ("labels" | "annotations" | "matchLabels", Value::Object(texts)) => {
                        for text in texts.values_mut().filter(|text| !text.is_string()) {
                            *text = if text.is_null() { String::new() } else { text.to_string() }.into();
                        }
                    }
                    (_, field) => fill_in(field),
                }
            }
        }
        _ => {}
    }
}
