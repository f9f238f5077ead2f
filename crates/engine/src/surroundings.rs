//! What the log shows of the cluster as a whole: who shares an address, what was just created, who minted what.

use std::net::IpAddr;

use nhiguard_models::head::Head;
use serde::{Deserialize, Serialize};

use crate::campaign::Campaigns;
use crate::event::Event;
use crate::hash::{self, Map};
use crate::names;
use crate::operation::{Action, Operation};
use crate::time::{DAY, HOUR, MINUTE, Span, Time};

/// This many users of one address within [`SHARING_WINDOW`] make it a NAT, a proxy or a load balancer.
const SHARED_BY: usize = 3;
const SHARING_WINDOW: Span = 10 * MINUTE;
const OBJECT_IS_FRESH_FOR: Span = 10 * MINUTE;
const NAMESPACE_IS_FRESH_FOR: Span = DAY;
const REACTION_TIME: Span = MINUTE;
/// A silence this long in the whole log is a gap in the log, not in anyone's behaviour.
const GAP: Span = 5 * MINUTE;
const MAX_ADDRESSES: usize = 200_000;
const MAX_CREATED: usize = 50_000;
const MAX_EDITED: usize = 8192;
const MAX_MINTED: usize = 4096;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Surroundings {
    /// The latest event time.
    pub(crate) clock: Time,
    pub(crate) swept: Time,
    usual_silence: Span,
    /// When the last gap in the log ended.
    pub(crate) resumed: Time,
    /// The last call that a pod made from the address that the cluster says it has.
    pub(crate) last_true_address: Time,
    /// Whether the log records long requests when they open.
    pub(crate) logs_openings: bool,
    pub(crate) campaigns: Campaigns,
    /// What people's marks have taught about each kind of evidence.
    pub(crate) feedback: Head,
    /// The account of each legacy token, by the key of its Secret.
    pub(crate) legacy_tokens: Map<u64, String>,
    addresses: Map<IpAddr, Usage>,
    /// When each object was created, how long that makes it fresh, and by whom.
    created: Map<u64, (Time, Span, u64)>,
    /// The latest edit of each custom kind, by namespace.
    edited: Map<(u64, u64), (Time, u64)>,
    minted: Map<u64, Minted>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Usage {
    pods: Users,
    all: Users,
    /// The key of the node whose kubelet calls from here.
    pub node: Option<u64>,
    pub control_plane: bool,
    last: Time,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Users {
    recent: [Option<(u32, Time)>; SHARED_BY - 1],
    shared: bool,
}

impl Users {
    fn add(&mut self, user: u32, time: Time) {
        let own = self.recent.iter().position(|slot| slot.is_some_and(|(known, _)| known == user));
        let free = || self.recent.iter().position(|slot| slot.is_none_or(|(_, last)| time - last > SHARING_WINDOW));
        match own.or_else(free) {
            Some(index) => self.recent[index] = Some((user, time)),
            None => self.shared = true,
        }
    }

    fn remove(&mut self, user: u32) {
        self.recent.iter_mut().for_each(|slot| _ = slot.take_if(|&mut (known, _)| known == user));
    }
}

impl Usage {
    /// Whether the address hides who is calling. People sharing an office address do not explain a pod's token there.
    pub fn is_shared(&self, among_pods: bool) -> bool {
        if among_pods { self.pods.shared } else { self.all.shared }
    }

    pub fn is_only_used_by(&self, user: u64) -> bool {
        !self.all.shared && self.all.recent.iter().flatten().all(|&(known, _)| known == user as u32)
    }
}

/// A token that a suspect minted for an account new to it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Minted {
    pub by: String,
    pub time: Time,
    /// The minter's evidence, which the token inherits.
    pub weight: f32,
    /// Whether that evidence was enough to act on.
    pub proven: bool,
}

impl Surroundings {
    pub(crate) fn advance(&mut self, time: Time) {
        // In a log that is always sparse, silence is no gap.
        let silence = time - self.clock;
        if self.clock == Time(0) || silence > GAP.max(100 * self.usual_silence) {
            self.resumed = time;
        }
        if self.clock != Time(0) && silence > 0 {
            self.usual_silence += (silence.min(HOUR) - self.usual_silence) / 64;
        }
        self.clock = self.clock.max(time);
    }

    pub(crate) fn usage(&self, address: IpAddr) -> Option<&Usage> {
        self.addresses.get(&address)
    }

    /// Notes that `user`, a pod or else an identity, called from the event's address.
    pub(crate) fn saw(&mut self, event: &Event<'_>, address: IpAddr, user: u64) {
        if self.addresses.len() >= MAX_ADDRESSES {
            // What excuses an address must stay.
            self.addresses.retain(|_, usage| usage.all.shared || usage.node.is_some() || usage.control_plane);
            self.addresses.truncate(MAX_ADDRESSES / 2);
        }
        let usage = self.addresses.entry(address).or_default();
        usage.last = usage.last.max(event.time);
        usage.all.add(user as u32, event.time);
        if !event.pod_uid.is_empty() {
            usage.pods.add(user as u32, event.time);
        } else if let Some(node) = event.user.strip_prefix("system:node:") {
            usage.node = Some(hash::key(0, node));
        } else if matches!(event.user, "system:kube-controller-manager" | "system:kube-scheduler") {
            usage.control_plane = true;
        }
    }

    /// A thief's address does not become a shared one by carrying more stolen tokens.
    pub(crate) fn discount(&mut self, address: IpAddr, user: u64) {
        if let Some(usage) = self.addresses.get_mut(&address) {
            usage.all.remove(user as u32);
            usage.pods.remove(user as u32);
        }
    }

    /// Remembers a write that others may rightly react to.
    pub(crate) fn wrote(&mut self, event: &Event<'_>, operation: Operation, identity: u64) {
        if !event.subresource.is_empty() || operation.is_routine(event) {
            return;
        }
        hash::make_room(&mut self.created, MAX_CREATED, |&(.., by)| by);
        hash::make_room(&mut self.edited, MAX_EDITED, |&(_, by)| by);
        if operation.action == Action::Create && !event.name.is_empty() {
            let (key, fresh_for) = match event.resource {
                "namespaces" => (hash::key(0, event.name), NAMESPACE_IS_FRESH_FOR),
                _ => (operation.object(event), OBJECT_IS_FRESH_FOR),
            };
            self.created.insert(key, (event.time, fresh_for, identity));
        }
        if !names::is_built_in_group(event.group) {
            self.edited.insert((operation.kind, hash::key(0, event.namespace)), (event.time, identity));
        }
    }

    /// Whether the event's object was created a moment ago, and after `since`.
    pub(crate) fn object_is_fresh(&self, event: &Event<'_>, operation: Operation, since: Time) -> bool {
        self.is_fresh(operation.object(event), event.time, since)
    }

    pub(crate) fn namespace_is_fresh(&self, event: &Event<'_>, since: Time) -> bool {
        self.is_fresh(hash::key(0, event.namespace), event.time, since)
    }

    fn is_fresh(&self, key: u64, now: Time, since: Time) -> bool {
        self.created.get(&key).is_some_and(|&(created, fresh_for, _)| created > since && now - created < fresh_for)
    }

    /// Whether somebody else just edited a custom object that concerns this event, of a kind that `watches` accepts.
    pub(crate) fn prompted(&self, event: &Event<'_>, identity: u64, watches: impl Fn(u64) -> bool) -> bool {
        let (here, everywhere) = (hash::key(0, event.namespace), hash::key(0, ""));
        self.edited.iter().any(|(&(kind, namespace), &(time, by))| {
            let concerns = namespace == here || namespace == everywhere || here == everywhere;
            by != identity && (event.time - time).abs() < REACTION_TIME && concerns && watches(kind)
        })
    }

    pub(crate) fn mint(&mut self, credential_id: &str, minted: Minted) {
        hash::make_room(&mut self.minted, MAX_MINTED, |minted| hash::key(0, &minted.by));
        self.minted.insert(hash::key(0, credential_id), minted);
    }

    pub(crate) fn take_minted(&mut self, credential_id: &str) -> Option<Minted> {
        if self.minted.is_empty() { None } else { self.minted.shift_remove(&hash::key(0, credential_id)) }
    }

    pub(crate) fn sweep(&mut self) {
        let now = self.clock;
        self.campaigns.sweep(now);
        self.addresses.retain(|_, usage| now - usage.last < if usage.all.shared { 30 * DAY } else { DAY });
        self.created.retain(|_, &mut (created, fresh_for, _)| now - created < fresh_for);
        self.edited.retain(|_, &mut (time, _)| now - time < REACTION_TIME);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_pushes_out_nothing_that_excuses_others() {
        let (mut surroundings, node) = (Surroundings::default(), IpAddr::from([10, 0, 0, 1]));
        let create =
            Event { time: Time(MINUTE), verb: "create", group: "example.com", resource: "widgets", ..Event::default() };
        let (wanted, operation) = (Event { namespace: "shop", name: "wanted", ..create }, Operation::of(&create));
        surroundings.wrote(&wanted, operation, 1);
        surroundings.saw(&Event { user: "system:node:node-1", ..create }, node, 1);
        for number in 0..2 * MAX_ADDRESSES as u32 {
            let name = number.to_string();
            surroundings.wrote(&Event { namespace: &name, name: &name, ..create }, operation, 2);
            surroundings.saw(&create, std::net::Ipv4Addr::from_bits(number).into(), 2);
        }
        assert!(
            surroundings.object_is_fresh(&wanted, operation, Time(0)) && surroundings.prompted(&wanted, 3, |_| true)
        );
        assert!(surroundings.usage(node).is_some_and(|usage| usage.node.is_some()));
        assert!(surroundings.created.len() <= MAX_CREATED && surroundings.addresses.len() <= MAX_ADDRESSES);
    }
}
