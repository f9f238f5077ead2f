//! What is answered for one request.

use nhiguard_engine::scope::{Permits, Request};
use nhiguard_engine::spec::Response;
use nhiguard_engine::{By, Gate, Kind, names};

use crate::answer::review::Review;
use crate::index::{Answer, Contents, Index};

pub(crate) enum Ruling {
    Pass,
    Warn(String),
    Refuse { message: String, step: Option<String> },
}

impl Index {
    pub fn rule(&self, review: &impl Review) -> Ruling {
        let ((user, presented), contents) = (review.user(), self.read());
        let Some(answer) = contents.answer(user, Some(presented)) else { return Ruling::Pass };
        self.rule_by(&contents, review, answer)
    }

    /// `answer` is what `contents` has for the caller. That may be the thief, so it learns the kind of reason and no more.
    pub fn rule_by(&self, contents: &Contents, review: &impl Review, answer: Answer) -> Ruling {
        let (user, presented) = review.user();
        // An impersonator is judged for impersonating. The account's baseline knows nothing of what it then does.
        let permits =
            contents.accounts[user].permits.as_deref().filter(|_| !(contents.pause.paused || presented.impersonated));
        let is_strict = permits.is_some_and(|permits| permits.guarded || answer.action == Some(Response::Confine));
        let (account, why) = (|| names::short(user), answer.kind.map_or("", Kind::title));
        let refusal = match answer.action {
            Some(Response::Deny | Response::Revoke) => Some((By::Deny, None)),
            _ if is_strict => {
                let (gate, none, now) =
                    (Gate { policy: &self.config, rules: &self.rules }, Permits::default(), nhiguard_runtime::now());
                review.judge(&self.rules, now, |request| {
                    let in_new_namespace = contents.is_new_namespace(request.event.namespace, now);
                    gate.refuses(Request { in_new_namespace, ..request }, answer.action, permits.unwrap_or(&none))
                })
            }
            _ => None,
        };
        let message = match refusal {
            None if answer.action == Some(Response::Annotate) => {
                return Ruling::Warn(format!(
                    "nhiguard would block this credential: {why}; see NHIProfile {}",
                    account()
                ));
            }
            None => return Ruling::Pass,
            Some((By::Guard, step)) => {
                let (account, step) = (account(), step.unwrap_or_default());
                format!(
                    "nhiguard's guard refused a step that {account} has never taken here ({step}). If it is rightful, run `nhiguard allow {account}`"
                )
            }
            Some((By::Confine, _)) => {
                let account = account();
                format!(
                    "nhiguard has confined this credential to its account's usual calls: {why}. If this one is rightful, run `nhiguard allow {account}`"
                )
            }
            Some(_) => format!("nhiguard has blocked this credential: {why}; see NHIProfile {}", account()),
        };
        Ruling::Refuse { message, step: refusal.and_then(|(_, step)| step).map(str::to_owned) }
    }
}
