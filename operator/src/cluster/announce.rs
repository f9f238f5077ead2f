//! Tells of each finding in an Event on the account's profile.

use std::time::Duration;

use k8s_openapi::api::core::v1::ObjectReference;
use k8s_openapi::api::events::v1::Event;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::api::PostParams;
use kube::{Api, Resource};
use nhiguard_crds::NHIProfile;
use nhiguard_engine::{Decision, Finding, names};
use nhiguard_runtime::{now, objects, refusal};

use crate::state::Shared;

/// The API server refuses a longer note.
const MAX_NOTE: usize = 1000;
/// Of a flood of findings, the rest are in status and the store but get no Event.
const MAX_EVENTS_AT_ONCE: usize = 50;
const TIMEOUT: Duration = Duration::from_secs(5);

pub(crate) async fn run(client: kube::Client, shared: &Shared) {
    loop {
        shared.to_announce.notified().await;
        let findings = std::mem::take(&mut shared.lock().unannounced);
        let subjects = findings.iter().flat_map(|finding| finding.identities.iter().map(move |user| (finding, user)));
        for (finding, user) in subjects.take(MAX_EVENTS_AT_ONCE) {
            let uid = shared.lock().accounts.get(user).and_then(|account| Some(account.profile.as_ref()?.uid.clone()));
            let (Some((namespace, name)), Some(uid)) = (names::service_account(user), uid) else { continue };
            let incident = shared.lock().recorder.incidents.of_finding(&finding.id).map(|it| it.id.clone());
            let events = Api::namespaced(client.clone(), namespace);
            match tokio::time::timeout(
                TIMEOUT,
                events.create(&PostParams::default(), &event(finding, incident, namespace, name, uid)),
            )
            .await
            {
                // Its name is the finding's, so a replay after a crash makes no second one.
                Ok(Err(error)) if refusal(&error) != Some(409) => {
                    tracing::warn!("cannot write an Event: {}", nhiguard_runtime::chain(&error))
                }
                Ok(_) => {}
                Err(_) => break,
            }
        }
    }
}

fn event(finding: &Finding, incident: Option<String>, namespace: &str, name: &str, uid: String) -> Event {
    let incident = incident.as_ref().unwrap_or(&finding.id);
    let mut note = format!("{} (incident {incident}): {}", finding.kind.title(), finding.reasons.join(". "));
    note.truncate(note.floor_char_boundary(MAX_NOTE));
    let profile = ObjectReference {
        api_version: Some(NHIProfile::api_version(&()).into()),
        kind: Some(NHIProfile::kind(&()).into()),
        namespace: Some(namespace.to_owned()),
        name: Some(name.to_owned()),
        uid: Some(uid),
        ..ObjectReference::default()
    };
    Event {
        metadata: objects::metadata(&format!(
            "{}.{}",
            name[..name.len().min(200)].trim_end_matches(['-', '.']),
            finding.id
        )),
        event_time: Some(MicroTime(now().timestamp())),
        type_: Some("Warning".to_owned()),
        action: Some("Score".to_owned()),
        reason: Some(if finding.decision == Decision::Block { "Blocked" } else { "Alerted" }.to_owned()),
        note: Some(note),
        regarding: Some(profile),
        reporting_controller: Some("nhiguard.io/operator".to_owned()),
        reporting_instance: Some(objects::OPERATOR_SERVICE.to_owned()),
        ..Event::default()
    }
}
