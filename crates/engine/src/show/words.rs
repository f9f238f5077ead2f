//! The reasons for a finding, in words. Each completes "The account's token is suspect, because ...".

use crate::context::{Known, Subject};
use crate::layers::amount::{Excess, Measure};
use crate::state::baseline::Baseline;
use crate::state::evidence::{Cause, CauseKind, Detail, Note};
use crate::state::token::{Caller, Place, Token};
use crate::vocabulary::credential::Credential;
use crate::vocabulary::finding::Kind;
use crate::vocabulary::names;
use crate::vocabulary::text::{self, count, list, printable};
use crate::vocabulary::time::SECOND;

const MAX_REASONS: usize = 5;
const EXAMPLES: usize = 3;

/// The gravest first, and then what is usual.
pub(crate) fn reasons(known: &Known, subject: &Subject, token: &Token, caller: &Caller) -> Vec<String> {
    let notes = || caller.evidence.iter().flat_map(|evidence| &evidence.notes);
    // A rule's note says all that a note of the same call's novelty would.
    let is_repeat = |note: &Note| {
        notes().any(|other| match (&other.detail, &note.detail) {
            (Detail::Rule { action, target, .. }, Detail::Operation { action: same, target: too }) => {
                (action, target) == (same, too)
            }
            (Detail::Rule { .. }, Detail::Caller) => [other.kind, note.kind] == [Kind::AnotherProgram; 2],
            _ => false,
        })
    };
    let told = notes().filter(|note| !is_repeat(note));
    let mut reasons: Vec<_> = told.take(MAX_REASONS).map(|note| reason(known, token, caller, note)).collect();
    reasons.extend(notes().find_map(|note| note.cause.as_ref()).map(because));
    if notes().any(|note| matches!(note.detail, Detail::Rule { .. } | Detail::Operation { .. })) {
        reasons.push(usual(&subject.identity.baseline));
    }
    reasons
}

/// The rules that a caller has matched, each with its ATT&CK techniques.
pub(crate) fn rules(known: &Known, caller: &Caller) -> Vec<String> {
    let mut rules = Vec::new();
    for note in caller.evidence.iter().flat_map(|evidence| &evidence.notes) {
        let Detail::Rule { id, also, .. } = &note.detail else { continue };
        for rule in [id].into_iter().chain(also).filter_map(|id| known.rules.get(id)) {
            let line = [&rule.id].into_iter().chain(&rule.attack).map(String::as_str).collect::<Vec<_>>().join(" ");
            rules.extend((!rules.contains(&line)).then_some(line));
        }
    }
    rules
}

fn reason(known: &Known, token: &Token, caller: &Caller, note: &Note) -> String {
    let (calls, program) =
        (count(note.count.into(), "call"), printable(caller.program.as_deref().unwrap_or_default(), 40));
    let refused = if note.refused { ", and was refused" } else { "" };
    let examples = |show: &dyn Fn(&str) -> String| {
        list(&note.examples.iter().map(|it| show(it)).collect::<Vec<_>>(), note.count as usize)
    };
    match (note.kind, &note.detail) {
        (_, Detail::Text(text)) => text.clone(),
        (Kind::TokenAwayFromPod | Kind::SecondCaller, detail) => place(known, token, caller, detail),
        (kind, Detail::Rule { id, .. }) => {
            let title = known.rules.get(id).map_or(id.as_str(), |rule| &rule.title);
            let targets = examples(&|example| match example.split_once('/') {
                Some(("", "")) => "the whole cluster".to_owned(),
                Some((namespace, "")) => format!("in {}", printable(namespace, 63)),
                _ => printable(example.trim_start_matches('/'), 160),
            });
            let act = format!("{title} ({targets})").replace(" (the whole cluster)", "");
            match kind {
                Kind::AnotherProgram => format!("\"{program}\", a program that the account has never run, {act}"),
                Kind::StepRefused => format!("the guard refused a step that it has never taken: it would have {act}"),
                _ if title.starts_with("an ") => act,
                _ => format!("it {act} for the first time{refused}"),
            }
        }
        (Kind::AnotherProgram, _) => {
            format!("the calls were made with \"{program}\", a program that the account has never run")
        }
        (Kind::UnusualObjects, Detail::Operation { action, target }) => {
            format!(
                "it {} that it had never used{refused}: {}",
                action.phrase(target),
                examples(&|name| printable(name, 80))
            )
        }
        (_, Detail::Operation { action, target }) => {
            let places = examples(&|namespace| {
                if namespace.is_empty() { "the whole cluster".to_owned() } else { printable(namespace, 63) }
            });
            let nowhere = target.starts_with('/') || target.ends_with("reviews");
            format!(
                "it {}{} for the first time{refused}",
                action.phrase(target),
                if nowhere { String::new() } else { format!(" in {places}") }
            )
        }
        (Kind::UsedAfterExpiry, Detail::After(end)) => {
            format!("it made {calls} after the account's declared expiry, {end}")
        }
        (_, Detail::After(end)) => format!("it made {calls} after the token's pod had finished, at {end}"),
        (_, Detail::Minted { by, at }) => {
            format!("the token was minted at {at} by {}, whose own token is blocked", printable(&names::short(by), 120))
        }
        (_, &Detail::Excess(excess)) => too_much(excess),
        (Kind::OutsideExpectedWindow, _) => format!("it made {calls} outside its expected windows"),
        (Kind::HumanPace, _) => {
            "its unusual calls came at a person's pace, and the account's own come at a program's".to_owned()
        }
        (Kind::UnusualPattern, _) => {
            "for over ten minutes, the amount, mix or hour of its calls was unlike any seen before".to_owned()
        }
        (kind, _) => kind.title().to_owned(),
    }
}

fn place(known: &Known, token: &Token, caller: &Caller, detail: &Detail) -> String {
    let Some(address) = caller.address else { return Kind::SecondCaller.title().to_owned() };
    let whose = match (detail, known.policy.network_of(address)) {
        (Detail::AtPod { pod, user }, _) => {
            format!(
                " (pod {}/{})",
                names::service_account(user).map_or("", |(namespace, _)| namespace),
                printable(pod, 80)
            )
        }
        (_, Some(network)) => format!(" ({})", network.name),
        _ => String::new(),
    };
    let used = format!("its token made {} from {address}{whose}", count(caller.calls, "call"));
    let reported = if let Credential::Pod(uid) = token.credential() { known.facts.pod(uid) } else { None };
    let home = token.home.addresses.iter().flatten().chain(reported.into_iter().flat_map(|pod| &pod.addresses)).next();
    let owner = token.callers.iter().filter(|other| other.place == Place::Owner).find_map(|other| other.address);
    match (home, owner) {
        (Some(own), _) => format!("{used}, but belongs to pod {} at {own}", printable(&token.pod_name, 80)),
        (None, Some(own)) => format!("{used}, while its owner calls from {own}"),
        (None, None) => format!("{used}, an address that the account has never used"),
    }
}

fn too_much(Excess { measure, amount, within, usual }: Excess) -> String {
    let amount = text::thousands(amount.into());
    let did = match measure {
        Measure::Calls => format!("made {amount} calls"),
        Measure::Writes => format!("made {amount} changes"),
        Measure::Deletions => format!("deleted {amount} objects"),
        Measure::SecretReads => format!("read Secrets {amount} times"),
        Measure::RareCalls => format!("made {amount} calls of kinds that are rare for it"),
        Measure::Objects => format!("touched about {amount} different objects"),
        Measure::Secrets => format!("read about {amount} different Secrets"),
    };
    let usual = if usual == 0 { "none".to_owned() } else { format!("at most {usual}") };
    format!("it {did} in {}; usually {usual}", text::span(within.max(SECOND)))
}

fn because(Cause { kind, at, by }: &Cause) -> String {
    let by = if by.is_empty() { "somebody".to_owned() } else { printable(&names::short(by), 120) };
    match kind {
        CauseKind::Release => format!("this came after the rollout of {at}"),
        CauseKind::Start | CauseKind::FirstStart => format!("this came after its pod started, at {at}"),
        CauseKind::LeaseWon => format!("this came after it became the leader, at {at}"),
        CauseKind::Issued => format!("this came after {by} minted the token, at {at}"),
        CauseKind::Grant => format!("this came after {by} granted it that right, at {at}"),
        CauseKind::Edit => format!("this came after {by} edited an object that it watches, at {at}"),
        CauseKind::Crowd => format!("several other accounts have done the same since {at}"),
        CauseKind::Deploying => "deploying is what this account is for, so it may be rightful".to_owned(),
        CauseKind::Person => format!("this came after {by} entered the pod, at {at}"),
    }
}

/// `in its 1,204 usual calls it only read configmaps, in shop`.
pub(crate) fn usual(baseline: &Baseline) -> String {
    let mut habits: Vec<_> = baseline.habits.values().filter(|habit| baseline.trusts(habit.key)).collect();
    if habits.is_empty() {
        return "it usually makes no calls at all".to_owned();
    }
    habits.sort_by_key(|habit| std::cmp::Reverse(habit.calls));
    let phrases: Vec<_> = habits.iter().take(EXAMPLES).map(|habit| habit.phrase.as_str()).collect();
    let mut namespaces = crate::vocabulary::hash::Map::default();
    namespaces
        .extend(baseline.trusted().filter(|words| !words.namespace.is_empty()).map(|words| (&words.namespace, ())));
    let shown: Vec<_> = namespaces.keys().take(EXAMPLES).map(|namespace| printable(namespace, 63)).collect();
    let place = if shown.is_empty() { String::new() } else { format!(", in {}", list(&shown, namespaces.len())) };
    let (calls, how) =
        (habits.iter().map(|habit| habit.calls).sum(), if habits.len() > EXAMPLES { "mostly" } else { "only" });
    format!("in its {} it {how} {}{place}", count(calls, "usual call"), list(&phrases, 0))
}
