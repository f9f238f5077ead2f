//! Puts a decision into effect, and tells of it.

use super::core::{At, Call, Engine};
use crate::decide::{self, Decided, Occasion};
use crate::detect::place;
use crate::enforce::action;
use crate::show::{exceptions, words};
use crate::state::token::{Basis, Grounds, Place, Suspicion};
use crate::tuning::{BLOCKED_ALIKE_WITHIN, CROWD, ONE_SITTING};
use crate::vocabulary::credential::Credential;
use crate::vocabulary::event::Event;
use crate::vocabulary::finding::{self, Decision, Finding, Kind, Withheld};
use crate::vocabulary::operation::Operation;
use crate::vocabulary::spec::Response;
use crate::vocabulary::time::{HOUR, Time};
use crate::vocabulary::{hash, names, text};
use crate::weigh;
use crate::weigh::trust::Scale;

impl Engine {
    /// Runs `work` on a token as if it had just made a call that does nothing.
    pub(super) fn without_event(&mut self, at: At, now: Time, work: impl FnOnce(&mut Self, Call<'_>)) {
        let Some((user, subject)) = self.known.subjects.get_index(at.subject) else { return };
        let (user, credential) = (user.clone(), subject.identity.tokens[at.token].credential.clone());
        let pod_uid = if let Credential::Pod(uid) = Credential::parse(&credential) { uid } else { "" };
        let event = Event { time: now, user: &user, pod_uid, ..Event::default() };
        let at = At { pod: self.known.facts.pod_index(pod_uid), ..at };
        work(self, Call { at, caller: 0, event: &event, operation: Operation::of(&event) });
    }

    /// Judges the addresses of a token's callers again, but for the one that has just been judged.
    pub(super) fn review_callers(&mut self, call: Call<'_>, judged: Option<usize>, is_past: bool) {
        for index in (0..self.read(call).0.token.callers.len()).filter(|&index| Some(index) != judged) {
            let call = Call { caller: index, ..call };
            let (context, caller) = self.read(call);
            let place = place::judge(context, caller, false);
            if place == caller.place || !context.subject.is_judged() {
                continue;
            }
            let (note, last) =
                (weigh::place(context, caller, place).filter(|_| caller.last > context.token.forgiven), caller.last);
            self.move_caller(call, place);
            if let Some(note) = note {
                let evidence = self.caller(call).evidence();
                evidence.add(note, call.event.time);
                (evidence.acts.away, evidence.acts.calls) =
                    ((place == Place::Away).then_some(last), evidence.acts.calls + 1);
            }
            self.apply(call, Occasion { shows_sign: place == Place::Away, is_past });
        }
    }

    pub(super) fn apply(&mut self, call: Call<'_>, occasion: Occasion) {
        let (context, caller) = self.read(call);
        let (decided, now) = (decide::decide(context, caller, occasion), call.event.time);
        let subject = &mut self.known.subjects[call.at.subject];
        let suspicion = &mut subject.identity.tokens[call.at.token].suspicion;
        match decided {
            Decided::Nothing => {}
            Decided::Extend => extend(suspicion, now),
            Decided::Withdraw => {
                (*suspicion, subject.changed) = (None, true);
                self.touched.insert(call.event.user.into(), ());
            }
            Decided::Raise { kind, grounds, kept } => self.raise(call, kind, grounds, kept),
        }
    }

    fn raise(&mut self, call: Call<'_>, kind: Kind, grounds: Option<Grounds>, kept: bool) {
        let ((context, caller), now) = (self.read(call), call.event.time);
        let (subject, token) = (context.subject, context.token);
        let trust = Scale::of(subject, now).trust(decide::against(subject, token, caller, now)).mean();
        let is_rogue = kind == Kind::Rogue;
        let suspicion = Suspicion {
            since: now,
            kind,
            address: caller.address,
            other_program: caller.program.is_some(),
            trust: finding::rounded(if grounds.is_some() {
                trust.min(subject.settings.thresholds(now).block)
            } else {
                trust
            }),
            reasons: if is_rogue {
                vec!["the account is declared rogue".to_owned()]
            } else {
                words::reasons(&self.known, subject, token, caller)
            },
            grounds,
            ..Suspicion::default()
        };
        let (rules, exceptions) = (words::rules(&self.known, caller), exceptions::for_caller(caller));
        let has_cause =
            caller.evidence.iter().flat_map(|evidence| evidence.notes.first()).any(|note| note.cause.is_some());
        self.take_back(call, suspicion.grounds.as_ref());
        self.caller(call).evidence().alerted = Some((kind, now));

        let is_block = suspicion.grounds.is_some();
        let told_as = match () {
            _ if is_rogue => None,
            _ if is_block || has_cause => self.join_crowd(call, &suspicion).filter(|_| !is_block),
            _ => None,
        };
        // Replicas that meet the same change are one ALERT.
        let tokens = &mut self.known.subjects[call.at.subject].identity.tokens;
        let is_twin =
            |other: &&Suspicion| !is_block && other.grounds.is_none() && other.kind == kind && now - other.since < HOUR;
        match told_as.or_else(|| {
            tokens
                .values()
                .filter_map(|token| token.suspicion.as_deref())
                .find(is_twin)
                .map(|twin| twin.finding.clone())
        }) {
            Some(finding) if kept => {
                tokens[call.at.token].suspicion = Some(Box::new(Suspicion { finding, ..suspicion }));
                self.touched.insert(call.event.user.into(), ());
            }
            Some(_) => {}
            None => {
                let finding = self.suspect(call, suspicion, kept);
                self.report(call.at, Finding { rules, exceptions, ..finding });
            }
        }
    }

    /// A finding casts doubt on what its caller taught, and a BLOCK takes it back.
    fn take_back(&mut self, call: Call<'_>, grounds: Option<&Grounds>) {
        let identity = &mut self.known.subjects[call.at.subject].identity;
        let caller = &identity.tokens[call.at.token].callers[call.caller];
        let is_another = caller.is_stranger() || (caller.program.is_some() && identity.baseline.programs > 0);
        let since = match grounds.filter(|grounds| !grounds.limits.contains(&Withheld::BaselineTooYoung)) {
            Some(_) if is_another => Time(0),
            Some(_) => call.event.time + -ONE_SITTING,
            None => Time(i64::MAX),
        };
        let weighed = caller.evidence.iter().flat_map(|evidence| evidence.weighed.keys());
        weighed.for_each(|&key| identity.baseline.take_back(key, since));
    }

    /// Counts the account among those found alike. If it comes after a crowd of them, returns the crowd's finding.
    fn join_crowd(&mut self, call: Call<'_>, suspicion: &Suspicion) -> Option<String> {
        let (event, decision) =
            (call.event, if suspicion.grounds.is_some() { Decision::Block } else { Decision::Alert });
        let crowd = self.known.surroundings.join_crowd(
            decide::crowd_key(suspicion.kind, decision),
            event.user,
            BLOCKED_ALIKE_WITHIN,
            event.time,
        );
        if !crowd.is_ahead_of(event.user, BLOCKED_ALIKE_WITHIN, event.time) {
            return None;
        }
        if crowd.finding.is_none() {
            let id = format!("{:016x}", hash::key(event.time.0 as u64, [suspicion.kind as u8, decision as u8]));
            let (title, within) = (suspicion.kind.title(), text::span(event.time - crowd.since));
            let what = match decision {
                Decision::Block => {
                    "Later ones are confined at most. If it is no theft, `nhiguard unblock --all` lifts them"
                }
                _ => "Each has a cause, and later ones are in status only",
            };
            self.findings.push(Finding {
                id: crowd.finding.insert(id).clone(),
                time: event.time,
                decision: Decision::Alert,
                kind: Kind::Crowd,
                identities: crowd.users.iter().map(|user| user.to_string()).chain([event.user.to_owned()]).collect(),
                trust: suspicion.trust,
                reasons: vec![format!(
                    "more than {CROWD} accounts had the same finding within {within}: {title}. {what}"
                )],
                ..Finding::default()
            });
        }
        crowd.finding.clone()
    }

    /// Makes the BLOCK of a token that was thought ended again, so that it is responded to again.
    pub(super) fn renew(&mut self, call: Call<'_>) {
        let token = self.read(call).0.token;
        if let Some(suspicion) =
            token.suspicion.as_deref().filter(|_| token.decision(call.event.time) == Decision::Block)
        {
            let finding = self.suspect(call, Suspicion { since: call.event.time, ..suspicion.clone() }, true);
            self.report(call.at, finding);
        }
    }

    /// Gives a suspicion its id and, if it is `kept`, its token. Returns its finding.
    pub(super) fn suspect(&mut self, call: Call<'_>, mut suspicion: Suspicion, kept: bool) -> Finding {
        let (event, subject, policy) = (call.event, &mut self.known.subjects[call.at.subject], &self.known.policy);
        let (identity, decision) =
            (&mut subject.identity, if suspicion.grounds.is_some() { Decision::Block } else { Decision::Alert });
        let credential = identity.tokens[call.at.token].credential.clone();
        let key = hash::key(hash::key(suspicion.since.0 as u64, event.user), credential.as_bytes());
        suspicion.finding = format!("{:016x}", hash::key(key, [decision as u8]));
        suspicion.credential_id =
            Some(event.credential_id.to_owned()).filter(|id| !id.is_empty()).or(suspicion.credential_id);
        // A BLOCK that is made again from a replayed log stays the one that it was.
        let held = identity
            .tokens
            .get_mut(&Credential::parse(&credential).held_key())
            .filter(|_| decision == Decision::Block && kept);
        let enforces = |grounds: &Option<Grounds>| grounds.as_ref().map(|grounds| grounds.at_most);
        if let Some(held) = held.and_then(|token| token.suspicion.take())
            && (held.since == suspicion.since || enforces(&held.grounds) >= enforces(&suspicion.grounds))
        {
            // Status does not say what it rested on, which decides what the owner's calls still teach.
            let basis = suspicion.grounds.as_ref().filter(|_| held.since == suspicion.since).map(|it| it.basis);
            let grounds = held.grounds.map(|grounds| Grounds { basis: basis.unwrap_or(grounds.basis), ..grounds });
            (suspicion.since, suspicion.finding, suspicion.grounds) = (held.since, held.finding, grounds);
        }
        let token = &mut identity.tokens[call.at.token];
        let enforced = suspicion.grounds.as_ref().map(|grounds| action::derive(grounds, &subject.settings, policy));
        if let Some(grounds) = suspicion.grounds.as_ref().filter(|grounds| grounds.basis < Basis::Declared) {
            identity.rehearsal.note_block(action::ceiling(grounds, &subject.settings, policy).0, suspicion.since);
        }
        if suspicion.grounds.as_ref().is_some_and(|grounds| grounds.basis > Basis::OneSign)
            && !token.pod_name.is_empty()
        {
            identity.record.blocked_workload = Some((hash::key(0, names::stem(&token.pod_name)), event.time));
        }
        let finding = Finding {
            id: suspicion.finding.clone(),
            time: suspicion.since,
            decision,
            kind: suspicion.kind,
            identities: vec![event.user.to_owned()],
            credential: suspicion.credential_id.clone(),
            suspect: Some(credential.into()),
            pod: Some(token.pod_name.to_string()).filter(|name| !name.is_empty()),
            address: suspicion.address,
            trust: suspicion.trust,
            reasons: suspicion.reasons.clone(),
            signs: suspicion.grounds.as_ref().map(|grounds| grounds.signs.clone()).unwrap_or_default(),
            audit_id: Some(text::printable(event.audit_id, 64)).filter(|id| !id.is_empty()),
            owners: subject.settings.owners.clone(),
            action: enforced.map(|(action, _)| action),
            withheld: enforced.and_then(|(_, withheld)| withheld),
            ..Finding::default()
        };
        match kept {
            true => token.suspicion = Some(Box::new(suspicion)),
            false if decision == Decision::Block => extend(&mut token.suspicion, event.time),
            false => {}
        }
        (subject.may_be_blocked, subject.changed) = (subject.may_be_blocked || decision == Decision::Block, true);
        finding
    }

    fn report(&mut self, at: At, finding: Finding) {
        let (now, may_evict) = (self.clock(), finding.pod.is_some() && finding.action == Some(Response::Revoke));
        if may_evict || self.known.subjects[at.subject].identity.record.may_report(now) {
            self.findings.push(finding);
        } else {
            self.unreported += 1;
            self.touched.extend(finding.identities.into_iter().map(|user| (user.into(), ())));
        }
    }
}

fn extend(suspicion: &mut Option<Box<Suspicion>>, now: Time) {
    suspicion.iter_mut().flat_map(|it| &mut it.grounds).for_each(|grounds| grounds.seen = grounds.seen.max(now));
}
