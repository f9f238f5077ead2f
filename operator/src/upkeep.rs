//! What the state needs after a start, and from time to time.

use nhiguard_engine::time::{DAY, HOUR, Span};
use nhiguard_engine::{Credential, Decision, Time, names};
use nhiguard_runtime::now;

use crate::state::State;
use crate::status;

/// An account that comes back within this time, as after a reinstall, finds its baseline.
const BASELINE_OUTLIVES: Span = 30 * DAY;

impl State {
    /// Catches up with what happened while the operator was away. Status outlives even a lost store, so its
    /// blocks are taken back before the overrides that may lift them.
    pub fn catch_up(&mut self, restored: bool) {
        let now = now();
        self.engine.set_horizon(self.installed);
        if restored {
            self.engine.disarm_blocks();
        }
        for (user, account) in &mut self.accounts {
            let Some(profile) = &account.profile else { continue };
            if let Some(status) = &profile.status {
                status::blocks(status, now).for_each(|suspect| self.engine.restore_block(user, suspect, now));
                account.outcomes.extend(
                    status
                        .suspects
                        .iter()
                        .filter_map(|suspect| Some((suspect.finding.clone(), suspect.outcome.clone()?))),
                );
            }
            self.engine.refresh(user, now);
            self.engine.declare(user, &profile.declared, &profile.overrides, now);
            for suspect in
                self.engine.view(user, now).suspects.iter().filter(|suspect| suspect.decision == Decision::Block)
            {
                let credential = Credential::parse(&suspect.credential);
                if matches!(credential, Credential::Pod(uid) if !self.engine.knows_pod(uid)) {
                    self.engine.end(user, credential, now);
                }
            }
        }
        self.loaded = true;
    }

    /// Drops activity from before `cutoff`, people not seen since, and the identities of accounts and nodes that are gone.
    pub fn tidy(&mut self, now: Time, cutoff: Time) {
        self.recorder.retain(cutoff);
        let departed =
            self.engine.users().filter(|user| self.has_departed(user) || names::service_account(user).is_none());
        let idle = |user: &&str| {
            self.engine.view(user, now).seen.is_none_or(|(first, last)| match names::service_account(user) {
                Some(_) => now - last > (last - first).clamp(DAY, BASELINE_OUTLIVES),
                // Autoscalers make hundreds a day, and none comes back.
                None if self.has_departed(user) => now - last > HOUR,
                None => last < cutoff,
            })
        };
        let departed: Vec<_> = departed.filter(idle).map(str::to_owned).collect();
        departed.iter().for_each(|user| self.forget(user));
    }

    /// Whether it is a service account or a node that no longer exists.
    pub fn has_departed(&self, user: &str) -> bool {
        match user.strip_prefix("system:node:") {
            Some(node) => !self.engine.knows_node(node),
            None => names::service_account(user).is_some() && self.accounts.get(user).is_none_or(|it| it.uid.is_none()),
        }
    }

    pub fn forget(&mut self, user: &str) {
        self.engine.forget(user);
        self.recorder.forget(user);
        self.budget.forget(user);
        self.forgotten.push(user.to_owned());
    }
}
