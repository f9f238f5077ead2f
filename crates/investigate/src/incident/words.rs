//! An incident in sentences that need no manual.

use nhiguard_engine::spec::Response;
use nhiguard_engine::text::{count, list, printable};
use nhiguard_engine::{Credential, Decision, Kind, Sign, names};

use super::{Incident, Token};

pub(super) fn name(user: &str) -> String {
    printable(&names::short(user), 320)
}

/// `place (...) and step (...)`.
pub(super) fn signs(signs: &[Sign]) -> Option<String> {
    let told = |sign: &Sign| match sign {
        Sign::Place => "place (not the owner's address)",
        Sign::Program => "program (not the owner's)",
        Sign::Step => "step (a new reach for credentials or control)",
        Sign::Expiry => "expiry (used after its time)",
    };
    (!signs.is_empty()).then(|| list(&signs.iter().map(told).collect::<Vec<_>>(), 0))
}

impl Incident {
    /// What was seen, in one sentence.
    pub fn headline(&self) -> String {
        let first = self.stolen().next();
        let shown: Vec<_> = self.accounts.iter().take(3).map(|user| name(user)).collect();
        let who = first.map_or_else(|| list(&shown, self.accounts.len()), |token| name(&token.user));
        let from = first.and_then(|token| token.address).map(|address| format!(" from {address}")).unwrap_or_default();
        let seen = match self.kind {
            Kind::TokenAwayFromPod => format!("A token of {who} was used{from}, outside the pod that it belongs to"),
            Kind::SecondCaller => format!("A token of {who} was used{from}, where its owner does not call from"),
            Kind::UsedAfterExpiry => format!("A token of {who} was used after the account had expired"),
            Kind::UsedAfterPodFinished => format!("A token of {who} was used after its pod had finished"),
            Kind::MintedBySuspect => format!("A token of {who} was created with a suspect token, and then used"),
            Kind::AnotherProgram => format!("A token of {who} was used by a program that the account never ran before"),
            Kind::StepRefused => format!("{who} tried to get credentials or control in a new way, and was refused"),
            Kind::Rogue => format!("{who} made calls after it had been declared compromised"),
            Kind::BlockedByPerson => format!("A person blocked {who}"),
            Kind::CoordinatedCampaign => format!("{who} all began to use the same new objects"),
            Kind::Crowd => format!("{who} had the same finding at once, which a change in the cluster often causes"),
            _ if let Some(act) = self.reason.strip_prefix("it ") => format!("{who} {}", printable(act, 400)),
            kind => format!("{who} behaved unlike itself: {}", kind.title()),
        };
        match &self.accounts[self.accounts.len().min(1)..] {
            others @ [_, ..] if first.is_some() => {
                let shown: Vec<_> = others.iter().take(3).map(|user| name(user)).collect();
                format!("{seen}, and went on as {}.", list(&shown, others.len()))
            }
            _ => seen + ".",
        }
    }

    /// What has become of its tokens, in a few words.
    pub fn outcome(&self) -> String {
        let valid: Vec<_> = self.stolen().filter(|token| token.ended.is_none()).collect();
        match (self.stolen().count(), valid.iter().min_by_key(|token| token.action)) {
            _ if self.decision != Decision::Block => "an alert only: nothing is refused".to_owned(),
            (1, None) => "the token has ended".to_owned(),
            (all, None) => format!("all {all} tokens have ended"),
            (1, Some(token)) => format!("the token is {}", token.fate()),
            (all, Some(token)) => format!("{} of {} {}", valid.len(), count(all as u64, "token"), token.fate()),
        }
    }
}

impl Token {
    /// What happened to it, whatever was intended.
    pub fn fate(&self) -> String {
        let why = match (self.ended, self.action, self.outcome.as_deref()) {
            (Some(time), ..) => return format!("ended at {time}"),
            (_, _, Some("Evicted")) => "its pod is being evicted",
            (_, _, Some("Isolated")) => "its pod is cut off the network",
            (_, None, _) if self.was_blocked => return "no longer blocked, and not known to have ended".to_owned(),
            (_, None, _) => "not blocked",
            (_, Some(Response::Annotate), _) => "only annotated: nothing is refused",
            (_, Some(Response::Confine), _) => "the webhooks hold it to usual calls",
            (_, Some(Response::Deny), _) => "the webhooks deny it",
            (_, _, None) => "not revoked yet",
            (_, _, Some(outcome)) => return format!("still valid (not revoked: {outcome})"),
        };
        format!("still valid ({why})")
    }

    /// `the token of pod shop/cart-0`.
    pub fn label(&self) -> String {
        let (namespace, _) = names::service_account(&self.user).unwrap_or_default();
        let text = match (Credential::parse(&self.credential), &self.pod) {
            (Credential::Pod(_), Some(pod)) => format!("the token of pod {namespace}/{pod}"),
            (Credential::Secret(secret), _) => format!("the token in Secret {namespace}/{secret}"),
            (Credential::Account, _) => format!("every token of {}", name(&self.user)),
            _ => format!("the token {} of {}", self.credential, name(&self.user)),
        };
        printable(&text, 1000)
    }
}
