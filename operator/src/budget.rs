//! Keeps all accounts together within the operator's memory. Each has caps of its own, but those have no sum.

use std::cmp::Reverse;
use std::collections::HashMap;

use nhiguard_runtime::report::Memory;

use crate::state::State;

/// The accounts' share of the limit, as stored. In memory they take up to twice that, and a checkpoint copies them.
const SHARE: u64 = 4;
/// An account of this size is not what fills the budget, and loses nothing while it exists.
const MODEST: u32 = 32 << 10;

/// Sheds something of an account of these sizes. Returns about how many bytes that frees.
type Shed = fn(&mut State, &str, [u32; 2]) -> u32;

#[derive(Clone, Copy)]
pub(crate) enum Part {
    Identity,
    Activity,
}

#[derive(Default)]
pub(crate) struct Budget {
    /// The stored size of each [`Part`], by username.
    sizes: HashMap<String, [u32; 2]>,
    pub memory: Memory,
}

impl Budget {
    pub fn set_limit(&mut self, limit: u64) {
        self.memory.budget = limit / SHARE;
    }

    pub fn note(&mut self, user: &str, part: Part, bytes: usize) {
        let size = &mut self.sizes.entry(user.to_owned()).or_default()[part as usize];
        self.memory.used -= u64::from(std::mem::replace(size, bytes as u32));
        self.memory.used += u64::from(*size);
    }

    pub fn forget(&mut self, user: &str) {
        self.memory.used -= self.sizes.remove(user).into_iter().flatten().map(u64::from).sum::<u64>();
    }
}

impl State {
    /// If the budget is exceeded, sheds what matters least: the accounts that are gone, then the older activity of the
    /// largest, then their longest unused names. Blocks and steps stay. The next checkpoint shows what it came to.
    pub fn keep_budget(&mut self) {
        let Memory { used, budget, .. } = self.budget.memory;
        if used <= budget {
            return;
        }
        let mut largest: Vec<_> = self.budget.sizes.iter().map(|(user, &sizes)| (user.clone(), sizes)).collect();
        largest.sort_by_key(|(user, [identity, activity])| (Reverse(identity + activity), user.clone()));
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
mod tests {
    use std::sync::Arc;

    use nhiguard_audit::Pseudonyms;
    use nhiguard_engine::time::{DAY, MINUTE};
    use nhiguard_engine::{Event, Time, names};

    use super::*;
    use crate::state::{Account, Shared};
    use crate::store::Changes;

    fn shared(limit: u64) -> Shared {
        let shared = Shared::new(Arc::default(), Pseudonyms::default(), std::sync::mpsc::channel().0);
        shared.lock().budget.set_limit(limit);
        shared
    }

    fn call(state: &mut State, event: Event<'_>) -> bool {
        let event = Event { verb: "get", agent: "app/1", code: 200, ..event };
        let scored = state.engine.observe(&event);
        state.recorder.note(&state.engine, &event, scored);
        scored.new
    }

    fn checkpoint(state: &mut State) -> u64 {
        state.keep_budget();
        Changes::default().collect(state).unwrap();
        state.budget.memory.used
    }

    #[test]
    fn a_year_of_nodes_and_accounts_that_come_and_go_leaves_the_state_flat() {
        let (shared, mut used) = (shared(1 << 30), Vec::new());
        let state = &mut *shared.lock();
        for day in 0..365 {
            let time = Time((20_000 + day) * DAY);
            let nodes = (0..50).map(|number| format!("system:node:node-{day}-{number}"));
            let accounts = (0..100).map(|number| names::username(&format!("preview-{day}-{number}"), "app"));
            for (user, turn) in nodes.chain(accounts).zip(0..) {
                let address = Some(std::net::Ipv4Addr::from_bits(0x0a00_0000 + (day * 150 + turn) as u32).into());
                call(
                    state,
                    Event { time: time + turn * MINUTE, user: &user, address, resource: "pods", ..Event::default() },
                );
            }
            state.tidy(time + DAY, time + -90 * DAY);
            used.push(checkpoint(state) + rmp_serde::to_vec_named(state.engine.surroundings()).unwrap().len() as u64);
        }
        assert!(used[364] < used[120] + used[120] / 20, "{used:?}");
        assert_eq!(state.budget.memory.shed, 0);
    }

    #[test]
    fn accounts_that_invent_without_end_are_cut_back_and_a_modest_one_loses_nothing() {
        let shared = shared(SHARE << 20);
        let state = &mut *shared.lock();
        let users: Vec<_> = (0..9).map(|number| names::username("shop", &format!("app{number}"))).collect();
        for user in &users {
            state.accounts.insert(user.clone(), Account { uid: Some(user.clone()), ..Account::default() });
        }
        let usual =
            Event { user: &users[0], resource: "configmaps", namespace: "shop", name: "settings", ..Event::default() };
        call(state, usual);
        for (user, number) in users[1..].iter().flat_map(|user| (0..2000).map(move |number| (user, number))) {
            call(state, Event { user, resource: &format!("{number:x}{}", "s".repeat(100)), ..usual });
        }
        let used: Vec<_> = (0..12).map(|_| checkpoint(state)).collect();
        assert!(used[0] > 4 << 20 && used[11] <= 1 << 20, "{used:?}");
        assert!(!call(state, usual) && state.recorder.get(&users[0]).is_some_and(|it| !it.truncated));
    }
}
