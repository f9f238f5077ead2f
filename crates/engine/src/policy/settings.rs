//! The settings in force for one account: its spec, then the configuration's defaults, then its annotations.

use std::collections::BTreeMap;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::config::Policy;
use super::hours::Hours;
use super::rules::Rule;
use crate::facts::{AccountFact, NamespaceFact};
use crate::vocabulary::event::Event;
use crate::vocabulary::pattern::{self, Ranges};
use crate::vocabulary::scope::{Request, Scope};
use crate::vocabulary::spec::{self, Declared, Exception, Lifecycle, OptIn, Prior, Response, Thresholds};
use crate::vocabulary::time::Time;
use crate::vocabulary::{names, text};

type IsValid<'a> = &'a dyn Fn(&str) -> bool;

pub const LIFECYCLE_ANNOTATION: &str = "nhiguard.io/lifecycle";
pub const EXPIRES_ANNOTATION: &str = "nhiguard.io/expires-at";
pub const OWNERS_ANNOTATION: &str = "nhiguard.io/owners";

/// Where a setting came from. One that is not listed has its built-in default.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Origin {
    Spec,
    Config,
    Annotation,
    MaxResponse,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Settings {
    pub lifecycle: Lifecycle,
    pub expires_at: Option<Time>,
    pub owners: Vec<String>,
    pub rogue: bool,
    pub response: Response,
    pub guard: bool,
    pub opt_in: Vec<OptIn>,
    /// Never refused or revoked.
    pub protected: bool,
    pub origins: BTreeMap<&'static str, Origin>,
    /// What was ignored, and why.
    pub problems: Vec<String>,
    prior: Option<Prior>,
    thresholds: Option<Thresholds>,
    windows: Vec<Hours>,
    exceptions: Vec<Excuse>,
}

/// Which part of a request an exception covers.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Excused {
    pub address: bool,
    pub program: bool,
    pub behaviour: bool,
}

impl Settings {
    pub fn resolve(
        config: &Policy,
        user: &str,
        spec: Option<&Declared>,
        account: Option<&AccountFact>,
        home: Option<&NamespaceFact>,
    ) -> Self {
        let (namespace, name) = names::service_account(user).unwrap_or(("", user));
        let mut problems = Vec::new();
        let annotated = account.map(|account| from_annotations(&account.annotations, &mut problems));
        let configured = config.defaults.iter().filter(|defaults| {
            let selector = &defaults.selector;
            let labelled = |(key, value)| account.is_some_and(|account| account.labels.get(key) == Some(value));
            let at_home = |(key, value)| home.is_some_and(|home| home.labels.get(key) == Some(value));
            selector.namespaces.admits(namespace)
                && selector.names.admits(name)
                && selector.labels.iter().all(labelled)
                && selector.namespace_labels.iter().all(at_home)
        });
        let layers = (spec.map(|spec| (Origin::Spec, spec)).into_iter())
            .chain(configured.map(|defaults| (Origin::Config, &defaults.spec)))
            .chain(annotated.as_ref().map(|declared| (Origin::Annotation, declared)));

        let mut settings = Self::merge(&layers.collect::<Vec<_>>(), config);
        settings.problems.append(&mut problems);
        settings.protected = config.protects(user);
        if settings.response > config.max_response {
            settings.response = config.max_response;
            settings.origins.insert("response", Origin::MaxResponse);
        }
        if settings.guard && config.max_response < Response::Confine {
            settings.guard = false;
            settings.origins.insert("guard", Origin::MaxResponse);
        }
        settings
    }

    pub(crate) fn problems_of(declared: &Declared, config: &Policy) -> Vec<String> {
        Self::merge(&[(Origin::Config, declared)], config).problems
    }

    fn merge(layers: &[(Origin, &Declared)], config: &Policy) -> Self {
        let mut origins = BTreeMap::new();
        macro_rules! first {
            ($field:ident, $shown:literal) => {
                layers.iter().find_map(|(origin, declared)| {
                    declared.$field.clone().inspect(|_| _ = origins.insert($shown, *origin))
                })
            };
        }
        let mut problems = Vec::new();
        let mut check = |valid: bool, problem: &str| valid || (problems.push(problem.to_owned()), false).1;
        let in_range = |value: f64| value > 0.0 && value <= 100.0;
        let prior = first!(prior, "prior").filter(|p| check(in_range(p.alpha) && in_range(p.beta), spec::PRIOR_RANGE));
        let thresholds = first!(thresholds, "thresholds")
            .filter(|t| check(0.0 < t.block && t.block < t.allow && t.allow < 1.0, spec::THRESHOLD_ORDER));
        // One unreadable window voids them all: the rest alone would call expected hours unexpected.
        let windows = first!(expected_windows, "expectedWindows").iter().flatten().map(Hours::new).collect();
        let windows = Result::unwrap_or_else(windows, |problem| (problems.push(problem), Vec::new()).1);
        let exceptions = (layers.iter().flat_map(|(_, declared)| &declared.exceptions))
            .filter_map(|exception| Excuse::new(exception, config).map_err(|problem| problems.push(problem)).ok())
            .collect();
        Self {
            lifecycle: first!(lifecycle, "lifecycle").unwrap_or_default(),
            expires_at: first!(expires_at, "expiresAt").map(Time::from),
            owners: first!(owners, "owners").unwrap_or_default(),
            rogue: first!(rogue, "rogue").unwrap_or_default(),
            response: first!(response, "response").unwrap_or_default(),
            guard: first!(guard, "guard").unwrap_or_default(),
            opt_in: first!(opt_in, "optIn").unwrap_or_default(),
            protected: false,
            origins,
            problems,
            prior,
            thresholds,
            windows,
            exceptions,
        }
    }

    pub fn prior(&self) -> Prior {
        match self.prior {
            _ if self.rogue => Prior { alpha: 1.0, beta: 12.0 },
            Some(prior) => prior,
            None => Prior { alpha: 2.0, beta: 2.0 },
        }
    }

    pub fn thresholds(&self, now: Time) -> Thresholds {
        // Tenants edit annotations, so those neither loosen a threshold nor tighten one into an enforced BLOCK.
        let expired = self.expired(now) && !self.is_annotation("expiresAt");
        let (allow, block) = match self.lifecycle {
            _ if expired || self.is_annotation("lifecycle") => (0.90, 0.55),
            Lifecycle::Ephemeral => (0.80, 0.45),
            Lifecycle::Persistent => (0.85, 0.50),
            Lifecycle::Undeclared => (0.90, 0.55),
        };
        self.thresholds.unwrap_or(Thresholds { allow, block })
    }

    pub fn expired(&self, now: Time) -> bool {
        self.expires_at.is_some_and(|expiry| now > expiry)
    }

    pub fn is_annotation(&self, field: &str) -> bool {
        self.origins.get(field) == Some(&Origin::Annotation)
    }

    /// Whether `time` is in an expected window, if any is declared.
    pub(crate) fn expects(&self, time: Time) -> Option<bool> {
        (!self.windows.is_empty()).then(|| self.windows.iter().any(|hours| hours.contain(time)))
    }

    /// What the exceptions cover of a request that takes `steps`. `is_from` tells whether it comes from a pod of one
    /// of some accounts.
    pub(crate) fn excuses(&self, event: &Event<'_>, steps: &[&str], is_from: impl Fn(&[String]) -> bool) -> Excused {
        let mut excused = Excused::default();
        for Excuse { scope, addresses, callers } in &self.exceptions {
            let at_address = |ranges: &Ranges| event.address.is_some_and(|address| ranges.contains(address));
            if scope.covers(Request::of(event), steps)
                && addresses.as_ref().is_none_or(at_address)
                && (callers.is_empty() || is_from(callers))
            {
                excused.address |= addresses.is_some() || !callers.is_empty();
                excused.program |= !callers.is_empty();
                excused.behaviour |= scope.names_something();
            }
        }
        excused
    }

    pub(crate) fn has_exceptions(&self) -> bool {
        !self.exceptions.is_empty()
    }

    /// What the exceptions allow, for webhooks. Those are not told where a request comes from.
    pub(crate) fn excepted(&self) -> impl Iterator<Item = &Scope> {
        self.exceptions.iter().map(|excuse| &excuse.scope).filter(|scope| scope.names_something())
    }
}

fn from_annotations(annotations: &BTreeMap<String, String>, problems: &mut Vec<String>) -> Declared {
    let mut declared = Declared::default();
    for (key, value) in annotations {
        let value = value.trim();
        let mut refuse =
            |wanted| problems.push(format!("annotation {key} is \"{}\", not {wanted}", text::printable(value, 40)));
        match key.as_str() {
            LIFECYCLE_ANNOTATION => match value.to_ascii_lowercase().as_str() {
                "ephemeral" => declared.lifecycle = Some(Lifecycle::Ephemeral),
                "persistent" => declared.lifecycle = Some(Lifecycle::Persistent),
                "undeclared" => declared.lifecycle = Some(Lifecycle::Undeclared),
                _ => refuse("Ephemeral, Persistent or Undeclared"),
            },
            EXPIRES_ANNOTATION => match value.parse::<Timestamp>() {
                Ok(time) => declared.expires_at = Some(time),
                Err(_) => refuse("a time such as 2027-03-01T00:00:00Z"),
            },
            OWNERS_ANNOTATION => {
                let owners = value.split(',').map(str::trim).filter(|owner| !owner.is_empty());
                declared.owners = Some(owners.take(16).map(|owner| text::printable(owner, 100)).collect());
            }
            _ => {}
        }
    }
    declared
}

/// An [`Exception`], ready to test.
#[derive(Clone, Debug, PartialEq)]
struct Excuse {
    scope: Scope,
    addresses: Option<Ranges>,
    callers: Vec<String>,
}

impl Excuse {
    fn new(exception: &Exception, config: &Policy) -> Result<Self, String> {
        let Exception { scope, callers, .. } = exception;
        if !scope.names_something() && exception.addresses.is_empty() && callers.is_empty() {
            return Err(spec::EXCEPTION_SCOPE.to_owned());
        }
        let steps = || Rule::built_in().iter().chain(&config.rules).filter(|rule| rule.step);
        let is_lower =
            |entry: &str| !entry.is_empty() && !entry.contains(|c: char| c.is_uppercase() || c == ' ' || c == ',');
        let checks: [(&[String], &str, IsValid<'_>); 5] = [
            (&scope.steps, "step", &|entry| steps().any(|rule| pattern::fits(entry, &rule.id))),
            (&scope.verbs, "verb", &is_lower),
            (&scope.resources, "resource", &|entry| {
                is_lower(entry) && (entry.starts_with('/') || !entry.contains('.'))
            }),
            (&scope.namespaces, "namespace", &|entry| entry.is_empty() || names::may_match_name(entry)),
            (callers, "account", &names::may_match_account),
        ];
        for (list, what, may_match) in checks {
            if let Some(entry) = list.iter().find(|entry| !may_match(entry)) {
                return Err(format!("exceptions: {entry:?} can match no {what}"));
            }
        }
        let mut ranges = Vec::new();
        for entry in &exception.addresses {
            match config.networks.iter().find(|network| &network.name == entry) {
                Some(network) => ranges.extend(network.ranges.ranges()),
                None => ranges.push(
                    Ranges::parse_one(entry).map_err(|why| format!("exceptions: {why} nor a configured network"))?,
                ),
            }
        }
        let addresses = (!exception.addresses.is_empty()).then(|| Ranges::new(ranges));
        Ok(Self { scope: scope.clone(), addresses, callers: callers.clone() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const USER: &str = "system:serviceaccount:shop:cart";

    fn account(annotations: &[(&str, &str)]) -> AccountFact {
        let annotations = annotations.iter().map(|&(key, value)| (key.to_owned(), value.to_owned())).collect();
        AccountFact { annotations, labels: [("tier".to_owned(), "web".to_owned())].into(), created: None }
    }

    #[test]
    fn spec_wins_over_defaults_in_order_and_those_over_annotations() {
        let config = serde_saphyr::from_str::<Policy>(
            "maxResponse: Deny
defaults:
- {match: {namespaces: [other]}, spec: {lifecycle: Ephemeral}}
- {match: {labels: {tier: web}}, spec: {lifecycle: Persistent, response: Revoke}}
- {spec: {lifecycle: Ephemeral, rogue: true}}",
        )
        .unwrap();
        let spec = Declared { rogue: Some(false), ..Declared::default() };
        let account = account(&[(LIFECYCLE_ANNOTATION, "ephemeral"), (OWNERS_ANNOTATION, "team-a, team-b")]);
        let settings = Settings::resolve(&config, USER, Some(&spec), Some(&account), None);

        assert_eq!(
            (settings.lifecycle, settings.rogue, settings.response),
            (Lifecycle::Persistent, false, Response::Deny)
        );
        assert_eq!(settings.owners, ["team-a", "team-b"]);
        let expected = [
            ("lifecycle", Origin::Config),
            ("owners", Origin::Annotation),
            ("response", Origin::MaxResponse),
            ("rogue", Origin::Spec),
        ];
        assert_eq!(settings.origins, expected.into());
    }

    #[test]
    fn an_annotation_never_loosens_a_threshold_and_a_bad_one_is_reported() {
        let account = account(&[(LIFECYCLE_ANNOTATION, "EPHEMERAL"), (EXPIRES_ANNOTATION, "tomorrow")]);
        let settings = Settings::resolve(&Policy::default(), USER, None, Some(&account), None);
        assert_eq!(settings.lifecycle, Lifecycle::Ephemeral);
        assert_eq!(settings.thresholds(Time(0)), Thresholds { allow: 0.90, block: 0.55 });
        assert!(settings.problems[0].contains("tomorrow"));
    }
}
