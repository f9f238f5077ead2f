//! Turns a credential's evidence into a charge, and says how far the charge may be enforced.

use crate::config::Config;
use crate::credential::Credential;
use crate::evidence::Weights;
use crate::finding::{self, Finding, Kind, Withheld};
use crate::identity::Identity;
use crate::spec::{OptIn, Response};
use crate::time::{DAY, HOUR, Time};
use crate::token::{Charge, Standing};
use crate::trust::Decision;
use crate::{hash, names};

/// The circumstances of a decision.
#[derive(Clone, Copy)]
pub(crate) struct Moment<'a> {
    pub user: &'a str,
    pub config: &'a Config,
    pub time: Time,
    /// The moment is history, or an edit rather than a request: what it decides is only annotated.
    pub past: Option<Withheld>,
    pub credential_id: &'a str,
}

/// What a BLOCK rests on.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Basis {
    Annotation,
    Novelty,
    Credential,
}

impl Identity {
    /// Raises the token's decision if its evidence calls for that.
    pub(crate) fn decide(&mut self, index: usize, moment: Moment<'_>) -> Option<Finding> {
        let scale = self.scale(moment.time);
        let token = &self.tokens[index];
        if self.settings.rogue && token.decision() != Decision::Block {
            let withheld = self.withheld(index, Basis::Credential, moment);
            return Some(self.impose(index, Kind::Rogue, "the account is declared rogue".to_owned(), withheld, moment));
        }
        let judged =
            token.callers.iter().enumerate().map(|(at, caller)| (scale.decide(caller.weights(moment.time)), at));
        let (decision, caller) = judged.max().filter(|&(decision, _)| decision != Decision::Allow)?;
        let caller = &token.callers[caller];
        let (evidence, weights) = (caller.evidence.as_ref()?, caller.weights(moment.time));
        let basis = self.basis(weights, moment.time);
        let withheld = self.withheld(index, basis, moment).filter(|_| decision == Decision::Block);
        let mut charge = Charge {
            address: caller.address,
            trust: finding::rounded(scale.trust(weights).mean()),
            reasons: evidence.reasons(),
            action: if withheld.is_some() { Response::Annotate } else { self.settings.response },
            withheld,
            ..Charge::new(decision, evidence.kind()?, moment.time)
        };
        // A denial can be lifted, and an eviction cannot.
        if decision == Decision::Block
            && charge.action == Response::Revoke
            && evidence.odds() <= moment.config.false_revocation_cost
        {
            (charge.action, charge.withheld) = (Response::Deny, Some(Withheld::OddsTooLow));
        }
        let proof_is_fresh = evidence.proved == moment.time;
        let (rules, lessons) = (evidence.rules(), evidence.counted().collect::<Vec<_>>());

        if let Some(standing) = self.tokens[index].charge.as_mut().filter(|standing| standing.decision >= decision) {
            // Proof about the credential is a new matter, even if novelty had already blocked it.
            let firmer = match standing.withheld {
                Some(Withheld::BaselineTooYoung | Withheld::RestsOnAnnotation) => basis == Basis::Credential,
                Some(Withheld::OldLog) => proof_is_fresh && withheld.is_none(),
                Some(Withheld::OddsTooLow) => standing.action == Response::Deny && charge.action == Response::Revoke,
                _ => false,
            };
            if !(firmer && decision == Decision::Block) {
                if standing.decision == decision && !matches!(standing.kind, Kind::Rogue | Kind::BlockedByPerson) {
                    (standing.reasons, standing.trust) = (charge.reasons, charge.trust);
                }
                return None;
            }
        }
        for lesson in lessons {
            if decision == Decision::Block { self.baseline.unlearn(lesson) } else { self.baseline.doubt(lesson) }
        }
        // Replicas that meet the same change are one ALERT.
        let same = |other: &&Charge| {
            other.decision == decision && other.kind == charge.kind && moment.time - other.since < HOUR
        };
        if decision == Decision::Alert
            && let Some(twin) = self.tokens.values().filter_map(|token| token.charge.as_deref()).find(same)
        {
            charge.finding = twin.finding.clone();
            self.tokens[index].charge = Some(Box::new(charge));
            return None;
        }
        Some(Finding { rules, ..self.charge(index, charge, moment) })
    }

    /// Makes the BLOCK of a token that was thought ended again, so that it is responded to again.
    pub(crate) fn renew(&mut self, index: usize, moment: Moment<'_>) -> Option<Finding> {
        let charge = self.tokens[index].charge.as_deref().filter(|charge| charge.decision == Decision::Block)?.clone();
        Some(self.charge(index, Charge { since: moment.time, ..charge }, moment))
    }

    /// Blocks a token by declaration rather than by evidence.
    pub(crate) fn impose(
        &mut self,
        index: usize,
        kind: Kind,
        reason: String,
        withheld: Option<Withheld>,
        moment: Moment<'_>,
    ) -> Finding {
        let action = match kind {
            _ if withheld.is_some() => Response::Annotate,
            Kind::BlockedByPerson => Response::Deny.min(moment.config.max_response),
            _ => self.settings.response,
        };
        let charge =
            Charge { reasons: vec![reason], action, withheld, ..Charge::new(Decision::Block, kind, moment.time) };
        self.charge(index, charge, moment)
    }

    fn charge(&mut self, index: usize, mut charge: Charge, moment: Moment<'_>) -> Finding {
        let held_key = self.tokens[index].credential().held_key();
        let held = self
            .tokens
            .get_mut(&held_key)
            .filter(|_| charge.decision == Decision::Block)
            .and_then(|token| token.charge.take());
        let token = &mut self.tokens[index];
        let identity = hash::key(hash::key(moment.time.0 as u64, moment.user), token.credential.as_bytes());
        charge.finding = format!("{:016x}", hash::key(identity, [charge.decision as u8]));
        // A BLOCK that is made again from a replayed log stays the one that it was.
        if let Some(held) = held.filter(|held| held.since == charge.since || moment.past.is_some()) {
            (charge.action, charge.withheld) = (held.action, held.withheld);
            if held.since != charge.since {
                (charge.since, charge.finding) = (held.since, held.finding);
            }
        }
        charge.credential_id = Some(moment.credential_id.to_owned()).filter(|id| !id.is_empty());
        let blocked = charge.decision == Decision::Block;
        if blocked && !token.pod_name.is_empty() {
            self.record.blocked_workload = Some((hash::key(0, names::stem(&token.pod_name)), moment.time));
        }
        let finding = Finding {
            id: charge.finding.clone(),
            time: charge.since,
            decision: charge.decision,
            kind: charge.kind,
            identities: vec![moment.user.to_owned()],
            credential: charge.credential_id.clone(),
            suspect: Some(token.credential.to_string()),
            pod: Some(token.pod_name.to_string()).filter(|name| !name.is_empty()),
            address: charge.address,
            trust: charge.trust,
            reasons: charge.reasons.clone(),
            rules: Vec::new(),
            owners: self.settings.owners.clone(),
            action: blocked.then_some(charge.action),
            withheld: charge.withheld,
            replaces: Vec::new(),
        };
        token.charge = Some(Box::new(charge));
        finding
    }

    fn basis(&self, weights: Weights, now: Time) -> Basis {
        let scale = self.scale(now);
        let expiry = if self.settings.is_annotation("expiresAt") { 0.0 } else { weights.expiry };
        if scale.decide(Weights { expiry, ..weights }) != Decision::Block {
            Basis::Annotation
        } else if scale.carries(weights.proof + expiry) {
            Basis::Credential
        } else {
            Basis::Novelty
        }
    }

    fn weakness(&self, basis: Basis, moment: Moment<'_>) -> Option<Withheld> {
        match basis {
            Basis::Annotation => Some(Withheld::RestsOnAnnotation),
            Basis::Novelty if moment.time - self.record.first < moment.config.learning_period => {
                Some(Withheld::BaselineTooYoung)
            }
            Basis::Novelty | Basis::Credential => None,
        }
    }

    fn withheld(&self, index: usize, basis: Basis, moment: Moment<'_>) -> Option<Withheld> {
        let token = &self.tokens[index];
        let shared_with_owner = match token.credential() {
            Credential::Account => true,
            // Webhooks cannot tell one legacy token from another, and a weekly job still uses its own.
            Credential::Secret(_) => (self.tokens.values())
                .filter(|legacy| matches!(legacy.credential(), Credential::Secret(_)) && legacy.ended.is_none())
                .flat_map(|legacy| &legacy.callers)
                .any(|caller| caller.standing == Standing::Owner && moment.time - caller.last < 8 * DAY),
            Credential::Pod(_) | Credential::Id(_) => false,
        };
        if self.settings.protected {
            Some(Withheld::ProtectedAccount)
        } else if let Some(weakness) = self.weakness(basis, moment) {
            Some(weakness)
        } else if shared_with_owner && !self.settings.opt_in.contains(&OptIn::WholeAccount) {
            Some(Withheld::WholeAccount)
        } else {
            moment.past
        }
    }

    /// The evidence that a token minted by this one inherits, and whether it may be acted on at once.
    pub(crate) fn taint(&self, index: usize, caller: usize, moment: Moment<'_>) -> Option<(f32, bool)> {
        let weights = Weights { mild: 0.0, ..self.tokens[index].callers[caller].weights(moment.time) };
        let weak = self.weakness(self.basis(weights, moment.time), moment).is_some();
        (self.scale(moment.time).decide(weights) != Decision::Allow).then_some((weights.sum(), !weak))
    }
}
