//! What the webhooks make of a logged request, and would have made of it had they been on.

use std::sync::Arc;

use super::core::{At, Call, Engine};
use crate::context::Context;
use crate::enforce::gate::{By, Refusal, Webhook};
use crate::permits;
use crate::show::view;
use crate::vocabulary::credential::Credential;
use crate::vocabulary::event::Event;
use crate::vocabulary::operation::Operation;
use crate::vocabulary::scope::{Permits, Request};
use crate::vocabulary::spec::Response;
use crate::vocabulary::time::SECOND;

const MAX_REFUSALS: usize = 10_000;

impl Engine {
    /// Takes both webhooks to have been in place, with no delay, and keeps what they would have refused.
    pub fn simulate_webhooks(&mut self) {
        self.refusals.get_or_insert_default();
    }

    /// The first of the simulated refusals, and how many there were in all.
    pub fn refusals(&self) -> (&[Refusal], u64) {
        self.refusals.as_ref().map_or((&[], 0), |(first, count)| (first, *count))
    }

    /// Who refused the request, by how its account stood before it.
    pub(super) fn refusal(&mut self, at: At, event: &Event<'_>, operation: Operation) -> Option<By> {
        let context = self.context(at, event, operation);
        let is_strict = context.subject.may_be_blocked || context.subject.settings.guard;
        if !is_strict || !(self.refusals.is_some() || event.denied()) {
            return None;
        }
        let action = action(context);
        if action.is_none_or(|action| action == Response::Annotate) && context.known.gate().steps(event).is_empty() {
            return None;
        }
        let (webhook, by, step) =
            refuses(context, action, &current_permits(context, action == Some(Response::Confine)))?;
        if let Some((first, count)) = &mut self.refusals {
            let (audit_id, identity) = (event.audit_id.to_owned(), event.user.to_owned());
            first.extend((first.len() < MAX_REFUSALS).then_some(Refusal {
                audit_id,
                time: event.time,
                identity,
                webhook,
                by,
                step,
            }));
            *count += 1;
        }
        Some(by)
    }

    /// Notes a new step that an armed guard refuses, whether or not it is on.
    pub(super) fn rehearse(&mut self, call: Call<'_>) {
        let context @ Context { known, event, subject, .. } = self.read(call).0;
        if subject.settings.protected || !permits::is_ready(known, event.user, subject, event.time) {
            return;
        }
        let permits = Permits { guarded: true, ..Permits::clone(&current_permits(context, false)) };
        if let Some((.., Some(step))) = refuses(context, None, &permits) {
            self.known.subjects[call.at.subject].identity.rehearsal.note_refusal(
                &step,
                call.event.namespace,
                call.event.time,
            );
        }
    }
}

fn refuses(context: Context<'_>, action: Option<Response>, permits: &Permits) -> Option<(Webhook, By, Option<String>)> {
    let Context { known, event, .. } = context;
    let request =
        Request { in_new_namespace: known.is_new_namespace(event.namespace, event.time), ..Request::of(event) };
    known
        .gate()
        .refuses_record(request, action, permits)
        .map(|(webhook, by, step)| (webhook, by, step.map(str::to_owned)))
}

/// The strongest action against any name that webhooks know this credential by.
fn action(context: Context<'_>) -> Option<Response> {
    let Context { known, event, subject, token, .. } = context;
    let tokens = &subject.identity.tokens;
    let (credential, account) = (token.credential(), Credential::Account);
    let named =
        [credential.key(), credential.held_key(), account.key(), account.held_key()].map(|key| tokens.get(&key));
    let is_legacy = |credential| matches!(credential, Credential::Secret(_));
    let legacy = tokens.values().take_while(|_| is_legacy(credential)).filter(|other| is_legacy(other.credential()));
    let blocked =
        named.into_iter().flatten().chain(legacy).filter_map(|token| view::enforced(known, subject, token, event.time));
    blocked.map(|(action, _)| action).max()
}

/// Spelled out at most once a second while nothing is learned.
fn current_permits(context: Context<'_>, confined: bool) -> Arc<Permits> {
    let Context { known, event, subject, .. } = context;
    let stamp = (event.time.0 / SECOND * 2 + i64::from(confined), subject.identity.baseline.revision);
    let mut cached = subject.permits.borrow_mut();
    cached.take_if(|(made_for, _)| *made_for != stamp);
    cached
        .get_or_insert_with(|| (stamp, Arc::new(permits::of(known, event.user, subject, confined, event.time))))
        .1
        .clone()
}
