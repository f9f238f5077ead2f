//! How far a BLOCK may be enforced, and how people overrule it.

use nhiguard_engine::spec::Response;
use nhiguard_engine::time::{DAY, MINUTE};
use nhiguard_engine::{Decision, Event, MAX_BLOCKED, Withheld};

use crate::world::{USER, World, doing, from, outsider, owner};

const REVOKING: &str = "{maxResponse: Revoke, defaults: [{spec: {response: Revoke}}]}";

fn action(world: &World) -> (Option<Response>, Option<Withheld>) {
    let suspect = world.view().suspects.remove(0);
    (suspect.action, suspect.withheld)
}

#[test]
fn novelty_waits_for_the_learning_period_and_proof_does_not() {
    let mut world = World::with_habit(REVOKING, owner());
    world.pillage(owner());
    assert_eq!(action(&world), (Some(Response::Annotate), Some(Withheld::BaselineTooYoung)));
    world.wait(8 * DAY);
    world.call(owner());
    assert_eq!(action(&world).0, Some(Response::Annotate), "growing old fires nothing");
    world.repeat(3, &[from("10.1.9.9", owner()), owner()]);
    assert_eq!(action(&world), (Some(Response::Revoke), None));

    let mut mature = World::with_habit(REVOKING, owner());
    mature.wait(8 * DAY);
    mature.pillage(owner());
    assert_eq!(action(&mature), (Some(Response::Revoke), None));
}

#[test]
fn a_legacy_token_is_revoked_unasked_only_once_its_owner_has_stopped_using_it() {
    let legacy = Event { credential_id: "", legacy_secret: "old", ..outsider() };
    for (owner_returns, expected) in [(true, Some(Withheld::WholeAccount)), (false, None)] {
        let mut world = World::with_habit(REVOKING, legacy);
        world.wait(9 * DAY);
        world.repeat(owner_returns.into(), &[legacy]);
        world.pillage(Event { agent: "curl/8", ..from("10.1.9.9", legacy) });
        assert_eq!(action(&world).1, expected);
    }
}

#[test]
fn a_log_with_no_credential_ids_never_acts_on_the_whole_account_unasked() {
    let anyone = Event { credential_id: "", ..outsider() };
    let mut world = World::with_habit(REVOKING, anyone);
    world.wait(8 * DAY);
    world.pillage(anyone);
    assert_eq!(action(&world), (Some(Response::Annotate), Some(Withheld::WholeAccount)));
}

#[test]
fn lowering_the_response_and_raising_it_again_leaves_the_block_lowered() {
    let mut world = World::with_habit(REVOKING, owner());
    world.repeat(3, &[from("10.1.9.9", owner()), owner()]);
    world.declare("response: Annotate", &[]);
    world.declare("response: Revoke", &[]);
    assert_eq!(action(&world), (Some(Response::Annotate), Some(Withheld::ResponseRaisedLater)));
}

#[test]
fn an_unblock_clears_earlier_evidence_once_and_grants_no_immunity() {
    let mut world = World::with_habit("", owner());
    world.pillage(owner());
    let overrides = [("Unblock", world.now + 365 * DAY)];
    world.declare("{}", &overrides);
    world.pillage(owner());
    assert_eq!(world.view().decision, Decision::Allow, "the same calls do not block again");

    world.repeat(3, &[from("10.1.9.9", owner()), owner()]);
    world.declare("owners: [someone]", &overrides);
    assert_eq!(world.view().decision, Decision::Block);
}

#[test]
fn the_replacement_of_a_blocked_pod_is_blocked_sooner() {
    let replacement = Event { pod_name: "cart-6d65f8cb58-q2w4z", pod_uid: "pod-2", ..from("10.1.0.2", owner()) };
    let mut world = World::with_habit("", owner());
    world.pillage(owner());
    world.wait(MINUTE);
    world.repeat(20, &[replacement]);
    assert_eq!(world.view().suspects.len(), 1, "suspicion alone is no finding");
    world.each(replacement, &["list secrets", "list pods bank"]);
    assert!(world.view().suspects.iter().map(|suspect| suspect.decision).eq([Decision::Block; 2]));
}

#[test]
fn a_flood_of_blocked_tokens_neither_frees_the_first_nor_catches_the_established() {
    let mut world = World::with_habit("", outsider());
    world.repeat(3, &[Event { agent: "peirates", credential_id: "JTI=first", ..outsider() }]);
    world.pillage(Event { credential_id: "JTI=first", ..outsider() });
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
    world.each(owner(), &["list pods bank", "list secrets bank"]);
    let mut restored = World { now: world.now, findings: world.findings.clone(), ..World::new("") };
    let bytes = postcard::to_stdvec(world.engine.surroundings()).unwrap();
    restored.engine.restore_surroundings(postcard::from_bytes(&bytes).unwrap());
    let bytes = postcard::to_stdvec(world.engine.take_changed().next().unwrap().1).unwrap();
    restored.engine.restore(USER, postcard::from_bytes(&bytes).unwrap(), world.now);

    world.pillage(owner());
    restored.pillage(owner());
    assert_eq!((restored.decision(), &restored.findings), (Decision::Block, &world.findings));
}

#[test]
fn a_block_from_an_old_log_is_enforced_once_the_theft_goes_on_in_the_present() {
    let mut world = World::with_habit(REVOKING, owner());
    world.engine.set_horizon(world.now + MINUTE);
    world.repeat(3, &[from("10.1.9.9", owner()), owner()]);
    world.repeat(50, &[owner()]);
    assert_eq!(action(&world), (Some(Response::Annotate), Some(Withheld::OldLog)));
    world.call(from("10.1.9.9", owner()));
    assert_eq!(action(&world), (Some(Response::Revoke), None));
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
    assert_eq!(action(&world), (Some(Response::Annotate), Some(Withheld::OldLog)));
    world.wait(DAY);
    world.repeat(3, &[second, owner()]);
    assert_eq!(world.view().decision, Decision::Allow);
}

#[test]
fn a_block_from_status_stays_enforced_when_a_replay_decides_it_by_another_call() {
    let thief = Event { agent: "curl/8", ..from("192.168.9.9", owner()) };
    let [mut lost, mut replayed] = [(); 2].map(|()| World::with_habit(REVOKING, owner()));
    lost.repeat(2, &[thief]);
    replayed.engine.restore_block(USER, lost.view().suspects.remove(0));
    replayed.engine.set_horizon(lost.now + DAY);
    replayed.repeat(2, &[owner(), thief]);
    assert_eq!((replayed.view().suspects.len(), action(&replayed)), (1, (Some(Response::Revoke), None)));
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
