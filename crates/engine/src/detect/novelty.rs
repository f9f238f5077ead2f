//! What is new to the account in one request.

use smallvec::SmallVec;

use crate::context::Context;
use crate::state::baseline::{self, Acceptance, Lesson, Level, MAX_NAMES, Words};
use crate::state::token::Caller;
use crate::tuning::cause::OPEN_WATCH;
use crate::vocabulary::event::Event;
use crate::vocabulary::hash;
use crate::vocabulary::operation::{self, Action, Operation};
use crate::vocabulary::time::HOUR;

#[derive(Clone, Debug, Default)]
pub(crate) struct Novelty {
    pub operation: Option<Lesson>,
    pub namespace: Option<Lesson>,
    pub pair: Option<Lesson>,
    pub name: Option<Lesson>,
    /// It is new only in form: the account could already see all this, did it before the log began, or meets such
    /// names all the time.
    pub is_familiar: bool,
    /// The keys of what is not new, unless its use was noted a moment ago.
    pub used: SmallVec<[u64; 4]>,
}

impl Novelty {
    /// The outermost first.
    pub fn lessons(&self) -> impl Iterator<Item = &Lesson> {
        [&self.operation, &self.namespace, &self.pair, &self.name].into_iter().flatten()
    }

    pub fn is_some(&self) -> bool {
        self.lessons().next().is_some()
    }
}

pub(crate) fn detect(context: Context<'_>, caller: &Caller) -> Novelty {
    let Context { event, operation, .. } = context;
    let (baseline, mut used) = (context.baseline(), SmallVec::new());
    let mut is_known = |key: u64| {
        // What one replica began, another may repeat. A stranger gets no such credit.
        let found =
            baseline.entries.get(&key).filter(|entry| entry.acceptance == Acceptance::Trusted || !caller.is_stranger());
        used.extend(found.filter(|entry| event.time - entry.used.time() > HOUR).map(|_| key));
        found.is_some()
    };
    let mut unknown = |key: u64, level: Level| {
        let known = is_known(key) || (event.denied() && is_known(baseline::refused_key(key)));
        (!known).then(|| lesson(event, operation, key, level))
    };
    let mut novelty = Novelty { pair: unknown(operation.in_namespace(event), Level::Pair), ..Novelty::default() };
    if novelty.pair.is_some() {
        novelty.operation = unknown(operation.key, Level::Operation);
        if !event.namespace.is_empty() {
            novelty.namespace = unknown(baseline::namespace_key(event.namespace), Level::Namespace);
        }
    }
    // A name that a request creates is new by nature, unless it says whose token or which pod.
    let names_a_target = operation.action != Action::Create || !event.subresource.is_empty();
    if !event.name.is_empty() && names_a_target && event.resource != "events" {
        novelty.name = unknown(operation.on_object(event), Level::Name);
    }
    let names_churn = || novelty.pair.is_none() && baseline.names(operation.key).kinds >= MAX_NAMES;
    novelty.is_familiar =
        novelty.is_some() && (names_churn() || sees_already(context) || renews_a_watch(context, caller));
    Novelty { used, ..novelty }
}

/// The lesson of one level of a request.
pub fn lesson(event: &Event<'_>, operation: Operation, key: u64, level: Level) -> Lesson {
    let is_secret = level == Level::Name && (event.resource, operation.action) == ("secrets", Action::Get);
    let words = (level == Level::Pair || is_secret).then(|| {
        let stem = crate::vocabulary::names::stem(event.name);
        let name = if is_secret { [stem, if stem == event.name { "" } else { "*" }].concat() } else { String::new() };
        let (target, namespace) = (operation::target(event).into(), event.namespace.into());
        Box::new(Words { action: operation.action, target, namespace, name: name.into() })
    });
    Lesson { key, level, habit: operation.key as u32, words }
}

fn sees_already(context: Context<'_>) -> bool {
    let (event, listing) = (context.event, Operation::listing(context.operation.kind));
    let lists = |namespace: &str| context.baseline().trusts(hash::key(listing, namespace));
    let reads = context.operation.action.reads() && event.subresource.is_empty();
    reads && (lists("") || (context.operation.action == Action::Get && lists(event.namespace)))
}

/// A watch that was open when the log began is renewed from where it had got to, with no list before it.
pub(crate) fn renews_a_watch(context: Context<'_>, caller: &Caller) -> bool {
    let Context { event, .. } = context;
    let (watch, version) =
        (&context.surroundings().watch, event.uri.split_once("resourceVersion=").map(|(_, rest)| rest));
    event.verb == "watch"
        && version.is_some_and(|version| version.starts_with(|c: char| c.is_ascii_digit() && c != '0'))
        && event.time - watch.resumed() < OPEN_WATCH
        && context.pod.is_none_or(|pod| pod.start_before(event.time) < watch.resumed())
        && caller.address.is_none_or(|_| !caller.is_stranger())
        && (caller.program.is_none() || context.baseline().programs == 0)
}
