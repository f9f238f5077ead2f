//! What one call comes to.

use crate::state::baseline::Lesson;
use crate::state::evidence::Note;

#[derive(Debug, Default)]
pub(crate) struct Weighed {
    pub notes: Vec<Note>,
    pub step: Option<StepAct>,
    /// A release or a start may have brought the caller's program.
    pub has_cause: bool,
    /// Something that anybody in the pod shares in explains the caller's program, so it is the owner's from now on.
    pub program_is_explained: bool,
    pub after_expiry: bool,
    pub after_pod_finished: bool,
    /// Its novelty is enough to be learned on probation only.
    pub surprising: bool,
    /// It was surprising to go for this very object.
    pub unusual_target: bool,
    pub excess: Option<Lesson>,
    pub too_much_without_cause: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum StepAct {
    New,
    /// New, but it has a cause or was refused.
    Explained,
    /// One of the account's usual steps, by another program.
    Usual,
}

impl Weighed {
    /// Whether the call itself is something that a BLOCK may rest on.
    pub fn shows_sign(&self) -> bool {
        matches!(self.step, Some(StepAct::New | StepAct::Usual)) || self.after_expiry || self.after_pod_finished
    }

    pub fn weight(&self) -> f32 {
        self.notes.iter().map(|note| note.weight).sum()
    }
}
