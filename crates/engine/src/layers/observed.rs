//! What the layers are told of a call, and what they answer.

use crate::vocabulary::finding::Kind;
use crate::vocabulary::time::{Span, Time};

/// What became of a call.
#[derive(Clone, Copy)]
pub(crate) struct Judged {
    pub time: Time,
    /// The identity's calls so far, with this one.
    pub events: u64,
    pub age: Span,
    /// The owner did something new that nothing explains.
    pub novel: bool,
    /// Its credential is under an ALERT.
    pub alerted: bool,
    pub probing: bool,
    /// A release, or what the identity is for, explains a change in its mix.
    pub change_expected: bool,
    /// It was the first call after an unusual silence of this length.
    pub woke_after: Option<Span>,
}

/// Something that a layer concludes about the identity as a whole.
pub(crate) struct Conclusion {
    pub kind: Kind,
    pub reason: String,
}
