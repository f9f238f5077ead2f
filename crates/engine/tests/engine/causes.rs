//! What explains a change, and how far.

use nhiguard_engine::facts::{Fact, PodFact};
use nhiguard_engine::spec::Response;
use nhiguard_engine::time::{DAY, HOUR};
use nhiguard_engine::{Decision, Event, Kind, Withheld};

use crate::world::{REVOKING, World, curl, doing, from, outsider, owner, person, replica};

const STEP: &str = "create pods/exec bank db-0";

/// Brings about one cause, and returns the pod that it applies to.
fn cause(world: &mut World, which: &str) -> Event<'static> {
    match which {
        "rollout" => {
            world.tell(Fact::Pod(PodFact { template: 2, ..world.pod(replica()) }));
            world.call(replica());
            world.wait(4 * DAY);
            return replica();
        }
        "pod started" => world.tell(Fact::Pod(PodFact {
            started: Some(world.now),
            created: world.now + -8 * DAY,
            ..world.pod(owner())
        })),
        "became the leader" => world.each(owner(), &["get leases shop leader", "update leases shop leader"]),
        "kim@example.com granted" => world.grant("create", "pods/exec", person("")),
        "kim@example.com edited" => world.call(Event { group: "example.com", ..person("create backups bank nightly") }),
        "kim@example.com entered" => world.call(Event { name: owner().pod_name, ..person("get pods/exec shop") }),
        _ => {}
    }
    owner()
}

fn watcher() -> World {
    World::mature(REVOKING, Event { group: "example.com", ..doing("watch backups", owner()) })
}

#[test]
fn a_step_with_a_cause_is_an_alert_that_names_it() {
    for which in [
        "rollout",
        "pod started",
        "became the leader",
        "kim@example.com granted",
        "kim@example.com edited",
        "kim@example.com entered",
    ] {
        let mut world = watcher();
        let by = cause(&mut world, which);
        world.each(by, &[STEP, STEP, "create pods/exec bank db-1"]);
        assert_eq!((world.worst(), world.findings.len()), (Some((Decision::Alert, Kind::TakeoverStep)), 1), "{which}");
        assert!(
            world.findings[0].reasons.iter().any(|reason| reason.contains(which)),
            "{:?}",
            world.findings[0].reasons
        );
    }
}

#[test]
fn a_cause_explains_the_owners_program_at_the_owners_place() {
    for which in ["rollout", "pod started", "kim@example.com edited"] {
        let mut world = watcher();
        let by = cause(&mut world, which);
        world.each(curl(by), &[STEP]);
        assert_eq!(world.action(), (Some(Response::Confine), Some(Withheld::HasCause)), "{which}");
        world.each(from("203.0.113.9", by), &[STEP]);
        assert_eq!(world.action(), (Some(Response::Revoke), None), "{which}");
    }
}

#[test]
fn a_person_in_the_pod_is_named_and_nothing_is_evicted() {
    let mut world = watcher();
    let by = cause(&mut world, "kim@example.com entered");
    world.pillage(curl(by));
    assert_eq!(world.decision(), Decision::Alert);
    world.wait(2 * HOUR);
    world.each(curl(by), &["get pods/portforward bank db-0"]);
    assert_eq!(world.decision(), Decision::Block);
}

#[test]
fn a_right_that_the_account_gave_itself_or_has_long_had_explains_no_step() {
    for (by, ago) in [(owner(), 0), (person(""), 5 * DAY)] {
        let mut world = watcher();
        world.grant("create", "pods/exec", by);
        world.wait(ago);
        world.each(owner(), &[STEP]);
        assert_eq!(world.decision(), Decision::Block);
    }
}

#[test]
fn a_role_that_names_a_right_quiets_ordinary_novelty() {
    let kinds = ["services", "endpoints", "persistentvolumeclaims"];
    for (verb, expected) in [("delete", Decision::Allow), ("*", Decision::Alert)] {
        let mut world = World::mature("", owner());
        kinds.into_iter().for_each(|kind| world.grant(verb, kind, person("")));
        world.wait(30 * DAY);
        kinds.into_iter().for_each(|kind| world.call(doing(&format!("delete {kind} shop old"), owner())));
        assert_eq!(world.decision(), expected);
    }
}

#[test]
fn a_deployer_may_deploy_but_not_enter_pods() {
    let mut world = World::new(REVOKING);
    world.tell_of_pod(owner());
    world.repeat(
        200,
        &["patch deployments shop web", "patch services shop web", "patch configmaps shop web"]
            .map(|what| doing(what, owner())),
    );
    world.wait(8 * DAY);
    world.each(owner(), &["list secrets monitoring", "create daemonsets kube-system agent"]);
    assert_eq!(world.decision(), Decision::Alert);
    world.each(owner(), &[STEP]);
    assert_eq!(world.action().0, Some(Response::Confine));
}

#[test]
fn a_new_version_in_the_user_agent_is_no_release() {
    let mut world = World::mature(REVOKING, outsider());
    world.each(Event { agent: "cart/2.0", ..from("192.168.7.7", outsider()) }, &[STEP]);
    assert_eq!(world.action().0, Some(Response::Confine));
}

#[test]
fn renewing_a_watch_from_before_the_log_is_nothing_new() {
    for (uri, expected) in
        [("?resourceVersion=4711&watch=true", Decision::Allow), ("?resourceVersion=0&watch=true", Decision::Block)]
    {
        let mut world = World::new("");
        world.repeat(600, &[owner()]);
        world.call(Event { uri, ..doing("watch secrets", owner()) });
        assert_eq!(world.decision(), expected);
    }
}

#[test]
fn the_first_run_of_a_job_is_its_own_however_long_its_account_has_waited() {
    let mut world = World::new(REVOKING);
    let account = nhiguard_engine::facts::AccountFact { created: Some(world.now), ..Default::default() };
    world.tell(Fact::Account { user: owner().user.to_owned(), account });
    world.wait(30 * DAY);
    world.tell_of_pod(owner());
    world.pillage(owner());
    assert_eq!(world.worst(), None);
}
