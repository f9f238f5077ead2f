//! Tells a credential's owner from a second holder by where they call from.
//!
//! A new address alone proves nothing: pods restart, proxies appear, whole clusters are renumbered. It counts once
//! the owner goes on calling from the old one, or the newcomer brings a program that the identity has never run.

use std::net::IpAddr;

use ipnet::IpNet;

use super::Call;
use crate::baseline::{Lesson, Level, State};
use crate::credential::Credential;
use crate::evidence::{Force, Piece};
use crate::facts::PodFact;
use crate::finding::Kind;
use crate::layers::Layer;
use crate::time::{HOUR, MINUTE, SECOND, Span};
use crate::token::{Caller, Standing};
use crate::{hash, names, text};

/// Requests in flight when an address changes arrive out of order by less than this.
const IN_FLIGHT: Span = SECOND;
/// Time for other clients to show up on an address that is really a new proxy.
const HOLD: Span = 3 * SECOND;
/// Time for a kubelet to report a pod's new address.
const FACT_LAG: Span = 15 * SECOND;
/// No pod gets a new sandbox and runs in it faster than this.
const RESTART: Span = 2 * SECOND;
/// An owner that has called only from a new address for this long has moved.
const MOVED_AFTER: Span = HOUR;
/// Calls from an address of its own that confirm a pod that the cluster has not told of.
const CONFIRMING_CALLS: u64 = 5;
/// The weight of a call by a thief: the first is an ALERT, and the second or third a BLOCK.
const THIEF_CALL: f32 = 8.5;
const STRANGER_CALL: f32 = 1.2;
/// A stranger's address stops adding evidence after these calls, so that a rightful second machine is learned.
const STRANGER_CALLS: u64 = 5;

pub(super) const PROGRAM: u64 = 1;
const ADDRESS: u64 = 2;

impl Call<'_> {
    /// Finds the caller and judges its standing. Returns whether the call is only a service checking the token.
    pub(super) fn locate(&mut self) -> bool {
        let event = self.event;
        let just_confirmed = self.confirm_home();
        let (address, standing) = match event.address {
            Some(address)
                if self.config.uses(Layer::Credential)
                    && !self.excused.address
                    && !self.config.hides_callers(address) =>
            {
                self.place(address)
            }
            _ => (None, Standing::Owner),
        };
        self.caller =
            self.token.find_caller(address).unwrap_or_else(|| self.token.add_caller(address, standing, event.time));
        let index = self.caller;
        if just_confirmed {
            self.judge_others(true);
        }
        let elsewhere = self.token.callers[index].standing != Standing::Owner;
        if elsewhere && matches!(event.resource, "tokenreviews" | "subjectaccessreviews") {
            return true;
        }
        let foreign_agent = elsewhere && !self.knows_program();
        let may_be_restart = elsewhere && address.is_some_and(|address| self.may_be_restart(address));
        let caller = &mut self.token.callers[index];
        caller.may_be_restart |= may_be_restart && caller.calls == 0;
        caller.calls += 1;
        caller.last = caller.last.max(event.time);
        if elsewhere {
            caller.unweighed += u32::from(event.time > self.token.forgiven);
            caller.foreign_agent |= foreign_agent;
            caller.acted |= !event.resource.starts_with("selfsubject");
            self.judge(index, false);
        } else {
            // The owner's call may be what shows that an earlier one was not the owner's.
            self.judge_others(false);
        }
        false
    }

    /// A pod often makes its first calls before its kubelet has reported its address. Returns whether the report has now
    /// borne them out.
    fn confirm_home(&mut self) -> bool {
        let home = &mut self.token.home;
        let bears_out = |pod: &PodFact| home.addresses.iter().flatten().any(|own| pod.addresses.contains(own));
        let news = !home.confirmed && self.pod.is_some_and(|pod| !pod.host_network && bears_out(pod));
        home.confirmed |= news;
        news
    }

    fn may_be_restart(&self, address: IpAddr) -> bool {
        let home = &self.token.home;
        let network = IpNet::new(address, if address.is_ipv4() { 16 } else { 48 }).ok();
        self.event.time - home.last >= RESTART
            && home.addresses.iter().flatten().any(|own| network.is_some_and(|network| network.contains(own)))
    }

    fn knows_program(&self) -> bool {
        self.baseline.calls == 0 || self.baseline.state(hash::key(PROGRAM, names::program(self.event.agent))).is_some()
    }

    /// The address that the caller goes by, if it tells callers apart, and the standing of a caller that is new there.
    fn place(&mut self, address: IpAddr) -> (Option<IpAddr>, Standing) {
        const HOME: (Option<IpAddr>, Standing) = (None, Standing::Owner);
        let time = self.event.time;
        if let Some(pod) = self.pod.filter(|pod| !pod.host_network && pod.addresses.contains(&address)) {
            self.surroundings.last_true_address = self.surroundings.last_true_address.max(time);
            self.record.has_pods = self.record.has_pods || pod.user == self.event.user;
            self.token.home.confirmed = true;
            self.settle_at(address);
            return HOME;
        }
        if self.token.home.moved.as_deref().is_some_and(|&(old, at)| old == address && time - at < IN_FLIGHT) {
            return HOME;
        }
        let known = self.token.find_caller(Some(address)).map(|index| &self.token.callers[index]);
        if !known.is_some_and(Caller::is_foreign) && (self.token.callers.is_empty() || self.knows_program()) {
            self.surroundings.saw(self.event, address, self.user());
        }
        if self.event.pod_uid.is_empty() {
            return if self.is_explained(address) { HOME } else { (Some(address), self.unbound_standing(address)) };
        }
        let slot = self.token.home.addresses[usize::from(address.is_ipv6())];
        let contradicted = self.pod.is_some_and(|pod| !pod.host_network && !pod.addresses.is_empty());
        if slot == Some(address) || (slot.is_none() && !(contradicted && self.addresses_are_true())) {
            let own = self.surroundings.usage(address).is_some_and(|usage| usage.is_only_used_by(self.user()));
            if self.pod.is_none() {
                self.token.home.confirmed = own && self.token.home.calls >= CONFIRMING_CALLS;
            }
            self.settle_at(address);
            return HOME;
        }
        if self.is_explained(address) { HOME } else { (Some(address), Standing::Unproven) }
    }

    /// Who is calling, for counting the users of an address.
    fn user(&self) -> u64 {
        if self.event.pod_uid.is_empty() { self.identity } else { hash::key(0, self.event.pod_uid) }
    }

    fn settle_at(&mut self, address: IpAddr) {
        let home = &mut self.token.home;
        if let Some(old) = home.addresses[usize::from(address.is_ipv6())].replace(address).filter(|&old| old != address)
        {
            home.moved = Some(Box::new((old, self.event.time)));
        }
        home.calls += 1;
        home.last = home.last.max(self.event.time);
    }

    /// Whether pods are, just now, seen at the addresses that the cluster says they have.
    fn addresses_are_true(&self) -> bool {
        self.event.time - self.surroundings.last_true_address < FACT_LAG / 3
    }

    /// Whether the address says nothing about who holds the token.
    fn is_explained(&self, address: IpAddr) -> bool {
        let usage = self.surroundings.usage(address);
        let node = self.facts.node_at(address).map(|node| hash::key(0, node)).or(usage.and_then(|usage| usage.node));
        if self.event.pod_uid.is_empty() {
            let runs_there = node.is_some() && self.token.credential() == Credential::Account;
            let its_job = self.record.built_in && usage.is_some_and(|usage| usage.control_plane);
            return runs_there || its_job || usage.is_some_and(|usage| usage.is_shared(false));
        }
        // A pod whose true address was never seen may leave through any node.
        let own_node = node.is_some_and(|node| !self.token.home.confirmed || node == hash::key(0, self.event.node));
        own_node
            || self.pod.is_some_and(|pod| pod.host_addresses.contains(&address) || pod.addresses.contains(&address))
            || usage.is_some_and(|usage| usage.is_shared(self.token.home.confirmed))
            || self.baseline.state(hash::address(ADDRESS, address)) == Some(State::Trusted)
    }

    /// The standing of a token that no pod is bound to, by how rarely the identity changes address.
    fn unbound_standing(&mut self, address: IpAddr) -> Standing {
        let lesson = address_lesson(address);
        let known = self.baseline.touch(lesson.key, self.event.time);
        if known == Some(State::Trusted) {
            return Standing::Owner;
        }
        if self.facts.pods_at(address, self.event.time).any(|pod| pod.user == self.event.user) {
            self.surroundings.last_true_address = self.surroundings.last_true_address.max(self.event.time);
            self.record.has_pods = true;
            return Standing::Owner;
        }
        let habit = self.baseline.addresses();
        if habit.surprise() * habit.narrowness(4.0) >= 0.2 && self.record.is_judged() {
            return Standing::Unproven;
        }
        self.baseline.learn(lesson, State::Trusted, self.event.time);
        Standing::Owner
    }

    fn judge_others(&mut self, even_if_weighed: bool) {
        let own = self.caller;
        (0..self.token.callers.len())
            .filter(|&other| other != own)
            .for_each(|other| self.judge(other, even_if_weighed));
    }

    /// Moves a caller's standing on, and weighs the calls that it made while that was unknown.
    fn judge(&mut self, index: usize, even_if_weighed: bool) {
        let caller = &self.token.callers[index];
        let open = caller.standing != Standing::Owner && (caller.unweighed > 0 || even_if_weighed);
        let Some(address) = caller.address.filter(|_| open) else { return };
        let standing = match caller.standing {
            Standing::Thief => Standing::Thief,
            _ if self.is_explained(address)
                || self.baseline.state(address_lesson(address).key) == Some(State::Trusted) =>
            {
                Standing::Owner
            }
            before => self.standing_of(caller, address).unwrap_or(before),
        };
        let caller = &mut self.token.callers[index];
        caller.standing = standing;
        match standing {
            Standing::Owner => caller.unweighed = 0,
            // If the cluster knows the pod, it will say so when the pod moves.
            Standing::Unproven
                if self.pod.is_none() && caller.last - caller.first > MOVED_AFTER.max(self.record.dormant_after()) =>
            {
                self.adopt(index, address)
            }
            Standing::Unproven => {}
            Standing::Stranger | Standing::Thief => self.weigh_address(index, address),
        }
    }

    fn standing_of(&self, caller: &Caller, address: IpAddr) -> Option<Standing> {
        let now = self.event.time;
        let owners =
            self.token.callers.iter().filter(|other| other.standing == Standing::Owner && other.address.is_some());
        let owner_last = owners
            .filter(|owner| owner.first < caller.first)
            .map(|owner| owner.last)
            .fold(self.token.home.last, Ord::max);
        // The owner called in between, or so soon after that it cannot have been away.
        let overlaps = owner_last - caller.first > IN_FLIGHT
            && (caller.last - owner_last > IN_FLIGHT || owner_last - caller.first < MINUTE)
            && now - caller.first >= HOLD;
        let on_a_node = self.facts.node_at(address).is_some()
            || self.surroundings.usage(address).is_some_and(|usage| usage.node.is_some());
        // A restarted pod runs its init containers again, before its kubelet has reported the new address.
        let unreported =
            caller.may_be_restart && !overlaps && (self.pod.is_none() || caller.last - caller.first < FACT_LAG);
        let foreign_agent = caller.foreign_agent && !unreported;
        if self.token.home.confirmed && caller.acted && !on_a_node && (foreign_agent || overlaps) {
            return Some(Standing::Thief);
        }
        let account = self.token.credential() == Credential::Account;
        let contradicted = match self.pod {
            Some(pod) => !pod.host_network && !pod.addresses.is_empty(),
            None => account && self.record.has_pods && self.facts.pods_at(address, now).next().is_some(),
        };
        let lasts = contradicted && caller.last - caller.first >= FACT_LAG && self.addresses_are_true();
        // With no credential ids, two addresses at once are just two replicas.
        (foreign_agent || lasts || (overlaps && !account)).then_some(Standing::Stranger)
    }

    fn adopt(&mut self, index: usize, address: IpAddr) {
        let caller = &mut self.token.callers[index];
        (caller.standing, caller.unweighed) = (Standing::Owner, 0);
        if self.event.pod_uid.is_empty() {
            self.baseline.learn(address_lesson(address), State::Trusted, self.event.time);
        } else {
            self.token.home = crate::token::Home::default();
            self.settle_at(address);
        }
    }

    fn weigh_address(&mut self, index: usize, address: IpAddr) {
        self.surroundings.discount(address, self.user());
        let thief = self.token.callers[index].standing == Standing::Thief;
        let lesson = address_lesson(address);
        if !thief && self.event.pod_uid.is_empty() {
            self.baseline.learn(lesson, State::Provisional, self.event.time);
        }
        let caller = &mut self.token.callers[index];
        caller.evidence(self.baseline.calls).count(lesson);
        let (calls, unweighed) = (caller.calls, u64::from(std::mem::take(&mut caller.unweighed)));
        let piece = if thief {
            // A caller that was a stranger first has earlier calls to answer for.
            let owed = if caller.weights(self.event.time).proof == 0.0 && self.token.forgiven < caller.first {
                calls
            } else {
                unweighed
            };
            Piece { kind: Kind::TokenAwayFromPod, key: 0, force: Force::Proof, weight: THIEF_CALL * owed.min(3) as f32 }
        } else {
            let counted = calls.min(STRANGER_CALLS).saturating_sub(calls - unweighed);
            Piece { kind: Kind::SecondCaller, key: 0, force: Force::Mild, weight: STRANGER_CALL * counted as f32 }
        };
        if piece.weight > 0.0 {
            let reason = self.describe(index, address);
            self.add_to(index, piece, |_| reason);
        }
    }

    fn describe(&self, index: usize, address: IpAddr) -> String {
        let caller = &self.token.callers[index];
        let place = match (self.facts.pods_at(address, self.event.time).next(), self.config.network_of(address)) {
            (Some(pod), _) => format!(" (pod {})", text::printable(&pod.name, 80)),
            (None, Some(network)) => format!(" ({})", network.name),
            (None, None) => String::new(),
        };
        let program = match index == self.caller && caller.foreign_agent {
            true => format!(" with {}", text::printable(self.event.agent.split(' ').next().unwrap_or_default(), 40)),
            false => String::new(),
        };
        let unusual = format!("{} came from {address}{place}{program}", text::count(caller.calls, "call"));
        let home = &self.token.home;
        let others = || self.token.callers.iter().filter(|other| other.standing == Standing::Owner);
        match (home.addresses.iter().flatten().next(), others().filter_map(|other| other.address).next()) {
            (Some(own), _) => {
                let pod = text::printable(&self.token.pod_name, 80);
                format!(
                    "{unusual}; the token belongs to pod {pod}, which made {} from {own}",
                    text::count(home.calls, "call")
                )
            }
            (None, Some(own)) => format!(
                "{unusual}; the token's {} came from {own}",
                text::count(others().map(|other| other.calls).sum(), "other call")
            ),
            (None, None) => {
                format!("{unusual}; none of the account's {} did", text::count(self.baseline.calls, "earlier call"))
            }
        }
    }
}

fn address_lesson(address: IpAddr) -> Lesson {
    Lesson { key: hash::address(ADDRESS, address), level: Level::Address, operation: 0 }
}
