//! Puts our ValidatingWebhookConfiguration back when a blocked credential changes it.
//!
//! Kubernetes sends no change of admission configuration to a webhook, so without the authorization webhook nothing
//! can refuse one. Only the audit log tells who made it, and that may be minutes late, so earlier versions are kept.

use std::path::{Path, PathBuf};
use std::time::Duration;

use k8s_openapi::api::admissionregistration::v1::ValidatingWebhookConfiguration as Configuration;
use k8s_openapi::api::events::v1::Event as Notice;
use k8s_openapi::api::rbac::v1::ClusterRole;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::api::{ListParams, ObjectMeta, Patch, PatchParams, PostParams};
use kube::{Api, Resource};
use nhiguard_engine::names::{self, OPERATOR_ACCOUNT};
use nhiguard_engine::spec::Response;
use nhiguard_engine::time::{HOUR, SECOND, Span};
use nhiguard_engine::{Action, Credential, Decision, Engine, Event, Policy, Scored, Time, text};
use nhiguard_investigate::Happening;
use nhiguard_runtime::health::Health;
use nhiguard_runtime::objects::{self, ADMISSION};
use nhiguard_runtime::watch::{self, Change};
use nhiguard_runtime::{chain, counter, now};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::state::{Shared, Tampering};

/// The log has the API server's clock, and the versions have ours.
const SKEW: Span = 2 * SECOND;
/// Far longer than any log is late.
const KEPT_FOR: Span = HOUR;
const MAX_VERSIONS: usize = 16;
const RETRY_AFTER: Duration = Duration::from_secs(2);
const TIMEOUT: Duration = Duration::from_secs(10);
const PART: &str = "restoring the admission webhook";

counter!(RESTORED, "nhiguard_admission_restored", "Changes to the admission webhook that were undone");

/// Follows the log's writes to the configuration. Anybody else's later word is the last, as in an uninstall.
pub(crate) fn note(shared: &Shared, engine: &Engine, event: &Event<'_>, scored: Scored) {
    let is_write = event.resource == "validatingwebhookconfigurations"
        && (event.name == ADMISSION.0 || event.verb == "deletecollection")
        && !Action::of(event).reads()
        && event.succeeded()
        && !event.is_dry_run();
    // The garbage collector deletes what it is told to, by whomever.
    if !is_write || shared.config.is_own(event.user) || names::is_built_in(event.user) {
        return;
    }
    let is_tampering = is_refused(&shared.config, engine, event, scored);
    shared.tampering.send_modify(|pending| match is_tampering {
        true => _ = pending.get_or_insert_with(|| Tampering { at: event.time, by: event.user.to_owned() }),
        false => *pending = None,
    });
}

/// Whether the caller is one that the webhooks hold back. A BLOCK that is only annotated may be false.
fn is_refused(policy: &Policy, engine: &Engine, event: &Event<'_>, scored: Scored) -> bool {
    if policy.protects(event.user) {
        return false;
    }
    let view = engine.view(event.user, now());
    view.suspects.iter().filter(|suspect| suspect.decision == Decision::Block).any(|suspect| {
        let (credential, is_enforced) =
            (Credential::parse(&suspect.credential), suspect.action >= Some(Response::Confine));
        match credential == Credential::of(event) {
            true => scored.suspect && (is_enforced || view.permits.guarded),
            false => credential == Credential::Account && suspect.action >= Some(Response::Deny),
        }
    })
}

/// Each state of the configuration with when it was first seen, oldest first. None is its absence.
#[derive(Default, Serialize, Deserialize)]
struct Versions(Vec<(Time, Option<Configuration>)>);

impl Versions {
    fn add(&mut self, version: Option<Configuration>, now: Time) {
        if self.0.last().is_some_and(|(_, last)| *last == version) {
            return;
        }
        self.0.push((now, version));
        self.0.drain(..self.in_force_at(now + -KEPT_FOR));
        // A flood of changes must not push out what came before it.
        if self.0.len() > MAX_VERSIONS {
            self.0.remove(MAX_VERSIONS / 2);
        }
    }

    fn in_force_at(&self, time: Time) -> usize {
        self.0.partition_point(|&(seen, _)| seen <= time).saturating_sub(1)
    }

    /// Forgets the versions since `time`, and gives the one before.
    fn rewind(&mut self, time: Time) -> Option<Configuration> {
        self.0.truncate(self.in_force_at(time + -SKEW) + 1);
        self.0.last()?.1.clone()
    }

    /// So that a change made while the operator is away can be undone. If this fails, they are still in memory.
    fn save(&self, path: &Path) {
        let written = serde_json::to_vec(self).map_err(Into::into).and_then(|json| std::fs::write(path, json));
        _ = written.inspect_err(|error| tracing::warn!("cannot write {}: {error}", path.display()));
    }
}

pub(crate) async fn run(client: kube::Client, shared: &Shared, data: PathBuf, health: &Health) {
    RESTORED.add(0, &[]);
    let (path, (sender, mut changes)) = (data.join("admission.json"), tokio::sync::mpsc::unbounded_channel());
    let mut versions: Versions =
        std::fs::read(&path).ok().and_then(|json| serde_json::from_slice(&json).ok()).unwrap_or_default();
    // Its own `Health`, or a watch that is refused would make a running operator unready.
    watch::spawn(Api::all(client.clone()), Some(ADMISSION.0), &Health::default(), move |change| {
        _ = sender.send((if let Change::Applied(version) = change { Some(version) } else { None }, now()));
    });
    let mut pending = shared.tampering.subscribe();
    loop {
        if pending.borrow().is_none() {
            health.fine(PART);
        }
        let tampering = tokio::select! {
            biased;
            Some((version, seen)) = changes.recv() => {
                versions.add(version, seen);
                versions.save(&path);
                continue;
            }
            Ok(tampering) = pending.wait_for(Option::is_some) => tampering.clone(),
        };
        // Taken first, so that a change made meanwhile is noted afresh.
        shared.tampering.send_replace(None);
        let Some((wanted, tampering)) = tampering.and_then(|it| Some((versions.rewind(it.at)?, it))) else { continue };
        let restored = tokio::time::timeout(TIMEOUT, restore(&client, &wanted)).await;
        let fault = match restored {
            Ok(Ok(changed)) => {
                if changed {
                    report(&client, shared, &wanted, tampering).await;
                }
                continue;
            }
            Ok(Err(error)) => chain(&error),
            Err(_) => nhiguard_runtime::NO_ANSWER.to_owned(),
        };
        health.failing(PART, fault);
        shared.tampering.send_replace(Some(tampering));
        tokio::time::sleep(RETRY_AFTER).await;
    }
}

/// Returns whether there was anything to undo.
async fn restore(client: &kube::Client, wanted: &Configuration) -> kube::Result<bool> {
    let (api, params) = (Api::<Configuration>::all(client.clone()), PatchParams::default());
    let ObjectMeta { name, labels, annotations, managed_fields, mut owner_references, .. } = wanted.metadata.clone();
    let current = api.get_opt(ADMISSION.0).await?;
    if current
        .as_ref()
        .is_some_and(|it| it.webhooks == wanted.webhooks && it.metadata.owner_references == owner_references)
    {
        return Ok(false);
    }
    if current.is_none_or(|current| current.metadata.uid != wanted.metadata.uid) {
        // If the deletion was the start of an uninstall, what is made here goes with the rest.
        let named = ListParams::default().fields(&format!("metadata.name={OPERATOR_ACCOUNT}"));
        let roles = Api::<ClusterRole>::all(client.clone()).list(&named).await?;
        owner_references = Some(roles.iter().filter_map(|role| role.owner_ref(&())).collect());
        // Unlike a POST, an apply names its object, so the right to create can be for this one alone.
        let (labels, annotations, owner_references) = (labels.clone(), annotations.clone(), owner_references.clone());
        let metadata = ObjectMeta { name, labels, annotations, owner_references, ..ObjectMeta::default() };
        let whole = Patch::Apply(Configuration { metadata, webhooks: wanted.webhooks.clone() });
        api.patch(ADMISSION.0, &PatchParams::apply("nhiguard").force(), &whole).await?;
    }
    let metadata = json!({"labels": labels, "annotations": annotations, "ownerReferences": owner_references});
    api.patch(ADMISSION.0, &params, &Patch::Merge(json!({"metadata": metadata, "webhooks": wanted.webhooks}))).await?;
    // The fields go back to whoever installed them, or its next apply would conflict with ours.
    api.patch(ADMISSION.0, &params, &Patch::Merge(json!({"metadata": {"managedFields": managed_fields}}))).await?;
    Ok(true)
}

async fn report(client: &kube::Client, shared: &Shared, restored: &Configuration, Tampering { at, by }: Tampering) {
    let who = text::printable(&names::short(&by), 320);
    let note = format!(
        "a blocked credential of {who} changed or deleted nhiguard's admission webhook at {at}. It is put back"
    );
    tracing::warn!("{note}");
    RESTORED.add(1, &[]);
    let happening = Happening {
        time: now(),
        user: by,
        what: "AdmissionRestored".to_owned(),
        detail: note.clone(),
        ..Happening::default()
    };
    shared.change(|state| state.happenings.push(happening));
    shared.to_store.notify_one();
    let notice = Notice {
        // Not by `at`: after a crash, the replay of an earlier change may be what undoes a later one.
        metadata: objects::metadata(&format!("{}.{:x}", ADMISSION.0, now().0)),
        event_time: Some(MicroTime(now().timestamp())),
        type_: Some("Warning".to_owned()),
        action: Some("Restore".to_owned()),
        reason: Some("AdmissionRestored".to_owned()),
        note: Some(note),
        regarding: Some(restored.object_ref(&())),
        reporting_controller: Some("nhiguard.io/operator".to_owned()),
        reporting_instance: Some(objects::OPERATOR_SERVICE.to_owned()),
        ..Notice::default()
    };
    // Where Kubernetes keeps the Events of objects that have no namespace.
    let events = Api::namespaced(client.clone(), "default");
    if let Ok(Err(error)) = tokio::time::timeout(TIMEOUT, events.create(&PostParams::default(), &notice)).await {
        tracing::warn!("cannot write an Event: {}", chain(&error));
    }
}

#[cfg(test)]
mod tests {
    use nhiguard_engine::time::{DAY, MINUTE};

    use super::*;

    #[test]
    fn a_late_log_finds_the_version_from_before_a_flood_of_changes() {
        let version = |generation| {
            let metadata = ObjectMeta { generation: Some(generation), ..ObjectMeta::default() };
            Some(Configuration { metadata, webhooks: None })
        };
        let (mut versions, theft) = (Versions::default(), Time(9 * DAY));
        versions.add(version(1), Time(DAY));
        versions.add(version(2), theft + -MINUTE);
        // Our clock is a second behind the API server's.
        (3..100).for_each(|generation| versions.add(version(generation), theft + (generation - 4) * SECOND));
        assert_eq!(versions.rewind(theft), version(2));
    }
}
