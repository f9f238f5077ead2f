//! What counts against one caller, and the words for it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::baseline::Lesson;
use crate::finding::{Kind, rounded};
use crate::hash::Map;
use crate::layers::Layer;
use crate::layers::pace::Steps;
use crate::time::{self, DAY, Time};
use crate::trust::Filter;

const HALF_LIFE: i64 = DAY;
/// An anomalous event is one nat of evidence for compromise. One with a likely innocent cause is this much.
const MILD_NATS: f32 = 0.1;
const MAX_NOTES: usize = 12;
const MAX_REASONS: usize = 5;
const MAX_EXAMPLES: usize = 3;
const MAX_COUNTED: usize = 512;

/// How far a piece of evidence may take a decision.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Force {
    /// Could have an innocent cause: ALERT at most.
    Mild,
    /// Unlike the owner: BLOCK, enforced once the baseline is old enough.
    Firm,
    /// About the credential itself: BLOCK, enforced at once.
    Proof,
    /// Use after the declared expiry. Kept apart, since editing the declaration takes it back.
    Expiry,
}

/// Evidence in anomalous events, by [`Force`].
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Weights {
    pub mild: f32,
    pub firm: f32,
    pub proof: f32,
    pub expiry: f32,
}

impl Weights {
    pub fn scaled(self, by: f32) -> Self {
        Self { mild: self.mild * by, firm: self.firm * by, proof: self.proof * by, expiry: self.expiry * by }
    }

    pub fn sum(self) -> f32 {
        self.mild + self.firm + self.proof + self.expiry
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Evidence {
    weights: Weights,
    at: Time,
    notes: Vec<Note>,
    /// The novelties already weighed, so that a retry counts once and a finding knows what to unlearn.
    counted: Map<u64, Lesson>,
    /// The size of the baseline when this began.
    pub earlier_calls: u64,
    pub new_operations: u16,
    pub new_secrets: u16,
    pub edited_rbac: bool,
    /// The suspect calls, when the last was, and how often their pace has been judged.
    pub pace: (Steps, Time, u8),
    /// The evidence that each of [`Layer::ALL`] has added.
    shares: [f32; Layer::ALL.len()],
    filter: Filter,
    /// When evidence about the credential itself was last added.
    pub proved: Time,
}

/// One reason. Pieces of evidence with the same key add to it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Note {
    kind: Kind,
    key: u64,
    weight: f32,
    text: String,
    pub rule: Option<String>,
    /// How many pieces it stands for, with the first few.
    pub count: u32,
    pub examples: Vec<String>,
}

impl Note {
    pub fn example(&mut self, example: String) {
        if self.examples.len() < MAX_EXAMPLES && !self.examples.contains(&example) {
            self.examples.push(example);
        }
    }
}

/// A piece of evidence, before its wording.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Piece {
    pub kind: Kind,
    pub key: u64,
    pub force: Force,
    pub weight: f32,
}

impl Evidence {
    /// Evidence fades with time only: the owner's own calls never wash a thief's out.
    pub fn weights(&self, now: Time) -> Weights {
        self.weights.scaled(time::fade(now - self.at, HALF_LIFE))
    }

    pub fn add(&mut self, piece: Piece, time: Time, word: impl FnOnce(&mut Note) -> String) {
        let left = time::fade(time - self.at, HALF_LIFE);
        self.weights = self.weights.scaled(left);
        self.notes.iter_mut().for_each(|note| note.weight *= left);
        self.shares = self.shares.map(|share| share * left);
        self.at = self.at.max(time);
        if matches!(piece.force, Force::Proof | Force::Expiry) {
            self.proved = time;
        }
        self.filter.update(left, piece.weight * if piece.force == Force::Mild { MILD_NATS } else { 1.0 });
        *match piece.force {
            Force::Mild => &mut self.weights.mild,
            Force::Firm => &mut self.weights.firm,
            Force::Proof => &mut self.weights.proof,
            Force::Expiry => &mut self.weights.expiry,
        } += piece.weight;

        let Piece { kind, key, weight, .. } = piece;
        self.notes.retain(|note| !(note.kind == Kind::SecondCaller && kind == Kind::TokenAwayFromPod));
        let index = self.notes.iter().position(|note| (note.kind, note.key) == (kind, key)).unwrap_or_else(|| {
            self.notes.truncate(MAX_NOTES - 1);
            self.notes.push(Note {
                kind,
                key,
                weight: 0.0,
                text: String::new(),
                rule: None,
                count: 0,
                examples: Vec::new(),
            });
            self.notes.len() - 1
        });
        let note = &mut self.notes[index];
        note.weight += weight;
        note.count = note.count.saturating_add(1);
        note.text = word(note);
        // What is known of the credential itself leads, however much behaviour has piled up.
        self.notes.sort_by(|a, b| {
            b.kind.is_about_credential().cmp(&a.kind.is_about_credential()).then(b.weight.total_cmp(&a.weight))
        });
    }

    pub fn attribute(&mut self, shares: [f32; Layer::ALL.len()]) {
        self.shares.iter_mut().zip(shares).for_each(|(sum, share)| *sum += share);
    }

    pub fn shares(&self) -> BTreeMap<Layer, f64> {
        let shares = Layer::ALL.into_iter().zip(self.shares).map(|(layer, share)| (layer, rounded(share.into())));
        shares.filter(|&(_, share)| share != 0.0).collect()
    }

    pub fn odds(&self) -> f64 {
        self.filter.odds()
    }

    /// The share of each kind of evidence, by its number, for the supervised head.
    pub fn features(&self) -> Vec<f64> {
        let total: f32 = self.notes.iter().map(|note| note.weight).sum();
        let mut features = vec![0.0; Kind::CoordinatedCampaign as usize + 1];
        self.notes.iter().for_each(|note| features[note.kind as usize] += f64::from(note.weight / total));
        features
    }

    pub fn has_counted(&self, key: u64) -> bool {
        self.counted.contains_key(&key)
    }

    pub fn count(&mut self, lesson: Lesson) {
        if self.counted.len() < MAX_COUNTED {
            self.counted.insert(lesson.key, lesson);
        }
    }

    pub fn counted(&self) -> impl Iterator<Item = Lesson> + '_ {
        self.counted.values().copied()
    }

    /// Clears the evidence but not what was counted, so that the same calls do not block again at once.
    pub fn forgive(&mut self) {
        *self = Self {
            counted: std::mem::take(&mut self.counted),
            at: self.at,
            earlier_calls: self.earlier_calls,
            ..Self::default()
        };
    }

    pub fn forgive_expiry(&mut self) {
        self.weights.expiry = 0.0;
        self.notes.retain(|note| note.kind != Kind::UsedAfterExpiry);
    }

    /// Whether so much time has passed that nothing here matters.
    pub fn is_spent(&self, now: Time) -> bool {
        now - self.at > 8 * HALF_LIFE
    }

    pub fn kind(&self) -> Option<Kind> {
        self.notes.first().map(|note| note.kind)
    }

    pub fn reasons(&self) -> Vec<String> {
        self.notes.iter().take(MAX_REASONS).map(|note| note.text.clone()).collect()
    }

    pub fn rules(&self) -> Vec<String> {
        self.notes.iter().filter_map(|note| note.rule.clone()).collect()
    }
}
