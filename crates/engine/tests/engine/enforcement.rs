//! How far a BLOCK may be enforced, and how people overrule it.

use nhiguard_engine::facts::{Fact, PodFact};
use nhiguard_engine::spec::Response;
use nhiguard_engine::time::{DAY, HOUR, MINUTE};
use nhiguard_engine::{Decision, Event, Kind, MAX_BLOCKED, Signals, Withheld};

use crate::world::{REVOKING, USER, World, curl, doing, from, outsider, owner, replica, thief};

#[test]
fn a_step_waits_for_the_learning_period_and_place_does_not() {
    let mut world = World::with_habit(REVOKING, owner());
    world.pillage(owner());
    assert_eq!(world.action(), (Some(Response::Annotate), Some(Withheld::BaselineTooYoung)));
    world.wait(8 * DAY);
    world.call(owner());
    assert_eq!(world.action().0, None, "growing old fires nothing");
    world.call(thief());
    assert_eq!(world.action(), (Some(Response::Revoke), None));

    let mut mature = World::with_habit(REVOKING, owner());
    mature.wait(8 * DAY);
    mature.pillage(owner());
    assert_eq!(mature.action(), (Some(Response::Confine), Some(Withheld::OneSign)));
    mature.pillage(curl(owner()));
    assert_eq!(mature.action(), (Some(Response::Revoke), None));
}

#[test]
fn a_legacy_token_is_revoked_unasked_only_once_its_owner_has_stopped_using_it() {
    let legacy = Event { credential_id: "", legacy_secret: "old", ..outsider() };
    for (owner_returns, expected) in [(true, Some(Withheld::WholeAccount)), (false, None)] {
        let mut world = World::with_habit(REVOKING, legacy);
        world.wait(9 * DAY);
        world.repeat(owner_returns.into(), &[legacy]);
        world.pillage(Event { agent: "curl/8", ..from("10.1.9.9", legacy) });
        assert_eq!(world.action().1, expected);
    }
}

#[test]
fn a_log_with_no_credential_ids_never_acts_on_the_whole_account_unasked() {
    let anyone = Event { credential_id: "", ..outsider() };
    let mut world = World::with_habit(REVOKING, anyone);
    world.wait(8 * DAY);
    world.pillage(curl(anyone));
    assert_eq!(world.action(), (Some(Response::Confine), Some(Withheld::WholeAccount)));
    assert!(world.serves(anyone) && !world.serves(doing("list pods bank", anyone)));
}

#[test]
fn lowering_the_response_and_raising_it_again_leaves_the_block_lowered() {
    let mut world = World::with_habit(REVOKING, owner());
    world.call(thief());
    world.declare("response: Annotate", &[]);
    world.declare("response: Revoke", &[]);
    assert_eq!(world.action(), (Some(Response::Annotate), Some(Withheld::ResponseRaisedLater)));
}

#[test]
fn an_unblock_clears_earlier_evidence_once_and_grants_no_immunity() {
    let mut world = World::with_habit("", owner());
    world.pillage(owner());
    let overrides = [("Unblock", world.now + 365 * DAY)];
    world.declare("{}", &overrides);
    world.pillage(owner());
    assert_eq!(world.view().decision, Decision::Allow, "the same calls do not block again");

    world.call(thief());
    world.declare("owners: [someone]", &overrides);
    assert_eq!(world.view().decision, Decision::Block);
}

#[test]
fn the_start_of_a_blocked_pods_replacement_excuses_nothing() {
    for (was_blocked, expected) in [(true, Decision::Block), (false, Decision::Alert)] {
        let mut world = World::with_habit("", owner());
        world.repeat(was_blocked.into(), &[thief()]);
        world.findings.clear();
        world.tell_of_pod(replica());
        world.repeat(20, &[replica()]);
        assert_eq!(world.worst(), None, "suspicion alone is no finding");
        world.each(replica(), &["list secrets"]);
        assert_eq!(world.decision(), expected);
    }
}

#[test]
fn a_flood_of_blocked_tokens_neither_frees_the_first_nor_catches_the_established() {
    let mut world = World::with_habit("", outsider());
    world.repeat(3, &[Event { agent: "peirates", credential_id: "JTI=first", ..outsider() }]);
    world.pillage(Event { agent: "peirates", credential_id: "JTI=first", ..outsider() });
    world.declare("rogue: true", &[]);
    for token in 0..20 * MAX_BLOCKED {
        world.call(Event { credential_id: &format!("JTI=flood{token}"), ..outsider() });
    }
    let view = world.view();
    assert!(
        view.suspects.len() < 20 * MAX_BLOCKED && view.suspects.iter().any(|suspect| suspect.credential == "JTI=first")
    );
    assert_eq!(view.established, Some(vec!["JTI=1".to_owned()]));
}

#[test]
fn stored_state_carries_on_exactly_where_it_stopped() {
    let mut world = World::with_habit("", owner());
    world.each(owner(), &["list pods bank", "list jobs bank"]);
    let mut restored = World::new("");
    restored.tell_of_pod(owner());
    (restored.now, restored.findings) = (world.now, world.findings.clone());
    let bytes = rmp_serde::to_vec_named(world.engine.surroundings()).unwrap();
    restored.engine.restore_surroundings(rmp_serde::from_slice(&bytes).unwrap());
    let bytes = rmp_serde::to_vec_named(world.engine.identities().last().unwrap().1).unwrap();
    restored.engine.restore(USER, rmp_serde::from_slice(&bytes).unwrap(), world.now);

    world.pillage(owner());
    restored.pillage(owner());
    assert_eq!((restored.decision(), &restored.findings), (Decision::Block, &world.findings));
}

#[test]
fn a_block_from_an_old_log_is_enforced_once_the_theft_goes_on_in_the_present() {
    let mut world = World::with_habit(REVOKING, owner());
    world.engine.set_horizon(world.now + MINUTE);
    world.call(thief());
    world.repeat(50, &[owner()]);
    assert_eq!(world.action(), (Some(Response::Annotate), Some(Withheld::OldLog)));
    world.call(thief());
    assert_eq!(world.action(), (Some(Response::Revoke), None));
}

#[test]
fn a_legacy_token_ends_with_its_secret_and_is_blocked_anew_if_it_comes_back() {
    let legacy = Event { credential_id: "", legacy_secret: "old", ..outsider() };
    let mut world = World::with_habit("", legacy);
    world.pillage(legacy);
    let first = world.view().suspects.remove(0);
    world.call(Event { user: "admin", ..doing("delete secrets shop old", Event::default()) });
    world.wait(2 * MINUTE);
    assert_eq!(world.view().decision, Decision::Alert);
    world.call(legacy);
    let again = world.view().suspects.remove(0);
    assert!(again.decision == Decision::Block && again.finding != first.finding);
}

#[test]
fn a_benign_mark_also_covers_what_a_replayed_log_has_yet_to_show() {
    let (mut world, second) =
        (World::with_habit(REVOKING, owner()), Event { agent: "job/1", ..from("192.168.9.9", owner()) });
    let (stored, marked) = (world.now, world.now + MINUTE);
    world.wait(DAY);
    world.engine.set_horizon(world.now);
    world.declare("{}", &[("MarkBenign", marked)]);

    world.now = stored;
    world.repeat(3, &[second, owner()]);
    assert_eq!(world.action(), (Some(Response::Annotate), Some(Withheld::OldLog)));
    world.wait(DAY);
    world.repeat(3, &[second, owner()]);
    assert_eq!(world.view().decision, Decision::Allow);
}

#[test]
fn a_lift_holds_for_a_token_that_a_crash_lost_and_covers_no_later_call() {
    for action in ["Unblock", "MarkBenign"] {
        let stolen = curl(from("192.168.9.9", replica()));
        let [mut crashed, mut restarted] = [(); 2].map(|()| World::with_habit(REVOKING, owner()));
        let stored = restarted.now;
        let steal = |world: &mut World| {
            world.tell_of_pod(replica());
            world.repeat(3, &[replica(), stolen]);
        };
        steal(&mut crashed);
        restarted.now = crashed.now + MINUTE;
        restarted.engine.restore_block(USER, crashed.view().suspects.remove(0), restarted.now);
        restarted.declare("{}", &[(action, restarted.now)]);

        restarted.now = stored;
        steal(&mut restarted);
        assert_eq!((restarted.view().decision, restarted.findings.len()), (Decision::Allow, 0), "{action}");
        restarted.wait(2 * MINUTE);
        restarted.repeat(3, &[replica(), stolen]);
        assert_eq!(restarted.view().decision, Decision::Block, "{action}");
    }
}

#[test]
fn a_block_from_status_stays_enforced_when_a_replay_decides_it_by_another_call() {
    let thief = thief();
    let [mut lost, mut replayed] = [(); 2].map(|()| World::with_habit(REVOKING, owner()));
    lost.repeat(2, &[thief]);
    replayed.engine.restore_block(USER, lost.view().suspects.remove(0), lost.now);
    replayed.engine.set_horizon(lost.now + DAY);
    replayed.repeat(2, &[owner(), thief]);
    assert_eq!((replayed.view().suspects.len(), replayed.action()), (1, (Some(Response::Revoke), None)));
}

#[test]
fn an_account_made_again_is_free_even_if_the_log_has_no_uids() {
    let anonymous = Event { credential_id: "", ..outsider() };
    let mut world = World::with_habit(REVOKING, anonymous);
    world.declare("{}", &[("Block", world.now)]);
    world.engine.end_account(USER, world.now);
    world.wait(2 * MINUTE);
    world.call(anonymous);
    assert_eq!(world.view().decision, Decision::Allow);
}

#[test]
fn a_last_call_with_the_old_accounts_token_does_not_end_the_new_ones() {
    let old = Event { user_uid: "old", ..owner() };
    let new = Event { user_uid: "new", pod_uid: "pod-2", ..from("10.1.0.2", owner()) };
    let mut world = World::with_habit(REVOKING, old);
    world.tell_of_pod(new);
    world.repeat(2, &[new, Event { agent: "curl/8", ..from("192.168.9.9", new) }, old]);
    let suspect = world.view().suspects.remove(0);
    assert_eq!((suspect.decision, suspect.ended), (Decision::Block, None));
}

#[test]
fn a_confined_credential_goes_on_with_what_it_has_always_done_and_nothing_else() {
    let usual = [
        owner(),
        doing("get secrets shop db", owner()),
        doing("watch pods", owner()),
        doing("create pods shop job", owner()),
    ];
    let usual = usual.map(|event| Event { signals: Signals::BODY, ..event });
    let mut world = World::new(REVOKING);
    world.tell(Fact::Pod(PodFact { replaceable: false, ..world.pod(owner()) }));
    world.repeat(200, &usual);
    world.call(thief());
    assert_eq!(world.action(), (Some(Response::Confine), Some(Withheld::NotReplaceable)));
    assert!(usual.into_iter().all(|event| world.serves(event)));
    for what in ["list pods", "get pods bank db-0", "update leases shop leader", "create events shop"] {
        assert!(world.serves(doing(what, owner())), "{what}");
    }
    for what in ["get secrets shop other", "list secrets shop", "get configmaps bank settings", "delete pods shop job"]
    {
        assert!(!world.serves(doing(what, thief())), "{what}");
    }
    assert!(!world.serves(Event { signals: Signals::BODY | Signals::PRIVILEGED, ..usual[3] }));
    assert!(world.serves(doing("list pods bank", replica())), "its other credentials are free");
}

#[test]
fn a_block_on_one_sign_lapses_a_day_after_it_was_last_seen() {
    let mut world = World::mature(REVOKING, owner());
    for _ in 0..3 {
        world.each(owner(), &["list secrets bank"]);
        world.wait(20 * HOUR);
        assert_eq!(world.action().0, Some(Response::Confine));
    }
    world.wait(5 * HOUR);
    assert!(world.view().decision < Decision::Block && world.findings.len() == 1);
    assert!(world.serves(doing("list pods bank", owner())));
}

#[test]
fn a_false_block_that_nobody_enforces_is_learned_in_the_end_and_hides_no_theft() {
    let mut world = World::mature("", owner());
    for _ in 0..10 {
        world.each(owner(), &["list secrets bank", "list pods bank"]);
        world.wait(23 * HOUR);
    }
    assert!(world.view().decision < Decision::Block && world.findings.len() == 1, "{:#?}", world.findings);
    world.call(thief());
    world.wait(10 * DAY);
    world.pillage(curl(owner()));
    assert_eq!(world.findings.iter().filter(|finding| finding.decision == Decision::Block).count(), 3);
}

#[test]
fn a_gap_in_the_log_is_no_learning() {
    let mut world = World::with_habit(REVOKING, owner());
    world.repeat(600, &[owner()]);
    world.now = world.now + 30 * DAY;
    world.pillage(owner());
    assert_eq!(world.action(), (Some(Response::Annotate), Some(Withheld::BaselineTooYoung)));
}

#[test]
fn the_later_ones_of_a_crowd_are_only_confined_and_it_is_said_once() {
    let names: Vec<_> = (0..12)
        .map(|n| [format!("system:serviceaccount:shop:app{n}"), format!("10.1.1.{n}"), format!("192.168.1.{n}")])
        .collect();
    let pods: Vec<_> =
        names.iter().map(|[user, address, _]| Event { user, pod_uid: user, ..from(address, owner()) }).collect();
    let mut world = World::new(REVOKING);
    pods.iter().for_each(|&pod| world.tell_of_pod(pod));
    world.repeat(50, &pods);
    world.repeat(3, &pods.iter().zip(&names).map(|(&pod, [.., far])| curl(from(far, pod))).collect::<Vec<_>>());
    let actions: Vec<_> = world.findings.iter().filter_map(|finding| finding.action).collect();
    assert_eq!(actions, [[Response::Revoke; 5].as_slice(), &[Response::Confine; 7]].concat());
    assert_eq!(world.findings.iter().filter(|finding| finding.kind == Kind::Crowd).count(), 1);
}

#[test]
fn a_minted_token_inherits_its_minters_ceiling_and_no_more() {
    let child = Event { user: "system:serviceaccount:bank:admin", credential_id: "JTI=child", ..outsider() };
    for (minter, expected) in [(owner(), Response::Confine), (curl(owner()), Response::Revoke)] {
        let mut world = World::mature(REVOKING, owner());
        world.repeat(
            1,
            &[
                Event { issued_id: child.credential_id, ..doing("create serviceaccounts/token bank admin", minter) },
                child,
            ],
        );
        let last = world.findings.last().unwrap();
        assert_eq!((last.kind, last.action), (Kind::MintedBySuspect, Some(expected)));
    }
}

#[test]
fn a_confirmed_alert_is_held_as_far_as_the_response_allows() {
    for response in [Response::Annotate, Response::Confine, Response::Revoke] {
        let mut world = World::mature(
            &format!("{{maxResponse: Revoke, defaults: [{{spec: {{response: {response:?}}}}}]}}"),
            owner(),
        );
        world.each(owner(), &["list pods a", "list services b", "list jobs c"]);
        assert_eq!(world.view().decision, Decision::Alert);
        world.declare("{}", &[("MarkConfirmed", world.now)]);
        world.wait(3 * DAY);
        assert_eq!((world.action().0, world.findings.last().unwrap().action), (Some(response), Some(response)));
    }
}

#[test]
fn a_profile_that_is_deleted_and_applied_again_keeps_its_blocks() {
    let mut world = World::with_habit("maxResponse: Revoke", owner());
    world.declare("response: Deny", &[]);
    world.call(thief());
    world.declare("{}", &[]);
    world.declare("response: Deny", &[]);
    assert_eq!(world.action(), (Some(Response::Deny), None));
}
