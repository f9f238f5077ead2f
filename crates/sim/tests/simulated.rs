//! The engine on the simulated scenarios and the benign fleet.

use nhiguard_engine::Decision;
use nhiguard_sim::fleet::Fleet;
use nhiguard_sim::scenarios::Scenario;

#[test]
fn every_scenario_gets_its_verdict_over_twenty_seeds() {
    let mut wrong = Vec::new();
    for (scenario, seed) in Scenario::ALL.into_iter().flat_map(|scenario| (1..=20).map(move |seed| (scenario, seed))) {
        let (engine, mut findings) = scenario.generate(seed).score().unwrap();
        // The worst first, and then the earliest.
        findings.sort_by_key(|finding| std::cmp::Reverse(finding.decision));
        let mut kinds = Vec::new();
        findings.iter().for_each(|finding| kinds.extend(Some(finding.kind).filter(|kind| !kinds.contains(kind))));
        let view = engine.view(engine.users().next().unwrap(), engine.clock());
        let right = match scenario.verdict() {
            None => findings.is_empty() && view.trust >= 0.99,
            Some(verdict) => {
                kinds.iter().take(3).any(|&kind| kind == verdict)
                    && (scenario != Scenario::Rogue || findings[0].decision == Decision::Block)
            }
        };
        if !right {
            wrong.push(format!("{scenario:?} {seed}: {kinds:?}, trust {}", view.trust));
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn a_benign_fleet_has_no_block_and_under_one_alert_in_a_thousand_account_days() {
    let fleet = Fleet::default();
    let (_, findings) = fleet.generate(1).score().unwrap();
    let told: Vec<_> = findings
        .iter()
        .map(|finding| {
            format!("{} {} {}: {}", finding.time, finding.decision, finding.identities[0], finding.reasons.join("; "))
        })
        .collect();
    assert!(
        findings.iter().all(|finding| finding.decision == Decision::Alert)
            && findings.len() as f64 * 1000.0 < fleet.account_days(),
        "{told:#?}"
    );
}

#[test]
fn the_written_log_reads_back_as_the_same_events() {
    let (log, mut text) = (Scenario::Rogue.generate(1), Vec::new());
    log.write_calls(&mut text).unwrap();
    let read = nhiguard_sim::study::decode(str::from_utf8(&text).unwrap());
    let comparable = read.iter().map(|event| nhiguard_engine::Event {
        fingerprint: 0,
        uri: "",
        user_uid: "",
        audit_id: "",
        ..event
    });
    assert_eq!(read.len(), log.calls.len());
    comparable.zip(&log.calls).for_each(|(read, call)| assert_eq!(read, call.event()));
}
