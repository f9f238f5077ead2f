//! What one call shows of the cluster: whose addresses are whose, and what others may rightly react to.

use std::net::IpAddr;

use crate::state::surroundings::{Deed, Edit, Surroundings, object_key};
use crate::vocabulary::event::{Event, Signals};
use crate::vocabulary::operation::{Action, Operation};
use crate::vocabulary::{hash, names};

const MAX_REQUESTS: usize = 4096;

/// Who is calling, for counting the users of an address.
pub(crate) fn user_key(event: &Event<'_>) -> u64 {
    hash::key(0, if event.pod_uid.is_empty() { event.user } else { event.pod_uid })
}

impl Surroundings {
    /// Whether this is the only record of its request to count. A long request is logged as it opens and as it ends.
    pub(crate) fn is_first_record(&mut self, event: &Event<'_>) -> bool {
        let (opened, closed) = (event.signals.contains(Signals::OPENED), event.signals.contains(Signals::CLOSED));
        if event.verb == "watch" || !(opened || closed) {
            self.logs_openings |= opened;
            return !(closed && self.logs_openings);
        }
        // Some servers log an exec only as it ends, so each is followed.
        let key = hash::key(hash::key(event.time.0 as u64, event.user), event.uri);
        if opened {
            self.open.note(key, event.time, event.user);
        }
        opened || self.open.0.swap_remove(&key).is_none()
    }

    /// Notes a user of an address that is not known to be its own.
    pub(crate) fn saw(&mut self, event: &Event<'_>, address: IpAddr, beside_others: bool) {
        let usage = self.usage(address, event.time);
        usage.add(user_key(event), !event.pod_uid.is_empty(), event.time, beside_others);
        if let Some(node) = event.user.strip_prefix("system:node:") {
            usage.node = Some(hash::key(0, node));
        } else if matches!(event.user, "system:kube-controller-manager" | "system:kube-scheduler") {
            usage.control_plane = true;
        }
    }

    /// An aggregated API server logs a request again, with the first server as its peer. Two records of one request,
    /// one from the owner's place, show that peer to be a server.
    pub(crate) fn pair_records(&mut self, event: &Event<'_>, is_at_home: bool) {
        let forwarder = event.address.filter(|_| event.signals.contains(Signals::FORWARDED) && !is_at_home);
        if event.audit_id.is_empty() || !(is_at_home || forwarder.is_some()) || !names::may_be_aggregated(event.group) {
            return;
        }
        if self.requests.len() >= MAX_REQUESTS {
            self.requests.drain(..MAX_REQUESTS / 2);
        }
        let key = [event.audit_id, event.user, event.verb, event.resource, event.name].into_iter().fold(0, hash::key);
        if let Some((Some(server), None) | (None, Some(server))) =
            self.requests.insert(key, forwarder).map(|other| (other, forwarder))
        {
            self.usage(server, event.time).forwards = true;
        }
    }

    /// Remembers a write. A suspect's explains nothing.
    pub(crate) fn wrote(&mut self, event: &Event<'_>, operation: Operation, by_person: bool, by_suspect: bool) {
        let (time, by) = (event.time, if by_suspect { "" } else { event.user });
        if by_person
            && matches!((event.resource, event.subresource), ("pods", "exec" | "attach" | "ephemeralcontainers"))
        {
            self.entered.note(object_key("pods", event.namespace, event.name), time, by);
        }
        if !event.subresource.is_empty() || event.name.is_empty() || operation.is_routine(event) || event.is_dry_run() {
            return;
        }
        if event.group == "rbac.authorization.k8s.io" && operation.action != Action::Delete {
            self.rights_edited.note(object_key(event.resource, event.namespace, event.name), time, by);
        }
        if operation.action == Action::Create || event.code == 201 {
            match event.resource {
                "namespaces" => self.namespaces_created.note(hash::key(0, event.name), time, by),
                _ => self.created.note(operation.object(event), time, by),
            }
        }
        // Controllers edit built-in objects all the time, which would explain everything.
        let is_custom = !names::is_built_in_group(event.group);
        if (is_custom || by_person) && !by_suspect {
            let namespace = if event.resource == "namespaces" { "" } else { event.namespace };
            let noticed_by = [Operation::listing(operation.kind), operation.reading(event)];
            let edit =
                Edit { deed: Deed { at: time, by: by.into() }, namespace: namespace.into(), noticed_by, is_custom };
            self.note_edit(hash::key(operation.kind, namespace), edit);
        }
    }
}
