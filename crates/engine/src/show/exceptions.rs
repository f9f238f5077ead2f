//! The narrowest exceptions under which all that a caller did would be expected.

use std::collections::{BTreeMap, BTreeSet};

use crate::state::baseline::{Level, Words};
use crate::state::evidence::Detail;
use crate::state::token::Caller;
use crate::vocabulary::names;
use crate::vocabulary::scope::{MAX_ENTRIES, Scope};
use crate::vocabulary::spec::{Exception, MAX_SUGGESTED};

pub(crate) fn for_caller(caller: &Caller) -> Vec<Exception> {
    let Some(evidence) = &caller.evidence else { return Vec::new() };
    let mut exceptions = Vec::new();
    if let Some(address) = caller.address.filter(|_| caller.is_stranger()) {
        let pod = evidence
            .notes
            .iter()
            .find_map(|note| if let Detail::AtPod { user, .. } = &note.detail { Some(user) } else { None });
        exceptions.push(match pod {
            Some(user) => Exception { callers: vec![names::short(user)], ..Exception::default() },
            None => Exception { addresses: vec![address.to_string()], ..Exception::default() },
        });
    }
    let weighed = |level| {
        evidence
            .weighed
            .values()
            .filter(move |lesson| lesson.level == level)
            .filter_map(|lesson| lesson.words.as_deref())
    };
    let is_plain =
        |words: &&Words| words.are_plain() && (words.namespace.is_empty() || names::is_name(&words.namespace));
    let mut steps = BTreeMap::<&str, BTreeSet<&str>>::new();
    weighed(Level::Step)
        .filter(is_plain)
        .for_each(|words| _ = steps.entry(&words.namespace).or_default().insert(&words.target));
    let owned = |texts: &mut dyn Iterator<Item = &str>| texts.take(MAX_ENTRIES).map(str::to_owned).collect::<Vec<_>>();
    let mut places = BTreeMap::<BTreeSet<&str>, Vec<&str>>::new();
    steps.into_iter().for_each(|(namespace, ids)| places.entry(ids).or_default().push(namespace));
    let mut scopes: Vec<_> = (places.into_iter())
        .map(|(ids, namespaces)| {
            let anywhere = ids.contains("impersonation");
            let namespaces = if anywhere { Vec::new() } else { owned(&mut namespaces.into_iter()) };
            Scope { steps: owned(&mut ids.into_iter()), namespaces, ..Scope::default() }
        })
        .collect();
    // A step's own exception covers its call.
    let is_step = |words: &Words| {
        evidence.notes.iter().any(|note| note.kind.gravity() == 2 && matches!(&note.detail, Detail::Rule { action, target, .. } if (*action, target) == (words.action, &words.target)))
    };
    let mut calls = BTreeMap::<_, Vec<&str>>::new();
    for words in weighed(Level::Pair).filter(is_plain).filter(|words| !is_step(words) && !words.target.starts_with('/'))
    {
        calls.entry((words.action, words.namespace.as_str())).or_default().push(&words.target);
    }
    for words in weighed(Level::Name).filter(is_plain).filter(|words| !is_step(words)) {
        calls.entry((words.action, words.namespace.as_str())).or_insert_with(|| vec![&words.target]);
    }
    scopes.extend(calls.into_iter().map(|((action, namespace), targets)| Scope {
        verbs: owned(&mut action.verbs().iter().copied()),
        resources: owned(&mut targets.into_iter()),
        namespaces: vec![namespace.to_owned()],
        ..Scope::default()
    }));
    exceptions.extend(scopes.into_iter().map(|scope| Exception { scope, ..Exception::default() }));
    exceptions.truncate(MAX_SUGGESTED);
    exceptions.iter_mut().for_each(|exception| exception.reason = "expected".to_owned());
    exceptions
}
