//! The detectors. Each looks at one side of a call and changes nothing.

pub mod amount;
pub mod causes;
pub mod expiry;
pub mod novelty;
pub mod pace;
pub mod place;
pub mod program;
pub mod rules;

use self::amount::TooMuch;
use self::causes::Causes;
use self::expiry::Late;
use self::novelty::Novelty;
use self::rules::Matched;
use crate::context::Context;
use crate::layers::amount::Closed;
use crate::policy::settings::Excused;
use crate::state::baseline::program_key;
use crate::state::token::{Caller, Place};

/// All that the detectors have seen of one call.
#[derive(Debug, Default)]
pub(crate) struct Observations {
    pub place: Place,
    /// The call is a new step, or goes where the account does not.
    pub acts_anew: bool,
    pub novelty: Novelty,
    pub rules: Vec<Matched>,
    pub late: Late,
    pub too_much: Option<TooMuch>,
    pub causes: Causes,
}

pub(crate) fn observe(context: Context<'_>, caller: &Caller, excused: Excused, closed: &Closed) -> Observations {
    let mut seen = Observations { late: expiry::detect(context, caller, excused), ..Observations::default() };
    if !excused.behaviour {
        seen.novelty = novelty::detect(context, caller);
        seen.rules = rules::detect(context, caller, &seen.novelty);
        seen.too_much = amount::detect(context, caller, closed);
    }
    seen.acts_anew = caller.address.is_some() && place::acts_anew(context, &seen.novelty, &seen.rules);
    seen.place = place::judge(context, caller, seen.acts_anew);
    let new_program = caller.program.as_deref().is_some_and(|program| !caller.has_weighed(program_key(program)));
    if (seen.novelty.is_some() && !seen.novelty.is_familiar)
        || !seen.rules.is_empty()
        || seen.too_much.is_some()
        || new_program
    {
        seen.causes = causes::detect(context, caller, seen.place, &seen.novelty, &seen.rules);
    }
    seen
}
