//! Tells a person from a program and from a script, by timing and operations alone. It sees no name and no agent.

use std::sync::LazyLock;

use nhiguard_models::Matrix;
use nhiguard_models::transformer::Transformer;
use serde::{Deserialize, Serialize};

use crate::event::Event;
use crate::identity::Class;
use crate::operation::Operation;
use crate::time::Span;
use crate::{hash, names};

/// The most calls that the transformer sees at once, and the fewest that it is asked about.
pub const LONGEST: usize = 32;
pub const SHORTEST: usize = 10;
pub const FEATURES: usize = 16;
/// In the order of the transformer's outputs.
pub const CLASSES: [Class; 3] = [Class::Human, Class::Nhi, Class::Rpa];
/// After its first few windows, an identity is looked at this rarely.
const LOOK_EVERY: u64 = 8192;
const FIRST_LOOKS: u64 = 4;

/// One call in eight bytes.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Step {
    pub(super) operation: u16,
    pub(super) namespace: u16,
    pub(super) object: u8,
    pub(super) address: u8,
    /// Eight times the binary logarithm of the milliseconds since the call before.
    pub(super) gap: u8,
    pub(super) flags: u8,
}

impl Step {
    pub(crate) fn new(event: &Event<'_>, operation: Operation, gap: Span) -> Self {
        let namespace = hash::key(0, event.namespace);
        let flags = [
            event.verb == "watch",
            event.verb == "list",
            !operation.action.reads(),
            event.resource.is_empty(),
            !event.succeeded(),
            event.resource == "leases",
        ];
        Self {
            operation: operation.key as u16,
            namespace: namespace as u16,
            object: hash::key(namespace ^ operation.kind, names::stem(event.name)) as u8,
            address: event.address.map_or(0, |address| hash::address(0, address) as u8),
            gap: 0,
            flags: flags.iter().enumerate().fold(0, |bits, (bit, &set)| bits | u8::from(set) << bit),
        }
        .after(gap)
    }

    pub fn of(event: &Event<'_>, gap: Span) -> Self {
        Self::new(event, Operation::of(event), gap)
    }

    pub(crate) fn after(self, gap: Span) -> Self {
        Self { gap: (8.0 * (1.0 + gap.max(0) as f32 / 1000.0).log2()) as u8, ..self }
    }
}

/// The latest calls.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Steps(std::collections::VecDeque<Step>);

impl Steps {
    pub fn push(&mut self, step: Step) {
        self.0.truncate(LONGEST - 1);
        self.0.push_front(step);
    }

    pub(crate) fn count(&self) -> usize {
        self.0.len()
    }

    pub(super) fn newest_first(&self) -> impl Iterator<Item = Step> {
        self.0.iter().copied()
    }

    /// A row for each call, oldest first, which describes it against the calls before.
    pub fn features(&self) -> Matrix {
        // Longer than a client takes between the requests of one command: about a third of a second.
        const PAUSE: u8 = 67;
        let steps: Vec<_> = self.0.iter().rev().collect();
        let row = |(index, step): (usize, &&Step)| {
            let (before, pause) = (&steps[..index], step.gap >= PAUSE);
            let apart = |other: &&Step| (f64::from(step.gap.abs_diff(other.gap)) / 8.0).min(2.0);
            let pauses = || before.iter().rev().filter(|other| pause && other.gap >= PAUSE);
            let twins = || {
                before
                    .iter()
                    .enumerate()
                    .filter(|(_, other)| other.operation == step.operation && other.object == step.object)
            };
            let same_order =
                index > 0 && twins().any(|(at, _)| at > 0 && steps[at - 1].operation == steps[index - 1].operation);
            let relations = [
                f64::from(step.gap) / 40.0 - 2.0,
                f64::from(pause),
                pauses().next().map_or(0.0, apart),
                twins().next_back().map_or(0.0, |(_, twin)| 2.0 - apart(twin)),
                f64::from(twins().next().is_some()),
                f64::from(same_order),
                f64::from(before.iter().any(|other| other.operation == step.operation)),
                f64::from(before.last().is_some_and(|last| last.operation == step.operation)),
                f64::from(before.last().is_some_and(|last| last.namespace == step.namespace)),
                index as f64 / LONGEST as f64,
            ];
            std::array::from_fn(|at| {
                relations.get(at).copied().unwrap_or_else(|| f64::from(step.flags >> (at - relations.len()) & 1))
            })
        };
        steps.iter().enumerate().map(row).collect::<Vec<[f64; FEATURES]>>().into()
    }

    /// The chance of each of [`CLASSES`].
    pub(crate) fn classify(&self) -> [f32; 3] {
        static MODEL: LazyLock<Transformer> =
            LazyLock::new(|| serde_json::from_str(include_str!("pace.json")).expect("the shipped weights are valid"));
        let chances = MODEL.classify(self.features());
        std::array::from_fn(|class| chances[class] as f32)
    }
}

/// What the transformer has made of an identity so far.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Pace {
    chances: [f32; 3],
    looks: u8,
}

impl Pace {
    pub(super) fn note(&mut self, steps: &Steps, events: u64) {
        let early = events.is_multiple_of(LONGEST as u64) && events <= FIRST_LOOKS * LONGEST as u64;
        if early || events.is_multiple_of(LOOK_EVERY) {
            self.looks = (self.looks + 1).min(8);
            self.chances
                .iter_mut()
                .zip(steps.classify())
                .for_each(|(mean, chance)| *mean += (chance - *mean) / f32::from(self.looks));
        }
    }

    /// A person, unless a program and a script together are the likelier.
    pub fn class(&self) -> Option<Class> {
        let [human, nhi, rpa] = self.chances;
        (self.looks > 0).then_some(if human >= 0.5 {
            Class::Human
        } else if rpa > nhi {
            Class::Rpa
        } else {
            Class::Nhi
        })
    }

    /// Whether it is surely no person. Only then are findings made about a user who is not a service account.
    pub fn is_surely_a_machine(&self) -> bool {
        self.looks >= 2 && self.chances[0] < 0.1
    }
}
