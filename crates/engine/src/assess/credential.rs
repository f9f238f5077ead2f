//! Evidence from the credential itself: where it came from, and whether it should still be in use.

use super::Call;
use crate::baseline::{Lesson, Level, State};
use crate::evidence::{Force, Piece};
use crate::finding::Kind;
use crate::time::{DAY, MINUTE, SECOND, Span, Time};
use crate::token::Standing;
use crate::{hash, names, text};

/// Allowed between the API server's clock and whoever declared a time.
const CLOCK_SKEW: Span = 5 * SECOND;
const LATE_CALL: f32 = 8.5;
const OFF_HOURS_CALL: f32 = 0.8;
const SUSPICION_LASTS: Span = DAY;

const TEMPLATE: u64 = 3;
const IMAGES: u64 = 4;
pub(super) const AGENT: u64 = 5;

impl Call<'_> {
    /// Meets a token for the first time.
    pub(super) fn greet(&mut self) {
        let event = self.event;
        if let Some(minted) = self.surroundings.take_minted(event.credential_id) {
            self.token.callers[self.caller].standing = Standing::Stranger;
            let force = if minted.proven { Force::Proof } else { Force::Firm };
            self.add(Piece { kind: Kind::MintedBySuspect, key: 0, force, weight: minted.weight }, |_| {
                let minter = text::printable(&names::short(&minted.by), 120);
                format!("the token was minted at {} by {minter}, which was under suspicion and had not minted for this account", minted.time)
            });
            return;
        }
        if event.pod_name.is_empty() {
            return;
        }
        let workload = hash::key(0, names::stem(event.pod_name));
        self.token.inherits_suspicion = self
            .record
            .blocked_workload
            .is_some_and(|(blocked, at)| blocked == workload && event.time - at < SUSPICION_LASTS);
        // A pod that has been running for long is no new release, even if this is its first call.
        let just_started = self.pod.is_none_or(|pod| event.time - pod.created < self.config.warm_up());
        let images = self.pod.map(|pod| hash::key(IMAGES, pod.images.to_le_bytes()));
        for key in [hash::key(TEMPLATE, names::template(event.pod_name)), hash::key(AGENT, event.agent)]
            .into_iter()
            .chain(images)
        {
            self.meet_release(key, just_started && !self.token.inherits_suspicion);
        }
    }

    /// Learns one trait of a release. If that is recent, the release's new habits have a cause.
    pub(super) fn meet_release(&mut self, key: u64, may_be_new: bool) {
        let now = self.event.time;
        self.baseline.learn(Lesson { key, level: Level::Other, operation: 0 }, State::Trusted, now);
        let since = self.baseline.known_since(key).unwrap_or(now);
        if may_be_new && since > self.record.settled(self.config) {
            self.token.fresh_until = self.token.fresh_until.max(since + self.config.warm_up() / 2);
        }
    }

    pub(super) fn weigh_credential(&mut self) {
        let now = self.event.time;
        if let Some(expiry) = self.settings.expires_at.filter(|&expiry| now - expiry > CLOCK_SKEW) {
            self.add_late_call(Kind::UsedAfterExpiry, Force::Expiry, "the account was declared to expire", expiry);
        }
        // The kubelet and storage drivers use the token from the node while they clean up.
        let from_node = self.event.address.is_some_and(|address| self.facts.node_at(address).is_some());
        if let Some(end) = self.pod.and_then(|pod| pod.finished).filter(|&end| now - end > MINUTE && !from_node) {
            // Behind a proxy, that use cannot be told from a thief's.
            let force = if self.token.home.confirmed { Force::Proof } else { Force::Mild };
            self.add_late_call(Kind::UsedAfterPodFinished, force, "the token's pod finished", end);
        }
        if !self.excused.behaviour && self.settings.expects(now) == Some(false) {
            let piece = Piece { kind: Kind::OutsideExpectedWindow, key: 0, force: Force::Mild, weight: OFF_HOURS_CALL };
            self.add(piece, |note| {
                format!(
                    "made {} outside its expected windows, the last at {now}",
                    text::count(note.count.into(), "call")
                )
            });
        }
    }

    fn add_late_call(&mut self, kind: Kind, force: Force, what: &str, end: Time) {
        let late = text::span(self.event.time - end);
        self.add(Piece { kind, key: 0, force, weight: LATE_CALL }, |note| {
            format!("made {}, the last {late} after {what} at {end}", text::count(note.count.into(), "call"))
        });
    }
}
