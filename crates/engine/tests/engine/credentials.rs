//! What is theft of a token, and what only looks like it.

use nhiguard_engine::facts::{Fact, NodeFact, PodFact};
use nhiguard_engine::spec::Response;
use nhiguard_engine::time::{DAY, HOUR, MINUTE, SECOND};
use nhiguard_engine::{Decision, Event, Kind, Signals, Time};

use crate::world::{REVOKING, World, curl, doing, from, outsider, owner, thief};

const AWAY: Option<(Decision, Kind)> = Some((Decision::Block, Kind::TokenAwayFromPod));

#[test]
fn a_perfect_replay_from_elsewhere_is_blocked_while_the_owner_goes_on() {
    for told in [true, false] {
        let mut world = World::new("");
        if told {
            world.tell_of_pod(owner());
        }
        world.repeat(20, &[owner()]);
        world.repeat(20, &[from("10.1.9.9", owner()), owner()]);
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
    world.call(thief());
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
        world.repeat(20, &[from("192.168.0.2", outsider()), outsider()]);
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

#[test]
fn a_silent_pods_token_is_revoked_on_its_first_step_from_elsewhere() {
    for silent_for in [MINUTE, 30 * DAY] {
        let mut world = World::new(REVOKING);
        world.tell_of_pod(owner());
        world.wait(silent_for);
        world.each(thief(), &["create selfsubjectreviews", "list secrets"]);
        assert_eq!((world.worst(), world.action()), (AWAY, (Some(Response::Revoke), None)));
        assert!(world.view().trust < 0.5 && !world.view().usual.contains("secrets"), "{}", world.view().usual);
    }
}

#[test]
fn a_pod_whose_traffic_leaves_through_its_own_proxy_is_no_thief() {
    for first_call_after in [0, 40 * SECOND] {
        let mut world = World::new(REVOKING);
        world.tell_of_pod(owner());
        world.wait(first_call_after);
        world.repeat(600, &[from("172.20.0.9", owner())]);
        world.tell_of_pod(crate::world::replica());
        world.wait(MINUTE);
        world.each(from("172.20.0.9", crate::world::replica()), &["list pods shop", "list services shop"]);
        assert_eq!(world.worst(), None);
    }
}

#[test]
fn an_address_that_pods_had_one_after_another_excuses_no_thief() {
    let mut world = World::with_habit("", owner());
    for run in 0..10 {
        let uid = format!("job-{run}");
        world.repeat(
            3,
            &[Event {
                user: "system:serviceaccount:ci:job",
                pod_uid: &uid,
                agent: "job/1",
                ..from("10.1.7.7", owner())
            }],
        );
    }
    world.wait(5 * DAY);
    world.repeat(30, &[from("10.1.7.7", owner()), owner()]);
    assert_eq!(world.worst(), AWAY);
}

#[test]
fn a_relay_is_no_thief_but_another_program_in_its_pod_is() {
    let server = Event {
        user: "system:serviceaccount:flows:server",
        pod_uid: "pod-7",
        agent: "server/3",
        ..from("10.1.0.7", owner())
    };
    let mut world = World::new(REVOKING);
    [owner(), server].into_iter().for_each(|pod| world.tell_of_pod(pod));
    world.repeat(400, &[owner(), server]);
    let relayed = Event { agent: server.agent, address: server.address, ..owner() };
    world.repeat(30, &[doing("list workflows shop", relayed), owner()]);
    assert_eq!(world.worst(), None);
    world.repeat(1, &[curl(relayed), owner()]);
    assert_eq!(world.worst(), AWAY);
}

#[test]
fn a_relay_that_a_person_has_named_or_marked_stays_one_at_its_next_address() {
    for declares in [true, false] {
        let helper =
            |address| Event { user: "system:serviceaccount:flows:helper", pod_uid: address, ..from(address, owner()) };
        let mut world = World::with_habit("", owner());
        world.tell_of_pod(helper("10.1.0.7"));
        world.repeat(2, &[curl(from("10.1.0.7", owner())), owner()]);
        let suggested = serde_json::json!({"exceptions": world.view().suspects[0].exceptions});
        match declares {
            true => world.declare(&suggested.to_string(), &[("Unblock", world.now)]),
            false => world.declare("{}", &[("MarkBenign", world.now)]),
        }
        world.findings.clear();
        world.tell_of_pod(helper("10.1.0.8"));
        world.repeat(40, &[curl(from("10.1.0.8", owner())), owner()]);
        assert_eq!(world.worst(), None, "{suggested}");
    }
}

#[test]
fn an_aggregated_servers_record_is_no_theft_in_either_order() {
    let first = Event { group: "metrics.k8s.io", audit_id: "one", ..doing("list pods shop", owner()) };
    let second = Event { signals: Signals::FORWARDED, ..from("10.130.0.2", first) };
    for records in [[first, second], [second, first]] {
        let mut world = World::with_habit("", owner());
        world.repeat(60, &records);
        assert_eq!(world.worst(), None);
    }
    let mut forged = World::with_habit("", owner());
    forged.repeat(60, &[Event { audit_id: "guessed", ..second }, first]);
    assert_eq!(forged.worst(), AWAY);
}

#[test]
fn a_kubelet_may_call_from_any_address_of_its_node() {
    let kubelet = Event { user: "system:node:node-1", agent: "kubelet/v1", ..from("10.0.0.1", outsider()) };
    let mut world = World::new("");
    let addresses = ["10.0.0.1", "10.0.9.1"].map(|text| text.parse().unwrap()).into();
    world.tell(Fact::Node(NodeFact { name: "node-1".into(), addresses, ..NodeFact::default() }));
    world.repeat(600, &[kubelet]);
    world.repeat(40, &[doing("watch secrets bank key", from("10.0.9.1", kubelet)), kubelet]);
    assert_eq!(world.worst(), None);
}

#[test]
fn only_a_report_from_after_the_call_tells_a_theft_from_a_restart() {
    for has_moved in [true, false] {
        let (mut world, moved) = (World::new(REVOKING), curl(from("10.1.0.77", owner())));
        let watched = PodFact { current_at: Some(Time(0)), ..world.pod(owner()) };
        world.tell(Fact::Pod(watched.clone()));
        world.repeat(600, &[owner()]);
        world.wait(20 * SECOND);
        world.repeat(100, &[doing("list services shop", moved)]);
        assert!(world.decision() < Decision::Block, "the watch has stalled");

        assert_eq!(world.engine.take_doubted_pods(world.now).len(), 1);
        let addresses = if has_moved { moved.address.into_iter().collect() } else { watched.addresses.clone() };
        world.tell(Fact::Pod(PodFact { addresses, current_at: Some(world.now), ..watched }));
        assert_eq!(world.decision() == Decision::Block, !has_moved);
    }
}
