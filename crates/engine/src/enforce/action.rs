//! The one place that says what is done about a BLOCK.

use crate::policy::config::Policy;
use crate::policy::settings::Settings;
use crate::state::token::{Basis, Grounds};
use crate::vocabulary::finding::Withheld;
use crate::vocabulary::spec::{OptIn, Response};

/// The most that the grounds allow whatever the profile asks for, and why it is not `Revoke`.
pub(crate) fn ceiling(grounds: &Grounds, settings: &Settings, policy: &Policy) -> (Response, Option<Withheld>) {
    let general = [
        settings.protected.then_some(Withheld::ProtectedAccount),
        (grounds.basis == Basis::OneSign).then_some(Withheld::OneSign),
        grounds.odds.filter(|&odds| odds <= policy.false_revocation_cost).map(|_| Withheld::OddsTooLow),
    ];
    let cap = |limit: Withheld| match limit {
        Withheld::ProtectedAccount | Withheld::RestsOnAnnotation | Withheld::BaselineTooYoung | Withheld::OldLog => {
            Response::Annotate
        }
        Withheld::WholeAccount if settings.opt_in.contains(&OptIn::WholeAccount) => Response::Revoke,
        // Whoever asks for Deny has chosen to stop the pod along with the thief.
        Withheld::NotReplaceable if settings.opt_in.contains(&OptIn::AnyPod) || settings.response == Response::Deny => {
            Response::Revoke
        }
        Withheld::OneSign
        | Withheld::HasCause
        | Withheld::Crowd
        | Withheld::WholeAccount
        | Withheld::NotReplaceable => Response::Confine,
        Withheld::OddsTooLow => Response::Deny,
        Withheld::ResponseRaisedLater => Response::Revoke,
    };
    let limits = general.into_iter().flatten().chain(grounds.limits.iter().copied());
    let lowest = limits.filter(|&limit| cap(limit) < Response::Revoke).min_by_key(|&limit| cap(limit));
    (lowest.map_or(Response::Revoke, cap), lowest)
}

/// What is enforced under today's policy, and why not more.
pub(crate) fn derive(grounds: &Grounds, settings: &Settings, policy: &Policy) -> (Response, Option<Withheld>) {
    let wanted =
        if grounds.basis == Basis::Person { policy.max_response.min(Response::Deny) } else { settings.response };
    let (ceiling, withheld) = ceiling(grounds, settings, policy);
    match wanted.min(ceiling) {
        today if today > grounds.at_most => (grounds.at_most, Some(Withheld::ResponseRaisedLater)),
        today => (today, withheld),
    }
}

#[cfg(test)]
mod tests {
    use Basis::{Declared, OneSign, Person, TwoSigns};
    use Response::{Annotate, Confine, Deny, Revoke};

    use super::*;

    #[test]
    fn the_table_of_actions() {
        let policy = Policy { max_response: Revoke, ..Policy::default() };
        for (basis, limit, spec, action, withheld) in [
            (TwoSigns, None, "response: Revoke", Revoke, None),
            (TwoSigns, None, "response: Confine", Confine, None),
            (TwoSigns, None, "{}", Annotate, None),
            (OneSign, None, "response: Revoke", Confine, Some(Withheld::OneSign)),
            (OneSign, None, "{}", Annotate, Some(Withheld::OneSign)),
            (OneSign, Some(Withheld::BaselineTooYoung), "response: Deny", Annotate, Some(Withheld::BaselineTooYoung)),
            (TwoSigns, Some(Withheld::OldLog), "response: Revoke", Annotate, Some(Withheld::OldLog)),
            (
                TwoSigns,
                Some(Withheld::RestsOnAnnotation),
                "response: Revoke",
                Annotate,
                Some(Withheld::RestsOnAnnotation),
            ),
            (TwoSigns, Some(Withheld::HasCause), "response: Revoke", Confine, Some(Withheld::HasCause)),
            (TwoSigns, Some(Withheld::Crowd), "response: Deny", Confine, Some(Withheld::Crowd)),
            (Declared, Some(Withheld::WholeAccount), "response: Deny", Confine, Some(Withheld::WholeAccount)),
            (TwoSigns, Some(Withheld::WholeAccount), "{response: Deny, optIn: [WholeAccount]}", Deny, None),
            (TwoSigns, Some(Withheld::NotReplaceable), "response: Revoke", Confine, Some(Withheld::NotReplaceable)),
            (TwoSigns, Some(Withheld::NotReplaceable), "response: Deny", Deny, None),
            (TwoSigns, Some(Withheld::NotReplaceable), "{response: Revoke, optIn: [AnyPod]}", Revoke, None),
            (Person, None, "{}", Deny, None),
        ] {
            let spec = serde_saphyr::from_str(spec).unwrap();
            let settings = |user| Settings::resolve(&policy, user, Some(&spec), None, None);
            let grounds = Grounds { basis, limits: limit.into_iter().collect(), at_most: Revoke, ..Grounds::default() };
            let (cart, protected) = (settings("system:serviceaccount:shop:cart"), settings("system:node:one"));
            assert_eq!(derive(&grounds, &cart, &policy), (action, withheld), "{basis:?} {limit:?} {spec:?}");
            assert_eq!(derive(&grounds, &protected, &policy), (Annotate, Some(Withheld::ProtectedAccount)));
            assert_eq!(derive(&Grounds { at_most: Annotate, ..grounds }, &cart, &policy).0, Annotate);
        }
    }
}
