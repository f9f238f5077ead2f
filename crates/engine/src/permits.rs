//! What an account may do, spelled out from its baseline, its recent grants and its exceptions.

use std::collections::{BTreeMap, BTreeSet};

use crate::context::{Known, Subject};
use crate::facts::{Grant, ObjectName};
use crate::policy::rules::Rules;
use crate::state::baseline::{Baseline, Level, Words};
use crate::state::evidence::{Cause, CauseKind};
use crate::state::surroundings::object_key;
use crate::tuning::{SEVERAL, cause};
use crate::vocabulary::names;
use crate::vocabulary::operation::Action;
use crate::vocabulary::scope::{MAX_ENTRIES, Namespaces, Permits, Scope};
use crate::vocabulary::time::{MINUTE, SECOND, Time};

/// An account that reads more Secrets than this in one namespace may read any there.
const MAX_NAMES: usize = 8;
/// Status must stay small, whatever an account has asked for.
const MAX_SPELLED: usize = 2048;

/// Where something may be done.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Reach<'a> {
    Listed(Vec<&'a str>),
    Ordinary,
    Anywhere,
}

/// What is done in several namespaces may be done in another, but not in a system one.
fn reaches<'a>(namespaces: &BTreeSet<&'a str>) -> Vec<Reach<'a>> {
    let is_special = |namespace: &&str| namespace.is_empty() || names::is_system(namespace);
    let roams = namespaces.iter().filter(|namespace| !namespace.is_empty()).count() >= SEVERAL;
    let listed: Vec<_> = namespaces.iter().copied().filter(|namespace| !roams || is_special(namespace)).collect();
    let listed = (!listed.is_empty()).then_some(Reach::Listed(listed));
    listed.into_iter().chain(roams.then_some(Reach::Ordinary)).collect()
}

fn owned(texts: &[&str]) -> Vec<String> {
    texts.iter().map(|&text| text.to_owned()).collect()
}

impl Reach<'_> {
    fn scope(&self) -> Scope {
        match self {
            Self::Listed(namespaces) => Scope { namespaces: owned(namespaces), ..Scope::default() },
            Self::Ordinary => Scope { only_in: Some(Namespaces::OrdinaryNamespaces), ..Scope::default() },
            Self::Anywhere => Scope::default(),
        }
    }
}

/// The steps that a baseline holds at some of `levels`.
pub(crate) fn steps_taken(baseline: &Baseline, rules: &Rules, levels: &[Level]) -> Vec<Scope> {
    let mut places = BTreeMap::<&str, BTreeSet<&str>>::new();
    let held = |key: u64| baseline.accepts(key) && levels.contains(&baseline.entries[&key].level);
    for (_, Words { target, namespace, .. }) in baseline.steps.iter().filter(|&(&key, _)| held(key)) {
        let included = rules.get(target).into_iter().flat_map(|rule| &rule.includes).map(String::as_str);
        included.chain([target.as_str()]).for_each(|step| _ = places.entry(step).or_default().insert(namespace));
    }
    let mut by_reach = BTreeMap::<Reach<'_>, Vec<&str>>::new();
    for (step, namespaces) in &places {
        let all = if namespaces.contains("") { vec![Reach::Anywhere] } else { reaches(namespaces) };
        all.into_iter().for_each(|reach| by_reach.entry(reach).or_default().push(step));
    }
    let scopes = by_reach.iter().flat_map(|(reach, steps)| steps.chunks(MAX_ENTRIES).map(move |steps| (reach, steps)));
    scopes.map(|(reach, steps)| Scope { steps: owned(steps), ..reach.scope() }).collect()
}

fn usual_calls(baseline: &Baseline) -> Vec<Scope> {
    let mut places = BTreeMap::<(Action, &str), BTreeSet<&str>>::new();
    let mut secrets = BTreeMap::<&str, Vec<&str>>::new();
    for Words { action, target, namespace, name } in baseline.accepted().take(MAX_SPELLED) {
        match name.as_str() {
            "" => _ = places.entry((*action, target)).or_default().insert(namespace),
            name => secrets.entry(namespace).or_default().push(name),
        }
    }
    let (mut scopes, mut by_reach) = (Vec::new(), BTreeMap::<(Action, Reach<'_>), Vec<&str>>::new());
    for (&(action, target), namespaces) in &places {
        let few = |namespace: &str| secrets.get(namespace).filter(|names| names.len() <= MAX_NAMES);
        if (action, target, namespaces.len()) == (Action::Get, "secrets", 1)
            && let Some(names) = namespaces.first().and_then(|namespace| few(namespace))
        {
            let (verbs, resources) = (owned(action.verbs()), owned(&[target]));
            scopes.push(Scope { verbs, resources, names: owned(names), ..reaches(namespaces)[0].scope() });
            continue;
        }
        reaches(namespaces).into_iter().for_each(|reach| by_reach.entry((action, reach)).or_default().push(target));
        // What it sees in a list of the whole cluster, it may read by name.
        if action == Action::List && namespaces.contains("") {
            by_reach.entry((Action::Get, Reach::Anywhere)).or_default().push(target);
        }
    }
    for ((action, reach), targets) in &by_reach {
        let scope = |targets| Scope { verbs: owned(action.verbs()), resources: owned(targets), ..reach.scope() };
        scopes.extend(targets.chunks(MAX_ENTRIES).map(scope));
    }
    scopes
}

/// Who lately gave an account this right, if somebody else did, and after the account had come to life.
pub(crate) fn granted_lately(
    known: &Known,
    user: &str,
    since: Option<Time>,
    grant: Grant<'_>,
    now: Time,
) -> Option<Cause> {
    let Grant { binding, role, .. } = grant;
    let kind =
        |name: &ObjectName, plural: &str| format!("{}{plural}", if name.namespace.is_empty() { "cluster" } else { "" });
    let objects = [
        ("rolebindings", &binding.name, binding.created, binding.changed),
        ("roles", &role.name, role.created, role.changed),
    ];
    let mut latest: Option<Cause> = None;
    for (plural, name, created, changed) in objects {
        let key = object_key(&kind(name, plural), &name.namespace, &name.name);
        let (at, by) = match known.surroundings.rights_edited.within(key, cause::GRANT, now) {
            Some(deed) if deed.by.is_empty() || deed.by == user => return None,
            // Applying it again as it was is no grant.
            Some(deed) => (changed.filter(|&changed| deed.at - changed > MINUTE).unwrap_or(deed.at), deed.by.clone()),
            // The log would by now have shown it, had the account made it.
            None if known.surroundings.watch.clock - created > MINUTE => (created, "".into()),
            None => continue,
        };
        let is_news = (-SECOND..cause::GRANT).contains(&(now - at)) && known.age(since, at) >= known.policy.warm_up();
        if is_news && latest.as_ref().is_none_or(|other| other.at < at) {
            latest = Some(Cause { kind: CauseKind::Grant, at, by });
        }
    }
    latest
}

/// Whether the guard would be armed if it were on. A start shows calls that no steady day does.
pub(crate) fn is_ready(known: &Known, user: &str, subject: &Subject, now: Time) -> bool {
    let record = &subject.identity.record;
    let (since, first_start) = match record.first_start {
        Some(_) => (record.since, record.first_start),
        None => known.beginnings(user, record, false, now),
    };
    let runs_elsewhere = || {
        record.events > 0
            && subject.identity.tokens.values().all(|token| token.pod_name.is_empty())
            && known.facts.pods_of(user).next().is_none()
    };
    let started = first_start.is_some_and(|start| now - start >= known.policy.warm_up());
    known.age(since, now) >= known.policy.learning_period && (started || runs_elsewhere())
}

/// `usual` is left empty unless `confined`.
pub(crate) fn of(known: &Known, user: &str, subject: &Subject, confined: bool, now: Time) -> Permits {
    let (baseline, settings) = (&subject.identity.baseline, &subject.settings);
    let (since, _) = known.beginnings(user, &subject.identity.record, false, now);
    let granted = known.facts.rights.of(user).filter_map(|grant| {
        let until = granted_lately(known, user, since, grant, now)?.at + cause::GRANT;
        let scope = Scope { expires_at: Some(Time(until.0 / SECOND * SECOND).timestamp()), ..grant.scope() };
        [&scope.verbs, &scope.resources, &scope.names].iter().all(|list| list.len() <= MAX_ENTRIES).then_some(scope)
    });
    let extra: Vec<_> = granted.chain(settings.excepted().cloned()).collect();
    let own = names::service_account(user).map_or("", |(namespace, _)| namespace);
    // An account that keeps to its own namespace has no business in a new one either.
    let travels = baseline.trusted().any(|words| words.namespace != own && !words.target.starts_with('/'));
    let mut steps = steps_taken(baseline, &known.rules, &[Level::Step, Level::UnseenStep]);
    steps.extend(travels.then(|| Scope { only_in: Some(Namespaces::NewNamespaces), ..Scope::default() }));
    steps.extend(extra.iter().cloned());
    Permits {
        guarded: settings.guard && !settings.protected && is_ready(known, user, subject, now),
        steps,
        usual: if confined { [usual_calls(baseline), extra].concat() } else { Vec::new() },
    }
}
