//! Weighs one event: who is calling, with what credential, doing what.

mod behaviour;
mod credential;
mod fusion;
mod whereabouts;

use crate::baseline::Baseline;
use crate::config::Config;
use crate::event::Event;
use crate::facts::{Facts, PodFact};
use crate::identity::Record;
use crate::layers::{Layers, Ratios, Sight};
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
    pub layers: &'a Layers,
    pub token: &'a mut Token,
    /// The index of the caller in the token.
    pub caller: usize,
    /// The size of the baseline before this event.
    pub calls_before: u64,
    /// The evidence that this event has added.
    pub added: f32,
    pub sight: Sight,
    pub ratios: Option<Ratios>,
    /// A rule matched that is not a habit of the identity's.
    pub matched_rule: bool,
    /// The call is one that people make by hand, or was refused after such a one. Refusals alone are only bad RBAC.
    pub probing: bool,
    pub unusual_target: bool,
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
        self.weigh_pace();
    }
}
