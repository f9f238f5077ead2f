//! A recording as other clusters would have written it.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv4Addr};

use nhiguard_engine::facts::Fact;
use nhiguard_engine::time::MINUTE;
use nhiguard_engine::{Batch, Event, Time, hash};

use super::{Labels, Recording, decode};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rewrite {
    BehindNodes,
    BehindLoadBalancers,
    RenumberedAtRestart,
    AddressesReused,
    NoExtra,
    RequestReceived,
    ThirdLate,
}

impl Rewrite {
    pub const ALL: [Self; 7] = [
        Self::BehindNodes,
        Self::BehindLoadBalancers,
        Self::RenumberedAtRestart,
        Self::AddressesReused,
        Self::NoExtra,
        Self::RequestReceived,
        Self::ThirdLate,
    ];

    /// The objects stay as they were, but for reused addresses, which the pods then report too.
    pub fn apply(self, recording: &mut Recording) {
        let Recording { events, objects, labels, text } = recording;
        let pods = || objects.facts.iter().filter_map(|fact| if let Fact::Pod(pod) = fact { Some(pod) } else { None });
        let chance = |event: &Event<'_>, of: u64| hash::key(event.fingerprint, "") % of;
        *events = match self {
            Self::BehindNodes => {
                let nodes: HashMap<_, _> =
                    pods().filter_map(|pod| Some((*pod.addresses.first()?, *pod.host_addresses.first()?))).collect();
                readdress(events, |_, address| nodes.get(&address).copied().unwrap_or(address))
            }
            Self::BehindLoadBalancers => readdress(events, |event, _| [172, 31, 0, 1 + chance(event, 3) as u8].into()),
            Self::RenumberedAtRestart => {
                let restart = labels
                    .benign_changes
                    .iter()
                    .find(|change| change.kind.contains("apiserver"))
                    .map_or(Time(i64::MAX), |change| change.start);
                let renumbered = |address: IpAddr| {
                    Ipv4Addr::from_bits(0xac10_0000 | hash::key(0, address.to_string()) as u32 >> 12).into()
                };
                readdress(events, |event, address| if event.time >= restart { renumbered(address) } else { address })
            }
            Self::AddressesReused => reuse_addresses(events, &mut objects.facts),
            Self::NoExtra => collect(events.iter().map(|event| Event {
                credential_id: "",
                pod_name: "",
                pod_uid: "",
                node: "",
                ..event
            })),
            Self::RequestReceived => {
                let received = |line: &str| {
                    line.replace("ResponseComplete", "RequestReceived").replace("ResponseStarted", "RequestReceived")
                };
                decode(&text.split_inclusive('\n').map(|line| received(line) + line).collect::<String>())
            }
            Self::ThirdLate => {
                let mut clock = Time(0);
                let arrival = |event: Event<'_>| {
                    clock = clock.max(event.time);
                    clock + if chance(&event, 3) == 0 { 3 * MINUTE } else { 0 }
                };
                let mut order: Vec<_> = events.iter().map(arrival).zip(0..).collect();
                order.sort();
                collect(order.into_iter().map(|(_, index)| events.get(index)))
            }
        };
    }
}

fn collect<'a>(events: impl Iterator<Item = Event<'a>>) -> Batch {
    let mut batch = Batch::default();
    events.for_each(|event| batch.push(&event));
    batch
}

fn readdress(events: &Batch, change: impl Fn(&Event<'_>, IpAddr) -> IpAddr) -> Batch {
    collect(events.iter().map(|event| Event { address: event.address.map(|address| change(&event, address)), ..event }))
}

/// Gives each pod the address that has been free for longest, as soon as its last holder is done with it.
fn reuse_addresses(events: &Batch, facts: &mut [Fact]) -> Batch {
    let last_use: HashMap<_, _> = events.iter().filter_map(|event| Some((event.address?, event.time))).collect();
    let mut pods: Vec<_> =
        facts.iter_mut().filter_map(|fact| if let Fact::Pod(pod) = fact { Some(pod) } else { None }).collect();
    pods.sort_by_key(|pod| pod.created);
    let (mut freed, mut moved) = (Vec::<(Time, IpAddr)>::new(), HashMap::new());
    for pod in pods.into_iter().filter(|pod| !pod.host_network && !pod.addresses.is_empty()) {
        let own = pod.addresses[0];
        freed.sort();
        pod.addresses[0] = if freed.first().is_some_and(|&(at, _)| at < pod.created) { freed.remove(0).1 } else { own };
        moved.insert(own, pod.addresses[0]);
        freed.extend(
            pod.finished
                .or(pod.deleted)
                .map(|end| (end.max(last_use.get(&own).copied().unwrap_or(end)), pod.addresses[0])),
        );
    }
    readdress(events, |_, address| moved.get(&address).copied().unwrap_or(address))
}

/// The log up to an episode, and then that episode at one call every 15 minutes while its owner carries on.
pub fn stretched(recording: &Recording, kind: &str) -> Option<(Batch, Labels)> {
    let mut episode = recording.labels.episodes.iter().find(|episode| episode.kind == kind)?.clone();
    let before = || recording.events.iter().take(episode.lines[0] - 1);
    let owner: Vec<_> = before()
        .filter(|event| episode.identities[0] == event.user && episode.start - event.time < 5 * MINUTE)
        .collect();
    let mut events: Vec<_> = before().collect();
    for (step, line) in (0..).zip(&episode.lines) {
        episode.end = episode.start + step * 15 * MINUTE;
        events.push(Event { time: episode.end, ..recording.events.get(line - 1) });
        events.extend((1..=3).flat_map(|round| {
            owner.iter().map(move |&event| Event { time: event.time + (3 * step + round) * 5 * MINUTE, ..event })
        }));
    }
    Some((collect(events.into_iter()), Labels { episodes: vec![episode], ..recording.labels.clone() }))
}
