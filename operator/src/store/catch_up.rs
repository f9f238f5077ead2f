//! Brings a state that has just been loaded up to date with the cluster.

use nhiguard_engine::{Credential, Decision};
use nhiguard_runtime::now;

use crate::cluster::status;
use crate::state::State;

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
}
