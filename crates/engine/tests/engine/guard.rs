//! The guard refuses a step that the account has never taken, on its first call.

use nhiguard_engine::facts::{Fact, PodFact};
use nhiguard_engine::time::{DAY, HOUR};
use nhiguard_engine::{By, Decision, Event, Kind, Signals, Webhook};

use crate::world::{World, doing, owner, person};

const GUARDING: &str = "{maxResponse: Confine, defaults: [{spec: {guard: true}}]}";

fn having_done(config: &str, calls: &[&str]) -> World {
    let mut world = World::new(config);
    world.tell_of_pod(owner());
    world.repeat(50, &calls.iter().map(|what| doing(what, owner())).collect::<Vec<_>>());
    world.wait(8 * DAY);
    world
}

#[test]
fn a_refusal_is_a_finding_and_teaches_nothing_until_it_is_allowed() {
    let (mut world, step) = (World::mature(GUARDING, owner()), doing("list secrets bank", owner()));
    for _ in 0..12 {
        assert!(!world.serves(step) && world.serves(doing("list pods shop", owner())));
        world.wait(DAY / 2);
    }
    let refusal = &world.engine.refusals().0[0];
    assert_eq!(
        (refusal.by, refusal.webhook, refusal.step.as_deref()),
        (By::Guard, Webhook::Authorization, Some("secrets-listed"))
    );
    assert_eq!(world.worst(), Some((Decision::Alert, Kind::StepRefused)));

    let exceptions = serde_json::json!({"exceptions": world.findings[0].exceptions});
    world.declare(&exceptions.to_string(), &[]);
    assert!(world.serves(step) && !world.serves(doing("list secrets mail", owner())), "{exceptions}");
}

#[test]
fn it_arms_only_with_time_a_start_and_leave() {
    let step = doing("list secrets", owner());
    assert!(World::with_habit(GUARDING, owner()).serves(step), "it is young");
    assert!(World::mature("defaults: [{spec: {guard: true}}]", owner()).serves(step), "maxResponse forbids it");
    assert!(World::mature(&GUARDING.replacen('{', "{protectedAccounts: [shop/*], ", 1), owner()).serves(step));

    let mut world = World::new(GUARDING);
    let old = PodFact { created: world.now + -30 * DAY, ..world.pod(owner()) };
    world.tell(Fact::Pod(old.clone()));
    world.repeat(100, &[owner()]);
    world.wait(8 * DAY);
    assert!(!world.view().permits.guarded, "no start has been seen");
    world.tell(Fact::Pod(PodFact { started: Some(world.now), ..old }));
    assert!(world.serves(doing("update mutatingwebhookconfigurations", owner())), "this is what its start does");
    world.wait(HOUR);
    assert!(world.serves(doing("update mutatingwebhookconfigurations", owner())) && !world.serves(step));
}

#[test]
fn what_it_does_in_several_namespaces_it_may_do_in_another_but_not_in_a_system_one() {
    let mut once = having_done(GUARDING, &["create pods/exec bank db"]);
    assert!(
        once.serves(doing("create pods/exec bank web", owner()))
            && !once.serves(doing("create pods/exec mail db", owner()))
    );
    let mut roaming = having_done(GUARDING, &["create pods/exec bank db", "create pods/exec crm db"]);
    assert!(
        roaming.serves(doing("create pods/exec mail db", owner()))
            && !roaming.serves(doing("create pods/exec kube-system dns", owner()))
    );
}

#[test]
fn what_it_can_already_see_is_not_new() {
    let mut world = having_done(GUARDING, &["watch secrets"]);
    assert!(
        ["list secrets", "list secrets bank", "get secrets kube-system key"]
            .into_iter()
            .all(|what| world.serves(doing(what, owner())))
    );
    assert_eq!(world.worst(), None);
}

#[test]
fn a_right_just_granted_and_a_namespace_just_made_are_not_guarded_yet() {
    let (mut world, step) = (having_done(GUARDING, &["list pods"]), |namespace| Event {
        namespace,
        ..doing("create pods/exec - db", owner())
    });
    world.call(Event { name: "fresh", ..person("create namespaces") });
    assert!(world.serves(step("fresh")) && !world.serves(step("bank")));
    world.grant("create", "pods/exec", person(""));
    assert!(world.serves(step("bank")) && !world.serves(doing("list secrets bank", owner())));

    let mut homebody = World::mature(GUARDING, owner());
    homebody.call(Event { name: "fresh", ..doing("create namespaces", owner()) });
    assert!(!homebody.serves(step("fresh")));
}

#[test]
fn a_body_that_the_log_never_showed_is_not_held_against_the_account() {
    let privileged = Event { signals: Signals::BODY | Signals::PRIVILEGED, ..doing("create pods shop p", owner()) };
    assert!(having_done(GUARDING, &["create pods shop p"]).serves(privileged));
    let mut seen = World::mature(GUARDING, Event { signals: Signals::BODY, ..privileged });
    assert!(!seen.serves(privileged));
    assert_eq!(seen.engine.refusals().0[0].webhook, Webhook::Admission);
}

#[test]
fn readiness_tells_what_it_would_have_refused_while_it_is_off() {
    let mut world = World::mature("", owner());
    assert!(world.serves(doing("list secrets bank", owner())));
    let rehearsal = world.view().readiness.rehearsal;
    assert_eq!((rehearsal.refused, rehearsal.confined, rehearsal.last_refused[0].1.as_str()), (1, 1, "bank"));
}
