//! The path of one event through one identity.

use crate::assess::Call;
use crate::campaign::Member;
use crate::credential::Credential;
use crate::decide::Moment;
use crate::engine::Engine;
use crate::event::{Event, Signals};
use crate::finding::Withheld;
use crate::identity::Class;
use crate::layers::{Aftermath, Layer, Ratios, Sight};
use crate::operation::Operation;
use crate::spec::Response;
use crate::surroundings::Minted;
use crate::time::{HOUR, MINUTE, Span, Time};
use crate::token::Token;
use crate::trust::Decision;
use crate::view::VALID_AFTER_END;
use crate::{hash, names, text};

/// Every watch is reopened within this time, so a pod that has made no call for longer uses no API.
const SILENT_AFTER: Span = 10 * MINUTE;

const MAX_LEGACY_TOKENS: usize = 20_000;

/// What one event came to.
#[derive(Clone, Copy, Debug, Default)]
pub struct Scored {
    /// False for the second record of a long request, and for one that names nobody.
    pub counted: bool,
    /// The evidence that it added, in anomalous events.
    pub evidence: f32,
    /// Its caller's trust, if it added any.
    pub trust: Option<f64>,
    /// Whether its caller is held not to be the credential's owner.
    pub foreign: bool,
    /// What the learned layers said, if they were asked.
    pub ratios: Option<Ratios>,
}

/// What assessing an event leaves for the rest of the engine.
struct Assessed {
    scored: Scored,
    token: usize,
    caller: usize,
    /// It was surprising to go for this object, and nothing explains it.
    unusual_target: bool,
    revived: bool,
}

impl Engine {
    pub fn observe(&mut self, event: &Event<'_>) -> Scored {
        // A long request is logged twice, and a failed authentication names nobody.
        self.surroundings.logs_openings |= event.signals.contains(Signals::OPENED);
        if event.user.is_empty() || (self.surroundings.logs_openings && event.signals.contains(Signals::CLOSED)) {
            return Scored::default();
        }
        self.advance(event.time);
        let Some(slot) = self.slot(event.user) else {
            self.unscored += 1;
            return Scored::default();
        };
        let (operation, key) = (Operation::of(event), hash::key(0, event.user));
        let mints_for_new_account =
            !event.issued_id.is_empty() && !self.identities[slot].baseline.trusts_target(operation, event);
        let Assessed { scored, token, caller, unusual_target, revived } = self.assess(slot, event, operation, key);

        let is_blocked = |engine: &Self| engine.identities[slot].tokens[token].decision() == Decision::Block;
        if unusual_target && !is_blocked(self) && self.config.uses(Layer::Campaign) {
            self.correlate(event, operation);
        }
        let identity = &mut self.identities[slot];
        let past = (event.time < self.horizon).then_some(Withheld::OldLog);
        let moment = Moment {
            user: event.user,
            config: &self.config,
            time: event.time,
            past,
            credential_id: event.credential_id,
        };
        let renewed = revived.then(|| identity.renew(token, moment)).flatten();
        let in_question = scored.evidence > 0.0 || identity.settings.rogue;
        identity.record.anomalous += u64::from(in_question);
        for finding in renewed.into_iter().chain(in_question.then(|| identity.decide(token, moment)).flatten()) {
            let may_evict = finding.pod.is_some() && finding.action == Some(Response::Revoke);
            if may_evict || identity.record.may_report(self.surroundings.clock) {
                self.findings.push(finding);
            } else {
                self.unreported += 1;
                self.unreported_users.insert(event.user.into(), ());
            }
        }
        if let Some((weight, proven)) = mints_for_new_account.then(|| identity.taint(token, caller, moment)).flatten() {
            self.surroundings
                .mint(event.issued_id, Minted { by: event.user.to_owned(), time: event.time, weight, proven });
        }
        // What a suspect does excuses nobody's reaction to it.
        if !operation.action.reads() && event.succeeded() && identity.tokens[token].decision() == Decision::Allow {
            self.surroundings.wrote(event, operation, key);
        }
        if (event.verb, event.resource) == ("delete", "secrets") && event.succeeded() && !event.uri.contains("dryRun") {
            self.end_secret(event);
        }
        scored
    }

    /// Secrets are not watched, so the log is what tells that a legacy token has ended.
    fn end_secret(&mut self, event: &Event<'_>) {
        if let Some(user) =
            self.surroundings.legacy_tokens.swap_remove(&hash::key(hash::key(0, event.namespace), event.name))
        {
            self.end(&user, Credential::Secret(event.name), event.time);
        }
    }

    fn assess(&mut self, slot: usize, event: &Event<'_>, operation: Operation, key: u64) -> Assessed {
        let identity = &mut self.identities[slot];
        let pod = Some(event.pod_uid).filter(|uid| !uid.is_empty()).and_then(|uid| self.facts.pod(uid));
        if identity.record.events == 0 {
            let watched_since = pod.map(|pod| pod.created.max(self.surroundings.resumed));
            identity.record.was_silent =
                event.verb != "watch" && watched_since.is_some_and(|since| event.time - since > SILENT_AFTER);
        }
        identity.meet_account(event);
        identity.repeat_lifts(event.time);
        let (gap, woke) = identity.record.advance(event.time, self.surroundings.resumed);
        identity.changed = true;

        let (index, token_is_new) = identity.token(Credential::of(event), event.pod_name, event.time);
        let token = &mut identity.tokens[index];
        token.last = token.last.max(event.time);
        // It works, so it has not ended. A Secret that is made again can bring its token back.
        let mut revived = token.ended.take_if(|&mut ended| event.time - ended > VALID_AFTER_END).is_some();
        if revived && token.credential() == Credential::Account {
            // The account was made again, in a log that shows no UIDs.
            (*token, revived) = (Token::new(Credential::Account, "", event.time), false);
        }
        if let Some((namespace, _)) =
            names::service_account(event.user).filter(|_| (token_is_new || revived) && !event.legacy_secret.is_empty())
        {
            self.surroundings
                .legacy_tokens
                .insert(hash::key(hash::key(0, namespace), event.legacy_secret), event.user.to_owned());
            self.surroundings.legacy_tokens.truncate(MAX_LEGACY_TOKENS);
        }
        let mut call = Call {
            event,
            operation,
            config: &self.config,
            facts: &self.facts,
            settings: &identity.settings,
            excused: identity.settings.excuses(event),
            pod,
            identity: key,
            surroundings: &mut self.surroundings,
            record: &mut identity.record,
            calls_before: identity.baseline.calls,
            baseline: &mut identity.baseline,
            layers: &identity.layers,
            token,
            caller: 0,
            sight: Sight::new(event, operation, gap),
            ratios: None,
            added: 0.0,
            matched_rule: false,
            probing: false,
            unusual_target: false,
        };
        call.assess(&mut self.rules, token_is_new);
        let changed_its_ways = call.ratios.is_some();
        if self.consult_always {
            call.ratios();
        }
        let Call { caller, added, ratios, sight, probing, unusual_target, .. } = call;

        let (token, record) = (&identity.tokens[index], &identity.record);
        let (foreign, under_charge) = (token.callers[caller].is_foreign(), token.charge.is_some());
        let trust =
            (added > 0.0).then(|| identity.scale(event.time).trust(token.callers[caller].weights(event.time)).mean());
        let released = event.time < token.fresh_until;
        let aftermath = Aftermath {
            time: event.time,
            events: record.events,
            age: event.time - record.first,
            anomalous: added > 0.0,
            novel: changed_its_ways && !foreign,
            teaches: !foreign && token.decision() != Decision::Block,
            under_charge,
            probing,
            change_expected: released || record.built_in || identity.baseline.is_wide() || !record.is_judged(),
            woke_after: woke.then_some(gap),
            identity: key,
        };
        let mut conclusions = Vec::new();
        let fit = identity.layers.learn(sight, aftermath, |conclusion| conclusions.push(conclusion));
        self.fits.iter_mut().zip(fit).for_each(|(fits, fit)| fits.push((event.user.to_owned(), fit)));
        if event.signals.contains(Signals::MACHINE) {
            identity.record.class = Class::Nhi;
        } else if !event.user.starts_with("system:") {
            let pace = &identity.layers.pace;
            identity.record.class = pace.class().filter(|_| pace.is_surely_a_machine()).unwrap_or(Class::Human);
        }
        for conclusion in conclusions {
            if identity.record.is_judged() && !identity.record.built_in && self.config.uses(conclusion.kind.layer()) {
                self.findings.extend(identity.conclude(event.user, conclusion, event.time));
            }
        }
        Assessed {
            scored: Scored { counted: true, evidence: added, trust, foreign, ratios },
            token: index,
            caller,
            unusual_target,
            revived,
        }
    }

    fn correlate(&mut self, event: &Event<'_>, operation: Operation) {
        let member = Member { user: event.user.to_owned(), token: Credential::of(event).key() };
        let label = || text::printable(&format!("{} {}/{}", event.resource, event.namespace, event.name), 160);
        let Some(campaign) = self.surroundings.campaigns.visit(operation.object(event), label, member, event.time)
        else {
            return;
        };
        let mut finding = campaign.finding();
        for member in &campaign.members {
            if let Some(identity) = self.identities.get_mut(member.user.as_str()) {
                identity.join(member.token, &mut finding, event.time);
            }
        }
        self.findings.push(finding);
    }

    fn advance(&mut self, time: Time) {
        self.surroundings.advance(time);
        let now = self.surroundings.clock;
        if now - self.surroundings.swept >= HOUR {
            self.surroundings.swept = now;
            self.surroundings.sweep();
            self.identities.values_mut().for_each(|identity| identity.sweep(now, &self.facts));
        }
    }
}
