//! What has changed in the state since it was last stored, and the transaction that stores it.

use std::collections::{BTreeMap, BTreeSet};

use nhiguard_engine::{Finding, Time};
use nhiguard_investigate::Happening;
use redb::{Table, WriteTransaction};

use super::error::StoreError;
use super::file::Store;
use super::format::RESTORED;
use super::tables::{ACTIVITIES, FINDINGS, HISTORY, IDENTITIES, INCIDENTS, META, MODELS, REPEATS, SURROUNDINGS};
use crate::codec::encode;
use crate::state::{Owed, Part, Reached, Row, Shared, State};

/// So few that scoring hardly waits for them.
const ACCOUNTS_A_TURN: usize = 32;

/// It keeps what it has collected until that is written, so that a full disk only delays it.
#[derive(Default)]
pub(crate) struct Changes {
    accounts: BTreeSet<String>,
    /// None for one that is to go.
    models: BTreeMap<String, Option<Vec<u8>>>,
    incidents: BTreeMap<String, Option<Vec<u8>>>,
    meta: BTreeMap<&'static str, Vec<u8>>,
    happenings: Vec<Happening>,
    findings: Vec<Finding>,
    /// Findings and history from before this are to go.
    pub cutoff: Option<Time>,
    /// The sources as they were last collected, to tell whether they have moved.
    sources: Vec<u8>,
    reached: Reached,
}

impl Changes {
    /// Stores the state of one moment, while scoring goes on.
    pub fn save(&mut self, store: &Store, shared: &Shared) -> Result<(), StoreError> {
        let written = store.with(|database| {
            self.collect(&mut shared.lock())?;
            if self.is_empty() {
                return Ok(false);
            }
            let transaction = database.begin_write()?;
            self.write_accounts(&transaction, shared)?;
            self.write_rest(&transaction)?;
            Ok(transaction.commit().map(|()| true)?)
        });
        let mut state = shared.lock();
        state.owed = Owed::default();
        if !written? {
            return Ok(());
        }
        let saved = std::mem::take(self);
        state.happenings.drain(..saved.happenings.len());
        state.unstored.drain(..saved.findings.len());
        drop(state);
        self.sources = saved.sources;
        shared.stored.send_replace(saved.reached);
        Ok(())
    }

    /// Chooses this moment. The accounts become owed, and the rest is encoded at once.
    fn collect(&mut self, state: &mut State) -> Result<(), StoreError> {
        self.models.extend(state.forgotten.iter().map(|user| (user.clone(), None)));
        for (user, fit) in state.fitted.drain(..).filter(|(_, fit)| !fit.is_abandoned()) {
            self.models.insert(user, Some(encode(fit.models())?));
        }
        let changed = state.engine.take_changed().chain(state.recorder.take_changed());
        self.accounts.extend(changed.map(str::to_owned).chain(state.forgotten.drain(..)));
        state.owed = Owed::default();
        state.owed.extend(self.accounts.iter().rev().cloned());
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
        if sources != self.sources || !self.accounts.is_empty() {
            self.meta.insert(SURROUNDINGS, encode(state.engine.surroundings())?);
            self.meta.insert("sources", sources.clone());
            self.sources = sources;
        }
        let positions = state.sources.iter().map(|(name, source)| (name.clone(), source.position.clone())).collect();
        self.reached = Reached { positions, received: state.received };
        Ok(())
    }

    fn is_empty(&self) -> bool {
        self.accounts.is_empty()
            && self.models.is_empty()
            && self.incidents.is_empty()
            && self.meta.is_empty()
            && self.happenings.is_empty()
            && self.findings.is_empty()
            && self.cutoff.is_none()
    }

    fn write_accounts(&mut self, transaction: &WriteTransaction, shared: &Shared) -> Result<(), StoreError> {
        let (mut identities, mut activities) =
            (transaction.open_table(IDENTITIES)?, transaction.open_table(ACTIVITIES)?);
        loop {
            let rows = self.next_rows(&mut shared.lock())?;
            if rows.is_empty() {
                return Ok(());
            }
            for Row { user, identity, activity } in rows {
                put(&mut identities, &user, identity.as_deref())?;
                put(&mut activities, &user, activity.as_deref())?;
            }
        }
    }

    fn next_rows(&mut self, state: &mut State) -> Result<Vec<Row>, StoreError> {
        // That is rare, and taking them all at once ends it.
        let most = if state.owed.is_outdated { self.collect(state).map(|()| usize::MAX)? } else { ACCOUNTS_A_TURN };
        let rows = state.owed.take(most, &state.engine, &state.recorder)?;
        for Row { user, identity, activity } in &rows {
            match state.engine.identity(user) {
                Some(_) => [(Part::Identity, identity), (Part::Activity, activity)]
                    .into_iter()
                    .for_each(|(part, bytes)| state.budget.note(user, part, bytes.as_ref().map_or(0, Vec::len))),
                // It has been forgotten since it was encoded.
                None => state.forgotten.extend(identity.as_ref().map(|_| user.clone())),
            }
        }
        Ok(rows)
    }

    fn write_rest(&self, transaction: &WriteTransaction) -> Result<(), StoreError> {
        let mut meta = transaction.open_table(META)?;
        meta.remove(RESTORED)?;
        for (key, value) in &self.meta {
            meta.insert(key, &value[..])?;
        }
        for (table, entries) in [(MODELS, &self.models), (INCIDENTS, &self.incidents)] {
            let mut table = transaction.open_table(table)?;
            entries.iter().try_for_each(|(key, value)| put(&mut table, key, value.as_deref()))?;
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
}

fn put(table: &mut Table<'_, &str, &[u8]>, key: &str, value: Option<&[u8]>) -> Result<(), StoreError> {
    match value {
        Some(bytes) => table.insert(key, bytes)?,
        None => table.remove(key)?,
    };
    Ok(())
}

#[cfg(test)]
mod tests {
    use nhiguard_audit::Pseudonyms;
    use nhiguard_engine::Event;
    use nhiguard_engine::time::DAY;

    use super::*;

    const USERS: [&str; 2] = ["system:serviceaccount:shop:cart", "system:serviceaccount:shop:till"];

    /// The events of each account that are stored, if `meanwhile` happens after the moment is chosen.
    fn stored_events(meanwhile: impl Fn(&mut State)) -> [u64; 2] {
        let new = || Shared::new(Default::default(), Pseudonyms::default(), std::sync::mpsc::channel().0);
        let (folder, shared, mut changes) = (tempfile::tempdir().unwrap(), new(), Changes::default());
        let store = Store::open(folder.path()).unwrap();
        USERS.iter().for_each(|user| call(&mut shared.lock(), user));
        changes.collect(&mut shared.lock()).unwrap();
        meanwhile(&mut shared.lock());
        let write = |database: &redb::Database| {
            let transaction = database.begin_write()?;
            changes.write_accounts(&transaction, &shared)?;
            Ok(transaction.commit()?)
        };
        store.with(write).unwrap();
        let restarted = new();
        store.load(&mut restarted.lock()).unwrap();
        USERS.map(|user| restarted.lock().engine.identity(user).unwrap().record.events)
    }

    fn call(state: &mut State, user: &str) {
        state.preserve(user);
        state.engine.observe(&Event { time: Time(DAY), user, verb: "get", resource: "pods", ..Event::default() });
    }

    #[test]
    fn what_is_scored_during_a_checkpoint_is_left_to_the_next() {
        assert_eq!(stored_events(|state| call(state, USERS[0])), [1, 1]);
    }

    #[test]
    fn a_finding_about_an_account_that_is_still_owed_moves_the_moment() {
        let meanwhile = |state: &mut State| {
            call(state, USERS[0]);
            state.owed.note_finding(USERS[1]);
        };
        assert_eq!(stored_events(meanwhile), [2, 1]);
    }
}
