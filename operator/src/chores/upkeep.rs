//! Lets go of what has departed, what has expired, and what there is no room for.

use nhiguard_engine::time::{DAY, HOUR, Span};
use nhiguard_engine::{Time, names};
use nhiguard_runtime::report::Memory;

use crate::state::State;

/// An account that comes back within this time, as after a reinstall, finds its baseline.
const BASELINE_OUTLIVES: Span = 30 * DAY;
/// An account of this stored size is not what fills the budget, and loses nothing while it exists.
const MODEST: u32 = 32 << 10;

/// Sheds something of an account of these sizes. Returns about how many bytes that frees.
type Shed = fn(&mut State, &str, [u32; 2]) -> u32;

impl State {
    /// Forgets the accounts and nodes that are gone. It goes by the log's time, so that a backlog does not pile them up.
    pub fn sweep(&mut self) {
        let now = self.engine.clock();
        if now - self.swept < HOUR {
            return;
        }
        self.swept = now;
        self.forget_if(|state, user, (first, last)| {
            // Autoscalers make hundreds of nodes a day, and none comes back.
            let outlives = names::service_account(user).map_or(HOUR, |_| (last - first).clamp(DAY, BASELINE_OUTLIVES));
            now - last > outlives && state.has_departed(user)
        });
    }

    /// Drops activity from before `cutoff`, and whoever is no existing service account and has not been seen since.
    pub fn expire(&mut self, cutoff: Time) {
        self.recorder.retain(cutoff);
        self.forget_if(|state, user, (_, last)| {
            last < cutoff && (names::service_account(user).is_none() || state.has_departed(user))
        });
    }

    /// `is_spent` is given the first and the last call.
    fn forget_if(&mut self, is_spent: impl Fn(&Self, &str, (Time, Time)) -> bool) {
        let spent =
            self.engine.identities().filter(|(user, it)| is_spent(self, user, (it.record.first, it.record.last)));
        let spent: Vec<_> = spent.map(|(user, _)| user.to_owned()).collect();
        spent.iter().for_each(|user| self.forget(user));
    }

    /// Whether it is a service account or a node that no longer exists.
    fn has_departed(&self, user: &str) -> bool {
        match user.strip_prefix("system:node:") {
            Some(node) => !self.engine.knows_node(node),
            None => names::service_account(user).is_some() && self.accounts.get(user).is_none_or(|it| it.uid.is_none()),
        }
    }

    fn forget(&mut self, user: &str) {
        self.engine.forget(user);
        self.recorder.forget(user);
        self.forgotten.extend(self.budget.forget(user).then(|| user.to_owned()));
    }

    /// If the budget is exceeded, sheds what matters least: the accounts that are gone, then the older activity of the
    /// largest, then their longest unused names. Blocks and steps stay. The next checkpoint shows what it came to.
    pub fn keep_budget(&mut self) {
        let Memory { used, budget, .. } = self.budget.memory;
        if used <= budget {
            return;
        }
        let largest = self.budget.largest_first();
        let mut excess = (used - budget + budget / 10) as i64;
        let sheds: [Shed; 3] = [
            |state, user, [identity, activity]| {
                let is_gone =
                    state.has_departed(user) && state.engine.view(user, state.engine.clock()).suspects.is_empty();
                is_gone.then(|| state.forget(user)).map_or(0, |()| identity + activity)
            },
            |state, user, [_, size]| if size > MODEST && state.recorder.shed(user) { size / 2 } else { 0 },
            |state, user, [size, _]| if size > MODEST && state.engine.shed(user) { size / 2 } else { 0 },
        ];
        for (shed, (user, sizes)) in sheds.into_iter().flat_map(|shed| largest.iter().map(move |it| (shed, it))) {
            if excess <= 0 {
                break;
            }
            let freed = shed(self, user, *sizes);
            excess -= i64::from(freed);
            self.budget.memory.shed += u64::from(freed > 0);
        }
    }
}

#[cfg(test)]
mod tests;
