//! Whether a caller does far more than the account usually does, or keeps to a mix that the models have not seen.

use crate::context::Context;
use crate::layers::amount::{Closed, Excess};
use crate::state::token::Caller;
use crate::tuning::amount::MARGIN;
use crate::vocabulary::finding::Layer;

#[derive(Clone, Copy, Debug)]
pub(crate) enum TooMuch {
    Excess(Excess),
    /// The window that has just ended, by this layer's models.
    UnusualWindow(Layer),
}

/// The length of window that the models learn.
pub(crate) const MODELLED: usize = 1;

pub(crate) fn detect(context: Context<'_>, caller: &Caller, closed: &Closed) -> Option<TooMuch> {
    let (policy, layers) = (context.policy(), &context.subject.identity.layers);
    let windows = caller.windows.as_ref().filter(|windows| windows.last == context.event.time)?;
    let (mature, young) = MARGIN;
    let excess = layers.peaks.excess(windows, mature).filter(|_| policy.uses(Layer::Amount)).and_then(|excess| {
        if context.is_mature_at(context.event.time) { Some(excess) } else { layers.peaks.excess(windows, young) }
    });
    excess.map(TooMuch::Excess).or_else(|| {
        let window = closed[MODELLED].filter(|_| policy.uses_models() && context.is_mature_at(context.event.time))?;
        let mut votes = [Layer::Ensemble, Layer::Critic].into_iter().zip(layers.learner.finds_unusual(&window));
        votes.find(|&(layer, unusual)| unusual && policy.uses(layer)).map(|(layer, _)| TooMuch::UnusualWindow(layer))
    })
}
