//! Prints the tables of docs/results.md: `make study CORPUS=FOLDER`.

use std::collections::HashSet;
use std::error::Error;
use std::path::PathBuf;

use nhiguard_engine::time::SECOND;
use nhiguard_engine::{Class, Decision, Layer, Policy, names};
use nhiguard_investigate::fingerprint;
use nhiguard_sim::fleet::Fleet;
use nhiguard_sim::mimics::{self, Mimic};
use nhiguard_sim::study::layers::{self, LEARNED};
use nhiguard_sim::study::{Grade, Recording, Rewrite, Run, stretched};

fn main() -> Result<(), Box<dyn Error>> {
    let folder = PathBuf::from(std::env::args().nth(1).ok_or("name the folder of a labelled recording")?);
    let recording = Recording::read(&folder)?;
    let run = recording.run(&recording.events, Policy::default(), true);
    println!("| Episode | Grade | Outcome | First finding after |\n|---|---|---|---|");
    for (episode, outcome) in recording.labels.episodes.iter().zip(recording.labels.grade(&run.findings).episodes) {
        let outcome =
            outcome.map_or("missed | ".to_owned(), |(decision, after)| format!("{decision} | {} s", after / SECOND));
        println!("| {} | {} | {outcome} |", episode.kind.replace('_', " "), episode.grade);
    }

    println!(
        "\n| Log | Detected | Blocked | Innocent blocked | Innocent alerted | Findings |\n|---|---|---|---|---|---|"
    );
    for rewrite in [None].into_iter().chain(Rewrite::ALL.map(Some)) {
        let mut recording = Recording::read(&folder)?;
        rewrite.inspect(|rewrite| rewrite.apply(&mut recording));
        for with_objects in [true, false] {
            let run = recording.run(&recording.events, Policy::default(), with_objects);
            let grade = recording.labels.grade(&run.findings);
            println!(
                "| {}{} | {} | {} |",
                rewrite.map_or_else(|| "As recorded".to_owned(), |rewrite| format!("{rewrite:?}")),
                if with_objects { "" } else { ", no objects" },
                cells(&grade),
                run.findings.len()
            );
            grade.falsely_blocked.iter().chain(&grade.falsely_alerted).for_each(|user| eprintln!("  innocent: {user}"));
        }
    }
    for (kind, (events, labels)) in
        ["slow_creep", "new_object_names"].into_iter().filter_map(|kind| Some((kind, stretched(&recording, kind)?)))
    {
        let grade = labels.grade(&recording.run(&events, Policy::default(), true).findings);
        let outcome = grade.episodes[0]
            .map(|(decision, after)| format!("{decision} after {}", nhiguard_engine::text::span(after)));
        println!("\n{kind} at one call every 15 minutes: {}", outcome.as_deref().unwrap_or("missed"));
    }
    paces(&recording, &run);
    fleets()?;
    learned_layers()?;
    fingerprints(&recording);
    Ok(())
}

fn cells(grade: &Grade) -> String {
    format!(
        "{} | {} | {} | {}",
        grade.detected(),
        grade.blocked(),
        grade.falsely_blocked.len(),
        grade.falsely_alerted.len()
    )
}

fn paces(recording: &Recording, run: &Run) {
    let misused: HashSet<_> = recording.labels.episodes.iter().flat_map(|episode| &episode.identities).collect();
    println!();
    let (mut judged, mut human) = (0, 0);
    for (user, label) in &recording.labels.principals {
        let view = run.engine.view(user, run.engine.clock());
        if !user.starts_with("system:") {
            println!("{user}: labelled {label:?}, pace {:?}, class {:?}", view.pace, view.class);
        } else if names::service_account(user).is_some() && !misused.contains(user) {
            judged += u32::from(view.pace.is_some());
            human += u32::from(view.pace == Some(Class::Human));
        }
    }
    println!("untouched service accounts with a person's pace: {human} of {judged}");
}

fn fleets() -> Result<(), String> {
    println!();
    for seed in 1..=3 {
        let log = Fleet::default().generate(seed);
        let (_, findings) = log.score()?;
        let count = |decision| findings.iter().filter(|finding| finding.decision == decision).count();
        println!(
            "fleet {seed}: {} calls, {} BLOCK, {} ALERT",
            log.calls.len(),
            count(Decision::Block),
            count(Decision::Alert)
        );
        findings.iter().take(8).for_each(|finding| {
            eprintln!("  {} {} {:?} {}", finding.time, finding.identities[0], finding.kind, finding.reasons[0])
        });
    }
    Ok(())
}

fn learned_layers() -> Result<(), String> {
    // No test and no tuning uses these seeds.
    let (seeds, fleet) = (1001..1011_u64, Fleet { accounts: 100, ..Fleet::default() });
    let stories = Mimic::ALL.map(|mimic| seeds.clone().map(|seed| mimic.generate(seed)).collect::<Vec<_>>());
    let (fleets, busy) = ([fleet.generate(1001)], (2001..2061).map(Mimic::absent).collect::<Vec<_>>());
    let names = Mimic::ALL.map(|mimic| format!("{mimic:?}")).join(" | ");
    println!(
        "\nOf {} mimics, and alerts in 1,000 account-days:\n\n| Layers | {names} | Fleet | Busy |",
        stories[0].len()
    );
    println!("{}|", "|---".repeat(Mimic::ALL.len() + 3));
    let those = |keep: &dyn Fn(Layer) -> bool| LEARNED.into_iter().filter(|&layer| keep(layer)).collect::<Vec<_>>();
    let whole =
        [("None", those(&|_| false)), ("Default", those(&|it| Policy::default().uses(it))), ("All", those(&|_| true))];
    let alone = LEARNED.map(|layer| (format!("{layer:?} alone"), vec![layer]));
    let removed = LEARNED.map(|layer| (format!("All but {layer:?}"), those(&|other| other != layer)));
    for (name, on) in whole.map(|(name, on)| (name.to_owned(), on)).into_iter().chain(alone).chain(removed) {
        let policy = layers::with_only(&on);
        print!("| {name} |");
        for stories in &stories {
            let noticed = stories.iter().map(|story| layers::is_noticed(story, policy.clone()).map(usize::from));
            print!(" {} |", noticed.sum::<Result<usize, _>>()?);
        }
        for (logs, days) in [(&fleets[..], fleet.account_days()), (&busy, busy.len() as f64 * mimics::DAYS as f64)] {
            print!(" {:.1} |", 1000.0 * layers::alerts(logs, &policy)? as f64 / days);
        }
        println!();
    }
    Ok(())
}

fn fingerprints(recording: &Recording) {
    println!();
    let rows: Vec<_> = recording.events.iter().map(|event| fingerprint::row(&event)).collect();
    for step in [79, 8, 1] {
        let rows: Vec<_> = rows.iter().step_by(step).copied().collect();
        let fingerprint = fingerprint::Fingerprint::fit(&rows, &mut rand::rng());
        println!(
            "fingerprint of {} events: {:.3} from the truth, at epsilon {:.3}",
            rows.len(),
            fingerprint.distance_from(&rows),
            fingerprint.privacy.epsilon
        );
    }
}
