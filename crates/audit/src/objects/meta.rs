//! What an object's metadata says.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use nhiguard_engine::{Time, names};

pub const TOKEN_SECRET: &str = "kubernetes.io/service-account-token";
/// The annotation that says whose token such a Secret holds.
pub const TOKEN_ACCOUNT: &str = "kubernetes.io/service-account.name";

/// The username of the account that an object is named after.
pub fn user_of(metadata: &ObjectMeta) -> String {
    names::username(metadata.namespace.as_deref().unwrap_or("default"), metadata.name.as_deref().unwrap_or_default())
}

/// The name of the account whose legacy token a Secret holds.
pub fn account_of_token(secret: &ObjectMeta) -> Option<&String> {
    secret.annotations.as_ref()?.get(TOKEN_ACCOUNT)
}

pub fn created(metadata: &ObjectMeta) -> Option<Time> {
    metadata.creation_timestamp.as_ref().map(|time| time.0.into())
}
