//! What is theft of a token, and what only looks like it.

use nhiguard_engine::time::{DAY, HOUR, SECOND};
use nhiguard_engine::{Decision, Event, Kind};

use crate::world::{World, doing, from, outsider, owner};

const AWAY: Option<(Decision, Kind)> = Some((Decision::Block, Kind::TokenAwayFromPod));

#[test]
fn a_perfect_replay_from_elsewhere_is_blocked_while_the_owner_goes_on() {
    for told in [true, false] {
        let mut world = World::new("");
        if told {
            world.tell_of_pod(owner());
        }
        world.repeat(20, &[owner()]);
        world.repeat(3, &[from("10.1.9.9", owner()), owner()]);
        assert_eq!(world.worst(), AWAY);
        let reason = &world.findings.last().unwrap().reasons[0];
        assert!(reason.contains("10.1.9.9") && reason.contains("10.1.0.1"), "{reason}");
    }
}

#[test]
fn another_program_from_elsewhere_is_blocked_even_if_the_owner_is_silent() {
    let mut world = World::with_habit("", owner());
    world.repeat(2, &[Event { agent: "kubectl/v1.34", ..from("192.168.9.9", owner()) }]);
    assert_eq!(world.worst(), AWAY);
}

#[test]
fn a_restarted_pod_is_not_its_own_thief() {
    let mut world = World::with_habit("", owner());
    let (stopped, moved) = (world.now, from("10.1.0.77", owner()));
    world.wait(20 * SECOND);
    world.repeat(4, &[Event { agent: "kubectl/v1.34", ..moved }]);
    world.tell_of_pod(moved);
    world.repeat(2, &[moved]);
    // Its last calls from the old address, from an API server whose log is behind.
    world.now = stopped;
    world.repeat(4, &[owner()]);
    assert_eq!(world.worst(), None);
}

#[test]
fn the_pods_node_its_other_ip_family_and_a_declared_proxy_are_not_theft() {
    let mut world = World::new("networks: [{name: lb, kind: Proxy, ranges: [172.16.0.0/24]}]");
    world.repeat(20, &[owner()]);
    world.repeat(20, &[from("fd00::1", owner()), owner()]);
    world.tell_of_pod(owner());
    world.repeat(20, &[from("10.0.0.1", owner()), from("172.16.0.9", owner()), owner()]);
    assert_eq!(world.worst(), None);
}

#[test]
fn a_service_that_checks_the_token_is_not_a_thief() {
    let mut world = World::with_habit("", owner());
    world.repeat(
        20,
        &[Event { agent: "vault/1.18", ..doing("create tokenreviews", from("10.1.9.9", owner())) }, owner()],
    );
    assert_eq!(world.worst(), None);
}

#[test]
fn a_pod_that_moves_for_good_is_not_a_thief() {
    let mut world = World::with_habit("", owner());
    world.repeat(3000, &[from("10.7.0.1", owner())]);
    assert_eq!(world.worst(), None);
}

#[test]
fn an_address_that_many_pods_begin_to_share_is_not_a_thief() {
    let names: Vec<_> = (0..5).map(|n| (format!("pod-{n}"), format!("10.1.0.{n}"))).collect();
    let pods: Vec<_> = names.iter().map(|(uid, address)| Event { pod_uid: uid, ..from(address, owner()) }).collect();
    let mut world = World::new("");
    pods.iter().for_each(|&pod| world.tell_of_pod(pod));
    world.repeat(50, &pods);
    let mixed: Vec<_> = pods.iter().map(|&pod| from("10.9.9.9", pod)).chain(pods.clone()).collect();
    world.repeat(50, &mixed);
    assert_eq!(world.worst(), None);
}

#[test]
fn the_owners_calls_never_wash_out_a_block() {
    let mut world = World::with_habit("", owner());
    world.repeat(3, &[from("10.1.9.9", owner()), owner()]);
    for _ in 0..30 {
        world.wait(DAY);
        world.repeat(100, &[owner()]);
    }
    assert_eq!(world.view().decision, Decision::Block);
    assert_eq!(world.findings.iter().filter(|finding| finding.decision == Decision::Block).count(), 1);

    world.engine.end_pod("pod-1", world.now);
    world.wait(HOUR);
    assert_eq!(world.view().decision, Decision::Alert);
    world.wait(DAY);
    assert_eq!(world.view().decision, Decision::Allow);
}

#[test]
fn a_second_machine_with_an_unbound_token_is_an_alert_and_is_learned() {
    let mut world = World::with_habit("", outsider());
    for _ in 0..24 * 8 {
        world.repeat(10, &[from("192.168.0.2", outsider()), outsider()]);
        world.wait(HOUR);
    }
    assert_eq!((world.findings.len(), world.worst()), (1, Some((Decision::Alert, Kind::SecondCaller))));
    assert_eq!(world.view().decision, Decision::Allow);
}

#[test]
fn a_token_minted_by_a_suspect_is_suspect_and_a_brokers_is_not() {
    let mint = |id| Event { issued_id: id, ..doing("create serviceaccounts/token bank admin", owner()) };
    let child = |id| Event { user: "system:serviceaccount:bank:admin", credential_id: id, ..outsider() };
    let mut broker = World::with_habit("", mint("JTI=usual"));
    broker.repeat(1, &[mint("JTI=new"), child("JTI=new")]);
    assert_eq!(broker.worst(), None);

    let mut world = World::with_habit("", owner());
    world.each(owner(), &["list secrets", "create pods/exec bank db-0"]);
    world.repeat(1, &[mint("JTI=new"), child("JTI=new")]);
    let last = world.findings.last().unwrap();
    assert_eq!(
        (last.decision, last.kind, last.identities[0].as_str()),
        (Decision::Block, Kind::MintedBySuspect, child("").user)
    );
}

#[test]
fn calls_outside_the_expected_windows_are_an_alert_at_most() {
    let mut world = World::new("defaults: [{spec: {expectedWindows: [{start: '00:00', end: '01:00'}]}}]");
    world.repeat(1000, &[owner()]);
    assert_eq!(world.worst(), None);
    world.repeat(5000, &[owner()]);
    assert_eq!(world.worst(), Some((Decision::Alert, Kind::OutsideExpectedWindow)));
}

#[test]
fn a_theft_is_blocked_even_if_the_pod_called_before_its_address_was_reported() {
    let thief = Event { agent: "curl/8.5.0", ..from("192.168.9.9", owner()) };
    for (before_the_report, after_it) in [(&[][..], &[thief; 3][..]), (&[thief; 3], &[owner()])] {
        let mut world = World::new("");
        world.tell_of_pod(Event { address: None, ..owner() });
        world.repeat(5, &[owner()]);
        world.repeat(1, before_the_report);
        world.tell_of_pod(owner());
        world.repeat(1, after_it);
        assert_eq!(world.worst(), AWAY);
    }
}
