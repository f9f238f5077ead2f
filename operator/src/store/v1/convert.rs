//! Version 1's state as today's.

use nhiguard_engine::rules::{Rule, Rules};
use nhiguard_engine::spec::Response;
use nhiguard_engine::state::baseline::{Acceptance, Baseline, Lesson, Level};
use nhiguard_engine::state::evidence::{Detail, Evidence, Note};
use nhiguard_engine::state::identity::{Identity, Record};
use nhiguard_engine::state::surroundings::{Deed, Surroundings, Usage, Users, Watch};
use nhiguard_engine::state::token::{Basis, Caller, Grounds, Minted, Place, Suspicion, Token};
use nhiguard_engine::time::DAY;
use nhiguard_engine::{Event, Time, Withheld, layers};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::types as old;
use crate::codec::{decode, encode};
use crate::store::error::StoreError;

/// Rules that version 1 did not have. What matches them now was judged as any other call.
const NEW_STEPS: [&str; 3] = ["secrets-listed", "secrets-read-elsewhere", "certificate-approval"];

/// The same value as another type with the same names.
fn carry<T: DeserializeOwned>(value: &impl Serialize) -> Result<T, StoreError> {
    Ok(decode(&encode(value)?)?)
}

pub(super) fn identity(
    user: &str,
    old: old::Identity,
    activity: Option<&old::Activity>,
    rules: &Rules,
) -> Result<Identity, StoreError> {
    let mut record: Record = carry(&old.record)?;
    record.since = (record.events > 0).then_some(record.first);
    let trace = |step: &old::Step| {
        [step.operation.to_le_bytes().as_slice(), &step.namespace.to_le_bytes(), &step.rest].concat()
    };
    let layers = layers::Layers {
        traces: carry(&old.layers.steps.iter().map(trace).collect::<Vec<_>>())?,
        entropy: carry(&old.layers.entropy)?,
        integrity: carry(&old.layers.integrity)?,
        pace: carry(&old.layers.pace)?,
        ..layers::Layers::default()
    };
    Ok(Identity {
        baseline: baseline(user, carry(&old.baseline)?, activity, rules),
        record,
        tokens: old.tokens.into_iter().map(|(key, old)| Ok((key, token(old)?))).collect::<Result<_, StoreError>>()?,
        layers,
        verdicts: carry(&old.verdicts)?,
        muted: carry(&old.muted)?,
        applied: old.applied,
        lifts_ahead: carry(&old.lifts_ahead)?,
        flooded: old.flooded,
        ..Identity::default()
    })
}

/// Version 1 kept only keys, and knew a rule wherever it had matched. Its record of activity has the words and places.
fn baseline(user: &str, mut baseline: Baseline, activity: Option<&old::Activity>, rules: &Rules) -> Baseline {
    baseline.programs = (baseline.calls > 0).into();
    let was_known = |rule: &&Rule| baseline.acceptance(rule.key()).is_some() || NEW_STEPS.contains(&rule.id.as_str());
    let known: Vec<_> = Rule::built_in().iter().filter(|rule| rule.step).filter(was_known).collect();
    for used in activity.iter().flat_map(|activity| activity.uses.values()) {
        let (resource, subresource) = used.resource.split_once('/').unwrap_or((&used.resource, ""));
        let (subresource, uri) = if resource.is_empty() { ("", used.resource.as_str()) } else { (subresource, "") };
        let (verb, group, namespace) = (&*used.verb, &*used.group, &*used.namespace);
        for (name, time) in &used.names {
            let event = Event {
                time: *time,
                user,
                verb,
                group,
                resource,
                subresource,
                namespace,
                name,
                uri,
                ..Event::default()
            };
            baseline.spell_call(rules, &event, |rule| known.iter().any(|other| other.id == rule.id));
        }
    }
    // A step whose place the activity does not show is known everywhere, as it was.
    for rule in known {
        let is_placed = baseline
            .steps
            .iter()
            .any(|(key, words)| words.target == rule.id && baseline.entries[key].level == Level::Step);
        if let Some(entry) = baseline.entries.get(&rule.key()).copied().filter(|_| !is_placed) {
            baseline.learn(
                &Lesson::step(Level::Step, &rule.id, ""),
                entry.acceptance.min(Acceptance::Doubted),
                entry.since.time(),
            );
        }
    }
    baseline
}

fn token(old: old::Token) -> Result<Token, StoreError> {
    Ok(Token {
        credential: old.credential.into(),
        pod_name: old.pod_name.into(),
        first: old.first,
        last: old.last,
        home: carry(&old.home)?,
        replaces_blocked: old.inherits_suspicion,
        callers: old
            .callers
            .into_iter()
            .map(|caller| self::caller(caller, old.charge.as_ref()))
            .collect::<Result<_, _>>()?,
        suspicion: old.charge.map(suspicion).transpose()?.map(Box::new),
        ended: old.ended,
        forgiven: old.forgiven,
        ..Token::default()
    })
}

fn suspicion(old: old::Charge) -> Result<Suspicion, StoreError> {
    let (kind, action, withheld) = (carry(&old.kind)?, carry(&old.action)?, carry(&old.withheld)?);
    let mut grounds = Grounds::as_enforced(kind, action, withheld, old.since);
    // One that was never to be enforced must not stop the account's learning for ever.
    if withheld == Some(Withheld::BaselineTooYoung) {
        grounds.basis = Basis::TwoSigns;
    }
    let old::Charge { since, finding, credential_id, address, trust, reasons, decision, .. } = old;
    let grounds = matches!(decision, old::Decision::Block).then_some(grounds);
    Ok(Suspicion { since, kind, finding, credential_id, address, other_program: false, trust, reasons, grounds })
}

fn caller(old: old::Caller, charge: Option<&old::Charge>) -> Result<Caller, StoreError> {
    let place = match old.standing {
        old::Standing::Owner => Place::Owner,
        old::Standing::Unproven => Place::Unproven,
        old::Standing::Stranger => Place::Second,
        old::Standing::Thief => Place::Away,
    };
    let alerted = charge.map(|charge| Ok::<_, StoreError>((carry(&charge.kind)?, charge.since))).transpose()?;
    let evidence = old.evidence.map(evidence).transpose()?.map(|evidence| Box::new(Evidence { alerted, ..evidence }));
    let old::Caller { address, first, last, calls, may_be_restart, acted, .. } = old;
    Ok(Caller {
        address,
        place,
        first,
        last,
        calls,
        may_be_restart,
        acted,
        acted_anew: place == Place::Away,
        evidence,
        ..Caller::default()
    })
}

fn evidence(old: old::Evidence) -> Result<Evidence, StoreError> {
    let note = |old::Note { kind, key, weight, text, count, .. }| {
        Ok(Note { kind: carry(&kind)?, key, weight, count, detail: Detail::Text(text), ..Note::default() })
    };
    let old::Evidence { at, new_operations, new_secrets, edited_rbac, .. } = old;
    Ok(Evidence {
        weight: old.weights.iter().sum(),
        at,
        notes: old.notes.into_iter().map(note).collect::<Result<_, StoreError>>()?,
        weighed: carry(&old.counted)?,
        new_operations,
        new_secrets,
        edited_rbac,
        ..Evidence::default()
    })
}

/// `began` is the first call of any identity. Version 1 knew of no gap but the last, so all since counts as observed.
pub(super) fn surroundings(old: old::Surroundings, began: Option<Time>) -> Result<Surroundings, StoreError> {
    let users = |old: old::Users| Users { recent: old.recent.into_iter().flatten().collect(), shared: old.shared };
    let usage = |old::Usage { pods, all, node, control_plane, last }| Usage {
        pods: users(pods),
        all: users(all),
        node,
        control_plane,
        last,
        ..Usage::default()
    };
    let minted = |old::Minted { by, time, proven, .. }| {
        let limits = (!proven).then_some(Withheld::BaselineTooYoung).into_iter().collect();
        Minted {
            by,
            at: time,
            grounds: Some(Grounds {
                basis: Basis::TwoSigns,
                seen: time,
                limits,
                at_most: Response::Revoke,
                ..Grounds::default()
            }),
        }
    };
    let mut new = Surroundings {
        watch: Watch {
            began: began.unwrap_or(old.resumed),
            clock: old.clock,
            usual_silence: old.usual_silence,
            gaps: Vec::new(),
        },
        swept: old.swept,
        last_true_address: old.last_true_address,
        logs_openings: old.logs_openings,
        campaigns: carry(&old.campaigns)?,
        feedback: carry(&old.feedback)?,
        legacy_tokens: old.legacy_tokens,
        addresses: old.addresses.into_iter().map(|(address, old)| (address, usage(old))).collect(),
        minted: old.minted.into_iter().map(|(key, old)| (key, minted(old))).collect(),
        ..Surroundings::default()
    };
    for (key, (at, fresh_for, _)) in old.created {
        let deeds = if fresh_for == DAY { &mut new.namespaces_created } else { &mut new.created };
        deeds.0.insert(key, Deed { at, by: "somebody".into() });
    }
    Ok(new)
}
