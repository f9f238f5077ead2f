//! Hands one call to learning, once it has been decided on.

use super::core::{Call, Engine};
use super::enrol::legacy_key;
use crate::context::UserKind;
use crate::detect::{Observations, causes};
use crate::facts::ObjectName;
use crate::layers::Judged;
use crate::layers::amount::Closed;
use crate::layers::pace::Trace;
use crate::learn::calls::Teaching;
use crate::policy::rules::Nature;
use crate::state::evidence::CauseKind;
use crate::state::token::Minted;
use crate::tuning::{self, cause};
use crate::vocabulary::credential::Credential;
use crate::vocabulary::event::Signals;
use crate::vocabulary::finding::{Class, Decision, Withheld};
use crate::vocabulary::time::Span;
use crate::vocabulary::{hash, names};
use crate::weigh::Weighed;

impl Engine {
    pub(super) fn learn_from(&mut self, call: Call<'_>, seen: &Observations, teaching: &Teaching, by_suspect: bool) {
        let Call { event, operation, .. } = call;
        let (subject, surroundings) = (&mut self.known.subjects[call.at.subject], &mut self.known.surroundings);
        let (by_person, is_judged) = (subject.identity.record.class == Class::Human, subject.is_judged());
        let (revision, identity) = (subject.identity.baseline.revision, &mut subject.identity);
        identity.baseline.teach(teaching, seen, event, operation);
        let token = &mut identity.tokens[call.at.token];
        let is_blocked = token.decision(event.time) == Decision::Block;
        for (lesson, ..) in teaching.lessons.iter().filter(|&&(.., answers)| answers && is_judged) {
            token.callers[call.caller].evidence().remember(lesson.clone());
            if token.suspicion.is_some() && !is_blocked {
                identity.baseline.doubt(lesson.key);
            }
        }
        if identity.baseline.revision != revision && (is_blocked || subject.settings.guard) {
            self.touched.insert(event.user.into(), ());
        }
        if is_judged && !by_suspect && seen.causes.find(|kind| kind == CauseKind::Crowd).is_none() {
            let changes = causes::changes(&seen.novelty, &seen.rules)
                .filter(|_| event.time - identity.record.first > cause::START);
            changes
                .for_each(|key| _ = surroundings.join_crowd(key, event.user, tuning::CHANGES_ALIKE_WITHIN, event.time));
        }
        if operation.action.reads() || !event.succeeded() {
            return;
        }
        surroundings.wrote(event, operation, by_person, by_suspect);
        // A kubelet's tokens are its pods' own.
        if !event.issued_id.is_empty() && (by_suspect || !event.user.starts_with("system:node:")) {
            let is_its_own_doing = token.callers[call.caller].address.is_some()
                || token.callers[call.caller].program.is_some()
                || seen.novelty.is_some();
            let grounds = token
                .grounds()
                .filter(|_| is_blocked && by_suspect && (is_its_own_doing || token.inherited().is_some()))
                .cloned();
            let grounds = grounds.map(|mut grounds| {
                grounds.limits.retain(|limit| !matches!(limit, Withheld::WholeAccount | Withheld::NotReplaceable));
                grounds.limits.extend(subject.settings.protected.then_some(Withheld::ProtectedAccount));
                grounds
            });
            if grounds.is_some() || !by_suspect || seen.causes.find(|_| true).is_some() {
                surroundings
                    .note_minted(event.issued_id, Minted { by: event.user.to_owned(), at: event.time, grounds });
            }
        }
        if event.group == "rbac.authorization.k8s.io" {
            let name = ObjectName { namespace: event.namespace.into(), name: event.name.into() };
            self.touched.extend(self.known.facts.rights.holders(&name).map(|user| (user.clone(), ())));
        }
        // Secrets are not watched, so the log is what tells that a legacy token has ended.
        if (event.verb, event.resource) == ("delete", "secrets")
            && !event.is_dry_run()
            && let Some(user) = surroundings.legacy_tokens.swap_remove(&legacy_key(event.namespace, event.name))
        {
            self.end(&user, Credential::Secret(event.name), event.time);
        }
    }

    pub(super) fn learn_layers(
        &mut self,
        call: Call<'_>,
        seen: &Observations,
        weighed: &Weighed,
        (gap, woke): (Span, bool),
        (closed, pause): (&Closed, Span),
        teaches: bool,
    ) {
        let (Call { event, operation, .. }, (context, caller)) = (call, self.read(call));
        let (subject, record) = (context.subject, context.record());
        let probing = seen.rules.iter().any(|matched| matched.nature != Nature::Deploying) && !event.denied();
        let is_workload = subject.is_judged() && subject.kind == UserKind::Workload;
        let checks_trend = record.events.is_multiple_of(20) || weighed.surprising;
        let judged = Judged {
            time: event.time,
            events: record.events,
            age: event.time - record.first,
            novel: weighed.surprising && weighed.step.is_none() && !caller.is_stranger(),
            alerted: context.token.decision(event.time) == Decision::Alert,
            probing: probing || (event.denied() && record.has_probed),
            change_expected: !is_workload
                || context.baseline().is_wide()
                || (checks_trend && causes::release(context).is_some()),
            woke_after: woke.then_some(gap),
        };
        // What a start brings is a catch-up, and no measure of the usual.
        let is_starting = closed[0].is_some() && causes::start(context, caller).is_some();
        let seed = self.known.policy.uses_models().then(|| hash::key(0, event.user));

        let identity = &mut self.known.subjects[call.at.subject].identity;
        identity.record.has_probed |= probing;
        if let Some(windows) = &mut identity.tokens[call.at.token].callers[call.caller].windows {
            let is_unusual = weighed.excess.is_some()
                || is_starting
                || !(teaches || event.denied())
                || event.time < windows.behind_until;
            windows.open.iter_mut().filter(|_| is_unusual).for_each(|window| window.unusual = true);
        }
        if closed[0].is_some() || pause > 0 {
            let fit = identity.learn_windows(closed, pause, seed);
            self.fits.iter_mut().zip(fit).for_each(|(fits, fit)| fits.push((event.user.to_owned(), fit)));
        }
        let conclusions = identity.learn_trace(Trace::new(event, operation, gap), judged);
        if event.signals.contains(Signals::MACHINE) {
            identity.record.class = Class::Nhi;
        } else if !(event.user.starts_with("system:") || names::is_providers(event.user)) {
            let pace = &identity.layers.pace;
            identity.record.class = pace.class().filter(|_| pace.is_surely_a_machine()).unwrap_or(Class::Human);
        }
        conclusions.into_iter().filter(|_| is_workload).for_each(|conclusion| self.conclude(call, conclusion));
    }
}
