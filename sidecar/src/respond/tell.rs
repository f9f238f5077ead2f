//! Tells a pod's owners why it was evicted, where they will look: in Events on the pod and its workload.

use k8s_openapi::api::apps::v1::ReplicaSet;
use k8s_openapi::api::core::v1::{ObjectReference, Pod};
use k8s_openapi::api::events::v1::Event;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::api::{ObjectMeta, PostParams};
use kube::{Api, Resource, ResourceExt};
use nhiguard_crds::Suspect;
use nhiguard_runtime::{chain, now, objects, refusal};

/// The API server refuses a longer note.
const MAX_NOTE: usize = 1000;

fn controller(of: &ObjectMeta) -> Option<ObjectReference> {
    let owner = of.owner_references.iter().flatten().find(|owner| owner.controller == Some(true))?.clone();
    Some(ObjectReference {
        api_version: Some(owner.api_version),
        kind: Some(owner.kind),
        namespace: of.namespace.clone(),
        name: Some(owner.name),
        uid: Some(owner.uid),
        ..ObjectReference::default()
    })
}

/// A failure is only logged, since the eviction has happened.
pub(super) async fn evicted(client: kube::Client, pod: Box<Pod>, account: String, suspect: Suspect) {
    let namespace = pod.namespace().unwrap_or_default();
    let mut workload = controller(&pod.metadata);
    if let Some(name) = workload.clone().filter(|it| it.kind.as_deref() == Some("ReplicaSet")).and_then(|it| it.name) {
        let set = Api::<ReplicaSet>::namespaced(client.clone(), &namespace).get_metadata(&name).await;
        workload = set.ok().and_then(|set| controller(&set.metadata)).or(workload);
    }
    let mut note = format!(
        "nhiguard evicted pod {} to end its token, which looked stolen. For more, run `nhiguard explain {namespace}/{account}`. \
         Incident {}: {}",
        pod.name_any(),
        suspect.incident.as_ref().unwrap_or(&suspect.finding),
        suspect.reasons.first().map_or(suspect.kind.title(), String::as_str),
    );
    note.truncate(note.floor_char_boundary(MAX_NOTE));
    for (role, regarding) in ["pod", "workload"].into_iter().zip([pod.object_ref(&())].into_iter().chain(workload)) {
        let event = Event {
            metadata: objects::metadata(&format!("nhiguard-{role}.{}", suspect.finding)),
            event_time: Some(MicroTime(now().timestamp())),
            type_: Some("Warning".to_owned()),
            action: Some("Evict".to_owned()),
            reason: Some("TokenRevoked".to_owned()),
            note: Some(note.clone()),
            regarding: Some(regarding),
            reporting_controller: Some("nhiguard.io/responder".to_owned()),
            reporting_instance: Some(objects::RESPONDER.to_owned()),
            ..Event::default()
        };
        match Api::namespaced(client.clone(), &namespace).create(&PostParams::default(), &event).await {
            Err(error) if refusal(&error) != Some(409) => tracing::warn!("cannot write an Event: {}", chain(&error)),
            _ => {}
        }
    }
}
