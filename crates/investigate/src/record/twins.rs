//! Notices that logs are of more than one cluster, whose accounts of the same name would be taken for one.

use nhiguard_engine::hash::{self, Map};
use nhiguard_engine::text::printable;
use nhiguard_engine::time::MINUTE;
use nhiguard_engine::{Event, Time, names};

#[derive(Default)]
pub struct Twins {
    /// For each account: its UID, the one before, and when it first had another.
    uids: Map<u64, (u64, u64, Time)>,
    found: Option<String>,
}

impl Twins {
    pub fn note(&mut self, event: &Event<'_>) {
        if event.user_uid.is_empty() || self.found.is_some() || names::service_account(event.user).is_none() {
            return;
        }
        let uid = hash::key(0, event.user_uid);
        let (current, before, changed) = self.uids.entry(hash::key(0, event.user)).or_insert((uid, uid, event.time));
        if *current == uid {
            return;
        }
        // An account that is made again gets a new UID too. But its old tokens end within seconds, and nobody
        // makes a controller's account again.
        if (*before == uid && event.time - *changed > MINUTE) || names::is_built_in(event.user) {
            self.found = Some(printable(&names::short(event.user), 200));
        } else if *before != uid {
            *changed = event.time;
        }
        *before = std::mem::replace(current, uid);
    }

    pub fn warning(&self) -> Option<String> {
        self.found.as_ref().map(|name| {
            format!(
                "These logs seem to be of several clusters, since {name} has two UIDs. Accounts of the same name were \
                 taken for one, so findings may be false: give each cluster's logs alone."
            )
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_account_that_is_made_again_is_no_twin() {
        let is_twin = |calls: &[(i64, &str)]| {
            let mut twins = Twins::default();
            for &(minute, user_uid) in calls {
                let (time, user) = (Time(minute * MINUTE), "system:serviceaccount:shop:cart");
                twins.note(&Event { time, user, user_uid, ..Event::default() });
            }
            twins.warning().is_some()
        };
        assert!(!is_twin(&[(0, "a"), (5, "b"), (5, "a"), (5, "b"), (9, "b"), (20, "c")]));
        assert!(is_twin(&[(0, "a"), (5, "b"), (9, "a")]));
    }
}
