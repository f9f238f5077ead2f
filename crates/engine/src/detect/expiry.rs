//! Whether a credential is used at a time when it should not be.

use crate::context::Context;
use crate::policy::settings::Excused;
use crate::state::token::{Caller, Place};
use crate::tuning::place::{CLEAN_UP, CLOCK_SKEW};
use crate::vocabulary::time::Time;

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Late {
    pub expired_at: Option<Time>,
    pub pod_finished_at: Option<Time>,
    pub off_hours: bool,
}

pub(crate) fn detect(context: Context<'_>, caller: &Caller, excused: Excused) -> Late {
    let (event, settings) = (context.event, &context.subject.settings);
    // The kubelet and storage drivers use the token from the node while they clean up, and a relay when it likes.
    let by_helper = || {
        caller.place == Place::Relay
            || excused.address
            || event.address.is_some_and(|at| context.known.facts.node_at(at).is_some())
    };
    Late {
        expired_at: settings.expires_at.filter(|&expiry| event.time - expiry > CLOCK_SKEW),
        pod_finished_at: context
            .pod
            .and_then(|pod| pod.finished)
            .filter(|&end| event.time - end > CLEAN_UP && !by_helper()),
        off_hours: !excused.behaviour && settings.expects(event.time) == Some(false),
    }
}
