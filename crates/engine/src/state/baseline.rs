//! What an identity has been seen to do, and how often it does something new. Only `learn` changes it.

use std::net::IpAddr;

use compact_str::CompactString;
use serde::{Deserialize, Serialize};

use crate::tuning;
use crate::vocabulary::hash::{self, Map};
use crate::vocabulary::operation::Action;
use crate::vocabulary::time::{SECOND, Time};

/// An operation that has met this many names churns, and further names are not kept.
pub(crate) const MAX_NAMES: u32 = 200;

/// What kind of thing a key stands for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Level {
    Operation,
    Namespace,
    /// An operation in a namespace.
    Pair,
    Name,
    Address,
    Program,
    Release,
    /// A takeover step in a namespace.
    Step,
    /// A step that it may be taking, in a body that the log leaves out.
    UnseenStep,
    #[default]
    Other,
}

/// From the most accepted to the least.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Acceptance {
    #[default]
    Trusted,
    /// It is not evidence twice, but does not make other novelty less surprising. Time alone makes it trusted.
    Provisional,
    /// Provisional, and part of a finding: it is trusted only if it stays in use.
    Doubted,
    /// A BLOCK rests on it. It stays a sign, until it has been served for long with nobody objecting.
    Contested,
}

/// One thing to know about an identity.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Lesson {
    pub key: u64,
    pub level: Level,
    /// The habit that a name belongs to.
    pub habit: u32,
    pub words: Option<Box<Words>>,
}

/// What a key stands for, where status must spell it out.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Words {
    pub action: Action,
    /// A resource as RBAC spells it, or a step's id.
    pub target: CompactString,
    pub namespace: CompactString,
    /// Kept for Secrets alone.
    #[serde(skip_serializing_if = "str::is_empty")]
    pub name: CompactString,
}

impl Words {
    /// Whether status may show them. Text from a log must become neither a wildcard nor too long for the schema.
    pub(crate) fn are_plain(&self) -> bool {
        let name = self.name.strip_suffix('*').unwrap_or(&self.name);
        [&self.target, &self.namespace, name].iter().all(|text| text.len() < 253 && !text.contains('*'))
            && self.name != "*"
    }
}

/// There are millions of these, so their fields have short names and their times four bytes.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Entry {
    #[serde(rename = "a")]
    pub acceptance: Acceptance,
    #[serde(rename = "l")]
    pub level: Level,
    #[serde(rename = "h")]
    pub habit: u32,
    #[serde(rename = "s")]
    pub since: Seconds,
    #[serde(rename = "u")]
    pub used: Seconds,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Seconds(pub u32);

impl Seconds {
    pub fn of(time: Time) -> Self {
        Self((time.0 / SECOND).clamp(0, u32::MAX.into()) as u32)
    }

    pub fn time(self) -> Time {
        Time(i64::from(self.0) * SECOND)
    }
}

/// How an operation has been used.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Habit {
    pub key: u64,
    /// `read configmaps`.
    pub phrase: String,
    pub calls: u64,
    /// How many different objects it has met.
    pub names: u32,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Baseline {
    pub entries: Map<u64, Entry>,
    /// By the low half of the operation's key.
    pub habits: Map<u32, Habit>,
    /// The words of the pairs and of the Secrets' names.
    pub usual: Map<u64, Words>,
    /// The words of the steps.
    pub steps: Map<u64, Words>,
    pub calls: u64,
    /// How many of each it has ever come to trust.
    pub operations: u32,
    pub namespaces: u32,
    pub addresses: u32,
    pub programs: u32,
    /// Some entry is not trusted yet.
    pub unsettled: bool,
    /// Changes whenever what is known does.
    #[serde(skip)]
    pub revision: u32,
}

/// How many different values turned up in how many calls.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Variety {
    pub calls: u64,
    pub kinds: u32,
}

impl Variety {
    /// How surprising one more value is, from 0 to 1.
    pub fn surprise(self) -> f32 {
        let (nats, (none, full)) = (((self.calls as f32 + 1.0) / (self.kinds as f32 + 0.5)).ln(), tuning::SURPRISE);
        ((nats - none) / (full - none)).clamp(0.0, 1.0)
    }

    /// One half when there are `half` values beside the first. Lease renewals inflate `calls`; they cannot inflate this.
    pub fn narrowness(self, half: f32) -> f32 {
        half / (half + self.kinds.saturating_sub(1) as f32)
    }
}

impl Baseline {
    pub fn acceptance(&self, key: u64) -> Option<Acceptance> {
        self.entries.get(&key).map(|entry| entry.acceptance)
    }

    pub fn trusts(&self, key: u64) -> bool {
        self.acceptance(key) == Some(Acceptance::Trusted)
    }

    /// Whether the owner may repeat it with no more said.
    pub fn accepts(&self, key: u64) -> bool {
        self.acceptance(key).is_some_and(|acceptance| acceptance != Acceptance::Contested)
    }

    pub(crate) fn trusts_program(&self, program: &str) -> bool {
        self.trusts(hash::key(PROGRAM, program)) || self.trusts(program_key(program))
    }

    pub(crate) fn variety(&self, kinds: u32) -> Variety {
        Variety { calls: self.calls, kinds }
    }

    pub(crate) fn names(&self, operation: u64) -> Variety {
        let habit = self.habits.get(&(operation as u32));
        habit.map_or_else(Variety::default, |habit| Variety { calls: habit.calls, kinds: habit.names })
    }

    /// Whether it does many things in many places, as GitOps, CI and backup tools do.
    pub(crate) fn is_wide(&self) -> bool {
        let ((operations, namespaces), anywhere) = tuning::WIDE;
        (self.operations >= operations && self.namespaces >= namespaces) || self.operations >= anywhere
    }

    /// The words of the calls that it makes, trusted or on probation.
    pub(crate) fn accepted(&self) -> impl Iterator<Item = &Words> {
        self.usual.iter().filter(|&(&key, _)| self.accepts(key)).map(|(_, words)| words)
    }

    pub(crate) fn trusted(&self) -> impl Iterator<Item = &Words> {
        self.usual.iter().filter(|&(&key, _)| self.trusts(key)).map(|(_, words)| words)
    }
}

// The seeds of keys. Stores hold those keys, so these never change.
const PROGRAM: u64 = 1;
const ADDRESS: u64 = 2;
const TEMPLATE_NAME: u64 = 3;
const TEMPLATE: u64 = 4;
const NAMESPACE: u64 = 6;
const EXCESS: u64 = 7;
const RELAY: u64 = 8;
const REFUSED: u64 = 9;

/// Releases of one program differ in case: `Helm` and `helm`.
pub(crate) fn program_key(program: &str) -> u64 {
    hash::key(PROGRAM, CompactString::from(program).to_ascii_lowercase())
}

pub(crate) fn address_key(address: IpAddr) -> u64 {
    hash::address(ADDRESS, address)
}

/// The keys of a pod's template: as its name shows it, and as its spec does.
pub(crate) fn release_keys(name: &str, spec: Option<u64>) -> impl Iterator<Item = u64> {
    let by_spec = spec.map(|spec| hash::key(TEMPLATE, spec.to_le_bytes()));
    [hash::key(TEMPLATE_NAME, crate::vocabulary::names::template(name))].into_iter().chain(by_spec)
}

pub fn namespace_key(namespace: &str) -> u64 {
    hash::key(NAMESPACE, namespace)
}

pub(crate) fn excess_key(operation: u64) -> u64 {
    hash::key(EXCESS, operation.to_le_bytes())
}

/// Of an account whose pods may hold this one's tokens.
pub(crate) fn relay_key(user: &str) -> u64 {
    hash::key(RELAY, user)
}

/// Of asking for what `key` stands for and being refused. That is a habit too, but earns no right.
pub(crate) fn refused_key(key: u64) -> u64 {
    hash::key(REFUSED, key.to_le_bytes())
}

impl Lesson {
    pub fn new(key: u64, level: Level) -> Self {
        Self { key, level, ..Self::default() }
    }

    /// `level` is `Step` or `UnseenStep`.
    pub fn step(level: Level, id: &str, namespace: &str) -> Self {
        let words = Words { target: id.into(), namespace: namespace.into(), ..Words::default() };
        Self { words: Some(words.into()), ..Self::new(step_key(level, id, namespace), level) }
    }
}

pub(crate) fn step_key(level: Level, id: &str, namespace: &str) -> u64 {
    hash::key(hash::key(if level == Level::Step { 10 } else { 11 }, id), namespace)
}
