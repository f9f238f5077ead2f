//! One request, as the engine sees it, whatever log it came from.

use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use super::time::Time;

/// A request to an API server. A field that the log does not have is empty.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Event<'a> {
    /// When the server received the request.
    pub time: Time,
    /// The same for two copies of one record, and different otherwise. Zero if unknown.
    pub fingerprint: u64,
    /// The true peer: the last of `sourceIPs`, since the client writes the others.
    pub address: Option<IpAddr>,
    /// The HTTP status.
    pub code: u16,
    pub signals: Signals,
    pub user: &'a str,
    pub user_uid: &'a str,
    pub agent: &'a str,
    pub verb: &'a str,
    pub group: &'a str,
    /// Empty for a request to a path, such as `/version`.
    pub resource: &'a str,
    pub subresource: &'a str,
    pub namespace: &'a str,
    pub name: &'a str,
    pub uri: &'a str,
    /// `JTI=...` for a token, `X509SHA256=...` for a certificate.
    pub credential_id: &'a str,
    pub pod_name: &'a str,
    pub pod_uid: &'a str,
    pub node: &'a str,
    /// The Secret that holds the token, for a legacy token.
    pub legacy_secret: &'a str,
    /// The id of the token that this request minted.
    pub issued_id: &'a str,
    pub impersonated: &'a str,
    /// The images that the request's body names, separated by spaces.
    pub images: &'a str,
    /// The client may choose it, so it only points a reader to the record.
    pub audit_id: &'a str,
    /// The step for which our admission webhook refused the request. The log may lack the body that showed it.
    pub refused_step: &'a str,
}

bitflags::bitflags! {
    /// What is known of a request beyond its fields. Rules match on these.
    ///
    /// The low 32 bits come from the reader and cross gRPC, so their values are fixed.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
    #[serde(transparent)]
    pub struct Signals: u64 {
        /// The first of the two records of a watch, exec or other long request.
        const OPENED = 1 << 0;
        /// The second of them.
        const CLOSED = 1 << 1;
        /// The caller is in a group that may do anything.
        const ADMIN = 1 << 2;
        /// The log has the request's body, so the signals below can be known.
        const BODY = 1 << 3;
        const PRIVILEGED = 1 << 4;
        const HOST_NAMESPACE = 1 << 5;
        const HOST_PATH = 1 << 6;
        const CONTROLLER_ACCOUNT = 1 << 7;
        const ANONYMOUS_SUBJECT = 1 << 8;
        const STRONG_ROLE = 1 << 9;
        const RISKY_RULE = 1 << 10;
        const TOKEN_SECRET = 1 << 11;
        const CREDENTIAL_DATA = 1 << 12;
        const EXPOSED = 1 << 13;
        const STATIC_POD = 1 << 14;
        /// The log says that the caller, which is no service account, is not a person.
        const MACHINE = 1 << 15;
        /// The peer says that it passes the request on for another.
        const FORWARDED = 1 << 16;
        /// The body is an NHIProfile that lifts a block.
        const LIFTS_BLOCK = 1 << 17;
        /// The body is an NHIProfile that asks for less than it might.
        const LOOSENS = 1 << 18;

        const DENIED = 1 << 32;
        const ALLOWED = 1 << 33;
        const ALL_NAMESPACES = 1 << 34;
        const SYSTEM_NAMESPACE = 1 << 35;
        const IMPERSONATING = 1 << 36;
        const ANONYMOUS = 1 << 37;
        const NODE = 1 << 38;
        const UNLISTED_USER = 1 << 39;
        const UNLISTED_NODE = 1 << 40;
        const LISTED_ADDRESS = 1 << 41;
        const PUBLIC_ADDRESS = 1 << 42;
        const LISTED_AGENT = 1 << 43;
        const LISTED_IMAGE = 1 << 44;
        const NEW_AGENT = 1 << 45;
        const NEW_ADDRESS = 1 << 46;
        const NEW_OPERATION = 1 << 47;
        const SWEEP = 1 << 48;
        const MANY_SECRETS = 1 << 49;
        const AFTER_RBAC_EDIT = 1 << 50;
        const OWN_OBJECT = 1 << 51;
        /// Its object is in a namespace, and not in the account's own.
        const OTHER_NAMESPACE = 1 << 52;
        const OWN_PROFILE = 1 << 53;
        /// It names no one object.
        const ALL_NAMES = 1 << 54;
        const ORDINARY_NAMESPACE = 1 << 55;
    }
}

impl Signals {
    /// The bits that a reader may set. The engine derives the others.
    pub const FROM_READER: Self = Self::from_bits_truncate(u32::MAX as u64);
    /// The bits that need the request's body.
    pub const FROM_BODY: Self = Self::from_bits_truncate(0x6_7ff8).union(Self::LISTED_IMAGE);
}

impl Event<'_> {
    pub fn denied(&self) -> bool {
        self.code == 403
    }

    /// A log with no status counts as success.
    pub fn succeeded(&self) -> bool {
        self.code < 400
    }

    pub fn is_dry_run(&self) -> bool {
        self.uri.contains("dryRun=")
    }
}

/// The longest text kept of a field. No Kubernetes name is longer, and clients choose some of these.
pub const MAX_FIELD: usize = 512;
const MAX_ID: usize = 64;
/// The longest URI kept. It carries the command of an exec.
pub const MAX_URI: usize = 4096;

/// Events that own their text in one buffer, so that they cross threads with no allocation each.
#[derive(Clone, Debug, Default)]
pub struct Batch {
    text: String,
    rows: Vec<Row>,
}

#[derive(Clone, Debug)]
struct Row {
    time: Time,
    fingerprint: u64,
    address: Option<IpAddr>,
    code: u16,
    signals: Signals,
    start: usize,
    lengths: [u16; Event::TEXTS],
}

impl Batch {
    pub fn len(&self) -> usize {
        self.rows.len()
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    pub fn push(&mut self, event: &Event<'_>) {
        let (start, texts) = (self.text.len(), event.texts());
        texts.iter().filter(|text| !text.is_empty()).for_each(|text| self.text.push_str(text));
        let Event { time, fingerprint, address, code, signals, .. } = *event;
        self.rows.push(Row {
            time,
            fingerprint,
            address,
            code,
            signals,
            start,
            lengths: texts.map(|text| text.len() as u16),
        });
    }

    /// # Panics
    /// If `index` is past the end.
    pub fn get(&self, index: usize) -> Event<'_> {
        let Row { time, fingerprint, address, code, signals, start, ref lengths } = self.rows[index];
        let (mut rest, mut texts) = (&self.text[start..], [""; Event::TEXTS]);
        for (text, &length) in texts.iter_mut().zip(lengths) {
            (*text, rest) = rest.split_at(length.into());
        }
        Event { time, fingerprint, address, code, signals, ..Event::with_texts(texts) }
    }

    pub fn iter(&self) -> impl Iterator<Item = Event<'_>> {
        (0..self.len()).map(|index| self.get(index))
    }
}

/// Names the text fields once, in the order in which they are packed. It is also their order in gRPC: add only at the end.
macro_rules! text_fields {
    ($($field:ident: $limit:expr),*) => {
        impl<'a> Event<'a> {
            pub const TEXTS: usize = [$($limit),*].len();

            /// Its text fields, cut to [`MAX_FIELD`] and [`MAX_URI`].
            #[inline]
            pub fn texts(&self) -> [&'a str; Event::TEXTS] {
                [$(&self.$field[..self.$field.floor_char_boundary($limit)]),*]
            }

            #[inline]
            pub fn with_texts([$($field),*]: [&'a str; Event::TEXTS]) -> Self {
                Self { $($field),*, ..Self::default() }
            }
        }
    };
}

text_fields!(
    user: MAX_FIELD, user_uid: MAX_FIELD, agent: MAX_FIELD, verb: MAX_FIELD, group: MAX_FIELD, resource: MAX_FIELD,
    subresource: MAX_FIELD, namespace: MAX_FIELD, name: MAX_FIELD, uri: MAX_URI, credential_id: MAX_FIELD,
    pod_name: MAX_FIELD, pod_uid: MAX_FIELD, node: MAX_FIELD, legacy_secret: MAX_FIELD, issued_id: MAX_FIELD,
    impersonated: MAX_FIELD, images: MAX_URI, audit_id: MAX_ID, refused_step: MAX_FIELD
);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_batch_returns_its_events_with_long_text_cut_between_characters() {
        let agent = format!("a{}", "é".repeat(MAX_FIELD));
        let first = Event { user: "one", images: "app:1", code: 200, ..Event::default() };
        let mut batch = Batch::default();
        batch.push(&first);
        batch.push(&Event { agent: &agent, verb: "get", ..Event::default() });

        assert_eq!(batch.get(0), first);
        assert_eq!((batch.get(1).agent.len(), batch.get(1).verb), (MAX_FIELD - 1, "get"));
    }
}
