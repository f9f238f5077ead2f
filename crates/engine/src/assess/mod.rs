//! Weighs one event: who is calling, with what credential, doing what.

mod behaviour;
mod credential;
mod whereabouts;

use crate::baseline::Baseline;
use crate::config::Config;
use crate::event::Event;
use crate::evidence::{Note, Piece};
use crate::facts::{Facts, PodFact};
use crate::identity::Record;
use crate::operation::Operation;
use crate::rules::Rules;
use crate::settings::{Excused, Settings};
use crate::surroundings::Surroundings;
use crate::token::Token;

/// One event, with everything that it is judged against.
pub(crate) struct Call<'a> {
    pub event: &'a Event<'a>,
    pub operation: Operation,
    pub config: &'a Config,
    pub facts: &'a Facts,
    pub settings: &'a Settings,
    pub excused: Excused,
    /// The pod that the token is bound to, if the cluster has told of it.
    pub pod: Option<&'a PodFact>,
    /// The key of the identity.
    pub identity: u64,
    pub surroundings: &'a mut Surroundings,
    pub record: &'a mut Record,
    pub baseline: &'a mut Baseline,
    pub token: &'a mut Token,
    /// The index of the caller in the token.
    pub caller: usize,
    /// The size of the baseline before this event.
    pub calls_before: u64,
    /// The evidence that this event has added.
    pub added: f32,
}

impl Call<'_> {
    /// Adds the event's evidence to its caller, and teaches the baseline what may be learned from it.
    pub fn assess(&mut self, rules: &mut Rules, token_is_new: bool) {
        let relayed = self.locate();
        if token_is_new {
            self.greet();
        }
        if relayed {
            return;
        }
        self.weigh_credential();
        self.weigh_behaviour(rules);
    }

    fn add(&mut self, piece: Piece, word: impl FnOnce(&mut Note) -> String) {
        self.add_to(self.caller, piece, word);
    }

    fn add_to(&mut self, caller: usize, mut piece: Piece, word: impl FnOnce(&mut Note) -> String) {
        if !self.record.is_judged() || self.event.time <= self.token.forgiven {
            return;
        }
        if self.token.inherits_suspicion {
            piece.weight *= 2.0;
        }
        self.added += piece.weight;
        self.token.callers[caller].evidence(self.calls_before).add(piece, self.event.time, word);
    }
}
