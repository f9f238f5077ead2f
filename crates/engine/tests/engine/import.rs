//! An old log warms a running engine.

use nhiguard_engine::time::{DAY, HOUR, MINUTE, SECOND};
use nhiguard_engine::{Decision, Event, Imported, Time};

use crate::world::{World, curl, doing, from, owner, thief};

const GUARDING: &str = "{maxResponse: Deny, defaults: [{spec: {guard: true, response: Deny}}]}";

/// Twenty days of an earlier pod, up to an hour before `end`. It lists its Secrets once a day. From the tenth day on,
/// `also` is called every hour.
fn old_log(end: Time, also: &[Event<'static>]) -> Vec<Event<'static>> {
    let start = end + -(20 * DAY + HOUR);
    let mut log = Vec::new();
    for minute in 0..20 * 24 * 60 {
        let other = Event { user: "system:serviceaccount:mail:relay", pod_uid: "relay", ..from("10.1.0.9", owner()) };
        let mut calls = vec![other];
        calls.extend((minute > 60).then(earlier_pod));
        calls.extend((minute % 1440 == 100).then(|| doing("list secrets shop", earlier_pod())));
        calls.extend(also.iter().filter(|_| minute > 10 * 1440 && minute % 60 == 0));
        let time = |index| start + minute * MINUTE + index * SECOND;
        log.extend((0..).zip(calls).map(|(index, call)| Event { time: time(index), ..call }));
    }
    log
}

fn earlier_pod() -> Event<'static> {
    Event { pod_uid: "pod-0", pod_name: "cart-6d65f8cb58-b7n2m", ..from("10.1.0.7", owner()) }
}

fn import(world: &mut World, log: &[Event<'_>]) -> Imported {
    let mut import = world.engine.begin_import().expect("a running engine");
    log.iter().for_each(|event| import.observe(event));
    world.engine.finish_import(import)
}

#[test]
fn it_arms_the_guard_with_the_old_habits_and_counts_once() {
    let mut world = World::with_habit(GUARDING, owner());
    let log = old_log(world.now, &[]);
    assert!(!world.view().permits.guarded);
    let (half, events) = (import(&mut world, &log[..log.len() / 2]), world.view().events);
    let rest = import(&mut world, &log);
    assert_eq!((half.events + rest.events, rest.passed_over), (log.len() as u64, half.events));
    assert!((19 * DAY..=20 * DAY).contains(&(half.gained + rest.gained)) && world.view().events > events);

    let before = (world.view().events, world.view().usual, world.view().permits);
    assert_eq!(import(&mut world, &log), Imported { passed_over: log.len() as u64, ..Imported::default() });
    assert_eq!((world.view().events, world.view().usual, world.view().permits), before);

    assert!(world.serves(doing("list secrets shop", owner())) && world.findings.is_empty(), "{:?}", world.findings);
    assert!(!world.serves(doing("list secrets bank", owner())));
}

#[test]
fn what_a_suspect_did_is_not_learned_however_long_it_went_on() {
    let step = "create pods/exec bank db-0";
    for suspect in [earlier_pod(), curl(earlier_pod()), curl(from("192.168.9.9", earlier_pod()))] {
        let mut world = World::with_habit(GUARDING, owner());
        let log = old_log(world.now, &[doing(step, suspect), doing("list secrets shop", suspect)]);
        assert_eq!(import(&mut world, &log).suspects, 1);
        assert!(world.engine.take_findings().is_empty() && world.view().suspects.is_empty());
        assert!(
            world.serves(doing("list secrets shop", owner())) && !world.serves(doing(step, owner())),
            "{suspect:?}"
        );
    }
}

#[test]
fn a_block_of_the_present_stands_and_covered_time_teaches_nothing() {
    let mut world = World::with_habit(GUARDING, owner());
    let (mut log, step) = (old_log(world.now, &[]), doing("create pods/exec bank db-0", owner()));
    world.repeat(3, &[thief(), owner()]);
    let (action, events) = (world.action(), world.view().events);
    let recent = [-MINUTE, DAY].map(|offset| Event { time: world.now + offset, ..step });
    assert_eq!((import(&mut world, &recent).passed_over, world.view().events), (2, events));
    log.extend(recent);
    import(&mut world, &log);
    assert_eq!((world.view().decision, world.action()), (Decision::Block, action));
    assert!(!format!("{:?}", world.view().permits).contains("exec"));
}
