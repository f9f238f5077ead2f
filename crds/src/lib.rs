//! The NHIProfile resource. These types are its source; `nhiprofiles.yaml` is generated from them.

// Clippy takes the repeated keys of `printcolumn` for a mistake.
#![allow(clippy::duplicated_attributes)]

mod lenient;
mod status;

use kube::{CustomResource, CustomResourceExt};
use nhiguard_engine::spec::{Declared, MAX_OVERRIDES, Override};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use lenient::{LenientProfile, LenientSpec};
pub use status::*;

/// What is declared about a service account. Every field is optional.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "nhiguard.io",
    version = "v1alpha1",
    kind = "NHIProfile",
    plural = "nhiprofiles",
    shortname = "nhi",
    namespaced,
    status = "Status",
    doc = "How far the service account of the same name is trusted, and what happens when it is not.",
    selectable = ".status.decision",
    selectable = ".status.phase",
    printcolumn(name = "Lifecycle", type_ = "string", json_path = ".status.settings.lifecycle"),
    printcolumn(name = "Trust", type_ = "number", json_path = ".status.trust"),
    printcolumn(name = "Decision", type_ = "string", json_path = ".status.decision"),
    printcolumn(name = "Phase", type_ = "string", json_path = ".status.phase"),
    printcolumn(name = "Reason", type_ = "string", json_path = ".status.reason"),
    printcolumn(name = "Response", type_ = "string", json_path = ".status.settings.response", priority = 1),
    printcolumn(name = "Guarded", type_ = "boolean", json_path = ".status.permits.guarded", priority = 1),
    printcolumn(name = "Action", type_ = "string", json_path = ".status.suspects[0].action", priority = 1),
    printcolumn(name = "Outcome", type_ = "string", json_path = ".status.suspects[0].outcome.result", priority = 1),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase")]
pub struct NHIProfileSpec {
    #[serde(flatten)]
    pub declared: Declared,
    /// Decisions by people, as `nhiguard block`, `unblock` and `mark` write them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = MAX_OVERRIDES))]
    pub overrides: Vec<Override>,
}

/// The CustomResourceDefinition, as YAML.
pub fn definition() -> Result<String, serde_saphyr::ser::Error> {
    let mut definition = NHIProfile::crd();
    for schema in
        definition.spec.versions.iter_mut().filter_map(|version| version.schema.as_mut()?.open_api_v3_schema.as_mut())
    {
        // A profile with nothing to declare may leave its spec out.
        schema.required = None;
        if let Some(spec) = schema.properties.as_mut().and_then(|properties| properties.get_mut("spec")) {
            spec.default = Some(serde_json::json!({}))
                .map(k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::JSON);
        }
    }
    serde_saphyr::to_string(&definition)
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_yaml_is_what_the_types_generate() {
        assert!(
            super::definition().unwrap() == include_str!("../nhiprofiles.yaml"),
            "it has drifted: run `make generate`"
        );
    }
}
