//! What the operator holds in memory, behind one lock. Once the store is loaded, it is never held across I/O.

mod budget;
pub(crate) mod outbox;
mod owed;

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, mpsc};
use std::time::Instant;

use indexmap::{IndexMap, IndexSet};
use nhiguard_audit::Pseudonyms;
use nhiguard_audit::Repeats;
use nhiguard_config::Config;
use nhiguard_crds::{Outcome, Status};
use nhiguard_engine::layers::Fit;
use nhiguard_engine::spec::{Declared, Override};
use nhiguard_engine::{Engine, Finding, Time};
use nhiguard_investigate::{Happening, Recorder};
use nhiguard_runtime::report::{Intake, Source};
use tokio::sync::{Notify, watch};

pub(crate) use self::budget::{Budget, Part};
use self::outbox::Outbox;
pub(crate) use self::owed::{Owed, Row};

pub(crate) struct Shared {
    pub config: Arc<Config>,
    state: Mutex<State>,
    /// Some status must be written at once.
    pub urgent: Notify,
    /// There are findings to announce, and to store.
    pub to_announce: Notify,
    pub to_store: Notify,
    pub to_send: watch::Sender<()>,
    pub to_fit: mpsc::Sender<(String, Fit)>,
    pub fits_pending: AtomicU64,
    /// A copy of the state's count, for whoever must not lock it.
    pub received: AtomicU64,
    pub stored: watch::Sender<Reached>,
    pub tampering: watch::Sender<Option<Tampering>>,
}

/// How far the intake had got.
#[derive(Clone, Default)]
pub(crate) struct Reached {
    /// By source.
    pub positions: BTreeMap<String, Vec<u8>>,
    pub received: u64,
}

/// The first change to our admission webhook that is still to be undone.
#[derive(Clone, PartialEq)]
pub(crate) struct Tampering {
    pub at: Time,
    pub by: String,
}

pub(crate) struct State {
    pub engine: Engine,
    pub recorder: Recorder,
    pub budget: Budget,
    pub owed: Owed,
    pub pseudonyms: Pseudonyms,
    /// By username: every service account that exists, or has a profile.
    pub accounts: IndexMap<String, Account>,
    pub sources: BTreeMap<String, Source>,
    /// Accounts whose status may have changed in a way that enforcement depends on.
    pub urgent: IndexSet<String>,
    /// Events since this process started.
    pub received: u64,
    pub repeats: Repeats,
    /// A broker has fed events that it may send again, so `repeats` must be stored with them.
    pub may_repeat: bool,
    pub intake: Intake,
    pub outbox: Outbox,
    pub unannounced: Vec<Finding>,
    pub unstored: Vec<Finding>,
    /// Responses and feedback that have yet to be stored.
    pub happenings: Vec<Happening>,
    /// Models that have been fitted, and not yet stored.
    pub fitted: Vec<(String, Fit)>,
    /// Identities to drop from the store.
    pub forgotten: Vec<String>,
    /// Deleted pods, oldest first. Their facts are kept a while for events that arrive late.
    pub deleted_pods: VecDeque<(Time, Box<str>)>,
    /// The log's time when departed accounts and nodes were last forgotten.
    pub swept: Time,
    /// When this store was made. What happened before is history.
    pub installed: Time,
    /// Whether the store has been read. Until then, overrides wait.
    pub loaded: bool,
}

impl State {
    /// Call it before an account changes in a way that a replay would repeat.
    pub fn preserve(&mut self, user: &str) {
        self.owed.preserve(user, &self.engine, &self.recorder);
    }
}

#[derive(Default)]
pub(crate) struct Account {
    /// The UID of the ServiceAccount, while it exists.
    pub uid: Option<String>,
    pub profile: Option<Profile>,
    /// What the responder did, by finding.
    pub outcomes: HashMap<String, Outcome>,
    pub written_at: Time,
    /// Its status is not worked out again before then.
    pub rests_until: Option<Instant>,
}

impl Account {
    pub fn rests(&self) -> bool {
        self.rests_until.is_some_and(|until| Instant::now() < until)
    }
}

#[derive(Default)]
pub(crate) struct Profile {
    pub uid: String,
    pub resource_version: String,
    pub generation: i64,
    /// The operator made it and nobody has declared anything in it, so it may go when its account does.
    pub disposable: bool,
    pub declared: Declared,
    pub overrides: Vec<Override>,
    /// Why a field of its spec cannot be read.
    pub malformed: Option<String>,
    pub status: Option<Status>,
}

impl Shared {
    pub fn new(config: Arc<Config>, pseudonyms: Pseudonyms, to_fit: mpsc::Sender<(String, Fit)>) -> Self {
        let state = State {
            engine: Engine::new(Arc::new(config.policy.clone())),
            recorder: Recorder::default(),
            budget: Budget::default(),
            owed: Owed::default(),
            pseudonyms,
            happenings: Vec::new(),
            accounts: IndexMap::new(),
            sources: BTreeMap::new(),
            urgent: IndexSet::new(),
            received: 0,
            repeats: Repeats::default(),
            may_repeat: false,
            intake: Intake::Starting,
            outbox: Outbox::default(),
            unannounced: Vec::new(),
            unstored: Vec::new(),
            fitted: Vec::new(),
            forgotten: Vec::new(),
            deleted_pods: VecDeque::new(),
            swept: Time(0),
            installed: Time(0),
            loaded: false,
        };
        let (urgent, to_announce, to_store, to_send, fits_pending, received, stored) = Default::default();
        Self {
            config,
            state: Mutex::new(state),
            urgent,
            to_announce,
            to_store,
            to_send,
            to_fit,
            fits_pending,
            received,
            stored,
            tampering: watch::Sender::default(),
        }
    }

    pub fn lock(&self) -> MutexGuard<'_, State> {
        // State that a panic left half changed must not be stored: a restart resumes from the last checkpoint.
        self.state.lock().unwrap_or_else(|_| std::process::abort())
    }

    /// Changes the state, and wakes whoever has work because of it.
    pub fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.lock();
        let result = change(&mut state);
        self.received.store(state.received, Ordering::Relaxed);
        let State { urgent, engine, recorder, happenings, .. } = &mut *state;
        happenings.extend(recorder.take_happenings());
        urgent.extend(engine.take_touched());
        let findings = engine.take_findings();
        if !findings.is_empty() {
            // The last in line is served first.
            for user in findings.iter().flat_map(|finding| &finding.identities) {
                state.owed.note_finding(user);
                state.urgent.shift_remove(user);
                state.urgent.insert(user.clone());
            }
            for finding in &findings {
                let State { recorder, outbox, .. } = &mut *state;
                recorder.file(finding);
                outbox.open(finding.clone(), &recorder.incidents);
            }
            self.to_send.send_replace(());
            state.unstored.extend(findings.clone());
            state.unannounced.extend(findings);
            self.to_announce.notify_one();
            self.to_store.notify_one();
        }
        if state.loaded {
            let fits = state.engine.take_fits();
            self.fits_pending.fetch_add(fits.len() as u64, Ordering::Relaxed);
            fits.into_iter().for_each(|fit| _ = self.to_fit.send(fit));
        }
        if !state.urgent.is_empty() {
            self.urgent.notify_one();
        }
        result
    }
}
