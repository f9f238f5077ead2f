//! A call as the models see it: sixteen numbers that unpack from eight bytes.

use nhiguard_models::Matrix;
use rand::{Rng, RngExt};
use serde::{Deserialize, Serialize};

use super::pace::Step;
use crate::event::Event;
use crate::operation::{Action, Operation};

const FEATURES: usize = 16;

/// Kinds and namespaces are hashes, so each stands for a random direction and no name is kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Point {
    /// Whether it writes, lists, connects, is about Secrets, failed, names an object, is cluster-wide, has a new name.
    flags: u8,
    /// The time since the call before, in six steps from a millisecond to an hour.
    gap: u8,
    operation: u16,
    namespace: u16,
}

const NEW_NAME: u8 = 1 << 7;

impl Point {
    pub fn new(event: &Event<'_>, operation: Operation, step: Step) -> Self {
        let action = operation.action;
        let flags = [
            !action.reads(),
            action == Action::List,
            action == Action::Connect,
            event.resource == "secrets",
            !event.succeeded(),
            !event.name.is_empty(),
            event.namespace.is_empty(),
        ];
        let flags = flags.iter().enumerate().fold(0, |bits, (bit, &set)| bits | u8::from(set) << bit);
        Self { flags, gap: (step.gap / 32).min(5), operation: step.operation, namespace: step.namespace }
    }

    pub fn set_new_name(&mut self) {
        self.flags |= NEW_NAME;
    }

    /// What is done where.
    pub fn place(self) -> (u16, u16) {
        (self.operation, self.namespace)
    }

    /// The same call, but of another kind or in another namespace.
    pub fn altered(self, rng: &mut impl Rng) -> Self {
        match rng.random_range(0..3) {
            0 => Self { namespace: rng.random(), ..self },
            1 => Self { operation: rng.random(), ..self },
            _ => Self { operation: rng.random(), flags: self.flags ^ 1 << rng.random_range(0..8), ..self },
        }
    }

    fn features(self) -> [f64; FEATURES] {
        let nibble = |bits: u16, index: usize| f64::from(bits >> (4 * index) & 15) / 7.5 - 1.0;
        std::array::from_fn(|index| match index {
            0..8 => f64::from(self.flags >> index & 1),
            8 => f64::from(self.gap) / 5.0,
            9..13 => nibble(self.operation, index - 9),
            _ => nibble(self.namespace, index - 13),
        })
    }
}

pub(crate) fn matrix(points: &[Point]) -> Matrix {
    points.iter().map(|point| point.features()).collect::<Vec<_>>().into()
}
