//! Whose a caller's address is.
//!
//! A new address alone proves nothing: pods restart, proxies appear, whole clusters are renumbered. It counts once it
//! is shown not to be the owner's.

use std::net::IpAddr;

use ipnet::IpNet;

use super::novelty::Novelty;
use super::rules::Matched;
use crate::context::{Context, UserKind};
use crate::policy::settings::Excused;
use crate::state::baseline::{address_key, relay_key};
use crate::state::token::{Caller, Place};
use crate::tuning::place::{FIRST_CALL, HOLD, IN_FLIGHT, MOVED_AFTER, REPORT_LAG, RESTART, SAME_NETWORK, TRUE_WITHIN};
use crate::tuning::{HALVING_ADDRESSES, SEVERAL, weight};
use crate::vocabulary::credential::Credential;
use crate::vocabulary::event::{Event, Signals};
use crate::vocabulary::finding::Layer;
use crate::vocabulary::time::MINUTE;
use crate::vocabulary::{hash, names};

/// Where a call comes from, at first sight.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Location {
    /// The address says nothing of who holds the token.
    Hidden,
    /// The one that the cluster reports for the token's pod, or for a pod of the account if the token has none.
    Reported(IpAddr),
    /// The one that the token's pod has been calling from.
    Home(IpAddr),
    /// One of the account's, for a token with no pod.
    Usual(IpAddr),
    Relay(IpAddr),
    Elsewhere(IpAddr),
}

pub(crate) fn locate(context: Context<'_>, excused: Excused) -> Location {
    let (event, policy, home) = (context.event, context.policy(), &context.token.home);
    let tells =
        |&address: &IpAddr| !excused.address && policy.uses(Layer::Credential) && !policy.hides_callers(address);
    let Some(address) = event.address.filter(tells).filter(|_| context.subject.kind != UserKind::Anonymous) else {
        return Location::Hidden;
    };
    if context.pod.is_some_and(|pod| !pod.host_network && pod.addresses.contains(&address)) {
        return Location::Reported(address);
    }
    if home.moved.as_deref().is_some_and(|&(old, at)| old == address && event.time - at < IN_FLIGHT) {
        return Location::Hidden;
    }
    let slot = home.addresses[usize::from(address.is_ipv6())];
    match event.pod_uid {
        _ if slot == Some(address) => Location::Home(address),
        "" if context.baseline().trusts(address_key(address)) => Location::Usual(address),
        "" if context.known.facts.pods_at(address, event.time).any(|pod| pod.user() == event.user) => {
            Location::Reported(address)
        }
        _ if is_relay(context, address) => Location::Relay(address),
        "" if is_explained(context, address) => Location::Hidden,
        "" if moves_often(context) => Location::Usual(address),
        "" => Location::Elsewhere(address),
        _ if slot.is_none() && !checks_a_token(event) && may_be_home(context, address) => Location::Home(address),
        _ if is_explained(context, address) => Location::Hidden,
        _ => Location::Elsewhere(address),
    }
}

/// What a service does with a token that it was shown.
pub(crate) fn checks_a_token(event: &Event<'_>) -> bool {
    matches!(event.resource, "tokenreviews" | "subjectaccessreviews")
        || ((event.verb, event.resource) == ("get", "serviceaccounts")
            && names::service_account(event.user) == Some((event.namespace, event.name)))
}

/// A known pod of another account, which calls with its own usual program.
fn is_relay(context: Context<'_>, address: IpAddr) -> bool {
    let (event, known) = (context.event, context.known);
    known.resident(address, event.time).is_some_and(|(user, pod)| {
        let runs_it = || {
            known
                .subjects
                .get(user)
                .is_some_and(|other| other.identity.baseline.trusts_program(names::program(event.agent)))
        };
        // With no facts, a pod that is new at an address has more likely been given it.
        let is_there = pod.is_some() || context.token.home.calls > 0 || checks_a_token(event);
        user != event.user && is_there && (context.baseline().trusts(relay_key(user)) || runs_it())
    })
}

fn moves_often(context: Context<'_>) -> bool {
    let addresses = context.baseline().variety(context.baseline().addresses);
    let is_silent = addresses.calls == 0 && context.is_warm() && context.record().has_pods;
    !context.subject.is_judged()
        || (!is_silent && addresses.surprise() * addresses.narrowness(HALVING_ADDRESSES) < weight::NEGLIGIBLE)
}

/// Whether pods have lately been seen at the addresses that the cluster says they have.
fn addresses_are_true(context: Context<'_>) -> bool {
    context.event.time - context.surroundings().last_true_address < TRUE_WITHIN
}

/// Whether a pod's first address is to be taken as its own, though the cluster may report another: its traffic may
/// leave through a proxy that nothing else uses.
fn may_be_home(context: Context<'_>, address: IpAddr) -> bool {
    let (now, watch) = (context.event.time, &context.surroundings().watch);
    let Some(pod) = context.pod.filter(|pod| pod.contradicts(address, now) && addresses_are_true(context)) else {
        return true;
    };
    let too_soon_to_tell = pod.created < watch.began && watch.observed(watch.began, now) < context.policy().warm_up();
    !context.record().has_pods && (now - pod.start_before(now) < FIRST_CALL || too_soon_to_tell)
}

/// Whether the address says nothing about who holds the token.
pub(crate) fn is_explained(context: Context<'_>, address: IpAddr) -> bool {
    let (event, token, usage) = (context.event, context.token, context.surroundings().addresses.get(&address));
    if context.baseline().trusts(address_key(address)) || usage.is_some_and(|usage| usage.forwards) {
        return true;
    }
    let node = node_at(context, address);
    if event.pod_uid.is_empty() {
        let its_node = node.is_some() && node == event.user.strip_prefix("system:node:").map(|name| hash::key(0, name));
        let runs_there = node.is_some() && token.credential() == Credential::Account;
        let its_job = context.subject.kind == UserKind::BuiltIn && usage.is_some_and(|usage| usage.control_plane);
        return its_node || runs_there || its_job || usage.is_some_and(|usage| usage.is_shared(false));
    }
    // A pod whose true address was never seen may leave through any node.
    node.is_some_and(|node| !token.home.confirmed || node == hash::key(0, event.node))
        || context.pod.is_some_and(|pod| pod.host_addresses.contains(&address) || pod.addresses.contains(&address))
        || usage.is_some_and(|usage| usage.is_shared(token.home.confirmed))
}

fn node_at(context: Context<'_>, address: IpAddr) -> Option<u64> {
    let listed = context.known.facts.node_at(address).map(|node| hash::key(0, node));
    listed.or_else(|| context.surroundings().addresses.get(&address)?.node)
}

/// Whether the pod may have got a new sandbox at this address: it is near the old one, where the calls had stopped.
pub(crate) fn may_be_restart(context: Context<'_>, address: IpAddr) -> bool {
    let home = &context.token.home;
    let network = IpNet::new(address, if address.is_ipv4() { SAME_NETWORK.0 } else { SAME_NETWORK.1 }).ok();
    let mut own = home.addresses.iter().flatten().chain(context.pod.into_iter().flat_map(|pod| &pod.addresses));
    context.event.time - home.last >= RESTART && own.any(|own| network.is_some_and(|network| network.contains(own)))
}

pub(crate) fn acts_anew(context: Context<'_>, novelty: &Novelty, rules: &[Matched]) -> bool {
    let Context { event, operation, .. } = context;
    let has_habits = context.is_warm() || context.token.home.confirmed;
    let stays_put = (context.baseline().namespaces as usize) <= SEVERAL;
    let goes_elsewhere = novelty.operation.is_some() || (novelty.namespace.is_some() && stays_put);
    // An aggregated API server's record may come before the one that shows it to be that.
    let may_be_a_copy = event.signals.contains(Signals::FORWARDED) && names::may_be_aggregated(event.group);
    rules.iter().any(|matched| matched.step && matched.new)
        || (has_habits && goes_elsewhere && !(novelty.is_familiar || operation.is_routine(event) || may_be_a_copy))
}

/// Whose the caller's address is, from all that it has done so far.
pub(crate) fn judge(context: Context<'_>, caller: &Caller, acts_anew: bool) -> Place {
    let Some(address) = caller.address.filter(|_| !matches!(caller.place, Place::Owner | Place::Relay)) else {
        return caller.place;
    };
    let acted_anew = caller.acted_anew || acts_anew;
    let stands_out = caller.program.is_some() || acted_anew;
    if is_explained(context, address) && !(caller.place == Place::Away && stands_out) {
        return Place::Owner;
    }
    if caller.place == Place::Away || !caller.acted {
        return caller.place;
    }
    let (now, home, pod) = (context.event.time, &context.token.home, context.pod);
    let (overlaps, held) = (overlaps(context, caller), now - caller.first >= HOLD);
    if caller.may_be_restart && !overlaps && !is_ruled_out_as_restart(context, caller, address) {
        return settle(context, caller);
    }
    let contradicted = pod.is_some_and(|pod| pod.contradicts(address, now)) && addresses_are_true(context);
    let has_history = home.confirmed || context.age_at(caller.first) >= context.policy().warm_up();
    let lasts =
        caller.last - caller.first >= HOLD && context.surroundings().last_true_address - caller.first >= HOLD / 2;
    let persists = (overlaps && held) || (contradicted && has_history && lasts);
    if (home.confirmed || contradicted) && node_at(context, address).is_none() && (stands_out || persists) {
        return Place::Away;
    }
    // With no credential ids, two addresses at once are just two replicas.
    let is_second = match context.token.credential() {
        Credential::Account => {
            lasts && context.record().has_pods && context.known.facts.pods_at(address, now).next().is_some()
        }
        _ => persists || (overlaps && acted_anew),
    };
    match is_second || caller.place == Place::Second || (caller.program.is_some() && context.baseline().programs > 0) {
        true if acted_anew && context.event.pod_uid.is_empty() => Place::Away,
        true => Place::Second,
        false => settle(context, caller),
    }
}

/// The owner called in between, or so soon after that it cannot have been away.
fn overlaps(context: Context<'_>, caller: &Caller) -> bool {
    let owners = context.token.callers.iter().filter(|other| other.place == Place::Owner && other.address.is_some());
    let earlier = owners.filter(|owner| owner.first < caller.first).map(|owner| owner.last);
    let last = earlier.fold(context.token.home.last, Ord::max);
    last - caller.first > IN_FLIGHT && (caller.last - last > IN_FLIGHT || last - caller.first < MINUTE)
}

/// A restarted pod runs its init containers before its kubelet has reported the new address, and a watch may stall.
/// So only a report from well after the call rules a restart out.
fn is_ruled_out_as_restart(context: Context<'_>, caller: &Caller, address: IpAddr) -> bool {
    let is_anothers = || context.known.facts.pods_at(address, caller.first).next().is_some();
    context.pod.filter(|pod| pod.contradicts(address, caller.first)).is_some_and(|pod| match pod.current_at {
        Some(at) => at - caller.first >= REPORT_LAG,
        None => is_anothers() || caller.last - caller.first >= REPORT_LAG,
    })
}

/// An address that nothing speaks against becomes the owner's in time.
fn settle(context: Context<'_>, caller: &Caller) -> Place {
    let (lasted, warm_up) = (caller.last - caller.first, context.policy().warm_up());
    let has_moved = match context.pod {
        // The cluster will say so when a pod moves. One that has called from here all its life leaves through a proxy.
        Some(_) => !context.token.home.confirmed && context.age_at(caller.first) < warm_up && context.is_warm(),
        None => lasted > MOVED_AFTER.max(context.record().dormant_after()),
    };
    if has_moved && caller.place == Place::Unproven { Place::Owner } else { caller.place }
}
