//! What counts against one caller.

use compact_str::CompactString;
use serde::{Deserialize, Serialize};

use super::baseline::Lesson;
use crate::layers::amount::Excess;
use crate::layers::pace::Traces;
use crate::tuning::{EVIDENCE_HALF_LIFE, SIGN_LASTS};
use crate::vocabulary::finding::Kind;
use crate::vocabulary::hash::Map;
use crate::vocabulary::operation::Action;
use crate::vocabulary::time::{self, Time};

const MAX_NOTES: usize = 12;
const MAX_EXAMPLES: usize = 3;
const MAX_WEIGHED: usize = 512;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Evidence {
    /// In anomalous events, as of `at`. However much there is, it makes an ALERT at most.
    pub weight: f32,
    pub at: Time,
    /// The gravest first.
    pub notes: Vec<Note>,
    pub acts: Acts,
    /// The novelty already weighed, so that a retry counts once and a finding knows what to take back.
    pub weighed: Map<u64, Lesson>,
    pub new_operations: u16,
    pub new_secrets: u16,
    pub edited_rbac: bool,
    pub pace: Pace,
    /// What its last ALERT was about, and when.
    pub alerted: Option<(Kind, Time)>,
}

/// When the caller last did each thing that a BLOCK may rest on.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Acts {
    pub away: Option<Time>,
    pub step: Option<Time>,
    /// A new step that has a cause, or was refused. It counts if the caller turns out to be elsewhere.
    pub explained_step: Option<Time>,
    pub usual_step: Option<Time>,
    pub new_operation: Option<Time>,
    pub after_expiry: Option<Time>,
    pub after_pod_finished: Option<Time>,
    /// Its steps came with a release or a start, which may have brought its program.
    pub has_cause: bool,
    /// How many calls have shown a sign.
    pub calls: u32,
}

/// The suspect calls of one sitting, to judge their pace apart from the owner's.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Pace {
    pub traces: Traces,
    pub last: Time,
    pub looks: u8,
}

/// One reason. Evidence of the same kind and key adds to it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Note {
    pub kind: Kind,
    pub key: u64,
    pub weight: f32,
    pub detail: Detail,
    /// How many targets or calls it stands for, with the first few.
    pub count: u32,
    pub examples: Vec<String>,
    pub refused: bool,
    pub cause: Option<Cause>,
}

/// What the words of a note are made from.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub enum Detail {
    /// The caller says it all.
    #[default]
    Caller,
    /// The caller's address is this pod's, of this account.
    AtPod {
        pod: CompactString,
        user: CompactString,
    },
    /// With the other new rules that the act matched. Its examples are `namespace/name`.
    Rule {
        id: CompactString,
        also: Vec<CompactString>,
        action: Action,
        target: CompactString,
    },
    /// Its examples are namespaces, or else names.
    Operation {
        action: Action,
        target: CompactString,
    },
    /// The calls came after this time.
    After(Time),
    Minted {
        by: String,
        at: Time,
    },
    Excess(Excess),
    Text(String),
}

/// What explains a change. It comes from the cluster or from someone else.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Cause {
    pub kind: CauseKind,
    pub at: Time,
    /// The person, account or role behind it.
    pub by: CompactString,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum CauseKind {
    Release,
    #[default]
    Start,
    /// The first start that has been seen of the workload, which may run programs that nothing has shown.
    FirstStart,
    LeaseWon,
    Issued,
    Grant,
    Edit,
    Crowd,
    Deploying,
    Person,
}

pub(crate) fn is_recent(act: Option<Time>, now: Time) -> bool {
    act.is_some_and(|at| now - at < SIGN_LASTS)
}

impl Note {
    pub(crate) fn new(kind: Kind, key: u64, weight: f32, detail: Detail) -> Self {
        Self { kind, key, weight, detail, count: 1, ..Self::default() }
    }
}

impl Evidence {
    /// Evidence fades with time only: the owner's own calls never wash a thief's out.
    pub fn weight_at(&self, now: Time) -> f32 {
        self.weight * time::fade(now - self.at, EVIDENCE_HALF_LIFE)
    }

    pub(crate) fn add(&mut self, new: Note, time: Time) {
        let left = time::fade(time - self.at, EVIDENCE_HALF_LIFE);
        self.weight = self.weight * left + new.weight;
        self.notes.iter_mut().for_each(|note| note.weight *= left);
        // What happened a week ago is no reason for today's finding.
        self.notes
            .retain(|note| left > 0.01 && !(note.kind == Kind::SecondCaller && new.kind == Kind::TokenAwayFromPod));
        self.at = self.at.max(time);
        match self.notes.iter_mut().find(|note| (note.kind, note.key) == (new.kind, new.key)) {
            Some(note) => {
                let is_repeat = !new.examples.is_empty() && new.examples.iter().all(|it| note.examples.contains(it));
                if !is_repeat {
                    note.count = note.count.saturating_add(new.count);
                    note.examples.extend(new.examples);
                    note.examples.truncate(MAX_EXAMPLES);
                }
                (note.weight, note.refused) = (note.weight + new.weight, note.refused && new.refused);
                (note.detail, note.cause) = (new.detail, new.cause);
            }
            None => {
                self.notes.truncate(MAX_NOTES - 1);
                self.notes.push(new);
            }
        }
        self.notes.sort_by(|a, b| b.kind.gravity().cmp(&a.kind.gravity()).then(b.weight.total_cmp(&a.weight)));
    }

    pub(crate) fn remember(&mut self, lesson: Lesson) {
        if self.weighed.len() < MAX_WEIGHED {
            self.weighed.insert(lesson.key, lesson);
        }
    }

    /// Clears the evidence but not what was weighed, so that the same calls do not block again at once.
    pub(crate) fn forgive(&mut self) {
        *self = Self { weighed: std::mem::take(&mut self.weighed), at: self.at, ..Self::default() };
    }

    pub(crate) fn withdraw(&mut self, kind: Kind) {
        let withdrawn: f32 = self.notes.extract_if(.., |note| note.kind == kind).map(|note| note.weight).sum();
        self.weight = (self.weight - withdrawn).max(0.0);
    }

    /// Whether so much time has passed that nothing here matters.
    pub(crate) fn is_spent(&self, now: Time) -> bool {
        now - self.at > 8 * EVIDENCE_HALF_LIFE
    }
}
