//! Whether one request is refused. The webhooks ask this of a review, and `scan` of an audit record.

use serde::{Deserialize, Serialize};

use crate::policy::config::Policy;
use crate::policy::rules::Rules;
use crate::policy::signals;
use crate::vocabulary::event::{Event, Signals};
use crate::vocabulary::operation::{Action, Operation};
use crate::vocabulary::scope::{Permits, Request};
use crate::vocabulary::spec::Response;
use crate::vocabulary::time::Time;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum By {
    Guard,
    Confine,
    Deny,
    Revoke,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Webhook {
    Authorization,
    Admission,
}

/// A request that the configuration refuses.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Refusal {
    #[serde(rename = "auditID")]
    pub audit_id: String,
    pub time: Time,
    pub identity: String,
    pub webhook: Webhook,
    pub by: By,
    /// The step that the account has never taken, if that is why.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub step: Option<String>,
}

#[derive(Clone, Copy)]
pub struct Gate<'a> {
    pub policy: &'a Policy,
    pub rules: &'a Rules,
}

impl<'a> Gate<'a> {
    /// The ids of the steps that a request takes, the gravest first.
    pub fn steps(self, event: &Event<'_>) -> Vec<&'a str> {
        let action = Action::of(event);
        let event = Event { signals: signals::derive(event, action, self.policy), ..*event };
        self.rules.matching(action, &event).into_iter().filter(|rule| rule.step).map(|rule| rule.id.as_str()).collect()
    }

    /// Who refuses a request by a credential under `action`, and for which step.
    pub fn refuses(
        self,
        request: Request<'_>,
        action: Option<Response>,
        permits: &Permits,
    ) -> Option<(By, Option<&'a str>)> {
        let (event, confined) = (request.event, action == Some(Response::Confine));
        match action {
            Some(Response::Deny) => return Some((By::Deny, None)),
            Some(Response::Revoke) => return Some((By::Revoke, None)),
            _ if !(confined || permits.guarded) => return None,
            _ => {}
        }
        let steps = self.steps(event);
        let new_step =
            steps.iter().copied().find(|&step| !permits.steps.iter().any(|scope| scope.covers(request, &[step])));
        if new_step.is_some() {
            return Some((if confined { By::Confine } else { By::Guard }, new_step));
        }
        // What is done as somebody else is judged as theirs.
        let is_free = !confined
            || !event.impersonated.is_empty()
            || is_never_logged(event)
            || Operation::of(event).is_routine(event);
        (!(is_free || permits.usual.iter().any(|scope| scope.covers(request, &steps)))).then_some((By::Confine, None))
    }

    /// The same for a request as the log has it, which meets authorization first and then admission.
    pub(crate) fn refuses_record(
        self,
        request: Request<'_>,
        action: Option<Response>,
        permits: &Permits,
    ) -> Option<(Webhook, By, Option<&'a str>)> {
        let event = request.event;
        // Waiting on a dead webhook would cost controllers their leadership, so neither is called for Leases.
        if event.resource == "leases" {
            return None;
        }
        let is_creation = event.verb == "create" && event.subresource.is_empty();
        let unread = Event {
            uri: if event.resource.is_empty() { event.uri } else { "" },
            name: if is_creation { "" } else { event.name },
            signals: event.signals - Signals::FROM_BODY,
            code: 0,
            images: "",
            refused_step: "",
            ..*event
        };
        let unread = match event.impersonated {
            "" => unread,
            other => Event {
                time: event.time,
                user: event.user,
                verb: "impersonate",
                resource: "users",
                impersonated: other,
                ..Event::default()
            },
        };
        let is_admitted = !Action::of(event).reads()
            && event.impersonated.is_empty()
            && !event.resource.ends_with("webhookconfigurations");
        let at = |webhook, event: &Event<'_>| {
            self.refuses(Request { event, ..request }, action, permits).map(|(by, step)| (webhook, by, step))
        };
        at(Webhook::Authorization, &unread).or_else(|| at(Webhook::Admission, event).filter(|_| is_admitted))
    }
}

/// Whether authorization is being asked on the side: by the API server in the course of a request, or by a kubelet or
/// a metrics proxy for one of its own. No baseline can hold these.
fn is_never_logged(event: &Event<'_>) -> bool {
    let is_request =
        ["get", "list", "watch", "create", "update", "patch", "delete", "deletecollection"].contains(&event.verb);
    !is_request || matches!(event.subresource, "finalizers" | "metrics" | "stats") || event.uri.starts_with("/metrics")
}
