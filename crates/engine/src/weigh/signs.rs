//! Which signs of theft a caller shows, and what they amount to. No amount of novelty is one.

use crate::state::evidence::is_recent;
use crate::state::token::{Basis, Caller, Place};
use crate::vocabulary::finding::Sign;
use crate::vocabulary::time::Time;

/// None if nothing that a BLOCK may rest on is there. `owner_has_program` is false for an account that has never
/// called, whose every program would be another.
pub(crate) fn of(caller: &Caller, in_pod: bool, owner_has_program: bool, now: Time) -> Option<(Basis, Vec<Sign>)> {
    let (acts, recent) = (&caller.evidence.as_ref()?.acts, |act| is_recent(act, now));
    let away = caller.place == Place::Away && recent(acts.away);
    let (finished, expired) = (recent(acts.after_pod_finished), recent(acts.after_expiry));
    let program = caller.program.is_some() && owner_has_program;
    let step = recent(acts.step) || (away && recent(acts.explained_step));
    // A token with no pod may have been handed to a second machine that does other work.
    let strays = in_pod && recent(acts.new_operation);
    let basis = match () {
        _ if expired || finished || (away && (program || step || strays)) || (program && step) => Basis::TwoSigns,
        _ if away || step || (program && recent(acts.usual_step)) => Basis::OneSign,
        _ => return None,
    };
    let signs =
        [(away || finished, Sign::Place), (program, Sign::Program), (step, Sign::Step), (expired, Sign::Expiry)];
    Some((basis, signs.into_iter().filter_map(|(shown, sign)| shown.then_some(sign)).collect()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::state::evidence::{Acts, Evidence};
    use crate::vocabulary::time::DAY;

    #[test]
    fn the_table_of_signs() {
        let (one, two, now) = (Some(Basis::OneSign), Some(Basis::TwoSigns), Time(DAY));
        for (shown, expected) in [
            ("", None),
            ("program", None),
            ("new", None),
            ("program new explained", None),
            ("usual", None),
            ("away", one),
            ("step", one),
            ("program usual", one),
            ("program step", two),
            ("away program", two),
            ("away step", two),
            ("away explained", two),
            ("away new", two),
            ("expiry", two),
        ] {
            let at = |word: &str| shown.contains(word).then_some(now);
            let acts = Acts {
                away: at("away"),
                step: at("step"),
                explained_step: at("explained"),
                usual_step: at("usual"),
                new_operation: at("new"),
                after_expiry: at("expiry"),
                ..Acts::default()
            };
            let caller = Caller {
                place: if at("away").is_some() { Place::Away } else { Place::Owner },
                program: at("program").map(|_| "curl".into()),
                evidence: Some(Box::new(Evidence { acts, ..Evidence::default() })),
                ..Caller::default()
            };
            assert_eq!(of(&caller, true, true, now).map(|(basis, _)| basis), expected, "{shown}");
            assert_eq!(of(&caller, true, true, now + DAY), None, "{shown}, a day later");
        }
    }
}
