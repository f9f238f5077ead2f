//! Novelty, weighed by surprise and by its causes.

use nhiguard_engine::time::{DAY, MINUTE, SECOND};
use nhiguard_engine::{Decision, Event, Kind, Phase};

use crate::world::{World, doing, from, owner};

const UPGRADE: [&str; 4] =
    ["list ingresses shop", "list services shop", "list jobs shop", "update deployments shop web"];

#[test]
fn a_new_account_is_learning_and_allowed_whatever_it_starts_with() {
    let mut world = World::new("");
    world.pillage(owner());
    assert_eq!((world.worst(), world.view().phase, world.view().decision), (None, Phase::Learning, Decision::Allow));
}

#[test]
fn but_a_hostile_act_counts_from_the_first_call() {
    let mut world = World::new("");
    world.call(Event { agent: "peirates", ..owner() });
    assert_eq!(world.worst().map(|(_, kind)| kind), Some(Kind::SensitiveOperation));
}

#[test]
fn a_token_that_its_pod_never_used_is_judged_from_its_first_call() {
    let mut world = World::new("");
    world.tell_of_pod(owner());
    world.repeat(
        600,
        &[Event { user: "system:serviceaccount:shop:other", pod_uid: "pod-9", ..from("10.1.0.9", owner()) }],
    );
    world.pillage(owner());
    assert_eq!(world.decision(), Decision::Block);
}

#[test]
fn a_reason_sets_the_unusual_beside_the_usual() {
    let mut world = World::with_habit("", owner());
    world.each(owner(), &["list secrets bank", "list secrets mail"]);
    assert_eq!(
        world.view().suspects[0].reasons,
        [
            "it listed all the Secrets of a namespace (in bank and in mail) for the first time",
            "in its 600 usual calls it only read configmaps, in shop"
        ]
    );
}

#[test]
fn a_retry_counts_once() {
    let mut world = World::with_habit("", owner());
    world.repeat(500, &[doing("list pods shop", owner())]);
    assert_eq!(world.worst(), None);
}

#[test]
fn names_that_always_churn_weigh_nothing() {
    let mut world = World::new("");
    for release in 0..2000 {
        world.call(doing(&format!("get secrets shop sh.helm.release.v1.cart.v{release}"), owner()));
        world.call(doing(&format!("get pods shop job{release}"), owner()));
    }
    assert_eq!(world.worst(), None);
}

#[test]
fn going_slowly_does_not_teach_the_baseline() {
    let mut world = World::with_habit("", owner());
    for step in 0..40 {
        world.call(doing(&format!("list pods team{step}"), owner()));
        world.wait(15 * MINUTE);
        world.repeat(50, &[owner()]);
    }
    assert_eq!((world.decision(), world.findings[0].kind), (Decision::Alert, Kind::UnusualOperations));
}

#[test]
fn a_new_release_explains_new_habits_and_the_old_pod_has_no_such_excuse() {
    let new_pod = Event { pod_name: "cart-79cc5d4b7f-q2w4z", pod_uid: "pod-2", ..from("10.1.0.2", owner()) };
    for (by, expected) in [(new_pod, Decision::Allow), (owner(), Decision::Alert)] {
        let mut world = World::with_habit("", owner());
        world.tell_of_pod(new_pod);
        world.each(by, &UPGRADE);
        assert_eq!(world.decision(), expected);
    }
}

#[test]
fn an_operator_may_react_to_the_first_object_of_its_kind() {
    let watching = Event { group: "example.com", ..doing("watch caches", owner()) };
    let mut world = World::with_habit("", watching);
    world.call(Event {
        user: "kim@example.com",
        group: "example.com",
        ..doing("create caches bank hot", Event::default())
    });
    world.each(
        owner(),
        &[
            "create secrets bank hot",
            "create services bank hot",
            "create deployments bank hot",
            "create rolebindings bank hot",
        ],
    );
    assert!(world.decision() < Decision::Block);
}

#[test]
fn a_wide_tool_doing_its_work_somewhere_new_is_never_blocked() {
    let kinds = ["deployments", "services", "secrets", "configmaps", "rolebindings"];
    let mut world = World::new("");
    let sync = |world: &mut World, namespace: u32| {
        for (verb, kind) in kinds.iter().flat_map(|kind| [("get", kind), ("patch", kind)]) {
            world.call(doing(&format!("{verb} {kind} team{namespace} app"), owner()));
        }
    };
    (0..200).for_each(|round| sync(&mut world, round % 4));
    (4..300).for_each(|namespace| sync(&mut world, namespace));
    assert!(world.decision() < Decision::Block);
}

#[test]
fn a_built_in_controller_is_excused_only_at_the_control_planes_address() {
    let manager =
        Event { user: "system:kube-controller-manager", pod_uid: "", pod_name: "", ..from("10.0.0.10", owner()) };
    let controller = Event { user: "system:serviceaccount:kube-system:job-controller", ..manager };
    let mut world = World::new("");
    world.repeat(600, &[manager, controller]);
    world.each(controller, &UPGRADE);
    assert_eq!(world.worst(), None);
    world.pillage(Event { agent: "curl/8", ..from("10.1.9.9", controller) });
    assert_eq!(world.decision(), Decision::Block);
}

#[test]
fn a_burst_is_an_alert_once_and_then_a_habit() {
    let mut world = World::with_habit("", owner());
    for _ in 0..10 {
        for _ in 0..500 {
            world.wait(-2 * SECOND + SECOND / 100);
            world.call(owner());
        }
        world.repeat(400, &[owner()]);
    }
    assert_eq!((world.findings.len(), world.worst()), (1, Some((Decision::Alert, Kind::Burst))));
}

#[test]
fn an_exception_covers_what_it_lists_until_it_expires() {
    let mut world = World::with_habit("", owner());
    world.declare("exceptions: [{reason: migration, resources: [secrets], namespaces: ['team*'], expiresAt: '2027-01-03T00:00:00Z'}]", &[]);
    world.each(owner(), &["list secrets team1", "list secrets team2", "list secrets team3"]);
    assert_eq!(world.worst(), None);
    world.repeat(600, &[owner()]);
    world.wait(DAY);
    world.each(owner(), &["list secrets team1", "list secrets team2"]);
    assert_eq!(world.decision(), Decision::Block);
}

#[test]
fn a_slow_accounts_first_rare_step_is_only_an_alert_while_it_is_learned() {
    let mut world = World::with_habit("", owner());
    world.wait(DAY);
    world.each(owner(), &["list secrets shop"]);
    assert_eq!(world.decision(), Decision::Alert);
}

#[test]
fn a_users_rule_is_evidence_only_when_it_is_new() {
    let config = r#"rules: [{id: ledger, title: read the ledger, severity: high, when: [{cel: 'name.startsWith("ledger") && code == 200'}]}]"#;
    let ledger = doing("get configmaps shop ledger", owner());
    assert_eq!(World::with_habit(config, ledger).worst(), None);
    let mut world = World::with_habit(config, owner());
    world.call(ledger);
    assert_eq!(world.findings[0].rules, ["ledger"]);
}

#[test]
fn a_bad_rule_is_refused_with_its_position() {
    for (cel, expected) in [
        ("verb == ", "<input>:1:9"),
        ("verb == 'get' && nmae == 'x'", "`nmae` at column 18"),
        ("name", "must give a bool"),
    ] {
        let config = format!("rules:\n- id: a\n  title: b\n  severity: low\n  when:\n  - cel: \"{cel}\"");
        let error = serde_saphyr::from_str::<nhiguard_engine::Policy>(&config).unwrap_err().to_string();
        assert!(error.contains(expected) && error.contains("line 6"), "{error}");
    }
}

#[test]
fn no_amount_of_novelty_blocks() {
    let mut world = World::mature(crate::world::REVOKING, owner());
    for (kind, namespace) in (0..40).flat_map(|kind| (0..10).map(move |namespace| (kind, namespace))) {
        world.call(doing(&format!("delete kind{kind} team{namespace} thing"), owner()));
    }
    assert_eq!(world.decision(), Decision::Alert);
}

#[test]
fn a_full_baseline_forgets_its_oldest_and_stays_watchful() {
    let mut world = World::new("");
    world.tell_of_pod(owner());
    for namespace in 0..6000 {
        world.repeat(1, &[doing(&format!("get configmaps preview{namespace} settings"), owner()), owner()]);
    }
    assert_eq!(world.worst(), None);
    world.each(owner(), &["list secrets bank"]);
    assert_eq!(world.worst(), Some((Decision::Block, Kind::TakeoverStep)));
}

#[test]
fn people_and_providers_are_not_judged_as_workloads() {
    for user in ["system:admin", "eks:addon-manager", "system:gke-common-webhooks"] {
        let usual = Event { user, credential_id: "", ..crate::world::outsider() };
        let mut world = World::with_habit("", usual);
        world.pillage(from("192.168.3.3", usual));
        assert_eq!(world.worst(), None, "{user}");
    }
    let anonymous = Event { user: "system:anonymous", credential_id: "", ..crate::world::outsider() };
    let mut world = World::with_habit("", Event { resource: "", uri: "/healthz", ..anonymous });
    world.call(crate::world::curl(doing("get configmaps kube-public cluster-info", from("10.0.0.77", anonymous))));
    assert_eq!(world.worst(), None);
    world.call(doing("list pods", anonymous));
    assert_eq!(world.decision(), Decision::Alert);
}

#[test]
fn an_exec_counts_once_whether_it_is_logged_twice_or_only_as_it_ends() {
    use nhiguard_engine::Signals;
    let mut world = World::with_habit("", Event { signals: Signals::OPENED, ..doing("watch pods shop", owner()) });
    let exec = |time, signals| Event { time, signals, ..doing("create pods/exec bank db-0", owner()) };
    let records =
        [exec(world.now, Signals::OPENED), exec(world.now, Signals::CLOSED), exec(world.now + SECOND, Signals::CLOSED)];
    assert_eq!(records.map(|record| world.engine.observe(&record).counted), [true, false, true]);
}
