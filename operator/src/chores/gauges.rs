//! The operator's gauges.
//!
//! A scrape holds the metrics' own lock, which a counter's first use takes under the state's. So no gauge may lock the
//! state: they read a copy that is made every second.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use nhiguard_engine::Decision;
use nhiguard_engine::time::SECOND;
use nhiguard_investigate::incident::{self, State::Contained, State::Open};
use nhiguard_runtime::now;
use nhiguard_runtime::report::Intake;
use nhiguard_runtime::telemetry::{self, KeyValue};
use tokio::sync::watch;

use crate::cluster::report::SILENT_AFTER;
use crate::state::{Shared, State};

const EVERY: Duration = Duration::from_secs(1);
const DECISIONS: [Decision; 3] = [Decision::Allow, Decision::Alert, Decision::Block];
const UNCLOSED: [(Decision, incident::State); 4] =
    [(Decision::Alert, Open), (Decision::Alert, Contained), (Decision::Block, Open), (Decision::Block, Contained)];

struct Figures {
    intake: Intake,
    lag: Option<f64>,
    notices: usize,
    unreported: u64,
    profiles: [usize; DECISIONS.len()],
    incidents: [usize; UNCLOSED.len()],
    unfinished: usize,
}

impl Figures {
    fn of(state: &State) -> Self {
        let recent = state.sources.values().filter(|source| now() - source.last_arrival < SILENT_AFTER);
        let decisions =
            || state.accounts.values().filter_map(|account| Some(account.profile.as_ref()?.status.as_ref()?.decision));
        let incidents = || state.recorder.incidents.iter();
        Self {
            intake: state.intake,
            lag: recent
                .map(|source| source.last_arrival - source.last_event)
                .max()
                .map(|lag| lag as f64 / SECOND as f64),
            notices: state.outbox.pending(),
            incidents: UNCLOSED.map(|wanted| incidents().filter(|it| (it.decision, it.state) == wanted).count()),
            unfinished: incidents().filter(|incident| incident.is_unfinished()).count(),
            unreported: state.engine.unreported(),
            profiles: DECISIONS.map(|wanted| decisions().filter(|&decision| decision == wanted).count()),
        }
    }
}

pub(crate) async fn run(shared: &Arc<Shared>) {
    let (latest, figures) = watch::channel(Figures::of(&shared.lock()));
    let gauge = |name, description, read: fn(&Figures, &Shared) -> Option<f64>| {
        let (figures, shared) = (figures.clone(), shared.clone());
        telemetry::gauge(name, description, move || read(&figures.borrow(), &shared));
    };
    gauge("nhiguard_nothing_arriving", "1 while no audit event arrives", |it, _| {
        Some((it.intake == Intake::NothingArriving).into())
    });
    gauge("nhiguard_nothing_parsed", "1 while what arrives is not an audit log", |it, _| {
        Some((it.intake == Intake::NothingParsed).into())
    });
    gauge("nhiguard_audit_lag_seconds", "How old the slowest source's latest event was when it arrived", |it, _| {
        it.lag
    });
    gauge("nhiguard_notifications_pending", "Notices that some receiver has yet to take", |it, _| {
        Some(it.notices as f64)
    });
    gauge("nhiguard_findings_unreported", "Findings left out because their identity made too many at once", |it, _| {
        Some(it.unreported as f64)
    });
    gauge("nhiguard_fits_pending", "Refits that wait for the training thread", |_, shared| {
        Some(shared.fits_pending.load(Relaxed) as f64)
    });
    gauge("nhiguard_events_unstored", "Events since the last checkpoint, which a crash would replay", |_, shared| {
        let stored = shared.stored.borrow().received;
        Some(shared.received.load(Relaxed).saturating_sub(stored) as f64)
    });
    gauge("nhiguard_incidents_unfinished", "Incidents with a token that was to be revoked and still works", |it, _| {
        Some(it.unfinished as f64)
    });
    let copy = figures.clone();
    telemetry::meter()
        .u64_observable_gauge("nhiguard_incidents")
        .with_description("Incidents that are not closed")
        .with_callback(move |gauge| {
            for (count, (decision, state)) in copy.borrow().incidents.into_iter().zip(UNCLOSED) {
                let state = KeyValue::new("state", nhiguard_engine::text::word(state));
                gauge.observe(count as u64, &[KeyValue::new("decision", decision.to_string()), state]);
            }
        })
        .build();
    telemetry::meter()
        .u64_observable_gauge("nhiguard_profiles")
        .with_description("Profiles by decision")
        .with_callback(move |gauge| {
            for (count, decision) in figures.borrow().profiles.into_iter().zip(DECISIONS) {
                gauge.observe(count as u64, &[KeyValue::new("decision", decision.to_string())]);
            }
        })
        .build();
    loop {
        tokio::time::sleep(EVERY).await;
        let figures = Figures::of(&shared.lock());
        latest.send_replace(figures);
    }
}
