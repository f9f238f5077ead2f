//! What one call teaches its account's baseline, and how firmly.

use crate::context::Context;
use crate::detect::Observations;
use crate::detect::novelty::lesson;
use crate::detect::place::Location;
use crate::detect::program::Program;
use crate::policy::rules::{Nature, Rules};
use crate::state::baseline::{self, Acceptance, Baseline, Lesson, Level};
use crate::state::evidence::{CauseKind, Detail};
use crate::state::token::{Basis, Caller, Place};
use crate::tuning::FIRST_CALLS;
use crate::vocabulary::event::{Event, Signals};
use crate::vocabulary::finding::{Decision, Withheld};
use crate::vocabulary::names;
use crate::vocabulary::operation::{self, Action, Operation};
use crate::vocabulary::time::Time;
use crate::weigh::{StepAct, Weighed};

/// A step that others already cover is worth an entry only while there are few.
const FEW_STEPS: usize = 64;

#[derive(Debug, Default)]
pub(crate) struct Teaching {
    /// The call counts among the account's own.
    pub is_practice: bool,
    /// What it used stays in use.
    pub is_use: bool,
    /// Each with how it is learned, if it is, and whether the caller answers for it.
    pub lessons: Vec<(Lesson, Option<Acceptance>, bool)>,
}

/// The most that this caller's lessons are accepted.
fn ceiling(context: Context<'_>, caller: &Caller, was_refused: bool) -> Option<Acceptance> {
    let token = context.token;
    if was_refused || caller.is_stranger() || token.inherited().is_some() {
        return None;
    }
    let Some(grounds) = token.grounds().filter(|_| token.decision(context.event.time) == Decision::Block) else {
        return Some(if token.suspicion.is_some() { Acceptance::Provisional } else { Acceptance::Trusted });
    };
    match grounds.basis {
        Basis::Declared | Basis::Person => None,
        _ if !token.suspect().is_some_and(|suspect| std::ptr::eq(suspect, caller)) => Some(Acceptance::Provisional),
        // Learning is what the learning period is for.
        _ if grounds.limits.contains(&Withheld::BaselineTooYoung) => Some(Acceptance::Doubted),
        // A BLOCK that nobody enforces or confirms may be false, and must not stop all learning for good.
        _ if caller.program.is_none()
            || context.baseline().programs == 0
            || grounds.limits.contains(&Withheld::HasCause) =>
        {
            Some(Acceptance::Contested)
        }
        _ => None,
    }
}

pub(crate) fn plan(
    context: Context<'_>,
    caller: &Caller,
    seen: &Observations,
    weighed: &Weighed,
    program: Program,
    was_refused: bool,
) -> Teaching {
    let (event, baseline, ceiling) = (context.event, context.baseline(), ceiling(context, caller, was_refused));
    let is_own = caller.program.is_none() || weighed.program_is_explained;
    let firm = |acceptance: Acceptance| ceiling.map(|ceiling| ceiling.max(acceptance));
    let wary = weighed.surprising || !is_own || ceiling != Some(Acceptance::Trusted);
    let mut lessons = Vec::new();
    let mut add = |lesson: &Lesson, acceptance: Acceptance| {
        let answers = acceptance != Acceptance::Trusted || wary || caller.has_weighed(lesson.key);
        let acceptance = firm(if answers { acceptance.max(Acceptance::Provisional) } else { acceptance });
        // To be refused is a habit too, but earns no right.
        if event.denied() {
            lessons.push((Lesson::new(baseline::refused_key(lesson.key), Level::Other), acceptance, answers));
        }
        lessons.push((lesson.clone(), acceptance.filter(|_| !event.denied()), answers));
    };
    seen.novelty.lessons().for_each(|lesson| add(lesson, Acceptance::Trusted));
    for matched in &seen.rules {
        let is_entry = baseline.entries.contains_key(&matched.lesson.key);
        match weighed.step {
            _ if !matched.step => add(&matched.lesson, Acceptance::Trusted),
            Some(StepAct::New | StepAct::Explained) if matched.new => add(&matched.lesson, Acceptance::Doubted),
            // A person has lifted its block, which teaches nothing.
            _ if matched.new && caller.has_weighed(matched.lesson.key) => {}
            _ if matched.new || is_entry || baseline.steps.len() < FEW_STEPS => {
                add(&matched.lesson, Acceptance::Trusted)
            }
            _ => {}
        }
    }
    if seen.novelty.pair.is_some() {
        unseen_steps(&context.known.rules, event).iter().for_each(|lesson| add(lesson, Acceptance::Trusted));
    }
    lessons.extend(weighed.excess.clone().map(|lesson| (lesson, firm(Acceptance::Doubted), true)));
    lessons.extend(program_lesson(context, caller, seen, weighed, program, ceiling));
    lessons.extend(address_lesson(context, caller));
    let is_practice =
        ceiling.is_some_and(|ceiling| ceiling != Acceptance::Contested) && (is_own || baseline.programs == 0);
    Teaching { is_practice: is_practice && !event.denied(), is_use: ceiling.is_some(), lessons }
}

fn program_lesson(
    context: Context<'_>,
    caller: &Caller,
    seen: &Observations,
    weighed: &Weighed,
    program: Program,
    ceiling: Option<Acceptance>,
) -> Option<(Lesson, Option<Acceptance>, bool)> {
    if matches!(program, Program::Usual(_)) || caller.place == Place::Relay {
        return None;
    }
    let is_expected = || {
        context.baseline().programs == 0
            || !context.is_mature_at(context.event.time)
            || seen.causes.find(|kind| kind == CauseKind::Release).is_some()
    };
    // A quiet account shows its programs long after its start, each at plain work.
    let is_plain_work = !seen.rules.iter().any(|matched| matched.step)
        && context.event.succeeded()
        && !context.operation.is_routine(context.event);
    let is_new =
        !context.is_mature_at(context.event.time) || seen.causes.find(|it| it == CauseKind::FirstStart).is_some();
    let is_among_first = context.baseline().calls < FIRST_CALLS && is_new;
    let acceptance = match program {
        _ if weighed.program_is_explained || (is_plain_work && is_among_first) => Acceptance::Trusted,
        Program::Other if is_expected() => Acceptance::Provisional,
        Program::Other => Acceptance::Doubted,
        _ => Acceptance::Trusted,
    };
    let lesson = Lesson::new(baseline::program_key(names::program(context.event.agent)), Level::Program);
    // An ALERT on its token is no reason to distrust a program that somebody else has accounted for.
    let ceiling = ceiling.map(|ceiling| if ceiling == Acceptance::Provisional { Acceptance::Trusted } else { ceiling });
    Some((lesson, ceiling.map(|ceiling| ceiling.max(acceptance)), program == Program::Other))
}

/// A second machine that stays is learned. Any stranger's address is kept, in case a person calls it benign.
fn address_lesson(context: Context<'_>, caller: &Caller) -> Option<(Lesson, Option<Acceptance>, bool)> {
    let address = caller.address.filter(|_| caller.is_stranger())?;
    let mut notes = caller.evidence.iter().flat_map(|evidence| &evidence.notes);
    let lesson =
        match notes.find_map(|note| if let Detail::AtPod { user, .. } = &note.detail { Some(user) } else { None }) {
            // Its next pod will have another address.
            Some(user) => Lesson::new(baseline::relay_key(user), Level::Other),
            None => Lesson::new(baseline::address_key(address), Level::Address),
        };
    let stays = caller.place == Place::Second && context.token.decision(context.event.time) != Decision::Block;
    Some((lesson, stays.then_some(Acceptance::Doubted), true))
}

/// The steps that a write may hold, if the log leaves out its body. The guard sees that body, and must not refuse what
/// the account has always done.
fn unseen_steps(rules: &Rules, event: &Event<'_>) -> Vec<Lesson> {
    let action = Action::of(event);
    if event.signals.contains(Signals::BODY) || !matches!(action, Action::Create | Action::Update) {
        return Vec::new();
    }
    let anything = Event { signals: Signals::FROM_BODY | Signals::OWN_PROFILE, ..*event };
    let possible =
        rules.matching(action, &anything).into_iter().filter(|rule| rule.step && rule.nature != Nature::Hostile);
    let unseen = possible.filter(|rule| rule.needs(Signals::FROM_BODY) || event.resource == "nhiprofiles");
    unseen.map(|rule| Lesson::step(Level::UnseenStep, &rule.id, event.namespace)).collect()
}

impl Baseline {
    pub(crate) fn teach(&mut self, teaching: &Teaching, seen: &Observations, event: &Event<'_>, operation: Operation) {
        if teaching.is_use {
            seen.novelty.used.iter().for_each(|&key| self.touch(key, event.time));
        }
        if teaching.is_practice {
            self.practise(operation.key, || operation.action.phrase(&operation::target(event)));
        }
        for (lesson, acceptance, _) in &teaching.lessons {
            match *acceptance {
                Some(Acceptance::Trusted) if lesson.level == Level::Program => self.trust(lesson, event.time),
                Some(acceptance) => self.learn(lesson, acceptance, event.time),
                None => {}
            }
        }
    }

    /// Learns where the account's callers are, and what its pods run.
    pub(crate) fn meet(&mut self, location: Location, is_contradicted: bool, time: Time) {
        match location {
            Location::Usual(address) => self.learn_address(address, time),
            Location::Home(address) if is_contradicted => self.learn_address(address, time),
            _ => {}
        }
    }

    pub(crate) fn learn_address(&mut self, address: std::net::IpAddr, time: Time) {
        self.learn(&Lesson::new(baseline::address_key(address), Level::Address), Acceptance::Trusted, time);
    }

    pub(crate) fn meet_release(&mut self, pod_name: &str, spec: Option<u64>, born: Time) {
        for key in baseline::release_keys(pod_name, spec) {
            self.learn(&Lesson::new(key, Level::Release), Acceptance::Trusted, born);
        }
    }

    /// Spells out a call that it holds by key alone, and trusts the steps of it that `was_known` accepts.
    pub fn spell_call(
        &mut self,
        rules: &Rules,
        event: &Event<'_>,
        was_known: impl Fn(&crate::policy::rules::Rule) -> bool,
    ) {
        let (operation, time) = (Operation::of(event), event.time);
        let Some(acceptance) = self.acceptance(operation.in_namespace(event)) else { return };
        self.spell(&lesson(event, operation, operation.in_namespace(event), Level::Pair));
        if !event.name.is_empty() && self.entries.contains_key(&operation.on_object(event)) {
            self.spell(&lesson(event, operation, operation.on_object(event), Level::Name));
        }
        let derived =
            crate::policy::signals::derive(event, operation.action, &crate::policy::config::Policy::default());
        let anything = Event { signals: derived | Signals::FROM_BODY, ..*event };
        for rule in rules.matching(operation.action, &anything).into_iter().filter(|rule| rule.step && was_known(rule))
        {
            self.learn(
                &Lesson::step(Level::Step, &rule.id, if rule.anywhere { "" } else { event.namespace }),
                acceptance,
                time,
            );
        }
        unseen_steps(rules, event).iter().for_each(|lesson| self.learn(lesson, acceptance, time));
    }
}
