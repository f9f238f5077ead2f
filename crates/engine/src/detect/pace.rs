//! Whether a caller's suspect calls come at a person's pace, when the account's own do not.

use crate::context::Context;
use crate::layers::pace::SHORTEST;
use crate::state::evidence::Pace;
use crate::vocabulary::finding::Class;

const SURELY_HUMAN: f32 = 0.9;
/// One look at ten calls and one at twenty are enough.
pub(crate) const LOOKS: u8 = 2;

/// None unless it is time for a look.
pub(crate) fn detect(context: Context<'_>, pace: &Pace) -> Option<bool> {
    let due = pace.looks < LOOKS && pace.traces.count() == (usize::from(pace.looks) + 1) * SHORTEST;
    let own = context.subject.identity.layers.pace.class();
    due.then(|| own != Some(Class::Human) && pace.traces.classify()[0] > SURELY_HUMAN)
}
