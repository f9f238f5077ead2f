//! Every identity, and what is untidy about it.

use nhiguard_engine::spec::Lifecycle;
use nhiguard_engine::{Class, Decision, Time, names};
use serde::Serialize;

use crate::cluster::has_long_lived_token;
use crate::{Cluster, Snapshot};

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Row<'a> {
    pub account: &'a str,
    pub class: Class,
    pub lifecycle: Lifecycle,
    pub decision: Decision,
    pub owners: &'a [String],
    pub last_used: Option<Time>,
    /// Any of `expired`, `long-lived`, `never-used` and `ownerless`.
    pub flags: Vec<&'static str>,
}

/// The most untidy first. Kubernetes' own accounts need no owner, and are there whether they are used or not.
pub fn rows<'a>(snapshot: &'a Snapshot, cluster: &Cluster) -> Vec<Row<'a>> {
    let row = |(user, account): (&'a String, &'a crate::Account)| {
        let holdings = cluster.accounts.get(user);
        let idle_default =
            names::service_account(user).is_some_and(|(_, name)| name == "default") && account.seen.is_none();
        let ours_to_keep = account.class != Class::Human && !names::is_built_in(user) && !idle_default;
        let flags = [
            ("expired", account.expires_at.is_some_and(|expiry| expiry < snapshot.now)),
            ("long-lived", has_long_lived_token(account, holdings)),
            ("never-used", ours_to_keep && account.seen.is_none()),
            ("ownerless", ours_to_keep && account.owners.is_empty()),
        ];
        Row {
            account: user,
            class: account.class,
            lifecycle: account.lifecycle,
            decision: account.decision,
            owners: &account.owners,
            last_used: account.seen.map(|(_, last)| last),
            flags: flags.into_iter().filter_map(|(flag, holds)| holds.then_some(flag)).collect(),
        }
    };
    let mut rows: Vec<_> = snapshot.accounts.iter().map(row).collect();
    rows.sort_by_key(|row| (row.flags.is_empty(), row.flags.clone()));
    rows
}
