//! `nhiguard revoke`, by the responder's own plan.

use nhiguard_config::Config;
use nhiguard_crds::Suspect;
use nhiguard_engine::names;
use nhiguard_runtime::now;

use super::act::{Place, Secrets};
use super::plan::{Case, Plan, Target};
use super::{AFTER_DELETION, AFTER_EVICTION, OPEN_WATCHES, ledger, tell};

/// Ends a pod's or a legacy token on a person's command. No limit applies but a disruption budget.
pub async fn revoke(client: &kube::Client, user: &str, suspect: &Suspect, dry_run: bool) -> kube::Result<String> {
    let ((namespace, account), config) = (names::service_account(user).unwrap_or_default(), Config::default());
    let place = Place { client, namespace, account };
    let case = Case {
        user,
        suspect,
        evict_any_pod: true,
        ledger: &ledger::Entries::default(),
        rates: &config.rates,
        now: now(),
    };
    let target = place.find(suspect, Secrets::Readable).await?;
    Ok(match case.plan(&target) {
        Plan::Leave(_, why) => format!("Nothing to do for {}: {why}.", suspect.credential),
        Plan::Evict { name, .. } if dry_run => format!("Would evict pod {name}."),
        Plan::DeleteSecret { name, .. } if dry_run => format!("Would delete Secret {name}."),
        Plan::Evict { name, uid, .. } => {
            place.evict(&name, &uid, config.eviction_grace_seconds).await?;
            if let Target::Pod(pod) = target {
                tell::evicted(client.clone(), pod, account.to_owned(), suspect.clone()).await;
            }
            format!("Evicted pod {name}. {AFTER_EVICTION}. {OPEN_WATCHES}.")
        }
        Plan::DeleteSecret { name, uid, .. } => {
            place.delete_secret(&name, uid).await?;
            format!("Deleted Secret {name}. {AFTER_DELETION}. {OPEN_WATCHES}.")
        }
    })
}
