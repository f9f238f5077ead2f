//! Finds, or begins, the records of the token and the caller that an event belongs to.

use std::net::IpAddr;

use super::core::{At, Engine};
use crate::context::Context;
use crate::detect::place::{self, Location};
use crate::detect::program::Program;
use crate::learn::surroundings::user_key;
use crate::state::evidence::{Detail, Note};
use crate::state::identity::{Identity, VALID_AFTER_END};
use crate::state::token::{Caller, Home, Lease, Place, Token};
use crate::tuning::place::CONFIRMING_CALLS;
use crate::tuning::{cause, weight};
use crate::vocabulary::credential::Credential;
use crate::vocabulary::event::Event;
use crate::vocabulary::finding::Kind;
use crate::vocabulary::operation::Operation;
use crate::vocabulary::time::{MINUTE, Span, Time};
use crate::vocabulary::{hash, names};

const MAX_LEGACY_TOKENS: usize = 20_000;
/// How often a pod's address is noted as still being its own.
const RESIDENCE: Span = 10 * MINUTE;

#[derive(Clone, Copy)]
pub(super) struct Enrolled {
    pub at: At,
    /// The time since the identity's call before, and whether that was a dormancy.
    pub gap: (Span, bool),
    /// The token was thought ended, and works again.
    pub revived: bool,
}

pub(super) fn legacy_key(namespace: &str, secret: &str) -> u64 {
    hash::key(hash::key(0, namespace), secret)
}

impl Engine {
    pub(super) fn enrol_token(&mut self, event: &Event<'_>) -> Option<Enrolled> {
        let (slot, resumed) = (self.slot(event.user)?, self.known.surroundings.watch.resumed());
        let subject = &mut self.known.subjects[slot];
        subject.changed = true;
        let identity = &mut subject.identity;
        identity.meet_account(event);
        identity.repeat_lifts(event.time);
        let gap = identity.record.advance(event.time, resumed);
        let (index, is_new) = identity.token(Credential::of(event), event.pod_name, event.time);
        let token = &mut identity.tokens[index];
        token.last = token.last.max(event.time);
        // It works, so it has not ended. A Secret that is made again can bring its token back.
        let mut revived = token.ended.take_if(|&mut ended| event.time - ended > VALID_AFTER_END).is_some();
        if revived && token.credential() == Credential::Account {
            // The account was made again, in a log that shows no UIDs.
            (*token, revived) = (Token::new(Credential::Account, "", event.time), false);
        }
        let is_unmet = is_new || token.callers.is_empty();
        let at = At { pod: self.known.facts.pod_index(event.pod_uid), ..At::new(slot, index) };
        if is_unmet || revived {
            self.meet_token(at, event);
        }
        Some(Enrolled { at, gap, revived })
    }

    fn meet_token(&mut self, at: At, event: &Event<'_>) {
        let known = &mut self.known;
        let record = &known.subjects[at.subject].identity.record;
        let beginnings = match record.first_start {
            Some(_) => (record.since, record.first_start),
            None => known.beginnings(event.user, record, !event.pod_uid.is_empty(), event.time),
        };
        let (identity, surroundings) = (&mut known.subjects[at.subject].identity, &mut known.surroundings);
        let (record, token) = (&mut identity.record, &mut identity.tokens[at.token]);
        (record.since, record.first_start) = (beginnings.0.into_iter().chain([record.first]).min(), beginnings.1);
        if let Some((namespace, _)) = names::service_account(event.user).filter(|_| !event.legacy_secret.is_empty()) {
            surroundings.legacy_tokens.insert(legacy_key(namespace, event.legacy_secret), event.user.to_owned());
            surroundings.legacy_tokens.truncate(MAX_LEGACY_TOKENS);
        }
        token.minted = surroundings.minted.swap_remove(&hash::key(0, event.credential_id)).map(Box::new);
        if event.pod_name.is_empty() {
            return;
        }
        token.pod_name = event.pod_name.into();
        let pod = known.facts.pod(event.pod_uid);
        // With no facts, a pod that turns up long after the log began has just started.
        if pod.is_none() && event.time - surroundings.watch.resumed() > cause::START {
            record.first_start.get_or_insert(event.time);
        }
        let workload = hash::key(0, names::stem(event.pod_name));
        let follows_block =
            record.blocked_workload.filter(|&(blocked, at)| blocked == workload && event.time - at < cause::SUSPICION);
        // What its start brings is not known unless one was seen before.
        token.replaces_blocked =
            follows_block.is_some_and(|(_, at)| record.first_start.is_some_and(|start| start < at));
        let born = pod.map_or(event.time, |pod| pod.created.min(event.time));
        identity.baseline.meet_release(event.pod_name, pod.map(|pod| pod.template), born);
    }

    /// Returns the index of the caller in its token.
    pub(super) fn enrol_caller(
        &mut self,
        at: At,
        event: &Event<'_>,
        operation: Operation,
        location: Location,
        program: Program,
    ) -> usize {
        let context = self.context(at, event, operation);
        let (address, place) = match location {
            Location::Usual(address) => (Some(address), Place::Owner),
            Location::Relay(address) => (Some(address), Place::Relay),
            Location::Elsewhere(address) => (Some(address), Place::Unproven),
            Location::Hidden | Location::Reported(_) | Location::Home(_) => (None, Place::Owner),
        };
        let is_other = program == Program::Other && place != Place::Relay;
        let found = context.token.find_caller(address, is_other);
        let may_be_restart =
            found.is_none() && place == Place::Unproven && address.is_some_and(|it| place::may_be_restart(context, it));
        let whereabouts = Whereabouts::of(context, location, found, is_other);
        self.note_whereabouts(at, event, location, whereabouts);
        if may_be_restart && !event.pod_uid.is_empty() {
            self.doubt_pod(event.pod_uid, event.time);
        }

        let token = &mut self.known.subjects[at.subject].identity.tokens[at.token];
        if let Program::Usual(agent) = program {
            token.usual_agent = agent;
        }
        let index = found.unwrap_or_else(|| {
            let mut caller = Caller { address, place, first: event.time, may_be_restart, ..Caller::default() };
            if let Some(minted) = token.minted.as_ref().filter(|minted| minted.grounds.is_some()) {
                let detail = Detail::Minted { by: minted.by.clone(), at: minted.at };
                caller.evidence().add(Note::new(Kind::MintedBySuspect, 0, weight::ALERT, detail), event.time);
            }
            token.add_caller(caller)
        });
        if event.resource == "leases" && !is_other && place == Place::Owner && event.succeeded() {
            token.lease = match (token.lease, operation.action.reads()) {
                (Lease::Unseen, true) => Lease::Waiting,
                (Lease::Unseen, false) => Lease::Held,
                (Lease::Waiting, false) => Lease::Won(event.time),
                (same, _) => same,
            };
        }
        let caller = &mut token.callers[index];
        if is_other && caller.program.as_deref() != Some(names::program(event.agent)) {
            caller.program = Some(names::program(event.agent).into());
        }
        caller.place = match (caller.place, place) {
            (Place::Relay, Place::Unproven) | (Place::Unproven, Place::Relay) => place,
            (before, _) => before,
        };
        (caller.calls, caller.last) = (caller.calls + 1, caller.last.max(event.time));
        caller.acted |=
            address.is_some() && !(place::checks_a_token(event) || event.resource.starts_with("selfsubject"));
        index
    }

    fn note_whereabouts(&mut self, at: At, event: &Event<'_>, location: Location, seen: Whereabouts) {
        let (identity, surroundings) = (&mut self.known.subjects[at.subject].identity, &mut self.known.surroundings);
        let is_at_home = matches!(location, Location::Reported(_) | Location::Home(_) | Location::Usual(_));
        surroundings.pair_records(event, is_at_home);
        if let Some((address, beside_others)) = seen.counts_at {
            surroundings.saw(event, address, beside_others);
        }
        identity.baseline.meet(location, seen.is_contradicted, event.time);
        let home = &mut identity.tokens[at.token].home;
        home.confirmed |= seen.is_borne_out;
        let (Location::Reported(address) | Location::Home(address)) = location else { return };
        if location == Location::Reported(address) {
            surroundings.last_true_address = surroundings.last_true_address.max(event.time);
            identity.record.has_pods = true;
        }
        if !event.pod_uid.is_empty() {
            // Where the cluster reports a pod, the log's word is needed only in place of an earlier one.
            let is_needed = || location == Location::Home(address) || surroundings.addresses.contains_key(&address);
            if (home.calls == 0 || home.last.0 / RESIDENCE != event.time.0 / RESIDENCE) && is_needed() {
                surroundings.usage(address, event.time).resident = event.user.into();
            }
            home.settle_at(address, event.time);
        }
    }
}

/// What a call shows of addresses.
#[derive(Clone, Copy)]
struct Whereabouts {
    /// The address that it counts as a user of, and whether it is known to be there beside others.
    counts_at: Option<(IpAddr, bool)>,
    is_contradicted: bool,
    /// The log shows the pod at its true address.
    is_borne_out: bool,
}

impl Whereabouts {
    fn of(context: Context<'_>, location: Location, caller: Option<usize>, is_other: bool) -> Self {
        let (event, token) = (context.event, context.token);
        let Some(address) = event.address.filter(|_| !matches!(location, Location::Reported(_))) else {
            return Self {
                counts_at: None,
                is_contradicted: false,
                is_borne_out: event.address.is_some() && !event.pod_uid.is_empty(),
            };
        };
        let (pod, caller) = (context.pod, caller.map(|index| &token.callers[index]));
        let is_contradicted = pod.is_some_and(|pod| pod.contradicts(address, event.time));
        let is_trusted = !is_other && !caller.is_some_and(|caller| caller.acted_anew && caller.is_stranger());
        let has_been_here = caller.is_some() || token.home.addresses.contains(&Some(address));
        let counts = is_trusted && !matches!(location, Location::Relay(_)) && !place::checks_a_token(event);
        let is_alone = || {
            context
                .surroundings()
                .addresses
                .get(&address)
                .is_some_and(|it| it.is_only_used_by(user_key(event), token.first))
        };
        // A pod often makes its first calls before its kubelet has reported its address.
        let is_borne_out = match pod {
            Some(pod) => {
                !pod.host_network && token.home.addresses.iter().flatten().any(|own| pod.addresses.contains(own))
            }
            None => location == Location::Home(address) && token.home.calls >= CONFIRMING_CALLS && is_alone(),
        };
        Self {
            counts_at: counts.then_some((address, has_been_here || is_contradicted)),
            is_contradicted: is_contradicted && token.home.calls == 0,
            is_borne_out,
        }
    }
}

impl Home {
    pub(super) fn settle_at(&mut self, address: IpAddr, time: Time) {
        if let Some(old) = self.addresses[usize::from(address.is_ipv6())].replace(address).filter(|&old| old != address)
        {
            self.moved = Some(Box::new((old, time)));
        }
        (self.calls, self.last) = (self.calls + 1, self.last.max(time));
    }
}

impl Identity {
    /// Notices that the account was deleted and made again, which ends every earlier token.
    fn meet_account(&mut self, event: &Event<'_>) {
        if self.record.uid == event.user_uid || event.user_uid.is_empty() || event.time < self.record.last {
            return;
        }
        // For a moment, an API server's cache goes on accepting the tokens of the account before.
        let credential = Credential::of(event);
        let has_ended = self.tokens.get(&credential.key()).is_some_and(|token| token.ended.is_some());
        if has_ended && matches!(credential, Credential::Pod(_) | Credential::Id(_)) {
            return;
        }
        if !self.record.uid.is_empty() && names::service_account(event.user).is_some() {
            self.end_tokens(event.time);
            // These two names pass to the new account's tokens.
            self.tokens.retain(|_, token| !matches!(token.credential(), Credential::Secret(_) | Credential::Account));
        }
        self.record.uid = event.user_uid.into();
    }
}
