//! People's acts, as the audit log shows them. An object can say why, but only the log can be trusted on who.

use nhiguard_engine::hash::{self, Map};
use nhiguard_engine::names::{self, OPERATOR_ACCOUNT, SIDECAR_ACCOUNT};
use nhiguard_engine::{Action, Credential, Event};

use crate::Happening;

/// A write to an account's profile, and one to the switch that `pause` sets.
pub(crate) const EDITED: &str = "ProfileEdited";
pub(crate) const SWITCHED: &str = "SwitchSet";
const BY_COMMAND: &str = "fieldManager=nhiguard-cli";
const SWITCH: &str = "nhiguard-pause";

#[derive(Default)]
pub(crate) struct Acts {
    /// The account whose suspect token would end with each object.
    holders: Map<u64, String>,
    pub seen: Vec<Happening>,
}

fn key(resource: &str, namespace: &str, name: &str) -> u64 {
    [resource, namespace, name].iter().fold(0, hash::key)
}

impl Acts {
    pub fn watch(&mut self, user: &str, credential: &str, pod: &str) {
        let Some((namespace, account)) = names::service_account(user) else { return };
        let secret = if let Credential::Secret(name) = Credential::parse(credential) { name } else { "" };
        let objects = [("serviceaccounts", account), ("pods", pod), ("secrets", secret)];
        for (resource, name) in objects.into_iter().filter(|(_, name)| !name.is_empty()) {
            self.holders.insert(key(resource, namespace, name), user.to_owned());
        }
    }

    pub fn forget_objects(&mut self) {
        self.holders.clear();
    }

    pub fn note(&mut self, event: &Event<'_>) {
        let Event { resource, namespace, name, .. } = *event;
        let holder = || self.holders.get(&key(resource, namespace, name)).cloned();
        let (user, what) = match (resource, event.subresource, Action::of(event)) {
            // A GitOps tool writes every profile every few minutes.
            ("nhiprofiles", "", Action::Update)
                if event.uri.contains(BY_COMMAND) || event.agent.starts_with("kubectl") =>
            {
                (Some(names::username(namespace, name)), EDITED)
            }
            ("configmaps", "", Action::Create | Action::Update) if name == SWITCH => (Some(String::new()), SWITCHED),
            ("pods", "eviction", _) => (holder(), "evicted"),
            ("pods" | "secrets" | "serviceaccounts", "", Action::Delete) => (holder(), "deleted"),
            _ => return,
        };
        // What the responder does is told as an outcome, and a kubelet only finishes what others began.
        let is_ours = matches!(names::service_account(event.user), Some((_, OPERATOR_ACCOUNT | SIDECAR_ACCOUNT)));
        let counts = event.succeeded() && !event.is_dry_run() && !is_ours && !names::is_built_in(event.user);
        self.seen.extend(user.filter(|_| counts).map(|user| Happening {
            time: event.time,
            user,
            what: if what.starts_with(char::is_uppercase) { what } else { "EndedByHand" }.to_owned(),
            detail: format!("{what} {resource} {namespace}/{name}"),
            by: event.user.to_owned(),
            audit_id: event.audit_id.to_owned(),
            finding: String::new(),
        }));
    }
}
