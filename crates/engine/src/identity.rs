//! Everything that the engine knows of one user.

use compact_str::CompactString;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::baseline::Baseline;
use crate::config::Config;
use crate::credential::Credential;
use crate::edits::Lift;
use crate::event::Event;
use crate::facts::Facts;
use crate::finding::Kind;
use crate::hash::Map;
use crate::layers::Layers;
use crate::names;
use crate::settings::Settings;
use crate::time::{DAY, HOUR, MINUTE, Span, Time};
use crate::token::Token;
use crate::trust::{Decision, Scale, Trust};
use crate::verdict::Verdict;

const MAX_TOKENS: usize = 8192;
/// Past this many, further blocked credentials are folded into the identity's `flooded` state.
pub const MAX_BLOCKED: usize = 512;
const FINDINGS_AT_ONCE: i64 = 100;
/// How long a credential that is gone stays on show.
pub(crate) const SHOWN_AFTER_END: Span = DAY;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Class {
    Human,
    Nhi,
    /// A script under a person's name.
    Rpa,
}

/// The stored state of one identity.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Identity {
    pub(crate) record: Record,
    pub(crate) baseline: Baseline,
    pub(crate) tokens: Map<u64, Token>,
    pub(crate) layers: Layers,
    pub(crate) verdicts: Vec<Verdict>,
    /// The kinds of verdict that a person has marked benign.
    pub(crate) muted: Vec<Kind>,
    /// The keys of the overrides that have been applied.
    pub(crate) applied: Vec<u64>,
    /// Lifts from before the store was made or restored, which the replayed log has yet to reach.
    pub(crate) lifts_ahead: Vec<Lift>,
    /// Since when more credentials are blocked than can be listed.
    pub(crate) flooded: Option<Time>,
    #[serde(skip)]
    pub(crate) settings: Settings,
    #[serde(skip)]
    pub(crate) changed: bool,
}

/// An identity's life so far.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Record {
    pub class: Class,
    pub built_in: bool,
    pub uid: CompactString,
    pub first: Time,
    pub last: Time,
    pub events: u64,
    /// Events that added evidence, over its whole life.
    pub anomalous: u64,
    pub longest_gap: Span,
    /// It woke from a silence unlike any before, and until then its novelty counts for more.
    pub waking_until: Time,
    /// Its pod had run for long before the first call.
    pub was_silent: bool,
    /// It has been seen calling from its own pods' addresses.
    pub has_pods: bool,
    /// It has made a call of the kind that people make by hand.
    pub has_probed: bool,
    /// The most reads that an owner has made in one burst window.
    pub peak: u32,
    /// The workload whose pod was last blocked, and when.
    pub blocked_workload: Option<(u64, Time)>,
    /// When its findings so far will have been paid off, at one a minute.
    reported_until: Time,
}

impl Record {
    /// Findings are about non-human identities.
    pub fn is_judged(&self) -> bool {
        self.class != Class::Human
    }

    /// Whether one more finding may be reported. One identity must not bury the others' findings.
    pub fn may_report(&mut self, now: Time) -> bool {
        let room = self.reported_until - now < FINDINGS_AT_ONCE * MINUTE;
        if room {
            self.reported_until = self.reported_until.max(now) + MINUTE;
        }
        room
    }

    /// The end of its start-up, in which anything that it does is its own.
    pub fn settled(&self, config: &Config) -> Time {
        self.first + config.warm_up() / 5
    }

    pub fn maturity(&self, now: Time, config: &Config) -> f32 {
        if self.was_silent || now - self.first >= config.warm_up() {
            return 1.0;
        }
        ((now - self.settled(config)) as f32 / (0.8 * config.warm_up() as f32)).max(0.0)
    }

    /// The silence after which the identity counts as dormant.
    pub fn dormant_after(&self) -> Span {
        (4 * self.longest_gap).max(10 * MINUTE)
    }

    /// Notes a call at `now`, in a log that last resumed after a gap at `resumed`.
    /// Returns the time since the call before, and whether that was a dormancy.
    pub fn advance(&mut self, now: Time, resumed: Time) -> (Span, bool) {
        if self.events == 0 {
            (self.first, self.last) = (now, now);
        }
        let (gap, woke) = (now - self.last, self.events >= 50 && now - self.last.max(resumed) > self.dormant_after());
        if woke {
            self.waking_until = now + 10 * MINUTE;
        }
        // So that a weekly job is dormant only the first time.
        self.longest_gap = self.longest_gap.max(gap.min(8 * DAY));
        self.last = self.last.max(now);
        self.events += 1;
        self.was_silent &= self.events < 50;
        (gap, woke)
    }
}

impl Identity {
    pub(crate) fn new(user: &str, settings: Settings) -> Self {
        let record = Record {
            class: if user.starts_with("system:") { Class::Nhi } else { Class::Human },
            built_in: names::is_built_in(user),
            uid: CompactString::default(),
            first: Time(0),
            last: Time(0),
            events: 0,
            anomalous: 0,
            longest_gap: 0,
            waking_until: Time(0),
            was_silent: false,
            has_pods: false,
            has_probed: false,
            peak: 0,
            blocked_workload: None,
            reported_until: Time(0),
        };
        let (baseline, tokens, layers, verdicts, muted) = Default::default();
        Self {
            record,
            baseline,
            tokens,
            layers,
            verdicts,
            muted,
            applied: Vec::new(),
            lifts_ahead: Vec::new(),
            flooded: None,
            settings,
            changed: false,
        }
    }

    /// Notices that the account was deleted and made again, which ends every earlier token.
    pub(crate) fn meet_account(&mut self, event: &Event<'_>) {
        if self.record.uid != event.user_uid && !event.user_uid.is_empty() && event.time >= self.record.last {
            // For a moment, an API server's cache goes on accepting the tokens of the account before.
            let credential = Credential::of(event);
            let has_ended = self.tokens.get(&credential.key()).is_some_and(|token| token.ended.is_some());
            if has_ended && matches!(credential, Credential::Pod(_) | Credential::Id(_)) {
                return;
            }
            if !self.record.uid.is_empty() && names::service_account(event.user).is_some() {
                self.end_tokens(event.time);
                // These two names pass to the new account's tokens.
                self.tokens
                    .retain(|_, token| !matches!(token.credential(), Credential::Secret(_) | Credential::Account));
            }
            self.record.uid = event.user_uid.into();
        }
    }

    pub(crate) fn end_tokens(&mut self, now: Time) {
        self.tokens.values_mut().for_each(|token| _ = token.ended.get_or_insert(now));
        (self.flooded, self.changed) = (None, true);
    }

    pub(crate) fn scale(&self, now: Time) -> Scale {
        let clean = if self.settings.rogue { 0 } else { self.record.events - self.record.anomalous };
        Scale { standing: Trust::standing(self.settings.prior(), clean), thresholds: self.settings.thresholds(now) }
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
        (self.tokens.insert_full(key, Token::new(credential, pod_name, time)).0, true)
    }

    /// Forgets a quarter of the tokens: those that are least suspect, least established and longest unused.
    fn make_room(&mut self, now: Time) {
        self.tokens.sort_by_cached_key(|_, token| {
            let blocked = token.decision() == Decision::Block && token.ended.is_none();
            // The first blocks stay, and a flood of later ones is covered by `flooded`.
            let order = if blocked { now - token.first } else { token.last.0 };
            std::cmp::Reverse((token.last - token.first > MINUTE, blocked, token.has_evidence(), order))
        });
        let dropped = self.tokens.split_off(MAX_TOKENS * 3 / 4);
        let mut blocked: Vec<_> =
            dropped.into_iter().filter(|(_, token)| token.decision() == Decision::Block).collect();
        let room = MAX_BLOCKED.saturating_sub(self.blocked().count());
        if blocked.len() > room {
            self.flooded.get_or_insert(now);
        }
        blocked.truncate(room);
        self.tokens.extend(blocked);
    }

    pub(crate) fn blocked(&self) -> impl Iterator<Item = &Token> {
        self.tokens.values().filter(|token| token.decision() == Decision::Block && token.ended.is_none())
    }

    /// Lets go of what no longer matters.
    pub(crate) fn sweep(&mut self, now: Time, facts: &Facts) {
        let before = self.tokens.len();
        let scale = self.scale(now);
        self.tokens.retain(|_, token| {
            token.lapse_alert(scale, now);
            if token.charge.is_some() {
                return token.ended.is_none_or(|ended| now - ended < SHOWN_AFTER_END);
            }
            token.callers.iter_mut().for_each(|caller| _ = caller.evidence.take_if(|evidence| evidence.is_spent(now)));
            let kept_for = match token.credential() {
                _ if token.ended.is_some() => HOUR,
                _ if token.has_evidence() => return true,
                // A pod that called only at its start is still known by its address.
                Credential::Pod(uid) if facts.pod(uid).is_some_and(|pod| pod.deleted.is_none_or(|at| at > now)) => {
                    return true;
                }
                Credential::Pod(_) | Credential::Id(_) => DAY,
                Credential::Secret(_) | Credential::Account => 40 * DAY,
            };
            now - token.last < kept_for
        });
        self.changed |= self.baseline.settle(now) | (self.tokens.len() != before);
    }
}
