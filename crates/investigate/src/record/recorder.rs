//! Runs beside the engine, and keeps what an investigation will want.

use std::hint::black_box;

use compact_str::CompactString;
use nhiguard_engine::hash::Map;
use nhiguard_engine::time::DAY;
use nhiguard_engine::{Engine, Event, Finding, Kind, Scored, Time};

use crate::Happening;
use crate::incident::{Register, Token};
use crate::record::activity::Activity;
use crate::record::acts::Acts;

#[derive(Default)]
pub struct Recorder {
    activities: Map<CompactString, Activity>,
    acts: Acts,
    pub incidents: Register,
}

impl Recorder {
    /// As [`Engine::warm`].
    pub fn warm(&self, events: &[Event<'_>]) {
        let known: Vec<_> = events.iter().filter_map(|event| Some((event, self.activities.get(event.user)?))).collect();
        for (_, activity) in &known {
            black_box((
                activity.series.points.back().copied(),
                activity.clients.iter().filter(|it| it.0.is_some()).count(),
            ));
        }
        let uses: Vec<_> = known.iter().filter_map(|(event, activity)| activity.use_of(event)).collect();
        uses.iter().for_each(|used| _ = black_box((used.last, used.any_name, used.names.first().map(|name| name.1))));
    }

    /// Keeps what an event shows, once the engine has scored it.
    pub fn note(&mut self, engine: &Engine, event: &Event<'_>, scored: Scored) {
        if !scored.counted {
            return;
        }
        self.acts.note(event);
        let index = self
            .activities
            .get_index_of(event.user)
            .unwrap_or_else(|| self.activities.insert_full(event.user.into(), Activity::default()).0);
        let activity = &mut self.activities[index];
        activity.changed = true;
        activity.note(engine, event, scored);
        let hundredths = |trust: f64| (trust * 100.0).round() as u8;
        activity.series.note(event.time, scored.trust.map(hundredths), || {
            let (trust, entropy) = engine.pulse(event.user, event.time).unwrap_or_default();
            (hundredths(trust), (entropy * 10.0).round() as u8)
        });
    }

    /// Files a finding under its incident.
    pub fn file(&mut self, finding: &Finding) {
        let minted = |token: &Token| {
            let trails = self.activities.get(token.user.as_str()).into_iter().flat_map(|activity| &activity.trails);
            let mut deeds = trails.filter(|it| it.credential == token.credential).flat_map(|it| it.deeds.values());
            deeds.any(|deed| deed.minted().is_some_and(|user| finding.identities.contains(&user)))
        };
        self.incidents.file(finding, |token| finding.kind == Kind::MintedBySuspect && minted(token));
        let ([user], Some(credential)) = (&finding.identities[..], &finding.suspect) else { return };
        self.acts.watch(user, credential, finding.pod.as_deref().unwrap_or_default());
        if let Some(activity) = self.activities.get_mut(user.as_str()) {
            activity.trails.iter_mut().filter(|trail| trail.credential == credential).for_each(|it| it.is_filed = true);
            activity.changed = true;
        }
    }

    /// People's acts that the log has shown since the last call.
    pub fn take_happenings(&mut self) -> Vec<Happening> {
        std::mem::take(&mut self.acts.seen)
    }

    pub fn get(&self, user: &str) -> Option<&Activity> {
        self.activities.get(user)
    }

    /// Drops what is older than `cutoff`. The operator calls it at its start, and then hourly.
    pub fn retain(&mut self, cutoff: Time) {
        for activity in self.activities.values_mut() {
            let size = |it: &Activity| it.uses.len() + it.acted_as.len() + it.deviations.len() + it.trails.len();
            let before = size(activity);
            let newest = activity.uses.values().map(|used| used.last).max().unwrap_or_default();
            activity.uses.retain(|_, used| used.last >= cutoff);
            activity.acted_as.retain(|acted| acted.last >= cutoff);
            activity.deviations.retain(|deviation| deviation.time >= cutoff);
            // Evidence that came to nothing in this time never will.
            activity.trails.retain(|trail| trail.last >= cutoff && (trail.is_filed || newest - trail.last < 8 * DAY));
            if activity.uses.is_empty() && activity.trails.is_empty() && before > 0 {
                activity.clients.clear();
            }
            activity.changed |= size(activity) != before;
        }
        self.incidents.retain(cutoff);
        self.acts.forget_objects();
        for token in self.incidents.iter().filter(|incident| !incident.is_closed()).flat_map(|it| &it.tokens) {
            self.acts.watch(&token.user, &token.credential, token.pod.as_deref().unwrap_or_default());
        }
    }

    /// Drops the half of an account's kinds of request that were last used earliest. Returns whether there were any.
    pub fn shed(&mut self, user: &str) -> bool {
        let Some(activity) = self.activities.get_mut(user).filter(|it| it.uses.len() > 1) else { return false };
        activity.uses.sort_by_cached_key(|_, used| std::cmp::Reverse(used.last));
        activity.uses.truncate(activity.uses.len() / 2);
        activity.uses.shrink_to_fit();
        (activity.truncated, activity.changed) = (true, true);
        true
    }

    pub fn forget(&mut self, user: &str) {
        self.activities.swap_remove(user);
    }

    /// The users whose activities have changed since the last call.
    pub fn take_changed(&mut self) -> impl Iterator<Item = &str> {
        self.activities.iter_mut().filter_map(|(user, it)| std::mem::take(&mut it.changed).then_some(user.as_str()))
    }

    pub fn restore(&mut self, user: &str, mut activity: Activity) {
        activity.upgrade();
        self.activities.insert(user.into(), activity);
    }
}
