//! The unit that trust and enforcement apply to.

use std::fmt;

use super::event::Event;
use super::hash;

/// A credential as webhooks can tell it from others. All the tokens of one pod are one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Credential<'a> {
    /// The tokens bound to the pod with this UID.
    Pod(&'a str),
    /// The token or certificate with this credential id.
    Id(&'a str),
    /// The legacy token in the Secret with this name.
    Secret(&'a str),
    /// The log does not say, or the whole account is meant.
    Account,
}

impl<'a> Credential<'a> {
    pub fn of(event: &Event<'a>) -> Self {
        match (event.pod_uid, event.credential_id, event.legacy_secret) {
            ("", "", "") => Self::Account,
            ("", "", secret) => Self::Secret(secret),
            ("", id, _) => Self::Id(id),
            (uid, ..) => Self::Pod(uid),
        }
    }

    /// Reads what [`Display`](fmt::Display) writes.
    pub fn parse(text: &'a str) -> Self {
        match text.split_once(':') {
            _ if text == "account" => Self::Account,
            Some(("pod", uid)) => Self::Pod(uid),
            Some(("secret", name)) => Self::Secret(name),
            _ => Self::Id(text),
        }
    }

    /// The key of a block that was taken back from status. It stands beside the credential's own token, so that
    /// replaying the log after a crash still arrives at the same finding.
    pub fn held_key(self) -> u64 {
        !self.key()
    }

    pub fn key(self) -> u64 {
        match self {
            Self::Pod(uid) => hash::key(0, uid),
            Self::Id(id) => hash::key(1, id),
            Self::Secret(name) => hash::key(2, name),
            Self::Account => 0,
        }
    }
}

impl fmt::Display for Credential<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Pod(uid) => write!(f, "pod:{uid}"),
            Self::Id(id) => f.write_str(id),
            Self::Secret(name) => write!(f, "secret:{name}"),
            Self::Account => f.write_str("account"),
        }
    }
}
