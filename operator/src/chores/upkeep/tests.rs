use std::sync::Arc;

use nhiguard_audit::Pseudonyms;
use nhiguard_engine::Event;
use nhiguard_engine::time::MINUTE;

use super::*;
use crate::state::{Account, Shared};
use crate::store::{Changes, Store};

struct Operator {
    shared: Shared,
    store: Store,
    _folder: tempfile::TempDir,
}

impl Operator {
    fn with_limit(limit: u64) -> Self {
        let shared = Shared::new(Arc::default(), Pseudonyms::default(), std::sync::mpsc::channel().0);
        shared.lock().budget.set_limit(limit);
        let folder = tempfile::tempdir().unwrap();
        Self { shared, store: Store::open(folder.path()).unwrap(), _folder: folder }
    }

    /// Returns whether it was new.
    fn call(&self, event: Event<'_>) -> bool {
        let (state, event) = (&mut *self.shared.lock(), Event { verb: "get", agent: "app/1", code: 200, ..event });
        let scored = state.engine.observe(&event);
        state.recorder.note(&state.engine, &event, scored);
        state.sweep();
        scored.new
    }

    fn checkpoint(&self) -> u64 {
        self.shared.lock().keep_budget();
        Changes::default().save(&self.store, &self.shared).unwrap();
        self.shared.lock().budget.memory.used
    }
}

#[test]
fn a_year_of_nodes_and_accounts_that_come_and_go_leaves_the_state_flat() {
    let (operator, mut used) = (Operator::with_limit(1 << 30), Vec::new());
    for day in 0..365 {
        let nodes = (0..50).map(|number| format!("system:node:node-{day}-{number}"));
        let accounts = (0..100).map(|number| names::username(&format!("preview-{day}-{number}"), "app"));
        for (user, turn) in nodes.chain(accounts).zip(0..) {
            let address = Some(std::net::Ipv4Addr::from_bits(0x0a00_0000 + (day * 150 + turn) as u32).into());
            let time = Time((20_000 + day) * DAY + turn * 9 * MINUTE);
            operator.call(Event { time, user: &user, address, resource: "pods", ..Event::default() });
        }
        if day % 28 == 0 {
            let surroundings = crate::codec::encode(operator.shared.lock().engine.surroundings()).unwrap();
            used.push(operator.checkpoint() + surroundings.len() as u64);
        }
    }
    assert!(used[13] < used[1] + used[1] / 20, "{used:?}");
    let reloaded = Operator::with_limit(1 << 30);
    operator.store.load(&mut reloaded.shared.lock()).unwrap();
    assert!((100..200).contains(&reloaded.shared.lock().engine.users().count()));
    assert_eq!(operator.shared.lock().budget.memory.shed, 0);
}

#[test]
fn accounts_that_invent_without_end_are_cut_back_and_a_modest_one_loses_nothing() {
    let operator = Operator::with_limit(4 << 20);
    let users: Vec<_> = (0..9).map(|number| names::username("shop", &format!("app{number}"))).collect();
    for user in &users {
        operator.shared.lock().accounts.insert(user.clone(), Account { uid: Some(user.clone()), ..Account::default() });
    }
    let usual =
        Event { user: &users[0], resource: "configmaps", namespace: "shop", name: "settings", ..Event::default() };
    operator.call(usual);
    for (user, number) in users[1..].iter().flat_map(|user| (0..2000).map(move |number| (user, number))) {
        operator.call(Event { user, resource: &format!("{number:x}{}", "s".repeat(100)), ..usual });
    }
    let used: Vec<_> = (0..12).map(|_| operator.checkpoint()).collect();
    assert!(used[0] > 4 << 20 && used[11] <= 1 << 20, "{used:?}");
    assert!(!operator.call(usual) && operator.shared.lock().recorder.get(&users[0]).is_some_and(|it| !it.truncated));
}
