//! The engine on simulated thefts and mimics.

use nhiguard_engine::spec::Response;
use nhiguard_engine::time::{MINUTE, SECOND};
use nhiguard_engine::{Decision, Policy, Sign};
use nhiguard_sim::START;
use nhiguard_sim::mimics::Mimic;
use nhiguard_sim::study::layers::is_noticed;
use nhiguard_sim::thefts::{Hideout, Story, Theft};

fn enforcing(guard: bool) -> Policy {
    let defaults = serde_json::json!([{"match": {}, "spec": {"response": "Revoke", "guard": guard}}]);
    Policy {
        max_response: Response::Revoke,
        defaults: serde_json::from_value(defaults).expect("valid defaults"),
        ..Policy::default()
    }
}

#[test]
fn every_theft_is_held_at_its_first_call_and_nobody_else_is_named() {
    let mut wrong = Vec::new();
    for (theft, seed) in Theft::all().zip(1..) {
        let Story { log, victim, start } = theft.generate(seed);
        let (_, findings) = log.score_with(enforcing(false)).unwrap();
        let is_right = findings.iter().all(|finding| finding.time >= start && finding.identities == [victim.clone()])
            && findings.iter().any(|finding| {
                (finding.time, finding.decision) == (start, Decision::Block)
                    && finding.action >= Some(Response::Confine)
                    && finding.signs.contains(&Sign::Place) == (theft.hideout != Hideout::ThePod)
            });
        if !is_right {
            wrong.push(format!(
                "{theft:?}: {:?}",
                findings.iter().map(|it| (it.action, &it.reasons)).collect::<Vec<_>>()
            ));
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn the_guard_refuses_the_first_harmful_call_of_every_theft_and_nothing_before_it() {
    let mut wrong = Vec::new();
    for (theft, seed) in Theft::all().zip(101..) {
        let story = theft.generate(seed);
        let mut engine = story.log.engine_with(enforcing(true)).unwrap();
        engine.simulate_webhooks();
        story.log.calls.iter().for_each(|call| _ = engine.observe(&call.event()));
        if engine.refusals().0.first().map(|refusal| refusal.time) != Some(story.start) {
            wrong.push(theft);
        }
    }
    assert!(wrong.is_empty(), "{wrong:?}");
}

#[test]
fn greedy_mimics_are_noticed_and_their_victims_are_otherwise_left_alone() {
    for seed in 1..=4 {
        for mimic in [Mimic::Harvest, Mimic::Wipe] {
            assert!(is_noticed(&mimic.generate(seed), Policy::default()).unwrap(), "{mimic:?} {seed}");
        }
        let (_, findings) = Mimic::absent(seed).score().unwrap();
        assert!(findings.is_empty(), "{findings:#?}");
    }
}

#[test]
fn other_accounts_catching_up_after_their_starts_hide_no_mimic() {
    let mut story = Mimic::Harvest.generate(1);
    let (log, restart) = (&mut story.log, story.start + -2 * MINUTE);
    for account in (0..8).map(|number| format!("other{number}")) {
        let (old, new) = (log.pod("shop", &account, 0, START), log.pod("shop", &account, 0, restart));
        (0..600).for_each(|turn| _ = log.call(START + turn * 10 * MINUTE, &old, "get pods", "shop", "one"));
        (0..200).for_each(|turn| _ = log.call(restart + turn * SECOND / 100, &new, "get pods", "shop", "one"));
    }
    log.sort();
    assert!(is_noticed(&story, Policy::default()).unwrap());
}
