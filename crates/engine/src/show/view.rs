//! An identity as status and reports show it.

use std::collections::BTreeMap;
use std::net::IpAddr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::readiness::{self, Readiness};
use super::{exceptions, words};
use crate::context::{Known, Subject};
use crate::enforce::action;
use crate::layers::{EntropyView, LayerView, Training};
use crate::policy::settings::Settings;
use crate::state::identity::{MAX_BLOCKED, SHOWN_AFTER_END, VALID_AFTER_END, VERDICT_ALERTS_FOR, VERDICT_SHOWN_FOR};
use crate::state::token::{Caller, Token};
use crate::vocabulary::credential::Credential;
use crate::vocabulary::finding::{self, Class, Decision, Kind, Layer, Sign, Verdict, Withheld};
use crate::vocabulary::scope::Permits;
use crate::vocabulary::spec::{Exception, Response, Thresholds};
use crate::vocabulary::time::{DAY, Time};
use crate::weigh::trust::{ANOMALOUS, CONFORMANT, Scale, Trust};
use crate::{decide, permits};

/// From this many events on, an account is no longer shown as learning.
const LEARNED_AT: u64 = 100;
/// Words cost much, and a flood makes thousands of suspects. Those beyond this many keep the reasons of their finding.
const FRESHLY_WORDED: usize = 16;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Phase {
    #[default]
    Learning,
    Active,
    Dormant,
}

#[derive(Clone, Debug)]
pub struct View {
    pub class: Class,
    /// What its timing and operations alone suggest, once it has made enough calls.
    pub pace: Option<Class>,
    pub layers: Vec<LayerView>,
    pub entropy: EntropyView,
    pub training: Training,
    /// Newest first.
    pub verdicts: Vec<Verdict>,
    /// The lower of the blend and the worst caller's trust.
    pub trust: f64,
    /// The worst caller's distribution.
    pub distribution: Trust,
    pub decision: Decision,
    pub phase: Phase,
    pub events: u64,
    /// What it usually does, in words.
    pub usual: String,
    /// The first and the last event.
    pub seen: Option<(Time, Time)>,
    pub readiness: Readiness,
    /// Empty unless the guard is armed or a credential is confined.
    pub permits: Permits,
    pub thresholds: Thresholds,
    pub settings: Settings,
    /// Those that are enforced first, then the worst and newest.
    pub suspects: Vec<Suspect>,
    /// When more credentials are blocked than are kept: the unbound ones from before, which are not.
    pub established: Option<Vec<String>>,
}

/// A credential under ALERT or BLOCK.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Suspect {
    pub credential: String,
    pub credential_id: Option<String>,
    pub pod: Option<String>,
    pub address: Option<IpAddr>,
    pub decision: Decision,
    pub since: Time,
    pub kind: Kind,
    pub finding: String,
    pub trust: f64,
    pub reasons: Vec<String>,
    #[serde(default)]
    pub signs: Vec<Sign>,
    /// What `nhiguard allow` would add.
    #[serde(default)]
    pub exceptions: Vec<Exception>,
    pub action: Option<Response>,
    pub withheld: Option<Withheld>,
    pub ended: Option<Time>,
    /// The evidence that each layer has added, in anomalous events.
    pub shares: BTreeMap<Layer, f64>,
}

impl View {
    /// The ids of the findings that still call for attention.
    pub fn open_findings(self, now: Time) -> Vec<String> {
        let suspects =
            self.suspects.into_iter().filter(|suspect| suspect.ended.is_none()).map(|suspect| suspect.finding);
        suspects
            .chain(
                self.verdicts
                    .into_iter()
                    .filter(|verdict| now - verdict.since < VERDICT_ALERTS_FOR)
                    .map(|verdict| verdict.finding),
            )
            .collect()
    }
}

pub(crate) fn of(known: &Known, user: &str, subject: &Subject, now: Time) -> View {
    let (identity, scale) = (&subject.identity, Scale::of(subject, now));
    let (record, policy) = (&identity.record, &known.policy);
    let mut suspects: Vec<_> =
        identity.tokens.values().filter_map(|token| Some((suspect(known, subject, token, now)?, token))).collect();
    suspects.sort_by_key(|(suspect, _)| {
        std::cmp::Reverse((suspect.action, suspect.ended.is_none(), suspect.decision, suspect.since))
    });
    for (suspect, token) in suspects.iter_mut().take(FRESHLY_WORDED) {
        if let Some(caller) = noted_caller(token) {
            suspect.reasons = words::reasons(known, subject, token, caller);
            suspect.exceptions = exceptions::for_caller(caller);
        }
    }
    let suspects: Vec<_> = suspects.into_iter().map(|(suspect, _)| suspect).collect();

    let distribution = worst_trust(subject, now);
    let trust = distribution.mean().min(blend(subject, scale, distribution, now));
    let trust = suspects.iter().map(|suspect| suspect.trust).fold(trust, f64::min);
    let readiness = readiness::of(known, user, subject, now);
    let phase = match record.events {
        1.. if now - record.last > record.dormant_after().max(DAY) => Phase::Dormant,
        events if events >= LEARNED_AT || (readiness.observed > 0 && readiness.learning_left == 0) => Phase::Active,
        _ => Phase::Learning,
    };
    let shown = identity.verdicts.iter().rev().filter(|verdict| now - verdict.since < VERDICT_SHOWN_FOR);
    let verdicts: Vec<_> = shown.cloned().collect();
    let by_verdict =
        verdicts.first().filter(|verdict| now - verdict.since < VERDICT_ALERTS_FOR).map(|_| Decision::Alert);
    let worst = suspects.iter().map(|suspect| suspect.decision).chain(by_verdict).max().unwrap_or_default();
    let confined = suspects.iter().any(|suspect| suspect.action == Some(Response::Confine));
    let is_strict = confined || (readiness.guard_ready && subject.settings.guard && !subject.settings.protected);
    View {
        class: record.class,
        pace: identity.layers.pace.class(),
        layers: identity.layers.views(record.events, policy.uses_models()),
        entropy: identity.layers.entropy.view(),
        training: identity.layers.integrity.verdict,
        verdicts,
        trust: finding::rounded(trust),
        distribution,
        decision: if subject.settings.rogue { Decision::Block } else { worst },
        phase,
        events: record.events,
        usual: words::usual(&identity.baseline),
        seen: (record.events > 0).then_some((record.first, record.last)),
        readiness,
        permits: if is_strict { permits::of(known, user, subject, confined, now) } else { Permits::default() },
        thresholds: scale.thresholds,
        settings: subject.settings.clone(),
        established: established(subject, now),
        suspects,
    }
}

/// The trust of a token's worst caller.
fn trust_of(subject: &Subject, token: &Token, now: Time) -> Option<Trust> {
    let with_evidence = token.callers.iter().filter(|caller| caller.evidence.is_some());
    let trusts =
        with_evidence.map(|caller| Scale::of(subject, now).trust(decide::against(subject, token, caller, now)));
    trusts.min_by(|a, b| a.mean().total_cmp(&b.mean()))
}

pub(crate) fn worst_trust(subject: &Subject, now: Time) -> Trust {
    let live =
        subject.identity.tokens.values().filter(|token| token.ended.is_none_or(|ended| now - ended < VALID_AFTER_END));
    let trusts = live.filter_map(|token| trust_of(subject, token, now));
    trusts.fold(Scale::of(subject, now).start, |worst, trust| if trust.mean() < worst.mean() { trust } else { worst })
}

/// Behaviour, entropy, context and history, weighted 35, 30, 20 and 15.
fn blend(subject: &Subject, scale: Scale, worst: Trust, now: Time) -> f64 {
    let (record, settings, prior) = (&subject.identity.record, &subject.settings, subject.settings.prior());
    let reputation = Trust {
        alpha: prior.alpha + CONFORMANT * (record.events - record.anomalous) as f64,
        beta: prior.beta + ANOMALOUS * record.anomalous as f64,
    };
    let used_out_of_place =
        settings.expired(record.last) || (now - record.last < DAY && settings.expects(record.last) == Some(false));
    let context = if used_out_of_place { worst.mean() } else { 1.0 };
    0.35 * scale.start.mean()
        + 0.30 * subject.identity.layers.entropy.trust()
        + 0.20 * context
        + 0.15 * reputation.mean()
}

/// What is enforced against a token, and why not more. None unless it is blocked.
pub(crate) fn enforced(
    known: &Known,
    subject: &Subject,
    token: &Token,
    now: Time,
) -> Option<(Response, Option<Withheld>)> {
    let is_valid = token.ended.is_none_or(|ended| now - ended < VALID_AFTER_END);
    let grounds = token.grounds().filter(|grounds| is_valid && !grounds.has_lapsed(now))?;
    Some(action::derive(grounds, &subject.settings, &known.policy))
}

/// The caller whose evidence a token's suspicion rests on.
fn noted_caller(token: &Token) -> Option<&Caller> {
    let is_declared = matches!(token.suspicion.as_ref()?.kind, Kind::Rogue | Kind::BlockedByPerson);
    token.suspect().filter(|caller| !is_declared && caller.evidence.as_ref().is_some_and(|it| !it.notes.is_empty()))
}

fn suspect(known: &Known, subject: &Subject, token: &Token, now: Time) -> Option<Suspect> {
    let suspicion = token.suspicion.as_ref()?;
    if decide::has_lapsed(subject, token, now) || token.ended.is_some_and(|ended| now - ended >= SHOWN_AFTER_END) {
        return None;
    }
    let enforced = enforced(known, subject, token, now);
    let caller = noted_caller(token);
    let mut shares = BTreeMap::new();
    for note in caller.iter().flat_map(|caller| &caller.evidence).flat_map(|evidence| &evidence.notes) {
        *shares.entry(note.kind.layer()).or_default() += f64::from(note.weight);
    }
    let trust = match token.decision(now) {
        _ if enforced.is_some() => suspicion.trust,
        Decision::Alert => {
            trust_of(subject, token, now).map_or(suspicion.trust, |trust| finding::rounded(trust.mean()))
        }
        _ => subject.settings.thresholds(now).block,
    };
    Some(Suspect {
        credential: token.credential.to_string(),
        credential_id: suspicion.credential_id.clone(),
        pod: Some(token.pod_name.to_string()).filter(|name| !name.is_empty()),
        address: suspicion.address,
        decision: if enforced.is_some() { Decision::Block } else { Decision::Alert },
        since: suspicion.since,
        kind: suspicion.kind,
        finding: suspicion.finding.clone(),
        trust,
        reasons: suspicion.reasons.clone(),
        signs: token.grounds().filter(|_| enforced.is_some()).map(|grounds| grounds.signs.clone()).unwrap_or_default(),
        exceptions: Vec::new(),
        action: enforced.map(|(action, _)| action),
        withheld: enforced.and_then(|(_, withheld)| withheld),
        ended: token.ended,
        shares: shares.into_iter().map(|(layer, share)| (layer, finding::rounded(share))).collect(),
    })
}

fn established(subject: &Subject, now: Time) -> Option<Vec<String>> {
    let identity = &subject.identity;
    let since = identity.flooded.or_else(|| identity.blocked(now).nth(MAX_BLOCKED).map(|token| token.first))?;
    let first_block = identity.blocked(now).map(|token| token.first).fold(since, Ord::min);
    let before =
        identity.tokens.values().filter(|token| token.first <= first_block && token.decision(now) != Decision::Block);
    let unbound = before.filter(|token| matches!(token.credential(), Credential::Id(_)));
    Some(unbound.take(MAX_BLOCKED).map(|token| token.credential.to_string()).collect())
}
