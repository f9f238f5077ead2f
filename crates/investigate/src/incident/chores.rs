//! What to rotate and remove. Nothing that was recorded is left out or cut short.

use std::collections::{BTreeMap, BTreeSet};

use nhiguard_engine::Action;
use nhiguard_engine::text::printable;
use serde::Serialize;

use super::Token;
use super::words::name;
use crate::record::activity::Activity;
use crate::record::trail::{Deed, Trail};
use crate::remedy;
use crate::snapshot::SITTING;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Task {
    End,
    Rotate,
    Remove,
    Check,
    Restore,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Chore {
    pub task: Task,
    pub what: String,
    /// None if a name from the log is not safe in a shell.
    pub command: Option<String>,
}

fn is_safe(text: &str) -> bool {
    !text.starts_with('-') && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_.:@".contains(c))
}

/// `kubectl -n NAMESPACE VERB KIND NAME REST`, where the first and the last two may be empty.
fn kubectl(namespace: &str, verb: &str, kind: &str, name: &str, rest: &str) -> Option<String> {
    let words = ["kubectl", if namespace.is_empty() { "" } else { "-n" }, namespace, verb, kind, name, rest];
    let command = words.into_iter().filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ");
    [namespace, kind, name].into_iter().all(is_safe).then_some(command)
}

fn chore(task: Task, what: &str, command: Option<String>) -> Chore {
    Chore { task, what: printable(what, usize::MAX), command }
}

pub(super) fn of_token(token: &Token) -> Option<Chore> {
    let remedy = remedy(&token.user, &token.credential, token.pod.as_deref());
    token.ended.is_none().then(|| chore(Task::End, &format!("{}: {}", token.label(), remedy.effect), remedy.command))
}

pub(super) fn of_origins(trail: &Trail) -> impl Iterator<Item = Chore> {
    trail.origins.iter().filter_map(|origin| {
        let ((namespace, pod), address) = origin.pod.as_ref().zip(origin.address)?;
        let what = format!("pod {namespace}/{pod}, at {address}, which the calls came from");
        Some(chore(Task::Remove, &what, kubectl(namespace, "delete", "pod", pod, "")))
    })
}

/// The Secrets that were read by name, a namespace at a time.
pub(super) fn of_secrets<'a>(deeds: impl Iterator<Item = &'a Deed>) -> Vec<Chore> {
    let mut places = BTreeMap::<_, BTreeSet<_>>::new();
    for deed in deeds.filter(|deed| deed.is_grave() && deed.action.reads() && !deed.name.is_empty()) {
        places.entry((deed.namespace.as_str(), is_safe(&deed.name))).or_default().insert(deed.name.as_str());
    }
    let one = |((namespace, are_safe), names): ((&str, bool), BTreeSet<&str>)| {
        let names: Vec<_> = names.into_iter().collect();
        let what = match names[..] {
            [name] => format!("Secret {namespace}/{name}, which was read"),
            _ => format!("Secrets in {namespace}, which were read: {}", names.join(", ")),
        };
        chore(Task::Rotate, &what, kubectl(namespace, "edit", "secrets", "", &names.join(" ")).filter(|_| are_safe))
    };
    places.into_iter().map(one).collect()
}

/// All else that a deed leaves to do.
pub(super) fn of_deed(deed: &Deed, activity: &Activity) -> Option<Chore> {
    if !deed.is_grave() {
        return None;
    }
    if let Some(user) = deed.minted() {
        let remedy = remedy(&user, "account", None);
        let what = format!("a token that was minted for {}: {}", name(&user), remedy.effect);
        return Some(chore(Task::End, &what, remedy.command));
    }
    let Deed { namespace, name, .. } = deed;
    let (plural, part) = deed.resource.split_once('/').unwrap_or((&deed.resource, ""));
    let kind = if deed.group.is_empty() { plural.to_owned() } else { format!("{plural}.{}", deed.group) };
    let object = if namespace.is_empty() { name.to_string() } else { format!("{namespace}/{name}") };
    let place = if namespace.is_empty() { "the cluster" } else { namespace };
    let run = |verb, rest| kubectl(namespace, verb, &kind, name, rest);
    // A thief in the owner's pod cannot be told from the owner, whose objects must not be deleted unseen.
    let is_also_usual = activity.has_used(deed, deed.first + -SITTING);
    let (task, what, command) = match (deed.action, name.is_empty()) {
        _ if plural.is_empty() => (Task::Check, format!("{}, which was served", deed.request()), None),
        (Action::Get | Action::List, true) => {
            let all = run("get", if namespace.is_empty() { "--all-namespaces" } else { "" });
            (Task::Rotate, format!("every Secret in {place}, which a list exposed. This names them"), all)
        }
        (Action::Get | Action::List, false) => return None,
        (Action::Connect, _) if plural == "pods" => {
            (Task::Remove, format!("pod {object}, which was entered. Rotate what it mounts"), run("delete", ""))
        }
        (Action::Connect, _) => (Task::Check, format!("{plural} {object}, which was entered"), run("describe", "")),
        (Action::Delete, true) => {
            (Task::Restore, format!("the {plural} in {place}, which were deleted"), run("get", ""))
        }
        (Action::Delete, false) => (Task::Restore, format!("{plural} {object}, which was deleted"), run("get", "")),
        (Action::Create, true) => {
            let newest = run("get", "--sort-by=.metadata.creationTimestamp");
            (Task::Check, format!("{plural} in {place}, created at {} under a generated name", deed.first), newest)
        }
        (Action::Create, false) if part.is_empty() && !is_also_usual => {
            (Task::Remove, format!("{plural} {object}, which was created"), run("delete", ""))
        }
        (Action::Create, false) if part.is_empty() => {
            (Task::Check, format!("{plural} {object}, which was created, as the owner also does"), run("describe", ""))
        }
        _ if plural == "secrets" => (Task::Rotate, format!("Secret {object}, which was changed"), run("edit", "")),
        _ => {
            (Task::Check, format!("{plural} {object}, which was changed"), run("get", "-o yaml --show-managed-fields"))
        }
    };
    Some(chore(task, &what, command))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_that_is_no_name_gives_no_command() {
        let command = |namespace, name| kubectl(namespace, "delete", "rolebindings", name, "");
        assert_eq!(command("shop", "system:x").unwrap(), "kubectl -n shop delete rolebindings system:x");
        for (namespace, name) in [("shop", "--all"), ("shop", "a b"), ("$(id)", "a"), ("", "a;b")] {
            assert_eq!(command(namespace, name), None);
        }
    }
}
