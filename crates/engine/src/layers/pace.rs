//! Tells a person from a program and from a script, by timing and operations alone. It sees no name and no agent.

use std::sync::LazyLock;

use nhiguard_models::Matrix;
use nhiguard_models::transformer::Transformer;
use serde::{Deserialize, Serialize};

use crate::vocabulary::event::Event;
use crate::vocabulary::finding::Class;
use crate::vocabulary::operation::Operation;
use crate::vocabulary::time::Span;
use crate::vocabulary::{hash, names};

/// The most calls that the transformer sees at once, and the fewest that it is asked about.
pub const LONGEST: usize = 32;
pub const SHORTEST: usize = 10;
pub const FEATURES: usize = 16;
/// In the order of the transformer's outputs.
pub const CLASSES: [Class; 3] = [Class::Human, Class::Nhi, Class::Rpa];
/// After its first few windows, an identity is looked at this rarely.
const LOOK_EVERY: u64 = 8192;
const FIRST_LOOKS: u64 = 4;

/// One call in eight bytes, which is how it is stored.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(from = "[u8; 8]", into = "[u8; 8]")]
pub struct Trace {
    pub(super) operation: u16,
    pub(super) namespace: u16,
    pub(super) object: u8,
    pub(super) address: u8,
    /// Eight times the binary logarithm of the milliseconds since the call before.
    pub(super) gap: u8,
    pub(super) flags: u8,
}

impl From<[u8; 8]> for Trace {
    fn from([a, b, c, d, object, address, gap, flags]: [u8; 8]) -> Self {
        Self {
            operation: u16::from_le_bytes([a, b]),
            namespace: u16::from_le_bytes([c, d]),
            object,
            address,
            gap,
            flags,
        }
    }
}

impl From<Trace> for [u8; 8] {
    fn from(trace: Trace) -> Self {
        let ([a, b], [c, d]) = (trace.operation.to_le_bytes(), trace.namespace.to_le_bytes());
        [a, b, c, d, trace.object, trace.address, trace.gap, trace.flags]
    }
}

impl Trace {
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
pub struct Traces(std::collections::VecDeque<Trace>);

impl Traces {
    pub fn push(&mut self, trace: Trace) {
        self.0.truncate(LONGEST - 1);
        self.0.push_front(trace);
    }

    pub(crate) fn count(&self) -> usize {
        self.0.len()
    }

    pub(super) fn newest_first(&self) -> impl DoubleEndedIterator<Item = Trace> {
        self.0.iter().copied()
    }

    /// A row for each call, oldest first, which describes it against the calls before.
    pub fn features(&self) -> Matrix {
        // Longer than a client takes between the requests of one command: about a third of a second.
        const PAUSE: u8 = 67;
        let traces: Vec<_> = self.0.iter().rev().collect();
        let row = |(index, trace): (usize, &&Trace)| {
            let (before, pause) = (&traces[..index], trace.gap >= PAUSE);
            let apart = |other: &&Trace| (f64::from(trace.gap.abs_diff(other.gap)) / 8.0).min(2.0);
            let pauses = || before.iter().rev().filter(|other| pause && other.gap >= PAUSE);
            let twins = || {
                before
                    .iter()
                    .enumerate()
                    .filter(|(_, other)| other.operation == trace.operation && other.object == trace.object)
            };
            let same_order =
                index > 0 && twins().any(|(at, _)| at > 0 && traces[at - 1].operation == traces[index - 1].operation);
            let relations = [
                f64::from(trace.gap) / 40.0 - 2.0,
                f64::from(pause),
                pauses().next().map_or(0.0, apart),
                twins().next_back().map_or(0.0, |(_, twin)| 2.0 - apart(twin)),
                f64::from(twins().next().is_some()),
                f64::from(same_order),
                f64::from(before.iter().any(|other| other.operation == trace.operation)),
                f64::from(before.last().is_some_and(|last| last.operation == trace.operation)),
                f64::from(before.last().is_some_and(|last| last.namespace == trace.namespace)),
                index as f64 / LONGEST as f64,
            ];
            std::array::from_fn(|at| {
                relations.get(at).copied().unwrap_or_else(|| f64::from(trace.flags >> (at - relations.len()) & 1))
            })
        };
        traces.iter().enumerate().map(row).collect::<Vec<[f64; FEATURES]>>().into()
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
#[serde(default)]
pub struct Pace {
    chances: [f32; 3],
    looks: u8,
}

impl Pace {
    pub(crate) fn note(&mut self, traces: &Traces, events: u64) {
        let early = events.is_multiple_of(LONGEST as u64) && events <= FIRST_LOOKS * LONGEST as u64;
        if early || events.is_multiple_of(LOOK_EVERY) {
            self.looks = (self.looks + 1).min(8);
            self.chances
                .iter_mut()
                .zip(traces.classify())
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
