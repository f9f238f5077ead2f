//! What has changed in the state since it was last stored, and the transaction that stores it.

use std::collections::BTreeMap;

use nhiguard_engine::{Finding, Time};
use nhiguard_investigate::Happening;
use redb::WriteTransaction;

use super::codec::{encode, encode_in};
use super::{
    ACTIVITIES, FINDINGS, HISTORY, IDENTITIES, INCIDENTS, META, MODELS, REPEATS, RESTORED, SURROUNDINGS, StoreError,
};
use crate::state::{Shared, State};

#[derive(Default)]
pub(crate) struct Changes {
    /// None for one that is to go.
    identities: BTreeMap<String, Option<Vec<u8>>>,
    models: BTreeMap<String, Option<Vec<u8>>>,
    activities: BTreeMap<String, Option<Vec<u8>>>,
    incidents: BTreeMap<String, Option<Vec<u8>>>,
    meta: BTreeMap<&'static str, Vec<u8>>,
    happenings: Vec<Happening>,
    findings: Vec<Finding>,
    /// Findings and history from before this are to go.
    pub cutoff: Option<Time>,
    /// The sources as they were last collected, to tell whether they have moved.
    sources: Vec<u8>,
    reached: Reached,
    scratch: Vec<u8>,
}

/// How far the intake had got.
#[derive(Clone, Default)]
pub(crate) struct Reached {
    /// By source.
    pub positions: BTreeMap<String, Vec<u8>>,
    pub received: u64,
}

impl Changes {
    /// Encodes up to `most` of the changed accounts, and returns whether there may be more. Only [`collect`](Self::collect)
    /// makes the changes fit for writing: it takes those that have changed again.
    pub fn collect_accounts(&mut self, state: &mut State, most: usize) -> Result<bool, StoreError> {
        for user in state.forgotten.drain(..) {
            self.models.insert(user.clone(), None);
            self.activities.insert(user.clone(), None);
            self.identities.insert(user, None);
        }
        let mut counts = [0; 2];
        for (user, identity) in state.engine.take_changed().take(most) {
            self.identities.insert(user.to_owned(), Some(encode_in(identity, &mut self.scratch)?));
            counts[0] += 1;
        }
        for (user, activity) in state.recorder.take_changed().take(most) {
            self.activities.insert(user.to_owned(), Some(encode_in(activity, &mut self.scratch)?));
            counts[1] += 1;
        }
        Ok(counts.contains(&most))
    }

    pub fn collect(&mut self, state: &mut State) -> Result<(), StoreError> {
        for (user, fit) in state.fitted.drain(..).filter(|(_, fit)| !fit.is_abandoned()) {
            self.models.insert(user, Some(encode_in(fit.models(), &mut self.scratch)?));
        }
        self.collect_accounts(state, usize::MAX)?;
        for (id, incident) in state.recorder.incidents.take_changed() {
            self.incidents.insert(id, incident.map(encode).transpose()?);
        }
        // They stay in the state until they are saved, where `Query` finds them.
        (self.happenings, self.findings) = (state.happenings.clone(), state.unstored.clone());
        if state.outbox.take_changed() {
            self.meta.insert("outbox", serde_json::to_vec(&state.outbox)?);
        }
        if std::mem::take(&mut state.may_repeat) {
            self.meta.insert(REPEATS, encode(&state.repeats)?);
        }
        let sources = serde_json::to_vec(&state.sources)?;
        if sources != self.sources || !self.identities.is_empty() {
            self.meta.insert(SURROUNDINGS, encode(state.engine.surroundings())?);
            self.meta.insert("sources", sources.clone());
            self.sources = sources;
        }
        let positions = state.sources.iter().map(|(name, source)| (name.clone(), source.position.clone())).collect();
        self.reached = Reached { positions, received: state.received };
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        let tables = [&self.identities, &self.models, &self.activities, &self.incidents];
        tables.iter().all(|table| table.is_empty())
            && self.meta.is_empty()
            && self.happenings.is_empty()
            && self.findings.is_empty()
            && self.cutoff.is_none()
    }

    pub(super) fn write(&self, transaction: &WriteTransaction) -> Result<(), StoreError> {
        let mut meta = transaction.open_table(META)?;
        meta.remove(RESTORED)?;
        for (key, value) in &self.meta {
            meta.insert(key, &value[..])?;
        }
        let tables = [(IDENTITIES, &self.identities), (MODELS, &self.models), (ACTIVITIES, &self.activities)];
        for (table, entries) in tables.into_iter().chain([(INCIDENTS, &self.incidents)]) {
            let mut table = transaction.open_table(table)?;
            for (user, value) in entries {
                match value {
                    Some(bytes) => table.insert(user.as_str(), &bytes[..])?,
                    None => table.remove(user.as_str())?,
                };
            }
        }
        let mut findings = transaction.open_table(FINDINGS)?;
        for finding in &self.findings {
            findings.insert((finding.time.0, finding.id.as_str()), &serde_json::to_vec(finding)?[..])?;
        }
        let mut history = transaction.open_table(HISTORY)?;
        for happening in &self.happenings {
            history.insert((happening.time.0, happening.user.as_str()), &serde_json::to_vec(happening)?[..])?;
        }
        if let Some(cutoff) = self.cutoff {
            findings.retain_in(..(cutoff.0, ""), |_, _| false)?;
            history.retain_in(..(cutoff.0, ""), |_, _| false)?;
        }
        Ok(())
    }

    /// Starts afresh after a write.
    pub fn saved(&mut self, shared: &Shared) {
        let (saved, mut state) = (std::mem::take(self), shared.lock());
        state.happenings.drain(..saved.happenings.len());
        state.unstored.drain(..saved.findings.len());
        drop(state);
        self.sources = saved.sources;
        shared.stored.send_replace(saved.reached);
    }
}
