//! Keeps the incidents in step with the engine and the profiles, and has each change told.

use std::time::Duration;

use nhiguard_engine::names::{self, OPERATOR_ACCOUNT};
use nhiguard_runtime::now;

use crate::state::{Shared, State};

const EVERY: Duration = Duration::from_secs(1);
/// A review takes at most one part in this many of the time, however many incidents are open.
const DUTY: u32 = 50;

pub(crate) async fn run(shared: &Shared) {
    let keeper = names::username(&shared.config.namespace, OPERATOR_ACCOUNT);
    loop {
        let took = {
            let (state, started) = (&mut *shared.lock(), std::time::Instant::now());
            let State { engine, recorder, accounts, outbox, .. } = state;
            let overrides = |user: &str| {
                accounts.get(user).and_then(|it| it.profile.as_ref()).map_or(&[][..], |profile| &profile.overrides)
            };
            for finding in recorder.incidents.review(engine, overrides, &keeper, now()) {
                outbox.update(&finding, &recorder.incidents, None);
            }
            outbox.resolve(engine, &recorder.incidents, now());
            if outbox.pending() > 0 {
                shared.to_send.send_replace(());
            }
            started.elapsed()
        };
        tokio::time::sleep(EVERY.max(took * DUTY)).await;
    }
}
