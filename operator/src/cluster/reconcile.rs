//! Gives every account a profile and keeps its status current: at once for a decision, else at a bounded rate.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use kube::Api;
use kube::api::{DeleteParams, Patch, PatchParams, PostParams, Preconditions};
use nhiguard_crds::{LenientProfile, NHIProfile, NHIProfileSpec, Status};
use nhiguard_engine::{MAX_BLOCKED, names};
use nhiguard_runtime::health::Health;
use nhiguard_runtime::{now, objects, refusal};
use serde_json::json;

use crate::cluster::status::{self, Need};
use crate::state::{Account, Shared, State};

const IN_FLIGHT: usize = 8;
/// Of those, the most that may be writes that no decision waits for.
const ROUTINE_IN_FLIGHT: usize = 4;
const TICK: Duration = Duration::from_millis(250);
const CHECKED_PER_TICK: usize = 100;
const RETRY_AFTER: Duration = Duration::from_secs(1);
const TIMEOUT: Duration = Duration::from_secs(10);
/// The status of a flooded account takes at most one part in this many of the time, since it holds the scoring lock.
const DUTY: u32 = 20;
const PART: &str = "writing profiles";

enum Work {
    Create,
    Write { uid: String, status: Box<Status> },
    Delete(Preconditions),
}

pub(crate) async fn run(client: kube::Client, shared: &Shared, health: &Health) {
    let (mut running, mut busy) = (FuturesUnordered::new(), HashSet::new());
    let mut tick = tokio::time::interval(TICK);
    tick.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    let (mut cursor, mut budget) = (0, 0.0_f64);
    loop {
        let mut ticked = false;
        tokio::select! {
            () = shared.urgent.notified() => {}
            Some(user) = running.next() => drop(busy.take::<String>(&user)),
            _ = tick.tick() => ticked = true,
        }
        let start = |user: String, work, busy: &mut HashSet<String>| {
            busy.insert(user.clone());
            running.push(attempt(&client, shared, health, user, work));
        };
        let mut state = shared.lock();
        while let Some(user) = state.next_urgent(&busy) {
            if let Some((work, Need::Now)) = state.plan(&user) {
                start(user, work, &mut busy);
            }
        }
        if !ticked {
            continue;
        }
        let rate = shared.config.rates.status_writes;
        budget = (budget + rate * TICK.as_secs_f64()).min(rate.max(1.0));
        for _ in 0..CHECKED_PER_TICK.min(state.accounts.len()) {
            let Some((user, _)) = state.accounts.get_index(cursor % state.accounts.len().max(1)) else { break };
            let user = user.clone();
            match state.plan(&user).filter(|_| !busy.contains(&user)) {
                Some((_, Need::Now)) => _ = state.urgent.insert(user),
                // The cursor waits here, so that every account gets its turn.
                Some((_, Need::Soon)) if budget < 1.0 || busy.len() >= ROUTINE_IN_FLIGHT => break,
                Some((work, Need::Soon)) => {
                    budget -= 1.0;
                    start(user, work, &mut busy);
                }
                _ => {}
            }
            cursor += 1;
        }
        // Time alone changes these, and the cursor may be far away.
        let State { accounts, urgent, .. } = &mut *state;
        let blocked = accounts.iter().filter(|(_, account)| !account.outcomes.is_empty());
        urgent.extend(blocked.map(|(user, _)| user.clone()));
    }
}

impl State {
    /// The newest urgent account that is not being written, if there is room: a finding must not queue behind an installation.
    fn next_urgent(&mut self, busy: &HashSet<String>) -> Option<String> {
        let rests = |user: &String| self.accounts.get(user).is_some_and(Account::rests);
        let index = self.urgent.iter().rposition(|user| !(busy.contains(user) || rests(user)));
        let index = index.filter(|_| busy.len() < IN_FLIGHT)?;
        self.urgent.shift_remove_index(index)
    }

    fn plan(&mut self, user: &str) -> Option<(Work, Need)> {
        let (account, now) = (self.accounts.get_mut(user)?, now());
        let Some(profile) = &account.profile else {
            if account.uid.is_none() {
                self.accounts.swap_remove(user);
                return None;
            }
            return Some((Work::Create, Need::Now));
        };
        if account.uid.is_none() && profile.disposable {
            let (uid, resource_version) = (Some(profile.uid.clone()), Some(profile.resource_version.clone()));
            return Some((Work::Delete(Preconditions { uid, resource_version }), Need::Now));
        }
        if account.rests() {
            return None;
        }
        let (started, view) = (Instant::now(), self.engine.view(user, now));
        let is_costly = view.suspects.len() > MAX_BLOCKED;
        let open: HashSet<_> = view.suspects.iter().map(|suspect| &suspect.finding).collect();
        account.outcomes.retain(|finding, _| open.contains(finding));
        let mut status = Box::new(status::build(view, account, profile, self.intake, now));
        for suspect in &mut status.suspects {
            suspect.incident = self.recorder.incidents.of_finding(&suspect.finding).map(|it| it.id.clone());
        }
        let need = status::need(profile.status.as_ref(), &status, now - account.written_at);
        account.rests_until = is_costly.then(|| Instant::now() + started.elapsed() * DUTY);
        Some((Work::Write { uid: profile.uid.clone(), status }, need))
    }
}

async fn attempt(client: &kube::Client, shared: &Shared, health: &Health, user: String, work: Work) -> String {
    let Some((namespace, name)) = names::service_account(&user) else { return user };
    let outcome = tokio::time::timeout(TIMEOUT, perform(Api::namespaced(client.clone(), namespace), name, &work)).await;
    let fault = match outcome {
        Ok(Ok(())) => {
            health.fine(PART);
            let mut state = shared.lock();
            if let (Work::Write { uid, status }, Some(account)) = (work, state.accounts.get_mut(&user)) {
                account.written_at = now();
                account
                    .profile
                    .iter_mut()
                    .filter(|profile| profile.uid == uid)
                    .for_each(|profile| profile.status = Some(*status.clone()));
            }
            return user;
        }
        // The object changed under us, or its namespace is going: the watch will tell.
        Ok(Err(error))
            if matches!(refusal(&error), Some(404 | 409))
                || nhiguard_runtime::chain(&error).contains("being terminated") =>
        {
            return user;
        }
        Ok(Err(error)) => nhiguard_runtime::chain(&error),
        Err(_) => nhiguard_runtime::NO_ANSWER.to_owned(),
    };
    health.failing(PART, fault);
    tokio::time::sleep(RETRY_AFTER).await;
    // At the back, so that one that keeps failing holds up no other.
    shared.lock().urgent.insert_before(0, user.clone());
    user
}

#[tracing::instrument(name = "write_profile", skip(profiles, work))]
async fn perform(profiles: Api<LenientProfile>, name: &str, work: &Work) -> kube::Result<()> {
    match work {
        Work::Create => {
            let profile =
                NHIProfile { metadata: objects::metadata(name), spec: NHIProfileSpec::default(), status: None };
            let typed: Api<NHIProfile> =
                Api::namespaced(profiles.clone().into_client(), profiles.namespace().unwrap_or_default());
            typed.create(&PostParams::default(), &profile).await?;
        }
        Work::Write { uid, status } => {
            let patch = json!([{"op": "test", "path": "/metadata/uid", "value": uid}, {"op": "add", "path": "/status", "value": status}]);
            let patch = Patch::<()>::Json(serde_json::from_value(patch).map_err(kube::Error::SerdeError)?);
            profiles.patch_status(name, &PatchParams::default(), &patch).await?;
        }
        Work::Delete(preconditions) => {
            _ = profiles.delete(name, &DeleteParams::default().preconditions(preconditions.clone())).await?
        }
    }
    Ok(())
}
