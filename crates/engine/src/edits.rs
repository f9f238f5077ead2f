//! What an edit to a profile does to the blocks and evidence that are already there.

use nhiguard_models::head::Head;
use serde::{Deserialize, Serialize};

use crate::credential::Credential;
use crate::decide::Moment;
use crate::finding::{Finding, Kind, Withheld};
use crate::identity::Identity;
use crate::settings::Settings;
use crate::spec::{self, MAX_OVERRIDES, Override, OverrideAction};
use crate::time::Time;
use crate::token::Standing;
use crate::trust::Decision;
use crate::{hash, text};

/// An unblock or a benign mark.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Lift {
    benign: bool,
    credential: Option<String>,
    at: Time,
}

impl Lift {
    fn covers(&self, credential: &str) -> bool {
        spec::covers(self.credential.as_deref(), credential)
    }
}

impl Identity {
    pub(crate) fn apply_settings(&mut self, settings: Settings, moment: Moment<'_>, findings: &mut Vec<Finding>) {
        self.settings = settings;
        let scale = self.scale(moment.time);
        for index in 0..self.tokens.len() {
            let token = &mut self.tokens[index];
            if !token.has_evidence() {
                continue;
            }
            self.changed = true;
            if !self.settings.expired(token.last) {
                token
                    .callers
                    .iter_mut()
                    .filter_map(|caller| caller.evidence.as_mut())
                    .for_each(|evidence| evidence.forgive_expiry());
            }
            let withdrawn = |kind| match kind {
                Kind::Rogue => !self.settings.rogue,
                Kind::UsedAfterExpiry => !self.settings.expired(token.last),
                _ => false,
            };
            token.charge.take_if(|charge| withdrawn(charge.kind));
            token.lapse_alert(scale, moment.time);
            if let Some(charge) = token.charge.as_mut().filter(|charge| charge.kind != Kind::BlockedByPerson) {
                // Lowered for good: raising it again must not fire this BLOCK.
                charge.action = charge.action.min(self.settings.response);
            }
            if token.ended.is_none()
                && token.charge.as_ref().is_none_or(|charge| charge.decision != Decision::Block)
                && !self.settings.rogue
            {
                findings.extend(self.decide(index, Moment { past: Some(Withheld::OldLog), ..moment }));
            }
        }
    }

    pub(crate) fn apply_overrides(
        &mut self,
        overrides: &[Override],
        moment: Moment<'_>,
        horizon: Time,
        feedback: &mut Head,
        findings: &mut Vec<Finding>,
    ) {
        // They may only be unreadable for now, and must not apply again when they are back.
        if overrides.is_empty() {
            return;
        }
        let key = |entry: &Override| {
            let time = Time::from(entry.at).0 as u64;
            hash::key(time.wrapping_add(entry.action as u64), entry.credential.as_deref().unwrap_or_default())
        };
        let applied = std::mem::replace(&mut self.applied, overrides.iter().map(key).collect());
        self.changed |= applied != self.applied;
        for entry in overrides.iter().filter(|entry| !applied.contains(&key(entry))) {
            // A date in the future must not grant immunity.
            let moment = Moment { time: moment.time.min(entry.at.into()), ..moment };
            if matches!(entry.action, OverrideAction::MarkBenign | OverrideAction::MarkConfirmed) {
                let marked =
                    self.tokens.values().filter(|token| token.charge.is_some() && entry.covers(&token.credential));
                // One mark is one label, however many replicas it covers.
                if let Some(evidence) = marked.filter_map(|token| token.worst(moment.time)?.evidence.as_ref()).next() {
                    feedback.learn(&evidence.features(), entry.action == OverrideAction::MarkConfirmed);
                }
            }
            match entry.action {
                OverrideAction::Block => {
                    let credential = entry.credential.as_deref().map_or(Credential::Account, Credential::parse);
                    let (index, _) = self.token(credential, "", moment.time);
                    // It is the account as it is now that the person means.
                    self.tokens[index].ended.take_if(|_| credential == Credential::Account);
                    let reason = text::printable(entry.reason.as_deref().unwrap_or(Kind::BlockedByPerson.title()), 512);
                    let withheld = self.settings.protected.then_some(Withheld::ProtectedAccount);
                    findings.push(self.impose(index, Kind::BlockedByPerson, reason, withheld, moment));
                }
                OverrideAction::Unblock | OverrideAction::MarkBenign => {
                    let benign = entry.action == OverrideAction::MarkBenign;
                    let lift = Lift { benign, credential: entry.credential.clone(), at: moment.time };
                    let ahead =
                        (self.record.last..horizon).contains(&lift.at) && self.lifts_ahead.len() < MAX_OVERRIDES;
                    // What is to be learned as benign must first be evidence again.
                    self.lift(&lift, if ahead && benign { self.record.last } else { lift.at });
                    self.lifts_ahead.extend(ahead.then_some(lift));
                }
                OverrideAction::MarkConfirmed => self.confirm(entry),
            }
        }
    }

    /// A replayed log may only now have shown the calls that a person had seen, and excused.
    pub(crate) fn repeat_lifts(&mut self, time: Time) {
        while let Some(index) = self.lifts_ahead.iter().position(|lift| lift.at < time) {
            let lift = self.lifts_ahead.remove(index);
            self.lift(&lift, lift.at);
        }
    }

    fn lift(&mut self, entry: &Lift, forgiven_until: Time) {
        let Lift { benign, at, .. } = *entry;
        if entry.credential.is_none() {
            self.flooded = None;
            self.layers.integrity.clear();
        }
        // A verdict belongs to no credential, so it goes by its finding's id.
        let lifted = self.verdicts.extract_if(.., |verdict| entry.covers(&verdict.finding) && verdict.since <= at);
        self.muted.extend(lifted.map(|verdict| verdict.kind).filter(|_| benign));
        for token in self.tokens.values_mut().filter(|token| entry.covers(&token.credential)) {
            // A block made after the person decided is one that they have not seen.
            if token.charge.as_ref().is_some_and(|charge| charge.decision == Decision::Block && charge.since > at) {
                continue;
            }
            if token.charge.take().is_some() && token.ended.is_none() || benign {
                self.record.blocked_workload = None;
            }
            (token.forgiven, token.inherits_suspicion) = (token.forgiven.max(forgiven_until), false);
            for caller in &mut token.callers {
                caller.unweighed = 0;
                let Some(evidence) = &mut caller.evidence else { continue };
                evidence.forgive();
                if benign {
                    evidence.counted().for_each(|lesson| self.baseline.trust(lesson, at));
                    (caller.standing, caller.evidence) = (Standing::Owner, None);
                }
            }
        }
    }

    fn confirm(&mut self, entry: &Override) {
        let callers =
            self.tokens.values().filter(|token| entry.covers(&token.credential)).flat_map(|token| &token.callers);
        for evidence in callers.filter_map(|caller| caller.evidence.as_ref()) {
            evidence.counted().for_each(|lesson| self.baseline.unlearn(lesson));
        }
    }
}
