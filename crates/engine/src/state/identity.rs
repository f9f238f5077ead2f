//! Everything that the engine knows of one user.

use compact_str::CompactString;
use serde::{Deserialize, Serialize};

use super::baseline::Baseline;
use super::token::Token;
use crate::layers::Layers;
use crate::tuning;
use crate::vocabulary::credential::Credential;
use crate::vocabulary::finding::{Class, Decision, Kind, Verdict};
use crate::vocabulary::hash::Map;
use crate::vocabulary::names;
use crate::vocabulary::spec::{self, Response};
use crate::vocabulary::time::{DAY, MINUTE, Span, Time};

const MAX_TOKENS: usize = 8192;
/// Past this many, further blocked credentials are folded into the identity's `flooded` state.
pub const MAX_BLOCKED: usize = 512;
const FINDINGS_AT_ONCE: i64 = 100;
/// How long a credential that is gone stays on show.
pub(crate) const SHOWN_AFTER_END: Span = DAY;
/// An API server goes on accepting a revoked token from its cache for a moment.
pub(crate) const VALID_AFTER_END: Span = MINUTE;
/// A verdict makes its identity ALERT for this long, and is not given again for [`VERDICT_SHOWN_FOR`].
pub(crate) const VERDICT_ALERTS_FOR: Span = DAY;
pub(crate) const VERDICT_SHOWN_FOR: Span = 30 * DAY;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Identity {
    pub record: Record,
    pub baseline: Baseline,
    pub tokens: Map<u64, Token>,
    pub layers: Layers,
    pub verdicts: Vec<Verdict>,
    /// The kinds of verdict that a person has marked benign.
    pub muted: Vec<Kind>,
    /// The keys of the overrides that have been applied.
    pub applied: Vec<u64>,
    /// Lifts that the log has yet to reach.
    pub lifts_ahead: Vec<Lift>,
    /// Since when more credentials are blocked than can be listed.
    pub flooded: Option<Time>,
    pub rehearsal: Rehearsal,
}

/// An identity's life so far.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Record {
    pub class: Class,
    pub uid: CompactString,
    pub first: Time,
    pub last: Time,
    pub events: u64,
    /// Events that added evidence, over its whole life.
    pub anomalous: u64,
    pub longest_gap: Span,
    /// It woke from a silence unlike any before, and until then its novelty counts for more.
    pub waking_until: Time,
    /// Since when it could have called: its first pod, its first call or, with no pods, its creation.
    pub since: Option<Time>,
    /// The first start of one of its pods that the log has covered.
    pub first_start: Option<Time>,
    /// It has been seen calling from its own pods' addresses.
    pub has_pods: bool,
    /// It has made a call of the kind that people make by hand.
    pub has_probed: bool,
    /// The workload whose pod was last blocked on two signs, and when.
    pub blocked_workload: Option<(u64, Time)>,
    /// When its findings so far will have been paid off, at one a minute.
    pub reported_until: Time,
}

/// What enforcement would have done to it so far, whatever is switched on.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Rehearsal {
    /// Its blocks, by the strongest action that each allowed.
    pub confined: u32,
    pub denied: u32,
    pub revoked: u32,
    pub last_block: Option<Time>,
    /// The new steps that an armed guard would have refused, and the latest few: step, namespace and time.
    pub refused: u32,
    pub last_refused: Vec<(CompactString, CompactString, Time)>,
}

/// An unblock or a benign mark.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Lift {
    pub benign: bool,
    pub credential: Option<String>,
    pub at: Time,
    /// It is from after the engine's horizon, so it is not applied again. It only covers tokens that are yet to be met.
    pub is_recent: bool,
}

impl Rehearsal {
    pub(crate) fn note_block(&mut self, ceiling: Response, at: Time) {
        match ceiling {
            Response::Annotate => return,
            Response::Confine => self.confined += 1,
            Response::Deny => self.denied += 1,
            Response::Revoke => self.revoked += 1,
        }
        self.last_block = Some(at);
    }

    pub(crate) fn note_refusal(&mut self, step: &str, namespace: &str, at: Time) {
        self.refused = self.refused.saturating_add(1);
        self.last_refused.retain(|(known, place, _)| (known.as_str(), place.as_str()) != (step, namespace));
        self.last_refused.insert(0, (step.into(), namespace.into(), at));
        self.last_refused.truncate(4);
    }
}

impl Record {
    /// Whether one more finding may be reported. One identity must not bury the others' findings.
    pub(crate) fn may_report(&mut self, now: Time) -> bool {
        let room = self.reported_until - now < FINDINGS_AT_ONCE * MINUTE;
        if room {
            self.reported_until = self.reported_until.max(now) + MINUTE;
        }
        room
    }

    /// The silence after which the identity counts as dormant.
    pub(crate) fn dormant_after(&self) -> Span {
        let (_, times, at_least) = tuning::DORMANCY;
        (times * self.longest_gap).max(at_least)
    }

    /// Notes a call at `now`, in a log that last resumed after a gap at `resumed`.
    /// Returns the time since the call before, and whether that was a dormancy.
    pub(crate) fn advance(&mut self, now: Time, resumed: Time) -> (Span, bool) {
        if self.events == 0 {
            (self.first, self.last) = (now, now);
        }
        let gap = now - self.last;
        let woke = self.events >= tuning::DORMANCY.0 && now - self.last.max(resumed) > self.dormant_after();
        if woke {
            self.waking_until = now + tuning::DORMANCY.2;
        }
        // So that a weekly job is dormant only the first time.
        self.longest_gap = self.longest_gap.max(gap.min(8 * DAY));
        self.last = self.last.max(now);
        self.events += 1;
        (gap, woke)
    }
}

impl Identity {
    pub(crate) fn new(user: &str) -> Self {
        let is_machine = (user.starts_with("system:") && !names::is_administrator(user)) || names::is_providers(user);
        let record = Record { class: if is_machine { Class::Nhi } else { Class::Human }, ..Record::default() };
        Self { record, ..Self::default() }
    }

    pub(crate) fn end_tokens(&mut self, now: Time) {
        self.tokens.values_mut().for_each(|token| _ = token.ended.get_or_insert(now));
        self.flooded = None;
    }

    /// The index of a credential's token, and whether it is new.
    pub(crate) fn token(&mut self, credential: Credential<'_>, pod_name: &str, time: Time) -> (usize, bool) {
        let key = credential.key();
        if let Some(index) = self.tokens.get_index_of(&key) {
            return (index, false);
        }
        if self.tokens.len() >= MAX_TOKENS {
            self.make_room(time);
        }
        // Tokens are large and most identities have few, so doubling would waste much.
        if self.tokens.len() == self.tokens.capacity() {
            self.tokens.reserve_exact(1 + self.tokens.len() / 4);
        }
        let mut token = Token::new(credential, pod_name, time);
        // After a crash, the log shows again a token that a person has already freed.
        let covers = |lift: &&Lift| lift.is_recent && spec::covers(lift.credential.as_deref(), &token.credential);
        token.forgiven = self.lifts_ahead.iter().filter(covers).map(|lift| lift.at).max().unwrap_or_default();
        (self.tokens.insert_full(key, token).0, true)
    }

    /// Forgets a quarter of the tokens: those that are least suspect, least established and longest unused.
    fn make_room(&mut self, now: Time) {
        self.tokens.sort_by_cached_key(|_, token| {
            let blocked = token.decision(now) == Decision::Block && token.ended.is_none();
            // The first blocks stay, and a flood of later ones is covered by `flooded`.
            let order = if blocked { now - token.first } else { token.last.0 };
            std::cmp::Reverse((token.last - token.first > MINUTE, blocked, token.has_evidence(), order))
        });
        let dropped = self.tokens.split_off(MAX_TOKENS * 3 / 4);
        let mut blocked: Vec<_> =
            dropped.into_iter().filter(|(_, token)| token.decision(now) == Decision::Block).collect();
        let room = MAX_BLOCKED.saturating_sub(self.blocked(now).count());
        if blocked.len() > room {
            self.flooded.get_or_insert(now);
        }
        blocked.truncate(room);
        self.tokens.extend(blocked);
    }

    pub(crate) fn blocked(&self, now: Time) -> impl Iterator<Item = &Token> {
        self.tokens.values().filter(move |token| token.decision(now) == Decision::Block && token.ended.is_none())
    }
}
