//! The way of one event: observe, weigh, decide, learn.

use super::core::{Call, Engine};
use super::enrol::Enrolled;
use crate::context::Context;
use crate::decide::{self, Occasion};
use crate::detect::{self, Observations, place, program};
use crate::layers::amount::Closed;
use crate::learn::calls::{self};
use crate::policy::settings::Excused;
use crate::state::baseline::excess_key;
use crate::state::token::{Caller, Place};
use crate::tuning::{self, cause};
use crate::vocabulary::event::Event;
use crate::vocabulary::finding::Decision;
use crate::vocabulary::names;
use crate::vocabulary::operation::Operation;
use crate::vocabulary::time::{Span, Time};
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

    /// Adds the call to its caller's windows. Returns those that ended before it, and the pause since the last.
    fn count(&mut self, call: Call<'_>) -> (Closed, Span) {
        let identity = &mut self.known.subjects[call.at.subject].identity;
        let rare = identity.baseline.names(call.operation.key).calls * tuning::amount::RARE < identity.baseline.calls;
        let windows = identity.tokens[call.at.token].callers[call.caller].windows.get_or_insert_default();
        let pause = if windows.last == Time(0) { 0 } else { call.event.time - windows.last };
        (windows.add(call.event, call.operation, rare, &identity.layers.peaks), pause)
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
