//! From the engine's view of an account to its status, and back.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{self as meta, Condition};
use nhiguard_crds::{Activity, Detection, MAX_SUSPECTS, Overflow, SettingsInForce, Status, Suspect};
use nhiguard_engine::scope::Permits;
use nhiguard_engine::spec::Response;
use nhiguard_engine::time::{HOUR, MINUTE, SECOND};
use nhiguard_engine::{self as engine, Decision, Kind, MAX_BLOCKED, Time, View, rounded, text};
use nhiguard_investigate::readiness;
use nhiguard_runtime::report::Intake;

use crate::state::{Account, Profile};

pub(crate) fn build(view: View, account: &Account, profile: &Profile, intake: Intake, now: Time) -> Status {
    let conditions = conditions(&view, account, profile, intake, now);
    let View { settings, mut suspects, .. } = view;
    let reason = suspects.iter().find(|suspect| suspect.decision == view.decision).map(|suspect| match suspect.ended {
        Some(_) => format!("{} (token ended)", suspect.kind.title()),
        None => suspect.kind.title().to_owned(),
    });
    let by_verdict = view.verdicts.first().filter(|_| view.decision == Decision::Alert).map(|verdict| verdict.kind);
    let otherwise = settings.rogue.then_some(Kind::Rogue).or(by_verdict);
    // The responder sees only those that are described, so the revocations that it is done with make way.
    if suspects.len() > MAX_SUSPECTS {
        let is_done = |suspect: &engine::Suspect| {
            suspect.action == Some(Response::Revoke)
                && account.outcomes.get(&suspect.finding).is_some_and(|it| !it.result.is_retried())
        };
        suspects.sort_by_key(|suspect| (std::cmp::Reverse(suspect.action), is_done(suspect)));
    }
    let rest = suspects.split_off(suspects.len().min(MAX_SUSPECTS));
    let whole_seconds = |time: Time| Time(time.0 / SECOND * SECOND).timestamp();
    Status {
        observed_generation: profile.generation,
        trust: view.trust,
        trust_interval: view.distribution.interval().map(rounded).into(),
        decision: view.decision,
        phase: view.phase,
        reason: reason.or(otherwise.map(|kind| kind.title().to_owned())),
        detection: view.seen.map(|_| Detection { layers: view.layers, training: view.training, pace: view.pace }),
        verdicts: view.verdicts,
        activity: view.seen.map(|(first, last)| Activity {
            events: view.events as i64,
            first_seen: whole_seconds(first),
            last_seen: whole_seconds(last),
        }),
        suspects: suspects.into_iter().map(|suspect| describe(suspect, account)).collect(),
        overflow: overflow(rest, view.established),
        permits: Some(view.permits).filter(|permits| *permits != Permits::default()),
        conditions,
        settings: SettingsInForce {
            prior: settings.prior(),
            lifecycle: settings.lifecycle,
            expires_at: settings.expires_at.map(Time::timestamp),
            owners: settings.owners,
            rogue: settings.rogue,
            thresholds: view.thresholds,
            response: settings.response,
            guard: settings.guard,
            opt_in: settings.opt_in,
            origins: settings.origins.into_iter().map(|(field, origin)| (field.to_owned(), origin)).collect(),
        },
    }
}

fn describe(suspect: engine::Suspect, account: &Account) -> Suspect {
    Suspect {
        incident: None,
        outcome: account.outcomes.get(&suspect.finding).cloned(),
        credential: suspect.credential,
        credential_id: suspect.credential_id,
        pod: suspect.pod,
        address: suspect.address.map(|address| address.to_string()),
        decision: suspect.decision,
        since: suspect.since.timestamp(),
        kind: suspect.kind,
        finding: suspect.finding,
        trust: suspect.trust,
        reasons: suspect.reasons,
        signs: suspect.signs,
        exceptions: suspect.exceptions,
        action: suspect.action,
        withheld: suspect.withheld,
        ended_at: suspect.ended.map(Time::timestamp),
        layers: suspect.shares,
    }
}

fn overflow(mut rest: Vec<engine::Suspect>, established: Option<Vec<String>>) -> Option<Overflow> {
    rest.retain(|suspect| suspect.decision == Decision::Block);
    // `established` covers every other kind of token that is left out.
    rest.sort_by_key(|suspect| (suspect.pod.is_none(), std::cmp::Reverse(suspect.action)));
    rest.truncate(MAX_BLOCKED);
    let under = |actions: &[Response]| {
        let blocked = rest.iter().filter(|suspect| suspect.action.is_some_and(|action| actions.contains(&action)));
        blocked.map(|suspect| suspect.credential.clone()).collect()
    };
    (!rest.is_empty() || established.is_some()).then(|| Overflow {
        denied: under(&[Response::Deny, Response::Revoke]),
        confined: under(&[Response::Confine]),
        annotated: under(&[Response::Annotate]),
        established,
    })
}

/// The blocks that a status shows.
pub(crate) fn blocks(status: &Status, now: Time) -> impl Iterator<Item = engine::Suspect> {
    let described =
        status.suspects.iter().filter(|suspect| suspect.decision == Decision::Block).cloned().map(|suspect| {
            engine::Suspect {
                credential: suspect.credential,
                credential_id: suspect.credential_id,
                pod: suspect.pod,
                address: suspect.address.and_then(|address| address.parse().ok()),
                decision: suspect.decision,
                since: suspect.since.into(),
                kind: suspect.kind,
                finding: suspect.finding,
                trust: suspect.trust,
                reasons: suspect.reasons,
                signs: suspect.signs,
                exceptions: suspect.exceptions,
                action: suspect.action,
                withheld: suspect.withheld,
                ended: suspect.ended_at.map(Time::from),
                shares: suspect.layers,
            }
        });
    // Of the rest only the names are left, so they borrow the first one's kind and time.
    let first = described.clone().next();
    let listed = status.overflow.iter().flat_map(Overflow::listed);
    described.chain(listed.filter_map(move |(credential, action)| {
        let first = first.clone()?;
        let (finding, reasons) = (
            format!("{:016x}", engine::hash::key(0, credential)),
            vec!["blocked before the store was lost".to_owned()],
        );
        let (credential, action, since) = (credential.clone(), Some(action), first.since.min(now));
        Some(engine::Suspect {
            credential,
            credential_id: None,
            pod: None,
            address: None,
            finding,
            reasons,
            action,
            since,
            ended: None,
            ..first
        })
    }))
}

fn conditions(view: &View, account: &Account, profile: &Profile, intake: Intake, now: Time) -> Vec<Condition> {
    let ready = match (&profile.malformed, view.settings.problems.is_empty(), &account.uid) {
        (Some(why), ..) => (
            false,
            "Malformed",
            format!("nothing is revoked while a field cannot be read: {}", text::printable(why, 300)),
        ),
        (None, false, _) => (false, "SettingsIgnored", text::printable(&view.settings.problems.join("; "), 1000)),
        (None, true, None) => (false, "NoServiceAccount", "there is no ServiceAccount of this name".to_owned()),
        (None, true, Some(_)) => (true, "InForce", "all that is declared is in force".to_owned()),
    };
    let mature = match view.readiness.learning_left {
        0 => (true, "Learned", "every sign is enforced".to_owned()),
        _ if view.seen.is_none() && view.readiness.observed == 0 => {
            (false, "NeverSeen", "the audit log has shown no request by this account".to_owned())
        }
        // In whole hours, so that it is not written again every moment.
        left => {
            let left = text::span((left + HOUR - 1) / HOUR * HOUR);
            (
                false,
                "Learning",
                format!("for up to {left} more, only a token's place and a declared expiry are enforced"),
            )
        }
    };
    let advice = readiness::advise(&view.readiness, view.settings.protected, false, now);
    let state = text::word(advice.state);
    let enforceable = (advice.guard, state.as_str(), advice.reason);
    let before = profile.status.iter().flat_map(|status| &status.conditions);
    let condition = |(kind, (holds, reason, message)): (&str, (bool, &str, String))| {
        let status = if holds { "True" } else { "False" }.to_owned();
        let since = before
            .clone()
            .find(|old| old.type_ == kind && old.status == status)
            .map(|old| old.last_transition_time.clone());
        Condition {
            type_: kind.to_owned(),
            status,
            reason: reason.to_owned(),
            message,
            last_transition_time: since.unwrap_or(meta::Time(Time(now.0 / SECOND * SECOND).timestamp())),
            observed_generation: Some(profile.generation),
        }
    };
    let watched = match intake {
        Intake::Starting | Intake::Flowing => (true, "Arriving", "audit events are being scored".to_owned()),
        Intake::NothingArriving => {
            (false, "NothingArriving", "no audit event is arriving: run `nhiguard doctor`".to_owned())
        }
        Intake::NothingParsed => {
            (false, "NothingParsed", "what arrives is not an audit log: run `nhiguard doctor`".to_owned())
        }
    };
    [("Ready", ready), ("BaselineMature", mature), ("Watched", watched), ("Enforceable", enforceable)]
        .map(condition)
        .into()
}

/// How soon a new status must replace the old.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Need {
    None,
    /// Within the budget for writes.
    Soon,
    Now,
}

pub(crate) fn need(old: Option<&Status>, new: &Status, since_written: i64) -> Need {
    let Some(old) = old else { return Need::Now };
    let enforced = |status: &Status| {
        let suspects: Vec<_> = status
            .suspects
            .iter()
            .cloned()
            .map(|suspect| Suspect { trust: 0.0, reasons: Vec::new(), layers: Default::default(), ..suspect })
            .collect();
        (
            status.observed_generation,
            status.decision,
            status.settings.clone(),
            suspects,
            status.overflow.clone(),
            status.permits.clone(),
            status.conditions.first().cloned(),
        )
    };
    if enforced(old) != enforced(new) {
        return Need::Now;
    }
    let only_counters = *old == Status { activity: old.activity.clone(), ..new.clone() };
    let wait = match only_counters {
        _ if old.phase != new.phase || old.conditions != new.conditions => 0,
        // Counters alone would keep etcd busy for nothing.
        true => HOUR,
        false if new.suspects.is_empty() => MINUTE / 2,
        false => 5 * SECOND,
    };
    if old != new && since_written >= wait { Need::Soon } else { Need::None }
}
