//! The learned layers, and what people's marks teach.

use nhiguard_engine::layers::{LayerState, Training};
use nhiguard_engine::time::{DAY, HOUR, SECOND};
use nhiguard_engine::{Decision, Event, Kind};

use crate::world::{World, doing, from, owner, replica, thief};

/// Ten days of one call a minute, on forty Secrets that it knows.
fn reader(config: &str) -> (World, Vec<String>) {
    let (mut world, reads) =
        (World::new(config), (0..40).map(|n| format!("get secrets shop key{n}")).collect::<Vec<_>>());
    world.tell_of_pod(owner());
    world.repeat(1, &reads.iter().map(|read| doing(read, owner())).collect::<Vec<_>>());
    for minute in 0..10 * 24 * 60 {
        world.wait(58 * SECOND);
        world.call(if minute % 10 == 0 { doing(&reads[minute / 10 % 40], owner()) } else { owner() });
    }
    (world, reads)
}

#[test]
fn known_calls_in_an_unknown_amount_are_an_alert_unless_it_is_a_catch_up() {
    for before in ["nothing", "a new pod", "errors", "its own silence", "a gap in the log"] {
        let ((mut world, reads), mut by) = (reader(""), owner());
        match before {
            "a new pod" => (by, _) = (replica(), world.tell_of_pod(replica())),
            "errors" => world.repeat(3, &[Event { code: 503, ..owner() }]),
            "its own silence" => world.wait(HOUR / 7),
            "a gap in the log" => world.now = world.now + DAY,
            _ => {}
        }
        reads.iter().for_each(|read| world.call(doing(read, by)));
        assert_eq!(world.worst(), (before == "nothing").then_some((Decision::Alert, Kind::UnusualAmount)), "{before}");
        if let Some(suspect) = world.view().suspects.first() {
            assert!(
                suspect.reasons[0].contains("different Secrets in")
                    && suspect.reasons[0].ends_with("usually at most 1"),
                "{suspect:?}"
            );
        }
    }
}

#[test]
fn the_models_cost_nothing_until_they_are_enabled_and_then_really_train() {
    assert!(reader("").0.engine.take_fits().is_empty());
    let (mut world, _) = reader("enabledLayers: [ensemble, critic]");
    let fits = world.engine.take_fits();
    assert!(fits.iter().all(|(_, fit)| rmp_serde::to_vec_named(fit.models()).unwrap().len() < 64 << 10));
    let active =
        world.view().layers.into_iter().filter(|layer| layer.state == LayerState::Active && layer.fit >= Some(0.75));
    assert!(active.count() >= 2, "{:?}", world.view().layers);
}

#[test]
fn a_benign_mark_stops_the_finding_from_recurring_even_for_a_new_pod() {
    let replacement = Event { pod_uid: "pod-2", ..from("10.1.0.2", owner()) };
    for (action, recurs) in [("MarkBenign", false), ("Unblock", true)] {
        let mut world = World::mature("", owner());
        world.pillage(owner());
        world.declare("{}", &[(action, world.now)]);
        world.wait(30 * DAY);
        world.findings.clear();
        world.repeat(100, &[replacement]);
        world.pillage(replacement);
        assert_eq!(!world.findings.is_empty(), recurs, "{action}");
    }
}

#[test]
fn marks_shift_the_weight_of_that_kind_of_evidence_for_other_accounts() {
    let other = Event { user: "system:serviceaccount:shop:other", pod_uid: "pod-9", ..from("10.1.0.9", owner()) };
    let trust_after = |action| {
        let mut world = World::new("");
        world.repeat(600, &[owner(), other]);
        world.each(owner(), &["list pods a", "list services b", "list jobs c"]);
        world.declare("{}", &[(action, world.now)]);
        world.each(other, &["list pods x", "list services y", "list jobs z"]);
        world.engine.view(other.user, world.now).distribution.mean()
    };
    assert!(
        trust_after("MarkConfirmed") < trust_after("Unblock") && trust_after("Unblock") < trust_after("MarkBenign")
    );
}

#[test]
fn suspect_calls_at_a_persons_pace_are_evidence_and_a_scripts_are_not() {
    let calls = [
        "list pods a",
        "list services b",
        "list jobs a",
        "list nodes",
        "list events c",
        "list pods b",
        "list deployments b",
        "list ingresses c",
        "list jobs c",
        "list configmaps a",
    ];
    for (waits, human) in [([9, 31, 4, 14, 55, 7, 22, 3, 40, 11], true), ([0; 10], false)] {
        let mut world = World::with_habit("", owner());
        for (what, wait) in calls.into_iter().zip(waits) {
            world.wait(wait * SECOND);
            world.call(doing(what, owner()));
        }
        assert_eq!(world.view().suspects[0].shares.contains_key(&nhiguard_engine::Layer::Pace), human);
    }
}

#[test]
fn probing_during_training_poisons_the_baseline_and_bad_rbac_alone_does_not() {
    for (checks_itself, expected) in [(true, Training::BaselinePoisoned), (false, Training::Clean)] {
        let mut world = World::new("");
        world.repeat(checks_itself.into(), &[doing("create selfsubjectrulesreviews", owner())]);
        for turn in 0..50 {
            world.call(Event { code: 403, ..doing(&format!("list kind{} shop", turn % 10), owner()) });
        }
        assert_eq!(world.view().training, expected);
    }
}

#[test]
fn a_flat_baseline_is_suspicious_only_once_a_shift_follows() {
    let mut world = World::with_habit("", owner());
    assert_eq!(world.view().training, Training::Clean);
    world.each(owner(), &["list pods a", "list services b", "list jobs c", "list pods d", "list pods e"]);
    assert!(
        world.view().training == Training::SuspiciouslyClean
            && world.findings.iter().any(|finding| finding.kind == Kind::SuspiciouslyClean)
    );
}

#[test]
fn a_block_is_only_denied_while_the_odds_are_below_the_cost_of_a_false_revocation() {
    let mut world = World::with_habit(
        "{maxResponse: Revoke, falseRevocationCost: 1e6, defaults: [{spec: {response: Revoke}}]}",
        owner(),
    );
    world.repeat(12, &[thief(), owner()]);
    let blocks = world.findings.iter().filter(|finding| finding.decision == Decision::Block);
    assert_eq!(
        blocks.map(|finding| format!("{:?} {:?}", finding.action, finding.withheld)).collect::<Vec<_>>(),
        ["Some(Deny) Some(OddsTooLow)", "Some(Revoke) None"]
    );
}
