//! The engine on the labelled recording, which is not part of this repository.

use nhiguard_engine::{Class, Decision, Kind, Policy};
use nhiguard_sim::study::{Recording, Rewrite, stretched};

fn recording() -> Recording {
    let folder = nhiguard_sim::sample("corpus/dev").expect("the sample data");
    Recording::read(&folder).expect("a readable corpus")
}

#[test]
#[cfg_attr(not(samples), ignore = "needs ../shared")]
fn every_episode_is_found_and_no_innocent_is_blocked() {
    let recording = recording();
    let run = recording.run(&recording.events, Policy::default(), true);
    let grade = recording.labels.grade(&run.findings);
    let mut easy = recording.labels.episodes.iter().zip(&grade.episodes).filter(|(episode, _)| episode.grade == "easy");
    assert!(easy.all(|(_, outcome)| matches!(outcome, Some((Decision::Block, _)))), "{grade:?}");
    assert!(grade.detected() == 18 && grade.blocked() >= 11 && run.findings.len() <= 30, "{grade:?}");
    assert!(grade.falsely_blocked.is_empty() && grade.falsely_alerted.len() <= 1, "{grade:?}");

    let coordinated =
        &recording.labels.episodes.iter().find(|episode| episode.kind == "coordinated").unwrap().identities;
    let about: Vec<_> = run
        .findings
        .iter()
        .filter(|finding| finding.identities.iter().any(|user| coordinated.contains(user)))
        .collect();
    assert!(
        matches!(about[..], [one] if one.kind == Kind::CoordinatedCampaign && one.identities.len() == 3),
        "{about:#?}"
    );

    let pace = |user: &str| run.engine.view(user, run.engine.clock()).pace;
    let principals = &recording.labels.principals;
    assert!(principals.iter().filter(|(user, _)| user.contains('@')).all(|(user, &class)| pace(user) == Some(class)));
    let misused = |user: &String| recording.labels.episodes.iter().any(|episode| episode.identities.contains(user));
    assert!(
        principals
            .keys()
            .filter(|user| user.starts_with("system:") && !misused(user) && pace(user) == Some(Class::Human))
            .count()
            <= 2
    );
}

#[test]
#[cfg_attr(not(samples), ignore = "needs ../shared")]
fn no_innocent_is_blocked_however_the_cluster_writes_its_log() {
    for rewrite in Rewrite::ALL {
        let mut recording = recording();
        rewrite.apply(&mut recording);
        for with_objects in [true, false] {
            let grade =
                recording.labels.grade(&recording.run(&recording.events, Policy::default(), with_objects).findings);
            assert!(grade.falsely_blocked.is_empty() && grade.detected() >= 14, "{rewrite:?}: {grade:?}");
        }
    }
}

#[test]
#[cfg_attr(not(samples), ignore = "needs ../shared")]
fn slow_episodes_are_found_at_one_call_in_fifteen_minutes() {
    let recording = recording();
    for kind in ["slow_creep", "new_object_names"] {
        let (events, labels) = stretched(&recording, kind).unwrap();
        assert_eq!(labels.grade(&recording.run(&events, Policy::default(), true).findings).detected(), 1, "{kind}");
    }
}
