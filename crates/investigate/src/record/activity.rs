//! What each identity did, in enough words to investigate it. It keeps no request body and no token.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::net::IpAddr;

use compact_str::{CompactString, ToCompactString};
use nhiguard_engine::hash::Map;
use nhiguard_engine::time::{HOUR, MINUTE, SECOND, Span};
use nhiguard_engine::{Action, Credential, Engine, Event, Scored, Time, hash, names, target};
use serde::{Deserialize, Serialize};

use crate::record::trail::{Deed, Trail};

const MAX_USES: usize = 2048;
const MAX_PATH: usize = 128;
const MAX_NAMES: usize = 8;
/// Trails that no finding is about, and all.
const MAX_UNFILED_TRAILS: usize = 16;
const MAX_TRAILS: usize = 272;
const MAX_ACTED_AS: usize = 256;
const MAX_CLIENTS: usize = 16;
const MAX_DEVIATIONS: usize = 64;
/// Fifteen days of hours: two weekly seasons.
const MAX_POINTS: usize = 360;
const WIDTHS: [Span; 5] = [15 * SECOND, MINUTE, 5 * MINUTE, 15 * MINUTE, HOUR];

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Activity {
    /// The kinds of request that RBAC allowed, but for those of suspect callers.
    pub uses: Map<u64, Use>,
    /// There were more kinds than are kept.
    pub truncated: bool,
    pub acted_as: Vec<ActedAs>,
    /// The latest addresses and programs.
    pub clients: VecDeque<(Option<IpAddr>, CompactString)>,
    pub used_legacy_token: bool,
    /// The first ones, and the latest.
    pub deviations: Vec<Deviation>,
    pub trails: Vec<Trail>,
    pub series: Series,
    #[serde(skip)]
    pub(crate) changed: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Use {
    pub verb: CompactString,
    pub group: CompactString,
    /// `pods`, `pods/exec`, or a path.
    pub resource: CompactString,
    pub namespace: CompactString,
    pub first: Time,
    pub last: Time,
    /// The objects, each with its first use. An empty name is a request for no one object.
    pub names: Vec<(CompactString, Time)>,
    /// Since when there are more names than are kept.
    pub any_name: Option<Time>,
    /// The objects that suspect calls got, in a store from before trails.
    #[serde(skip_serializing)]
    suspect_names: Vec<CompactString>,
    /// It was done as somebody else, with their rights.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub impersonating: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ActedAs {
    pub user: CompactString,
    /// Else it impersonated the user.
    pub minted: bool,
    pub suspect: bool,
    /// No caller that was held to be the owner has done it.
    pub never_by_owner: bool,
    pub last: Time,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Deviation {
    pub time: Time,
    pub request: String,
    pub code: u16,
    pub address: Option<IpAddr>,
    pub agent: CompactString,
    pub evidence: f32,
}

/// Calls, trust and entropy in buckets that widen as the history grows.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Series {
    pub width: Span,
    /// The number of the first bucket since the epoch.
    pub start: i64,
    pub points: VecDeque<Point>,
}

/// Calls; the lowest trust in hundredths; the resource entropy in tenths of a bit. Packed, as there are millions.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[repr(C, packed(2))]
pub struct Point(pub u32, pub u8, pub u8);

impl Series {
    /// The same history in wider buckets.
    pub fn widened(&self, width: Span) -> Self {
        let mut wide = Self { width, start: (self.start * self.width).div_euclid(width), points: VecDeque::new() };
        for (number, &point) in (self.start..).zip(&self.points) {
            match wide.points.get_mut(((number * self.width).div_euclid(width) - wide.start) as usize) {
                Some(merged) => *merged = Point(merged.0.saturating_add(point.0), merged.1.min(point.1), point.2),
                None => wide.points.push_back(point),
            }
        }
        wide
    }

    pub(crate) fn note(&mut self, time: Time, trust: Option<u8>, pulse: impl FnOnce() -> (u8, u8)) {
        if self.points.is_empty() {
            (self.width, self.start) = (WIDTHS[0], time.0.div_euclid(WIDTHS[0]));
        }
        let place = |series: &Self| time.0.div_euclid(series.width) - series.start;
        while place(self) >= MAX_POINTS as i64 {
            let Some(&wider) = WIDTHS.iter().find(|&&width| width > self.width) else {
                let excess = place(self) + 1 - MAX_POINTS as i64;
                self.points.drain(..self.points.len().min(excess as usize));
                self.start += excess;
                break;
            };
            *self = self.widened(wider);
        }
        let Ok(index) = usize::try_from(place(self)) else { return };
        if index >= self.points.len() {
            let ((trust, entropy), quiet) =
                (pulse(), self.points.back().map_or(Point(0, 100, 0), |last| Point(0, last.1, last.2)));
            self.points.reserve_exact((index + 1).next_multiple_of(MAX_POINTS / 6) - self.points.len());
            self.points.resize(index, quiet);
            self.points.push_back(Point(0, trust, entropy));
        }
        let Point(calls, lowest, entropy) = self.points[index];
        self.points[index] = Point(calls.saturating_add(1), trust.map_or(lowest, |trust| trust.min(lowest)), entropy);
    }
}

impl Use {
    /// The key of an event's kind of request, and its resource.
    fn key<'a>(event: &Event<'a>) -> (u64, Cow<'a, str>) {
        let resource = if event.resource.is_empty() {
            // A caller chooses its paths, and no role needs a long one.
            let path = event.uri.split('?').next().unwrap_or_default();
            path[..path.floor_char_boundary(MAX_PATH)].into()
        } else {
            target(event)
        };
        let impersonating = !event.impersonated.is_empty();
        let key = [event.verb, event.group, &resource, event.namespace].iter().fold(impersonating.into(), hash::key);
        (key, resource)
    }
}

impl Activity {
    pub(crate) fn use_of(&self, event: &Event<'_>) -> Option<&Use> {
        self.uses.get(&Use::key(event).0)
    }

    /// Without its usual requests and their history, which are most of its size.
    pub(crate) fn brief(&self) -> Self {
        let (acted_as, clients, deviations) = (self.acted_as.clone(), self.clients.clone(), self.deviations.clone());
        Self { acted_as, clients, deviations, used_legacy_token: self.used_legacy_token, ..Self::default() }
    }

    fn note_use(&mut self, event: &Event<'_>) {
        let (key, resource) = Use::key(event);
        if self.uses.len() >= self.uses.capacity().min(MAX_USES) && !self.uses.contains_key(&key) {
            if self.uses.len() >= MAX_USES {
                self.truncated = true;
                return;
            }
            // Uses are large and most identities have few, so doubling would waste much.
            self.uses.reserve_exact(1 + self.uses.len() / 4);
        }
        let used = self.uses.entry(key).or_insert_with(|| Use {
            verb: event.verb.into(),
            group: event.group.into(),
            resource: resource.into(),
            namespace: event.namespace.into(),
            first: event.time,
            last: event.time,
            names: Vec::with_capacity(1),
            any_name: None,
            suspect_names: Vec::new(),
            impersonating: !event.impersonated.is_empty(),
        });
        (used.first, used.last) = (used.first.min(event.time), used.last.max(event.time));
        if used.any_name.is_none() && used.names.iter().all(|(name, _)| name != event.name) {
            if used.names.len() < MAX_NAMES {
                used.names.push((event.name.into(), event.time))
            } else {
                used.any_name = Some(event.time)
            }
        }
    }

    fn note_acting(&mut self, user: &str, minted: bool, scored: Scored, last: Time) {
        let suspect = scored.evidence > 0.0 || scored.suspect;
        if let Some(known) = self.acted_as.iter_mut().find(|known| known.user == user && known.minted == minted) {
            (known.suspect, known.last) = (known.suspect || suspect, known.last.max(last));
            known.never_by_owner &= scored.suspect;
        } else if self.acted_as.len() < MAX_ACTED_AS * (1 + usize::from(suspect)) {
            self.acted_as.push(ActedAs { user: user.into(), minted, suspect, never_by_owner: scored.suspect, last });
        }
    }

    /// The earliest use of each verb on each resource, wherever it was.
    pub(crate) fn firsts(&self) -> impl Iterator<Item = &Use> {
        let mut firsts = Map::<_, &Use>::default();
        for used in self.uses.values() {
            let first = firsts.entry((&used.verb, &used.group, &used.resource)).or_insert(used);
            *first = if used.first < first.first { used } else { first };
        }
        firsts.into_values()
    }

    /// Whether the owner had made this kind of request before `time`.
    pub(crate) fn has_used(&self, deed: &Deed, time: Time) -> bool {
        let key = [&*deed.verb, &deed.group, &deed.resource, &deed.namespace].iter().fold(0, hash::key);
        self.uses.get(&key).is_some_and(|used| used.first < time)
    }

    fn trail(&mut self, event: &Event<'_>) -> &mut Trail {
        let credential = Credential::of(event);
        let known = self.trails.iter().position(|trail| Credential::parse(&trail.credential) == credential);
        let index = known.unwrap_or_else(|| {
            let unfiled = self.trails.iter().filter(|trail| !trail.is_filed).count();
            if unfiled >= MAX_UNFILED_TRAILS || self.trails.len() >= MAX_TRAILS {
                let least = (0..self.trails.len()).min_by_key(|&at| (self.trails[at].is_filed, self.trails[at].last));
                self.trails.remove(least.unwrap_or_default());
            }
            self.trails.reserve_exact(1);
            self.trails.push(Trail::of(credential, event.pod_name));
            self.trails.len() - 1
        });
        &mut self.trails[index]
    }

    /// Makes a trail of what an older store knew, which does not say whose calls they were.
    pub(crate) fn upgrade(&mut self) {
        let mut trail = Trail { is_filed: true, ..Trail::of(Credential::Account, "") };
        for used in self.uses.values_mut() {
            for name in std::mem::take(&mut used.suspect_names) {
                let Use { verb, group, resource, namespace, last, .. } = used.clone();
                let subresource = resource.split_once('/').map_or("", |(_, part)| part);
                let action = Action::of(&Event { verb: &verb, subresource, ..Event::default() });
                let deed = Deed { verb, group, resource, namespace, name, action, ..Deed::default() };
                trail.deeds.insert(trail.calls, Deed { served: true, first: last, last, calls: 1, ..deed });
                (trail.calls, trail.served, trail.last) = (trail.calls + 1, trail.calls + 1, trail.last.max(last));
            }
        }
        self.trails.extend((trail.calls > 0).then_some(trail));
    }

    pub(crate) fn note(&mut self, engine: &Engine, event: &Event<'_>, scored: Scored) {
        if !scored.suspect && !matches!(event.code, 401 | 403 | 429) {
            self.note_use(event);
            // A write that makes its object, as an apply does, needs the right to create it too.
            if event.code == 201 && matches!(event.verb, "patch" | "update") {
                self.note_use(&Event { verb: "create", ..*event });
            }
        }
        if scored.suspect || scored.evidence > 0.0 {
            self.trail(event).note(engine, event, scored.suspect);
        }
        if (event.resource, event.subresource) == ("serviceaccounts", "token") && event.succeeded() {
            self.note_acting(&names::username(event.namespace, event.name), true, scored, event.time);
        }
        if !event.impersonated.is_empty() {
            self.note_acting(event.impersonated, false, scored, event.time);
        }
        self.used_legacy_token |= !event.legacy_secret.is_empty();
        let program = event.agent.split(' ').next().unwrap_or_default();
        if self.clients.iter().all(|(address, known)| *address != event.address || known != program) {
            self.clients.truncate(MAX_CLIENTS - 1);
            self.clients.push_front((event.address, program.into()));
        }
        if scored.evidence > 0.0 || (scored.suspect && scored.new) {
            if self.deviations.len() >= MAX_DEVIATIONS {
                self.deviations.remove(MAX_DEVIATIONS / 2);
            }
            let object =
                [event.namespace, event.name].into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("/");
            let request = format!("{} {} {object}", event.verb, target(event)).trim_end().to_owned();
            self.deviations.push(Deviation {
                time: event.time,
                request,
                code: event.code,
                address: event.address,
                agent: program.to_compact_string(),
                evidence: scored.evidence,
            });
        }
    }
}
