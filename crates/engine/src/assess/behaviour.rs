//! Evidence from what a caller does: novelty weighed by surprise, rules that are new for it, bursts.

use super::Call;
use super::credential::AGENT;
use super::whereabouts::PROGRAM;
use crate::baseline::{Lesson, Level, State};
use crate::event::Signals;
use crate::evidence::{Force, Piece};
use crate::finding::Kind;
use crate::operation::{Action, Operation};
use crate::rules::{self, Nature, Rule, Rules, Severity};
use crate::time::{SECOND, Span};
use crate::token::Standing;
use crate::trust::Decision;
use crate::{hash, names, text};

/// Novelty that weighs less than this is what the identity always does, and is learned at once.
const NEGLIGIBLE: f32 = 0.2;
/// Relative to a new operation.
const NEW_PAIR: f32 = 0.5;
const NEW_NAME: f32 = 0.7;
const NEW_PROGRAM: f32 = 1.0;
/// What is left of novelty, and of a rule, when a release or an edit explains it.
const CAUSED_NOVELTY: f32 = 0.12;
const CAUSED_RULE: f32 = 0.3;
/// What is left for a tool that is wide by trade.
const WIDE: f32 = 0.25;
const FOREIGN: f32 = 2.0;
const WAKING: f32 = 1.5;

const BURST_WINDOW: Span = 10 * SECOND;
const BURST_FLOOR: u32 = 60;
const BURST_FACTOR: u32 = 8;
const BURST: f32 = 4.0;

const NAMESPACE: u64 = 6;
const BURSTS: u64 = 7;

/// What is new to the identity in one request, outermost first.
#[derive(Clone, Copy, Debug, Default)]
struct Novelty {
    operation: Option<Lesson>,
    namespace: Option<Lesson>,
    pair: Option<Lesson>,
    name: Option<Lesson>,
    program: Option<Lesson>,
}

impl Novelty {
    fn of_target(self) -> impl Iterator<Item = Lesson> {
        [self.operation, self.namespace, self.pair, self.name].into_iter().flatten()
    }
}

/// What makes novelty count for more or for less.
#[derive(Clone, Copy, Debug)]
struct Circumstances {
    /// From 0 while the identity is starting up to 1 once it has had time to show its habits.
    maturity: f32,
    foreign: bool,
    caused: bool,
    wide: bool,
    /// A built-in controller at its usual address.
    on_duty: bool,
}

impl Call<'_> {
    pub(super) fn weigh_behaviour(&mut self, rules: &mut Rules) {
        if self.excused.behaviour {
            return;
        }
        let mut novelty = self.find_novelty();
        if novelty.name.is_some() {
            self.sight.set_new_name();
        }
        let listed_agent = self.meet_agent(&mut novelty);
        let fresh_target = novelty.of_target().any(|lesson| !self.has_counted(lesson));
        let signals = self.signals(novelty, listed_agent);
        let event = crate::Event { signals, ..*self.event };

        if self.learns() {
            self.baseline.practise(self.operation.key, || self.operation.phrase(self.event));
        }
        let mut matched = Vec::new();
        for (key, rule) in rules.matching(self.operation, &event) {
            self.probing |= rule.nature != Nature::Deploying && !event.denied();
            if self.baseline.touch(key, event.time) != Some(State::Trusted)
                && matched.iter().all(|&(known, _)| known != key)
            {
                matched.push((key, rule));
            }
        }
        self.matched_rule = !matched.is_empty();
        self.probing |= event.denied() && self.record.has_probed;
        self.record.has_probed |= self.probing && !event.denied();
        if self.matched_rule || novelty.program.is_some() || novelty.of_target().next().is_some() {
            if novelty.operation.is_some() && self.layers.planner.may_be_scheduled(event.time) {
                self.token.fresh_until = self.token.fresh_until.max(event.time + self.config.warm_up() / 2);
            }
            let circumstances = self.circumstances();
            self.weigh_novelty(novelty, circumstances);
            self.weigh_rules(matched, fresh_target, circumstances);
        }
        if novelty.name.is_none() {
            self.weigh_rate();
        }
    }

    /// Whether this caller may teach the baseline.
    fn learns(&self) -> bool {
        !self.token.callers[self.caller].is_foreign() && self.token.decision() != Decision::Block
    }

    fn has_counted(&self, lesson: Lesson) -> bool {
        self.token.callers[self.caller].evidence.as_ref().is_some_and(|evidence| evidence.has_counted(lesson.key))
    }

    /// The lesson, if it is new. What one replica began, another may repeat; a stranger gets no such credit.
    fn unknown(&mut self, key: u64, level: Level) -> Option<Lesson> {
        let known = match self.baseline.touch(key, self.event.time) {
            Some(State::Trusted) => true,
            Some(_) => !self.token.callers[self.caller].is_foreign(),
            None => false,
        };
        (!known).then_some(Lesson { key, level, operation: self.operation.key as u32 })
    }

    fn find_novelty(&mut self) -> Novelty {
        let Self { event, operation, .. } = *self;
        let mut novelty =
            Novelty { pair: self.unknown(operation.in_namespace(event), Level::Pair), ..Novelty::default() };
        if novelty.pair.is_some() {
            novelty.operation = self.unknown(operation.key, Level::Operation);
            if !event.namespace.is_empty() {
                novelty.namespace = self.unknown(hash::key(NAMESPACE, event.namespace), Level::Namespace);
            }
        }
        // A name that a request creates is new by nature, unless it says whose token or which pod.
        let names_a_target = operation.action != Action::Create || !event.subresource.is_empty();
        if !event.name.is_empty() && names_a_target && event.resource != "events" {
            novelty.name = self.unknown(operation.on_object(event), Level::Name);
        }
        if self.baseline.is_full() {
            (novelty.pair, novelty.name) = (None, None);
        }
        novelty
    }

    /// Notices a change of user agent. Returns whether it is a listed one.
    fn meet_agent(&mut self, novelty: &mut Novelty) -> bool {
        let key = hash::key(AGENT, self.event.agent);
        let (last, listed) = self.token.callers[self.caller].agent;
        if key == last {
            return listed;
        }
        novelty.program = self.unknown(hash::key(PROGRAM, names::program(self.event.agent)), Level::Other);
        // With no pod to go by, a new version of the same program is the sign of an upgrade.
        if self.event.pod_uid.is_empty() && self.learns() {
            self.meet_release(key, novelty.program.is_none());
        }
        let listed = rules::agent_is_listed(self.event.agent, self.config);
        self.token.callers[self.caller].agent = (key, listed);
        listed
    }

    fn signals(&self, novelty: Novelty, listed_agent: bool) -> Signals {
        let caller = &self.token.callers[self.caller];
        let mut signals = rules::derive(self.event, self.operation.action, self.config);
        signals.set(Signals::LISTED_AGENT, listed_agent);
        signals.set(Signals::NEW_AGENT, novelty.program.is_some() && self.calls_before > 0);
        signals.set(Signals::NEW_ADDRESS, caller.is_foreign());
        signals.set(Signals::NEW_OPERATION, novelty.operation.is_some() && !self.operation.is_routine(self.event));
        if let Some(evidence) = &caller.evidence {
            signals.set(Signals::SWEEP, novelty.operation.is_some() && evidence.new_operations >= 4);
            signals.set(Signals::MANY_SECRETS, novelty.of_target().next().is_some() && evidence.new_secrets >= 4);
            signals.set(Signals::AFTER_RBAC_EDIT, evidence.edited_rbac);
        }
        signals
    }

    fn circumstances(&self) -> Circumstances {
        let foreign = self.token.callers[self.caller].is_foreign();
        let watches = |kind| self.baseline.state(Operation::listing(kind)) == Some(State::Trusted);
        Circumstances {
            maturity: if foreign { 1.0 } else { self.record.maturity(self.event.time, self.config) },
            foreign,
            caused: !foreign
                && (self.event.time < self.token.fresh_until
                    || self.surroundings.prompted(self.event, self.identity, watches)),
            wide: !foreign && self.baseline.is_wide(),
            on_duty: !foreign && (self.record.built_in || self.config.is_own(self.event.user)),
        }
    }

    /// How surprising anything new is for this identity. A pod that was long silent may just be a rare
    /// caller, but not one that is refused or works by hand.
    fn surprise(&self) -> f32 {
        self.baseline.operations().surprise().max(if self.record.was_silent && (self.probing || self.event.denied()) {
            0.5
        } else {
            0.0
        })
    }

    /// The outermost novelty that this caller has not answered for, and its weight before circumstances.
    fn outermost(&self, novelty: Novelty, foreign: bool) -> (Kind, Force, f32) {
        let Self { event, operation, baseline, .. } = self;
        let fresh = |lesson: Option<Lesson>| lesson.is_some_and(|lesson| !self.has_counted(lesson));
        let settled = self.record.settled(self.config);
        let places = baseline.namespaces();
        let roams = places.kinds >= 3 && !foreign;
        let expected_here = places.kinds >= 2 && !foreign && self.surroundings.namespace_is_fresh(event, settled);
        let place = if expected_here {
            0.0
        } else {
            places.surprise().max(self.surprise()) * places.narrowness(if foreign { 8.0 } else { 2.0 })
        };
        let place_force = if roams { Force::Mild } else { Force::Firm };

        if fresh(novelty.operation) {
            let also_elsewhere = if fresh(novelty.namespace) { NEW_PAIR * place } else { 0.0 };
            (
                Kind::UnusualOperations,
                Force::Firm,
                self.surprise() * baseline.operations().narrowness(25.0) + also_elsewhere,
            )
        } else if fresh(novelty.namespace) || (fresh(novelty.pair) && event.namespace.is_empty()) {
            (Kind::UnusualNamespaces, place_force, place)
        } else if fresh(novelty.pair) {
            (Kind::UnusualNamespaces, place_force, NEW_PAIR * place)
        } else if fresh(novelty.name)
            && !self.surroundings.object_is_fresh(event, *operation, settled)
            && !expected_here
        {
            let habit = baseline.names(operation.key);
            let usual_pair = baseline.state(operation.in_namespace(event)) == Some(State::Trusted);
            let surprise = if usual_pair { habit.surprise() } else { self.surprise() };
            let matters = foreign || event.resource == "secrets" || operation.action == Action::Delete;
            let force = if matters && habit.kinds < 20 { Force::Firm } else { Force::Mild };
            (Kind::UnusualObjects, force, NEW_NAME * surprise * habit.narrowness(16.0))
        } else {
            (Kind::UnusualObjects, Force::Mild, 0.0)
        }
    }

    fn weigh_novelty(&mut self, novelty: Novelty, circumstances: Circumstances) {
        let Circumstances { maturity, foreign, caused, wide, on_duty } = circumstances;
        let Self { event, operation, .. } = *self;
        let (kind, mut force, mut weight) = self.outermost(novelty, foreign);
        let mut scale = maturity;
        if on_duty {
            // Even so, a controller is given every right that its job needs.
            (force, scale) =
                (Force::Mild, if event.denied() && novelty.operation.is_some() { WIDE * scale } else { 0.0 });
        } else if caused {
            (force, scale) = (Force::Mild, CAUSED_NOVELTY * scale);
        } else if wide {
            (force, scale) = (Force::Mild, if event.denied() { scale } else { WIDE * scale });
        } else if foreign {
            scale *= FOREIGN;
        } else if event.time < self.record.waking_until {
            scale *= WAKING;
        }
        weight *= scale * operation.sensitivity(event);
        if weight >= NEGLIGIBLE {
            self.add_novelty(Piece { kind, key: operation.key, force, weight });
            let fresh = self.surroundings.object_is_fresh(event, operation, self.record.first);
            self.unusual_target = self.added > 0.0 && !(event.name.is_empty() || caused || wide || fresh);
        }
        let churns = self.baseline.names_churn(operation.key);
        for lesson in novelty.of_target().filter(|lesson| !(churns && lesson.level == Level::Name)) {
            self.remember(lesson, weight);
        }
        if let Some(lesson) = novelty.namespace.filter(|_| self.learns()) {
            self.baseline.name_namespace(lesson.key, event.namespace);
        }
        if let Some(lesson) = novelty.program {
            let weight = if self.has_counted(lesson) { 0.0 } else { NEW_PROGRAM * scale * self.surprise() };
            if weight >= NEGLIGIBLE {
                let (program, calls) = (text::printable(names::program(event.agent), 40), self.earlier_calls());
                self.add(Piece { kind: Kind::UnusualOperations, key: lesson.key, force, weight }, |_| {
                    format!("called with the program \"{program}\", which made none of its {calls}")
                });
            }
            self.remember(lesson, weight);
        }
    }

    /// Learns a lesson at once if it surprised nobody, else on probation.
    fn remember(&mut self, lesson: Lesson, weight: f32) {
        let suspect = weight >= NEGLIGIBLE || self.has_counted(lesson) || self.token.decision() != Decision::Allow;
        if self.learns() {
            let state = if suspect && self.record.is_judged() { State::Provisional } else { State::Trusted };
            self.baseline.learn(lesson, state, self.event.time);
        }
        if let Some(evidence) = self.token.callers[self.caller].evidence.as_mut().filter(|_| suspect) {
            evidence.count(lesson);
        }
    }

    fn earlier_call_count(&self) -> u64 {
        self.token.callers[self.caller].evidence.as_ref().map_or(self.calls_before, |evidence| evidence.earlier_calls)
    }

    fn earlier_calls(&self) -> String {
        text::count(self.earlier_call_count(), "earlier call")
    }

    fn add_novelty(&mut self, piece: Piece) {
        let Self { event, operation, .. } = *self;
        let (phrase, usual) = (operation.phrase(event), self.baseline.usual(self.earlier_call_count()));
        let refused = if event.denied() { " (refused)" } else { "" };
        let known_names = self.baseline.names(operation.key).kinds;
        if piece.kind == Kind::UnusualObjects {
            self.add(piece, |note| {
                note.example(text::printable(event.name, 80));
                let names = text::list(&note.examples, note.count as usize);
                match known_names {
                    0 => format!("{phrase} {names}{refused}; {usual}"),
                    _ => format!(
                        "{phrase} {names}{refused}; it had only ever used {}",
                        text::count(known_names.into(), "other name")
                    ),
                }
            });
        } else {
            // One note for an operation, wherever it goes next.
            let kind = match self.baseline.state(operation.key) {
                Some(State::Trusted) => Kind::UnusualNamespaces,
                _ => Kind::UnusualOperations,
            };
            self.add(Piece { kind, ..piece }, |note| {
                note.example(if event.namespace.is_empty() {
                    "the whole cluster".into()
                } else {
                    text::printable(event.namespace, 63)
                });
                format!("{phrase} in {}{refused}; {usual}", text::list(&note.examples, note.count as usize))
            });
        }
        if let Some(evidence) = &mut self.token.callers[self.caller].evidence {
            let bump = |count: u16, when: bool| count.saturating_add(when.into());
            evidence.new_operations = bump(evidence.new_operations, piece.kind == Kind::UnusualOperations);
            evidence.new_secrets = bump(evidence.new_secrets, event.resource == "secrets");
            evidence.edited_rbac |= event.group == "rbac.authorization.k8s.io" && !operation.action.reads();
        }
    }

    fn weigh_rules(&mut self, mut matched: Vec<(u64, &Rule)>, fresh_target: bool, circumstances: Circumstances) {
        matched.sort_by(|a, b| b.1.severity.weight().total_cmp(&a.1.severity.weight()));
        let mut overlap = 1.0;
        for (key, rule) in matched {
            let lesson = Lesson { key, level: Level::Other, operation: 0 };
            let first = self.unknown(key, Level::Other).is_some() && !self.has_counted(lesson);
            let (force, scale) = self.rule_scale(rule, circumstances, first);
            // A rule counts in full once, and a third for each further target.
            let repeat = if first {
                1.0
            } else if fresh_target {
                1.0 / 3.0
            } else {
                0.0
            };
            let weight = rule.severity.weight() * scale * repeat;
            if weight * overlap >= NEGLIGIBLE {
                self.add_rule(rule, Piece { kind: Kind::SensitiveOperation, key, force, weight: weight * overlap });
                // Rules that match one request describe one act.
                overlap = 0.3;
            }
            if first {
                self.remember(lesson, weight);
            }
        }
    }

    fn rule_scale(&self, rule: &Rule, circumstances: Circumstances, first: bool) -> (Force, f32) {
        let Circumstances { maturity, foreign, caused, wide, on_duty } = circumstances;
        // An identity with few calls has not had the chance to show what it deploys.
        let grave = rule.nature == Nature::Manual || rule.severity == Severity::Critical;
        let confidence = if foreign { 1.0 } else { maturity * self.surprise().max(if grave { 0.4 } else { 0.0 }) };
        match rule.nature {
            // A controller that starts what others asked for is not the one who asked.
            _ if on_duty && !self.event.denied() && self.event.resource != "nodes" => (Force::Mild, 0.0),
            Nature::Hostile if wide || on_duty => (Force::Mild, 1.0),
            Nature::Hostile => (Force::Firm, 1.0),
            _ if on_duty || caused => (Force::Mild, CAUSED_RULE * confidence),
            Nature::Deploying if wide => (Force::Mild, WIDE * confidence),
            Nature::Manual if wide => (if first { Force::Firm } else { Force::Mild }, 0.5 * confidence),
            _ => (Force::Firm, confidence),
        }
    }

    fn add_rule(&mut self, rule: &Rule, piece: Piece) {
        let event = self.event;
        let target = match (event.namespace, event.name) {
            ("", "") => String::new(),
            (namespace, "") => format!(" in {namespace}"),
            ("", name) => format!(" {name}"),
            (namespace, name) => format!(" {namespace}/{name}"),
        };
        let example = text::printable(&(self.operation.phrase(event) + &target), 160)
            + if event.denied() { ", refused" } else { "" };
        let calls = self.earlier_calls();
        self.add(piece, |note| {
            note.rule = Some(
                [rule.id.as_str()]
                    .into_iter()
                    .chain(rule.attack.iter().map(String::as_str))
                    .collect::<Vec<_>>()
                    .join(" "),
            );
            if note.examples.is_empty() {
                note.example(example);
            }
            format!("{} ({}), as none of its {calls} did", rule.title, text::list(&note.examples, note.count as usize))
        });
    }

    fn weigh_rate(&mut self) {
        let Self { event, operation, .. } = *self;
        // Retries after errors and reopened watches say more about the server than about the caller.
        if !(operation.action.reads() && event.succeeded()) || event.verb == "watch" || event.resource.is_empty() {
            return;
        }
        let caller = &mut self.token.callers[self.caller];
        let window = event.time.0 / BURST_WINDOW;
        match window.cmp(&caller.window.0) {
            std::cmp::Ordering::Less => return,
            std::cmp::Ordering::Equal => caller.window.1 += 1,
            std::cmp::Ordering::Greater => {
                if caller.standing == Standing::Owner {
                    // Bounded, or the start of a burst would excuse the rest of it.
                    self.record.peak =
                        self.record.peak.max(caller.window.1.min(self.record.peak.saturating_mul(2) + 5));
                }
                caller.window = (window, 1);
            }
        }
        let (calls, peak) = (caller.window.1, self.record.peak);
        let starting = caller.standing == Standing::Owner && event.time - caller.first < 3 * BURST_WINDOW;
        if calls != BURST_FLOOR.max(peak.saturating_mul(BURST_FACTOR)) || starting {
            return;
        }
        let Some(lesson) = self.unknown(hash::key(BURSTS, operation.key.to_le_bytes()), Level::Other) else { return };
        let Circumstances { maturity, caused, wide, on_duty, .. } = self.circumstances();
        let weight = if caused || on_duty { 0.0 } else { BURST * maturity * if wide { WIDE } else { 1.0 } };
        if weight >= NEGLIGIBLE {
            let phrase = operation.phrase(event);
            self.add(Piece { kind: Kind::Burst, key: 0, force: Force::Mild, weight }, |_| {
                format!(
                    "{phrase} in a burst of {calls} or more reads within 10 seconds; it usually makes at most {peak}"
                )
            });
        }
        self.remember(lesson, weight);
    }
}
