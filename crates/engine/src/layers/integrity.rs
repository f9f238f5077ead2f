//! Whether the calls that an identity was learned from can be believed.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::entropy::{self, WINDOW};
use super::observed::{Conclusion, Judged};
use super::pace::Traces;
use crate::vocabulary::finding::Kind;

const TRAINING: u64 = 100;
/// A change that begins before this many calls came right after training.
const SOON_AFTER: u64 = 200;
const POISONED_SHARE: u64 = 30;
const POISONED_KINDS: usize = 8;
const SHIFT: u32 = 5;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Training {
    #[default]
    Clean,
    SuspiciouslyClean,
    BaselinePoisoned,
    PostTrainingShift,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Integrity {
    pub verdict: Training,
    /// Some window of training had variety.
    varied: bool,
    /// The probing calls of training, and their distinct operations.
    probes: u64,
    probed: Vec<u16>,
    /// Anomalous calls since training, and the number of the first.
    shifted: u32,
    shifted_at: u64,
}

impl Integrity {
    pub fn clear(&mut self) {
        (self.verdict, self.shifted, self.varied, self.shifted_at) = (Training::Clean, 0, true, u64::MAX);
    }

    pub(crate) fn note(&mut self, traces: &Traces, after: Judged, conclude: &mut impl FnMut(Conclusion)) {
        let (verdict, kind, reason) = if after.events <= TRAINING {
            self.probes += u64::from(after.probing);
            self.probed.extend(
                traces
                    .newest_first()
                    .next()
                    .map(|trace| trace.operation)
                    .filter(|kind| after.probing && !self.probed.contains(kind)),
            );
            self.varied |=
                after.events.is_multiple_of(WINDOW as u64) && entropy::measure(traces.newest_first())[..2] != [0.0; 2];
            if self.probes < POISONED_SHARE || self.probed.len() < POISONED_KINDS {
                return;
            }
            let reason = format!(
                "{} of its first {} calls were refused, or of the sort that people make by hand, of {} kinds, so its baseline may be an intruder's",
                self.probes,
                after.events,
                self.probed.len()
            );
            (Training::BaselinePoisoned, Kind::BaselinePoisoned, reason)
        } else if after.novel && !after.change_expected {
            self.shifted = self.shifted.saturating_add(1);
            if self.shifted_at == 0 {
                self.shifted_at = after.events;
            }
            // Flatness says nothing until something follows it.
            match (self.shifted >= SHIFT && after.alerted, self.shifted_at <= SOON_AFTER, self.varied) {
                (true, true, _) => {
                    let reason = format!(
                        "nothing was unusual in the {TRAINING} calls that it was learned from, and {} calls were from call {} on",
                        self.shifted, self.shifted_at
                    );
                    (Training::PostTrainingShift, Kind::PostTrainingShift, reason)
                }
                (true, false, false) => {
                    let reason = format!(
                        "the {TRAINING} calls that it was learned from were all the same, and now {} are unusual",
                        self.shifted
                    );
                    (Training::SuspiciouslyClean, Kind::SuspiciouslyClean, reason)
                }
                _ => return,
            }
        } else {
            return;
        };
        if self.verdict == Training::Clean {
            self.verdict = verdict;
            conclude(Conclusion { kind, reason });
        }
    }
}
