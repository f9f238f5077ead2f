//! Adds a piece of evidence to a caller, scaled by what the learned layers and people's marks say.

use super::Call;
use crate::evidence::{Force, Note, Piece};
use crate::finding::Kind;
use crate::layers::pace::{SHORTEST, Steps};
use crate::layers::{Layer, Ratios};
use crate::text;
use crate::time::{MINUTE, Span};

const HUMAN_PACE: f32 = 3.0;
const ONE_SITTING: Span = 10 * MINUTE;
const SURELY_HUMAN: f32 = 0.9;

impl Call<'_> {
    pub(super) fn add(&mut self, piece: Piece, word: impl FnOnce(&mut Note) -> String) {
        self.add_to(self.caller, piece, word);
    }

    pub(super) fn add_to(&mut self, caller: usize, mut piece: Piece, word: impl FnOnce(&mut Note) -> String) {
        let layer = piece.kind.layer();
        if !self.record.is_judged() || self.event.time <= self.token.forgiven || !self.config.uses(layer) {
            return;
        }
        if self.token.inherits_suspicion {
            piece.weight *= 2.0;
        }
        let mut shares = [0.0; Layer::ALL.len()];
        if matches!(layer, Layer::Surprise | Layer::Rules) {
            piece.weight *= (self.surroundings.feedback.weight(piece.kind as usize) as f32 / 2.0).exp().clamp(0.7, 1.3);
            let ratios = self.ratios();
            let (change, fused) = (piece.weight * (ratios.gain() - 1.0), ratios.fused());
            shares
                .iter_mut()
                .zip(ratios.parts())
                .filter(|_| fused != 0.0)
                .for_each(|(share, part)| *share = change * part / fused);
            shares[layer as usize] += piece.weight;
            piece.weight += change;
        } else {
            shares[layer as usize] = piece.weight;
        }
        self.added += piece.weight;
        let evidence = self.token.callers[caller].evidence(self.calls_before);
        evidence.add(piece, self.event.time, word);
        evidence.attribute(shares);
    }

    /// Asked once for an event, and only if it is evidence.
    pub fn ratios(&mut self) -> Ratios {
        *self.ratios.get_or_insert_with(|| {
            let Ratios(all) = self.layers.consult(self.sight, self.event.time, self.matched_rule);
            Ratios(std::array::from_fn(|index| all[index].filter(|_| self.config.uses(Layer::ALL[index]))))
        })
    }

    /// Judges the pace of a caller's suspect calls, apart from the owner's that run beside them.
    pub(super) fn weigh_pace(&mut self) {
        let (caller, now) = (&mut self.token.callers[self.caller], self.event.time);
        let suspect = self.added > 0.0 || caller.is_foreign();
        let Some(evidence) = caller.evidence.as_mut().filter(|_| suspect && self.event.user.starts_with("system:"))
        else {
            return;
        };
        let (steps, last, looked) = &mut evidence.pace;
        if now - *last > ONE_SITTING {
            *steps = Steps::default();
        }
        steps.push(self.sight.step.after(now - std::mem::replace(last, now)));
        // The first step has no gap, and one look at ten steps and one at twenty are enough.
        if steps.count() != (usize::from(*looked) + 1) * SHORTEST || *looked >= 2 {
            return;
        }
        *looked += 1;
        let calls = text::count(steps.count() as u64, "unusual call");
        if steps.classify()[0] > SURELY_HUMAN && self.layers.pace.class() != Some(crate::Class::Human) {
            *looked = 2;
            let piece = Piece { kind: Kind::HumanPace, key: 0, force: Force::Mild, weight: HUMAN_PACE };
            self.add(piece, |_| format!("its {calls} came at a person's pace; the account's own come at a program's"));
        }
    }
}
