//! The way of one event: observe, weigh, decide, learn.

use super::core::{At, Engine};
use super::enrol::{Enrolled, legacy_key};
use crate::context::{Context, UserKind};
use crate::decide::{self, Occasion};
use crate::detect::amount::{MODELLED, TooMuch};
use crate::detect::{self, Observations, causes, place, program};
use crate::facts::ObjectName;
use crate::layers::Judged;
use crate::layers::amount::Closed;
use crate::layers::pace::{Trace, Traces};
use crate::learn::calls::{self, Teaching};
use crate::learn::surroundings::user_key;
use crate::policy::rules::Nature;
use crate::policy::settings::Excused;
use crate::state::baseline::excess_key;
use crate::state::evidence::{CauseKind, Detail, Note};
use crate::state::token::{Caller, Home, Minted, Place};
use crate::tuning::{self, cause, weight};
use crate::vocabulary::credential::Credential;
use crate::vocabulary::event::{Event, Signals};
use crate::vocabulary::finding::{Class, Decision, Kind, Layer, Withheld};
use crate::vocabulary::operation::Operation;
use crate::vocabulary::time::{Span, Time};
use crate::vocabulary::{hash, names};
use crate::weigh::trust::Scale;
use crate::weigh::{self, StepAct, Weighed};

/// What one event came to.
#[derive(Clone, Copy, Debug, Default)]
pub struct Scored {
    /// False for the second record of a long request, and for one that names nobody.
    pub counted: bool,
    /// The evidence that it added, in anomalous events.
    pub evidence: f32,
    /// Its caller's trust, if it added any.
    pub trust: Option<f64>,
    /// Its caller may not be the owner: it is elsewhere, has another program, or is blocked.
    pub suspect: bool,
    /// The account had not done this before.
    pub new: bool,
}

/// One event on its way.
#[derive(Clone, Copy)]
pub(super) struct Call<'a> {
    pub at: At,
    pub caller: usize,
    pub event: &'a Event<'a>,
    pub operation: Operation,
}

impl Engine {
    pub fn observe(&mut self, event: &Event<'_>) -> Scored {
        // A failed authentication names nobody.
        if event.user.is_empty() || !self.known.surroundings.is_first_record(event) {
            return Scored::default();
        }
        self.advance(event.time);
        let Some(enrolled @ Enrolled { at, .. }) = self.enrol_token(event) else {
            self.unscored += 1;
            return Scored::default();
        };
        let operation = Operation::of(event);
        let refused_by = self.refusal(at, event, operation);

        let context = self.context(at, event, operation);
        let excused = excused(context);
        let location = place::locate(context, excused);
        let program = match excused.program {
            true => program::Program::Usual(0),
            false => program::detect(context, location),
        };
        let call = Call { at, caller: self.enrol_caller(at, event, operation, location, program), event, operation };
        let (context, caller) = self.read(call);
        if caller.place != Place::Owner && place::checks_a_token(event) {
            return Scored { counted: true, ..Scored::default() };
        }
        let counts =
            !(operation.is_routine(event) || event.verb == "watch" || excused.behaviour) && context.subject.is_judged();
        let (closed, pause) = if counts { self.count(call) } else { Default::default() };

        let (context, caller) = self.read(call);
        let seen = detect::observe(context, caller, excused, &closed);
        let weighed = weigh::weigh(context, caller, &seen, refused_by);
        if matches!(weighed.step, Some(StepAct::New | StepAct::Explained)) {
            self.rehearse(call);
        }
        self.record(call, &seen, &weighed, &closed);
        self.decide_on(call, &weighed, enrolled.revived);

        let (context, caller) = self.read(call);
        let teaching = calls::plan(context, caller, &seen, &weighed, program, refused_by.is_some());
        let scored = score(context, caller, &seen, &weighed);
        self.learn_from(call, &seen, &teaching, scored.suspect);
        self.learn_layers(call, &seen, &weighed, enrolled.gap, (&closed, pause), teaching.is_practice);
        if weighed.too_much_without_cause && !scored.suspect {
            self.known.surroundings.join_crowd(excess_key(0), event.user, cause::OUTAGE, event.time);
        }
        if weighed.unusual_target {
            self.correlate(call);
        }
        scored
    }

    pub(super) fn read<'a>(&'a self, call: Call<'a>) -> (Context<'a>, &'a Caller) {
        let context = self.context(call.at, call.event, call.operation);
        (context, &context.token.callers[call.caller])
    }

    pub(super) fn caller(&mut self, call: Call<'_>) -> &mut Caller {
        &mut self.known.subjects[call.at.subject].identity.tokens[call.at.token].callers[call.caller]
    }

    /// Adds the call to its caller's windows. Returns those that ended before it, and the pause since the last.
    fn count(&mut self, call: Call<'_>) -> (Closed, Span) {
        let identity = &mut self.known.subjects[call.at.subject].identity;
        let rare = identity.baseline.names(call.operation.key).calls * tuning::amount::RARE < identity.baseline.calls;
        let windows = identity.tokens[call.at.token].callers[call.caller].windows.get_or_insert_default();
        let pause = if windows.last == Time(0) { 0 } else { call.event.time - windows.last };
        (windows.add(call.event, call.operation, rare, &identity.layers.peaks), pause)
    }

    /// Adds what was weighed to the caller's evidence.
    fn record(&mut self, call: Call<'_>, seen: &Observations, weighed: &Weighed, closed: &Closed) {
        let (Call { event, operation, .. }, now) = (call, call.event.time);
        let is_judged = self.known.subjects[call.at.subject].is_judged() && now > self.read(call).0.token.forgiven;
        self.caller(call).acted_anew |= seen.acts_anew;
        self.move_caller(call, seen.place);
        let caller = self.caller(call);
        if let Some(windows) = caller.windows.as_mut().filter(|_| closed[MODELLED].is_some()) {
            let unusual = matches!(seen.too_much, Some(TooMuch::UnusualWindow(_)));
            windows.streak = if unusual { windows.streak.saturating_add(1) } else { 0 };
        }
        let away = seen.place == Place::Away && is_judged;
        if weighed.notes.is_empty() && !away {
            return;
        }
        let evidence = caller.evidence();
        weighed.notes.iter().for_each(|note| evidence.add(note.clone(), now));
        let is_new = seen.novelty.operation.is_some() && !seen.novelty.is_familiar && !operation.is_routine(event);
        let acts = &mut evidence.acts;
        for (act, happened) in [
            (&mut acts.away, away),
            (&mut acts.step, weighed.step == Some(StepAct::New)),
            (&mut acts.explained_step, weighed.step == Some(StepAct::Explained)),
            (&mut acts.usual_step, weighed.step == Some(StepAct::Usual)),
            (&mut acts.new_operation, is_new && seen.acts_anew),
            (&mut acts.after_expiry, weighed.after_expiry),
            (&mut acts.after_pod_finished, weighed.after_pod_finished),
        ] {
            *act = if happened { Some(now).max(*act) } else { *act };
        }
        if matches!(weighed.step, Some(StepAct::New | StepAct::Usual)) {
            acts.has_cause = weighed.has_cause;
        }
        acts.calls = acts.calls.saturating_add((away || weighed.shows_sign()).into());
        evidence.new_operations = evidence.new_operations.saturating_add(is_new.into());
        evidence.new_secrets =
            evidence.new_secrets.saturating_add((seen.novelty.is_some() && event.resource == "secrets").into());
        evidence.edited_rbac |= is_new && event.group == "rbac.authorization.k8s.io" && !operation.action.reads();
        // So that this call's own finding can say what would allow it.
        let steps = seen
            .rules
            .iter()
            .filter(|matched| matched.step && matched.new && weighed.step.is_some())
            .map(|matched| &matched.lesson);
        steps.chain(seen.novelty.lessons()).for_each(|lesson| evidence.remember(lesson.clone()));
        if away || weighed.weight() > 0.0 {
            self.known.subjects[call.at.subject].identity.record.anomalous += 1;
        }
        if away || weighed.surprising {
            self.weigh_pace(call);
        }
    }

    /// Gives a caller the place that it has been judged to be at.
    pub(super) fn move_caller(&mut self, call: Call<'_>, place: Place) {
        let (event, caller) = (call.event, self.caller(call));
        let (before, stands_out) =
            (std::mem::replace(&mut caller.place, place), caller.program.is_some() || caller.acted_anew);
        let Some(address) = caller.address.filter(|_| before != place) else { return };
        if place != Place::Owner {
            if stands_out {
                self.known.surroundings.usage(address, event.time).discount(user_key(event));
            }
            return;
        }
        if let Some(evidence) = &mut caller.evidence {
            [Kind::TokenAwayFromPod, Kind::SecondCaller].into_iter().for_each(|kind| evidence.withdraw(kind));
        }
        let (context, _) = self.read(call);
        if !place::is_explained(context, address) {
            // It has moved here, or has always left from here.
            let is_known = context.pod().is_some();
            let identity = &mut self.known.subjects[call.at.subject].identity;
            if event.pod_uid.is_empty() || is_known {
                identity.baseline.learn_address(address, event.time);
            } else {
                let home = &mut identity.tokens[call.at.token].home;
                *home = Home::default();
                home.settle_at(address, event.time);
            }
        }
    }

    fn weigh_pace(&mut self, call: Call<'_>) {
        let Call { event, .. } = call;
        if !(event.user.starts_with("system:") && self.known.policy.uses(Layer::Pace)) {
            return;
        }
        let pace = &mut self.caller(call).evidence().pace;
        let gap = event.time - std::mem::replace(&mut pace.last, event.time);
        if gap > cause::START {
            pace.traces = Traces::default();
        }
        pace.traces.push(Trace::new(event, call.operation, gap));
        let (context, caller) = self.read(call);
        let Some(is_human) =
            caller.evidence.as_ref().and_then(|evidence| detect::pace::detect(context, &evidence.pace))
        else {
            return;
        };
        let evidence = self.caller(call).evidence();
        evidence.pace.looks = if is_human { detect::pace::LOOKS } else { evidence.pace.looks + 1 };
        if is_human {
            evidence.add(Note::new(Kind::HumanPace, 0, weight::HUMAN_PACE, Detail::Caller), event.time);
        }
    }

    fn decide_on(&mut self, call: Call<'_>, weighed: &Weighed, revived: bool) {
        let is_past = call.event.time < self.horizon;
        if revived {
            self.renew(call);
        }
        let (context, caller) = self.read(call);
        let is_declared = context.subject.settings.rogue || context.token.inherited().is_some();
        let shows_sign = weighed.shows_sign() || caller.place == Place::Away || is_declared;
        let (has_others, may_lapse) =
            (context.token.callers.len() > 1, context.token.suspicion.is_some() && caller.address.is_some());
        if shows_sign || may_lapse || !weighed.notes.is_empty() {
            self.apply(call, Occasion { shows_sign, is_past });
        }
        // The owner's call may be what shows that an earlier one was not the owner's.
        if has_others {
            self.review_callers(call, Some(call.caller), is_past);
        }
    }

    fn learn_from(&mut self, call: Call<'_>, seen: &Observations, teaching: &Teaching, by_suspect: bool) {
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

    fn learn_layers(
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

fn excused(context: Context<'_>) -> Excused {
    let (event, settings) = (context.event, &context.subject.settings);
    if !settings.has_exceptions() {
        return Excused::default();
    }
    let is_from = |accounts: &[String]| {
        event
            .address
            .and_then(|address| context.known.resident(address, event.time))
            .is_some_and(|(user, _)| names::is_listed(accounts, user))
    };
    settings.excuses(event, &context.known.gate().steps(event), is_from)
}

fn score(context: Context<'_>, caller: &Caller, seen: &Observations, weighed: &Weighed) -> Scored {
    let (Context { subject, token, .. }, now, evidence) = (context, context.event.time, weighed.weight());
    let is_named = || token.suspect().is_none_or(|suspect| std::ptr::eq(suspect, caller));
    let is_other = caller.program.is_some() && !weighed.program_is_explained;
    Scored {
        counted: true,
        evidence,
        trust: (evidence > 0.0)
            .then(|| Scale::of(subject, now).trust(decide::against(subject, token, caller, now)).mean()),
        suspect: !matches!(caller.place, Place::Owner | Place::Relay)
            || is_other
            || (token.decision(now) == Decision::Block && is_named()),
        new: seen.novelty.is_some(),
    }
}
