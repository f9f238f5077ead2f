//! What one call teaches the statistics and models.

use crate::detect::amount::MODELLED;
use crate::layers::amount::Closed;
use crate::layers::pace::Trace;
use crate::layers::{Conclusion, Fit, Judged};
use crate::state::identity::Identity;
use crate::vocabulary::time::Span;

impl Identity {
    /// Returns what the layers conclude about the identity as a whole.
    pub(crate) fn learn_trace(&mut self, trace: Trace, judged: Judged) -> Vec<Conclusion> {
        let (layers, baseline, mut conclusions) = (&mut self.layers, &self.baseline, Vec::new());
        layers.traces.push(trace);
        if judged.change_expected {
            layers.entropy.restart_trend();
        }
        let usual_share = |operation: u16| {
            let habits =
                baseline.habits.values().filter(|habit| habit.key as u16 == operation && baseline.trusts(habit.key));
            habits.map(|habit| habit.calls).sum::<u64>() as f32 / baseline.calls.max(1) as f32
        };
        let mut conclude = |conclusion| conclusions.push(conclusion);
        layers.pace.note(&layers.traces, judged.events);
        layers.entropy.note(&layers.traces, judged, usual_share, &mut conclude);
        layers.integrity.note(&layers.traces, judged, &mut conclude);
        conclusions
    }

    /// `seed` is given if the models are on. Returns their next fit, if one is due.
    pub(crate) fn learn_windows(&mut self, closed: &Closed, pause: Span, seed: Option<u64>) -> Option<Fit> {
        self.layers.peaks.learn(closed, pause);
        self.layers.learner.note(&closed[MODELLED].filter(|window| !window.unusual)?, seed?)
    }
}
