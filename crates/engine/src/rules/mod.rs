//! Rules as data. A match is evidence only when it is new for the identity; `assess` decides that.

mod expression;
mod signals;

use std::borrow::Cow;
use std::sync::LazyLock;

use foldhash::HashMap;
use serde::{Deserialize, Deserializer};

use self::expression::Expression;
pub(crate) use self::signals::{agent_is_listed, derive, is_public};
use crate::event::{Event, Signals};
use crate::operation::{self, Action, Operation};
use crate::pattern::Patterns;
use crate::{hash, names};

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rule {
    pub id: String,
    /// Completes "The account ...".
    pub title: String,
    /// MITRE ATT&CK technique ids.
    #[serde(default)]
    pub attack: Vec<String>,
    pub severity: Severity,
    #[serde(default)]
    pub nature: Nature,
    when: Vec<Clause>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Low,
    Medium,
    High,
    Critical,
}

/// Who else does what a rule describes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Nature {
    Deploying,
    #[default]
    Manual,
    Hostile,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
struct Clause {
    actions: Vec<Action>,
    resources: Patterns,
    names: Patterns,
    signals: Signals,
    /// Looked for anywhere in the command of an exec.
    #[serde(deserialize_with = "anywhere")]
    uri: Patterns,
    cel: Option<Expression>,
}

fn anywhere<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Patterns, D::Error> {
    let parts = Vec::<String>::deserialize(deserializer)?;
    Ok(Patterns::new(&parts.iter().map(|part| format!("*{part}*")).collect::<Vec<_>>()))
}

impl Severity {
    /// In anomalous events. Of the default thresholds, a high rule alone crosses ALERT and a critical one nears BLOCK.
    pub(crate) fn weight(self) -> f32 {
        match self {
            Self::Low => 0.5,
            Self::Medium => 2.0,
            Self::High => 6.0,
            Self::Critical => 16.0,
        }
    }
}

impl Rule {
    pub fn built_in() -> &'static [Self] {
        static CATALOG: LazyLock<Vec<Rule>> = LazyLock::new(|| {
            serde_saphyr::from_str(include_str!("catalog.yaml")).expect("the built-in rules are valid")
        });
        &CATALOG
    }

    /// Whether the rule can never match on a log that lacks these signals.
    pub fn needs(&self, lacking: Signals) -> bool {
        self.when.iter().all(|clause| clause.signals.intersects(lacking))
    }

    pub(crate) fn is_unconditional(&self) -> bool {
        let empty = |clause: &Clause| {
            let no_patterns = [&clause.resources, &clause.names, &clause.uri].into_iter().all(Patterns::is_empty);
            no_patterns && clause.actions.is_empty() && clause.signals.is_empty() && clause.cel.is_none()
        };
        self.when.is_empty() || self.when.iter().any(empty)
    }
}

impl Clause {
    fn applies_to(&self, action: Action, event: &Event<'_>) -> bool {
        // An extension may reuse a plural such as `roles`, so it goes by its full name.
        let target = match operation::target(event) {
            target if names::is_built_in_group(event.group) => target,
            target => Cow::Owned(format!("{target}.{}", event.group)),
        };
        (self.actions.is_empty() || self.actions.contains(&action))
            && (self.resources.is_empty() || (!event.resource.is_empty() && self.resources.matches(&target)))
    }

    fn matches(&self, event: &Event<'_>) -> bool {
        self.names.admits(event.name)
            && (self.uri.is_empty() || self.uri.matches(&command(event.uri)))
            && self.cel.as_ref().is_none_or(|expression| expression.holds(event))
    }
}

/// The command of an exec, each word followed by a space.
fn command(uri: &str) -> String {
    let query = uri.split_once('?').map_or("", |(_, query)| query);
    let words = form_urlencoded::parse(query.as_bytes()).filter(|(key, _)| key == "command");
    words.map(|(_, word)| word.into_owned() + " ").collect()
}

/// The built-in rules and the user's, indexed by operation so that an event meets only the few that could match.
#[derive(Debug)]
pub(crate) struct Rules {
    rules: Vec<(u64, Rule)>,
    by_operation: HashMap<u64, Vec<Candidate>>,
}

#[derive(Debug)]
struct Candidate {
    signals: Signals,
    rule: usize,
    clause: usize,
}

const MAX_INDEXED_OPERATIONS: usize = 8192;

impl Rules {
    pub fn new(own: &[Rule], disabled: &[String]) -> Self {
        let enabled = Rule::built_in().iter().chain(own).filter(|rule| !disabled.contains(&rule.id));
        let rules = enabled.map(|rule| (hash::key(hash::key(0, "rule"), &rule.id), rule.clone())).collect();
        Self { rules, by_operation: HashMap::default() }
    }

    /// The rules that match, each with its key in a baseline. A rule may come more than once.
    pub fn matching<'a>(
        &'a mut self,
        operation: Operation,
        event: &'a Event<'a>,
    ) -> impl Iterator<Item = (u64, &'a Rule)> {
        if self.by_operation.len() > MAX_INDEXED_OPERATIONS {
            self.by_operation.clear();
        }
        let rules = &self.rules;
        let candidates = self.by_operation.entry(operation.key).or_insert_with(|| {
            let clauses =
                rules.iter().enumerate().flat_map(|(rule, (_, r))| r.when.iter().enumerate().map(move |c| (rule, c)));
            clauses
                .filter(|(_, (_, clause))| clause.applies_to(operation.action, event))
                .map(|(rule, (clause, Clause { signals, .. }))| Candidate { signals: *signals, rule, clause })
                .collect()
        });
        candidates.iter().filter(|candidate| event.signals.contains(candidate.signals)).filter_map(move |candidate| {
            let (key, rule) = &rules[candidate.rule];
            rule.when[candidate.clause].matches(event).then_some((*key, rule))
        })
    }
}
