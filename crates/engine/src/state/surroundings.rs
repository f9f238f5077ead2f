//! What the log shows of the cluster as a whole: when it was watched, who shares an address, who changed what.

use std::net::IpAddr;

use compact_str::CompactString;
use nhiguard_models::head::Head;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::campaign::Campaigns;
use super::token::Minted;
use crate::tuning::{self, cause, place};
use crate::vocabulary::hash::{self, Map};
use crate::vocabulary::time::{DAY, HOUR, MINUTE, Span, Time};

const MAX_GAPS: usize = 256;
/// A pod at the address that the cluster reports for it needs none of these.
const MAX_ADDRESSES: usize = 50_000;
const MAX_DEEDS: usize = 16_384;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Surroundings {
    pub watch: Watch,
    pub swept: Time,
    /// The last call that a pod made from the address that the cluster says it has.
    pub last_true_address: Time,
    /// Whether the log records watches when they open.
    pub logs_openings: bool,
    /// The other long requests whose first record has come.
    pub open: Deeds,
    pub campaigns: Campaigns,
    /// What people's marks have taught about each kind of evidence.
    pub feedback: Head,
    /// The account of each legacy token, by the key of its Secret.
    pub legacy_tokens: Map<u64, String>,
    pub addresses: Map<IpAddr, Usage>,
    /// Objects, by their key.
    pub created: Deeds,
    /// By name.
    pub namespaces_created: Deeds,
    /// Roles and bindings, by [`object_key`].
    pub rights_edited: Deeds,
    /// Pods that people entered, by [`object_key`].
    pub entered: Deeds,
    /// The latest edit of each kind in each namespace.
    pub edited: Map<u64, Edit>,
    /// By the key of the credential id.
    pub minted: Map<u64, Minted>,
    /// By the key of a change, or of a kind of finding.
    pub crowds: Map<u64, Crowd>,
    /// Requests to extensions' APIs in the last moments, by their key, each with the peer that forwarded it.
    #[serde(skip)]
    pub requests: Map<u64, Option<IpAddr>>,
}

/// The time that the log has covered.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Watch {
    pub began: Time,
    /// The latest event time.
    pub clock: Time,
    pub usual_silence: Span,
    /// From when to when, oldest first.
    pub gaps: Vec<(Time, Time)>,
}

impl Watch {
    pub(crate) fn advance(&mut self, time: Time) {
        if self.clock == Time(0) {
            (self.began, self.clock) = (time, time);
        }
        // In a log that is always sparse, silence is no gap.
        let (silence, (at_least, times)) = (time - self.clock, tuning::GAP);
        if silence > at_least.max(times * self.usual_silence) {
            self.gaps.push((self.clock, time));
            if self.gaps.len() > MAX_GAPS {
                let (from, to) = self.gaps.remove(0);
                self.began = self.began + (to - from);
            }
        }
        if silence > 0 {
            self.usual_silence += (silence.min(HOUR) - self.usual_silence) / 64;
            self.clock = time;
        }
    }

    /// When the last gap ended.
    pub(crate) fn resumed(&self) -> Time {
        self.gaps.last().map_or(self.began, |&(_, end)| end)
    }

    /// How much of the time between the two the log has covered.
    pub fn observed(&self, from: Time, to: Time) -> Span {
        let (from, to) = (from.max(self.began), to.min(self.clock));
        let later = self.gaps.iter().rev().take_while(|&&(_, end)| end > from);
        (to - from - later.map(|&(start, end)| (end.min(to) - start.max(from)).max(0)).sum::<Span>()).max(0)
    }

    pub(crate) fn covers(&self, time: Time) -> bool {
        (self.began..=self.clock).contains(&time)
            && !self.gaps.iter().any(|&(from, to)| from < time && time < to + -MINUTE)
    }
}

/// Who did something, and when.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Deed {
    pub at: Time,
    /// Empty if it was a suspect, whose deeds explain nothing.
    pub by: CompactString,
}

/// The latest deed under each key.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Deeds(pub Map<u64, Deed>);

impl Deeds {
    pub(crate) fn note(&mut self, key: u64, at: Time, by: &str) {
        hash::make_room(&mut self.0, MAX_DEEDS, |deed| hash::key(0, &deed.by));
        self.0.insert(key, Deed { at, by: by.into() });
    }

    pub(crate) fn within(&self, key: u64, span: Span, now: Time) -> Option<&Deed> {
        self.0.get(&key).filter(|deed| now - deed.at < span)
    }

    fn sweep(&mut self, span: Span, now: Time) {
        self.0.retain(|_, deed| now - deed.at < span);
    }
}

pub(crate) fn object_key(resource: &str, namespace: &str, name: &str) -> u64 {
    [resource, namespace, name].into_iter().fold(0, hash::key)
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Edit {
    pub deed: Deed,
    pub namespace: CompactString,
    /// The keys of the operations by which an account would learn of it: watching the kind, and reading the object.
    pub noticed_by: [u64; 2],
    pub is_custom: bool,
}

/// Accounts that did or met the same, one soon after another.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Crowd {
    /// The first few.
    pub users: Vec<CompactString>,
    pub since: Time,
    pub last: Time,
    /// The id of the finding that told of it.
    pub finding: Option<String>,
}

impl Crowd {
    /// Whether `user` comes after enough others.
    pub(crate) fn is_ahead_of(&self, user: &str, within: Span, now: Time) -> bool {
        now - self.last < within && self.users.len() >= tuning::CROWD && self.users.iter().all(|known| known != user)
    }
}

/// How an address is used.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Usage {
    pub pods: Users,
    pub all: Users,
    /// The key of the node whose kubelet calls from here.
    pub node: Option<u64>,
    pub control_plane: bool,
    /// It is an API server that passes requests on to an aggregated one.
    pub forwards: bool,
    /// The account of the pod that last called from here as its own address.
    pub resident: CompactString,
    pub last: Time,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Users {
    /// The latest last.
    pub recent: SmallVec<[(u32, Time); 2]>,
    pub shared: bool,
}

impl Users {
    /// A user counts once it is known to be there beside others. One that only follows them may have been given
    /// their address.
    fn add(&mut self, user: u32, time: Time, beside_others: bool) {
        let (count, within) = place::SHARED_BY;
        let follows_another = self.recent.last().is_some_and(|&(latest, _)| latest != user);
        self.recent.retain(|&mut (known, last)| known != user && time - last <= within);
        self.shared |= beside_others && follows_another && self.recent.len() + 1 >= count;
        self.recent.drain(..(self.recent.len() + 2).saturating_sub(count));
        self.recent.push((user, time));
    }
}

impl Usage {
    /// Whether the address hides who is calling. People sharing an office address do not explain a pod's token there.
    pub(crate) fn is_shared(&self, among_pods: bool) -> bool {
        if among_pods { self.pods.shared } else { self.all.shared }
    }

    /// Whether nobody else has been here since `user` came, at `since`.
    pub(crate) fn is_only_used_by(&self, user: u64, since: Time) -> bool {
        !self.all.shared && self.all.recent.iter().all(|&(known, last)| known == user as u32 || last < since)
    }

    pub(crate) fn add(&mut self, user: u64, is_pod: bool, time: Time, beside_others: bool) {
        self.all.add(user as u32, time, beside_others);
        if is_pod {
            self.pods.add(user as u32, time, beside_others);
        }
    }

    /// A thief's address does not become a shared one by carrying more stolen tokens.
    pub(crate) fn discount(&mut self, user: u64) {
        [&mut self.all, &mut self.pods]
            .into_iter()
            .for_each(|users| users.recent.retain(|entry| entry.0 != user as u32));
    }

    fn excuses(&self) -> bool {
        self.all.shared || self.forwards || self.node.is_some() || self.control_plane
    }
}

impl Surroundings {
    pub(crate) fn usage(&mut self, address: IpAddr, time: Time) -> &mut Usage {
        if self.addresses.len() >= MAX_ADDRESSES {
            self.addresses.retain(|_, usage| usage.excuses());
            self.addresses.truncate(MAX_ADDRESSES / 2);
        }
        let usage = self.addresses.entry(address).or_default();
        usage.last = usage.last.max(time);
        usage
    }

    pub(crate) fn note_edit(&mut self, key: u64, edit: Edit) {
        hash::make_room(&mut self.edited, MAX_DEEDS / 4, |edit| hash::key(0, &edit.deed.by));
        self.edited.insert(key, edit);
    }

    pub(crate) fn note_minted(&mut self, credential_id: &str, minted: Minted) {
        // A flood of clean tokens must not push out those of a blocked minter.
        hash::make_room(&mut self.minted, MAX_DEEDS / 4, |minted| {
            hash::key(minted.grounds.is_some().into(), &minted.by)
        });
        self.minted.insert(hash::key(0, credential_id), minted);
    }

    pub(crate) fn join_crowd(&mut self, key: u64, user: &str, within: Span, now: Time) -> &mut Crowd {
        hash::make_room(&mut self.crowds, MAX_DEEDS, |crowd| crowd.users.first().map_or(0, |user| hash::key(0, user)));
        let crowd = self.crowds.entry(key).or_default();
        if now - crowd.last >= within {
            *crowd = Crowd { since: now, ..Crowd::default() };
        }
        if crowd.users.iter().all(|known| known != user) {
            crowd.users.extend((crowd.users.len() < tuning::CROWD).then(|| user.into()));
            crowd.last = crowd.last.max(now);
        }
        crowd
    }

    pub(crate) fn sweep(&mut self) {
        let now = self.watch.clock;
        self.campaigns.sweep(now);
        self.addresses
            .retain(|_, usage| now - usage.last < if usage.all.shared || usage.forwards { 30 * DAY } else { DAY });
        self.open.sweep(DAY, now);
        self.created.sweep(cause::NEW_OBJECT, now);
        self.namespaces_created.sweep(cause::NEW_NAMESPACE, now);
        self.rights_edited.sweep(cause::GRANT, now);
        self.entered.sweep(cause::PERSON, now);
        self.edited.retain(|_, edit| now - edit.deed.at < cause::EDIT);
        self.minted.retain(|_, minted| minted.grounds.is_some() || now - minted.at < DAY);
        self.crowds.retain(|_, crowd| now - crowd.last < tuning::CHANGES_ALIKE_WITHIN);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_pushes_out_nothing_that_excuses_others() {
        let (mut surroundings, node, now) = (Surroundings::default(), IpAddr::from([10, 0, 0, 1]), Time(MINUTE));
        surroundings.created.note(0, now, "wanted");
        surroundings.usage(node, now).node = Some(1);
        for number in 1..2 * MAX_ADDRESSES as u32 {
            surroundings.created.note(number.into(), now, "flood");
            surroundings.usage(std::net::Ipv4Addr::from_bits(number).into(), now);
        }
        assert!(surroundings.created.within(0, MINUTE, now).is_some() && surroundings.addresses[&node].node.is_some());
        assert!(surroundings.created.0.len() <= MAX_DEEDS && surroundings.addresses.len() <= MAX_ADDRESSES);
    }

    #[test]
    fn a_gap_in_the_log_is_not_observed_time() {
        let mut watch = Watch::default();
        (1..=60).chain(600..=660).for_each(|minute| watch.advance(Time(minute * MINUTE)));
        assert_eq!(watch.observed(Time(0), Time(DAY)), 119 * MINUTE);
        assert_eq!(watch.observed(Time(300 * MINUTE), Time(610 * MINUTE)), 10 * MINUTE);
    }
}
