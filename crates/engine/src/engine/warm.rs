//! Brings what some events will need into the processor's cache. It changes nothing.
//!
//! In a large cluster each event waits for memory a dozen times in a row. Here each step is taken for all the events
//! before the next, so that their waits overlap.

use std::hint::black_box;

use smallvec::SmallVec;

use super::core::Engine;
use crate::vocabulary::credential::Credential;
use crate::vocabulary::event::Event;
use crate::vocabulary::operation::Operation;

/// So many events' state fits the cache at once.
pub const WARMED_AT_ONCE: usize = 32;
/// The state of fewer accounts stays in the cache anyway.
const MANY_ACCOUNTS: usize = 512;

type Each<T> = SmallVec<[T; WARMED_AT_ONCE]>;

impl Engine {
    /// Call it before observing these events. Returns whether the cluster is large enough for that to help.
    pub fn warm(&self, events: &[Event<'_>]) -> bool {
        let (subjects, facts) = (&self.known.subjects, &self.known.facts);
        if subjects.len() < MANY_ACCOUNTS {
            return false;
        }
        let known: Each<_> = events.iter().filter_map(|event| Some((event, subjects.get(event.user)?))).collect();
        let keys: Each<_> =
            known.iter().map(|(event, _)| (Credential::of(event).key(), Operation::of(event))).collect();
        let each = || known.iter().map(|(_, subject)| &subject.identity).zip(&keys);
        for (_, subject) in &known {
            let (identity, settings) = (&subject.identity, &subject.settings);
            black_box((identity.record.uid.bytes().last(), identity.tokens.len(), identity.baseline.calls));
            black_box((subject.changed, settings.guard, settings.has_exceptions(), identity.lifts_ahead.len()));
            identity.layers.warm();
        }
        let tokens: Each<_> = each().filter_map(|(identity, (token, _))| identity.tokens.get(token)).collect();
        let pods: Each<_> = keys.iter().filter_map(|&(token, _)| facts.pod_by_key(token)).collect();
        let calls: Each<_> = (known.iter().zip(&keys))
            .map(|((event, _), (_, operation))| [operation.in_namespace(event), operation.on_object(event)])
            .collect();
        each().for_each(|(identity, (_, operation))| _ = black_box(identity.baseline.names(operation.key)));
        for ((identity, _), keys) in each().zip(&calls) {
            black_box(keys.map(|key| identity.baseline.acceptance(key)));
        }
        for token in tokens {
            let windows = token.callers.first().and_then(|caller| caller.windows.as_deref());
            black_box((token.last, token.home.last, token.usual_agent));
            black_box(windows.map(|windows| (windows.open.map(|window| window.refused), windows.last)));
        }
        pods.iter().for_each(|pod| _ = black_box((pod.addresses.len(), pod.host_network, pod.finished)));
        true
    }
}
