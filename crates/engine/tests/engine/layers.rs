//! The learned layers, and what people's marks teach.

use nhiguard_engine::layers::{LayerState, Training};
use nhiguard_engine::time::{DAY, SECOND};
use nhiguard_engine::{Decision, Event, Kind};

use crate::world::{World, doing, from, owner};

#[test]
fn a_model_that_fails_its_check_is_shown_as_rejected() {
    let mut world = World::with_habit("", owner());
    assert_eq!(world.view().layers[0].state, LayerState::Waiting);
    let fits = world.engine.take_fits();
    assert!(postcard::to_stdvec(fits[0].1.models()).unwrap().len() < 24 << 10);
    // One call over and over gives a forest nothing to cut.
    let states: Vec<_> = world.view().layers.into_iter().map(|layer| (layer.name, layer.state)).collect();
    assert_eq!(
        states[..2],
        [("isolation-forest".into(), LayerState::Rejected), ("one-class-svm".into(), LayerState::Active)]
    );
}

#[test]
fn a_benign_mark_stops_the_finding_from_recurring_even_for_a_new_pod() {
    let replacement = Event { pod_uid: "pod-2", ..from("10.1.0.2", owner()) };
    for (action, recurs) in [("MarkBenign", false), ("Unblock", true)] {
        let mut world = World::with_habit("", owner());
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
        assert_eq!(world.view().suspects[0].shares.contains_key(&nhiguard_engine::layers::Layer::Pace), human);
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
    world.repeat(6, &[from("10.1.9.9", owner()), owner()]);
    let blocks = world.findings.iter().filter(|finding| finding.decision == Decision::Block);
    assert_eq!(
        blocks.map(|finding| format!("{:?} {:?}", finding.action, finding.withheld)).collect::<Vec<_>>(),
        ["Some(Deny) Some(OddsTooLow)", "Some(Revoke) None"]
    );
}
