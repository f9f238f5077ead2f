//! Adds what one call was found to show to its caller's evidence.

use super::core::{Call, Engine};
use crate::detect::amount::{MODELLED, TooMuch};
use crate::detect::{self, Observations, place};
use crate::layers::amount::Closed;
use crate::layers::pace::{Trace, Traces};
use crate::learn::surroundings::user_key;
use crate::state::evidence::{Detail, Note};
use crate::state::token::{Home, Place};
use crate::tuning::{cause, weight};
use crate::vocabulary::finding::{Kind, Layer};
use crate::weigh::{StepAct, Weighed};

impl Engine {
    /// Adds what was weighed to the caller's evidence.
    pub(super) fn record(&mut self, call: Call<'_>, seen: &Observations, weighed: &Weighed, closed: &Closed) {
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
            let is_known = context.pod.is_some();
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
}
