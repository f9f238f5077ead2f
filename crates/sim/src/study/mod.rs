//! Grades the engine on a labelled recording: a folder with `audit.jsonl.zst`, `objects.json.zst` and `labels.json`.

pub mod layers;
mod rewrite;

use std::collections::{BTreeMap, BTreeSet};
use std::error::Error;
use std::path::Path;
use std::sync::Arc;

use nhiguard_audit::input;
use nhiguard_audit::objects::Objects;
use nhiguard_engine::time::{MINUTE, SECOND};
use nhiguard_engine::{Batch, Class, Decision, Engine, Finding, Policy, Scored, Time};
use serde::Deserialize;

pub use self::rewrite::{Rewrite, stretched};

pub struct Recording {
    pub text: String,
    /// One event for each line.
    pub events: Batch,
    pub objects: Objects,
    pub labels: Labels,
}

#[derive(Clone, Deserialize)]
pub struct Labels {
    pub episodes: Vec<Episode>,
    pub benign_changes: Vec<Change>,
    pub principals: BTreeMap<String, Class>,
}

#[derive(Clone, Deserialize)]
pub struct Episode {
    pub kind: String,
    pub grade: String,
    pub identities: Vec<String>,
    pub start: Time,
    pub end: Time,
    /// Counted from 1.
    pub lines: Vec<usize>,
}

#[derive(Clone, Deserialize)]
pub struct Change {
    pub kind: String,
    pub start: Time,
}

pub struct Run {
    pub engine: Engine,
    pub findings: Vec<Finding>,
    pub scores: Vec<Scored>,
}

#[derive(Debug)]
pub struct Grade {
    /// For each episode, its worst decision and how long the first finding took.
    pub episodes: Vec<Option<(Decision, i64)>>,
    pub falsely_blocked: BTreeSet<String>,
    pub falsely_alerted: BTreeSet<String>,
}

pub fn decode(text: &str) -> Batch {
    let mut events = Batch::default();
    nhiguard_audit::decode(text.as_bytes())
        .for_each(|decoded| decoded.batch.iter().for_each(|event| events.push(&event)));
    events
}

impl Recording {
    pub fn read(folder: &Path) -> Result<Self, Box<dyn Error>> {
        let (text, mut objects) = (input::read_to_string(&folder.join("audit.jsonl.zst"))?, Objects::default());
        objects.read(&folder.join("objects.json.zst"))?;
        let labels = serde_json::from_str(&input::read_to_string(&folder.join("labels.json"))?)?;
        Ok(Self { events: decode(&text), text, objects, labels })
    }

    pub fn run(&self, events: &Batch, config: Policy, with_objects: bool) -> Run {
        let mut engine = Engine::new(Arc::new(config));
        if with_objects {
            self.objects.teach(&mut engine);
        }
        let scores = events.iter().map(|event| engine.observe(&event)).collect();
        let mut findings = engine.take_findings();
        nhiguard_engine::settle(&mut findings);
        Run { engine, findings, scores }
    }
}

impl Labels {
    /// A finding is right for an identity from the start of its episode on, and detects it until a minute after its end.
    pub fn grade(&self, findings: &[Finding]) -> Grade {
        let named = || findings.iter().flat_map(|finding| finding.identities.iter().map(move |user| (finding, user)));
        let outcome = |episode: &Episode| {
            let during = episode.start + -SECOND..=episode.end + MINUTE;
            let hits = || {
                named()
                    .filter(|(finding, user)| episode.identities.contains(user) && during.contains(&finding.time))
                    .map(|(finding, _)| finding)
            };
            Some((hits().map(|finding| finding.decision).max()?, hits().next()?.time - episode.start))
        };
        let innocent = |finding: &Finding, user: &String| {
            !self
                .episodes
                .iter()
                .any(|episode| episode.identities.contains(user) && finding.time >= episode.start + -SECOND)
        };
        let wronged = |decision| {
            named()
                .filter(|&(finding, user)| finding.decision == decision && innocent(finding, user))
                .map(|(_, user)| user.clone())
                .collect::<BTreeSet<_>>()
        };
        let falsely_blocked = wronged(Decision::Block);
        Grade {
            episodes: self.episodes.iter().map(outcome).collect(),
            falsely_alerted: &wronged(Decision::Alert) - &falsely_blocked,
            falsely_blocked,
        }
    }
}

impl Grade {
    pub fn detected(&self) -> usize {
        self.episodes.iter().flatten().count()
    }

    pub fn blocked(&self) -> usize {
        self.episodes.iter().flatten().filter(|(decision, _)| *decision == Decision::Block).count()
    }
}
