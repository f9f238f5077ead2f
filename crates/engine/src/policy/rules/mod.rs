//! Rules as data. The same code matches them on an audit record and on a webhook's review.

mod expression;
mod uri;

use std::borrow::Cow;
use std::sync::LazyLock;

use foldhash::HashMap;
use schemars::JsonSchema;
use serde::Deserialize;
use smallvec::SmallVec;

use self::expression::Expression;
use self::uri::Words;
use crate::vocabulary::event::{Event, Signals};
use crate::vocabulary::operation::{self, Action};
use crate::vocabulary::pattern::Patterns;
use crate::vocabulary::{hash, names};

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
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
    /// It is a takeover step: a sign of theft when it is new, and what the guard refuses.
    #[serde(default)]
    pub step: bool,
    /// The steps that whoever takes this one may take too, in the same place.
    #[serde(default)]
    pub includes: Vec<String>,
    /// The step is the same in every namespace.
    #[serde(default)]
    pub anywhere: bool,
    when: Vec<Clause>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Low,
    Medium,
    High,
    Critical,
}

/// Who else does what a rule describes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Nature {
    Deploying,
    #[default]
    Manual,
    Hostile,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
struct Clause {
    actions: Vec<Action>,
    resources: Patterns,
    names: Patterns,
    #[schemars(with = "String")]
    signals: Signals,
    /// Words that are looked for anywhere in the command of an exec.
    #[schemars(with = "Vec<String>")]
    uri: Words,
    /// A proxied request matches unless its path is one of these, or is not known.
    unless_paths: Patterns,
    #[schemars(with = "Option<String>")]
    cel: Option<Expression>,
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

    /// Its key in a baseline.
    pub fn key(&self) -> u64 {
        hash::key(hash::key(0, "rule"), &self.id)
    }

    pub(crate) fn is_unconditional(&self) -> bool {
        let empty = |clause: &Clause| {
            let no_patterns = clause.resources.is_empty() && clause.names.is_empty() && clause.uri.is_empty();
            no_patterns && clause.actions.is_empty() && clause.signals.is_empty() && clause.cel.is_none()
        };
        self.when.is_empty() || self.when.iter().any(empty)
    }

    /// Whether a webhook could match it.
    pub(crate) fn is_known_beforehand(&self) -> bool {
        let novelty = Signals::NEW_AGENT | Signals::NEW_ADDRESS | Signals::NEW_OPERATION | Signals::SWEEP;
        let later = novelty | Signals::MANY_SECRETS | Signals::AFTER_RBAC_EDIT | Signals::DENIED | Signals::ALLOWED;
        self.when.iter().all(|clause| !clause.signals.intersects(later))
    }
}

impl Clause {
    fn matches(&self, action: Action, event: &Event<'_>) -> bool {
        // An extension may reuse a plural such as `roles`, so it goes by its full name.
        let target = || match operation::target(event) {
            target if names::is_built_in_group(event.group) => target,
            target => Cow::Owned(format!("{target}.{}", event.group)),
        };
        (self.actions.is_empty() || self.actions.contains(&action))
            && (self.resources.is_empty() || (!event.resource.is_empty() && self.resources.matches(&target())))
            && self.names.admits(event.name)
            && (self.uri.is_empty() || self.uri.are_in_command(event.uri))
            && (self.unless_paths.is_empty()
                || uri::proxied_path(event.uri).is_some_and(|path| !self.unless_paths.matches(path)))
            && self.cel.as_ref().is_none_or(|expression| expression.holds(event))
    }

    /// The only resources that it can match, if it names them all in full.
    fn only_resources(&self) -> Option<Vec<&str>> {
        let plurals: Vec<_> = self.resources.0.iter().filter_map(|pattern| pattern.split(['/', '.']).next()).collect();
        (!plurals.is_empty() && plurals.iter().all(|plural| !plural.contains('*'))).then_some(plurals)
    }
}

/// The built-in rules and the user's, indexed by resource so that an event meets only the few that could match.
#[derive(Debug, Default)]
pub struct Rules {
    rules: Vec<Rule>,
    by_resource: HashMap<String, Vec<Candidate>>,
    others: Vec<Candidate>,
}

#[derive(Clone, Copy, Debug)]
struct Candidate {
    signals: Signals,
    rule: usize,
    clause: usize,
}

pub type Matches<'a> = SmallVec<[&'a Rule; 4]>;

impl Rules {
    pub fn new(own: &[Rule], disabled: &[String]) -> Self {
        let enabled = Rule::built_in().iter().chain(own).filter(|rule| !disabled.contains(&rule.id));
        let mut index = Self { rules: enabled.cloned().collect(), ..Self::default() };
        for (rule, Rule { when, .. }) in index.rules.iter().enumerate() {
            for (clause, condition) in when.iter().enumerate() {
                let candidate = Candidate { signals: condition.signals, rule, clause };
                match condition.only_resources() {
                    None => index.others.push(candidate),
                    Some(plurals) => plurals
                        .into_iter()
                        .for_each(|plural| index.by_resource.entry(plural.to_owned()).or_default().push(candidate)),
                }
            }
        }
        index
    }

    pub fn get(&self, id: &str) -> Option<&Rule> {
        self.rules.iter().find(|rule| rule.id == id)
    }

    /// Whether any step can depend on the body of a write to `resource`.
    pub fn step_reads_body(&self, resource: &str) -> bool {
        self.by_resource.get(resource).into_iter().flatten().chain(&self.others).any(|candidate| {
            let rule = &self.rules[candidate.rule];
            let on_body = candidate.signals.intersects(Signals::FROM_BODY | Signals::BODY);
            rule.step && (on_body || rule.when[candidate.clause].cel.is_some())
        })
    }

    /// The rules that match an event whose signals have been derived, the gravest first.
    pub fn matching(&self, action: Action, event: &Event<'_>) -> Matches<'_> {
        // An apply that creates its object is a creation, as admission sees it.
        let action = if action == Action::Update && event.code == 201 { Action::Create } else { action };
        let mut matches = Matches::new();
        for candidates in [self.by_resource.get(event.resource).map_or(&[][..], Vec::as_slice), &self.others] {
            for candidate in candidates.iter().filter(|candidate| event.signals.contains(candidate.signals)) {
                let rule = &self.rules[candidate.rule];
                if matches.iter().all(|&known| !std::ptr::eq(known, rule))
                    && rule.when[candidate.clause].matches(action, event)
                {
                    matches.push(rule);
                }
            }
        }
        if !event.refused_step.is_empty() && matches.iter().all(|rule| rule.id != event.refused_step) {
            matches.extend(self.get(event.refused_step));
        }
        matches.sort_by_key(|rule| std::cmp::Reverse(rule.severity));
        matches
    }
}
