//! Prints the tables of docs/detection.md: `make study CORPUS=FOLDER`.

use std::collections::HashSet;
use std::error::Error;
use std::path::PathBuf;

use nhiguard_engine::layers::Layer;
use nhiguard_engine::time::SECOND;
use nhiguard_engine::{Class, Config, Decision, Scored, fingerprint, names};
use nhiguard_sim::fleet::Fleet;
use nhiguard_sim::study::{Grade, Recording, Rewrite, Run, stretched};

fn main() -> Result<(), Box<dyn Error>> {
    let folder = PathBuf::from(std::env::args().nth(1).ok_or("name the folder of a labelled recording")?);
    let recording = Recording::read(&folder)?;
    let run = recording.run(&recording.events, Config::default(), true, false);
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
            let run = recording.run(&recording.events, Config::default(), with_objects, false);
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
        let grade = labels.grade(&recording.run(&events, Config::default(), true, false).findings);
        let outcome = grade.episodes[0]
            .map(|(decision, after)| format!("{decision} after {}", nhiguard_engine::text::span(after)));
        println!("\n{kind} at one call every 15 minutes: {}", outcome.as_deref().unwrap_or("missed"));
    }
    layers(&recording);
    paces(&recording, &run);
    fleets()?;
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

fn layers(recording: &Recording) {
    println!(
        "\n| Layers | Detected | Blocked | Innocent blocked | Innocent alerted | AUC | F1 | FPR | AUC, no burst | F1, no burst |\n|{}",
        "---|".repeat(10)
    );
    let lines = |burst: bool| {
        recording
            .labels
            .episodes
            .iter()
            .filter(|episode| episode.kind.contains("burst") == burst)
            .flat_map(|episode| episode.lines.clone())
            .collect::<HashSet<_>>()
    };
    let (burst, others) = (lines(true), lines(false));
    let row = |name: String, disabled_layers: Vec<Layer>, ratio_of: Option<usize>| {
        let run =
            recording.run(&recording.events, Config { disabled_layers, ..Config::default() }, true, ratio_of.is_some());
        // A ratio above 1 is flagged; so is any evidence, and any call by a caller held not to be the owner.
        let score = |scored: &Scored| match ratio_of {
            Some(layer) => f64::from(scored.ratios.and_then(|ratios| ratios.0[layer]).unwrap_or(0.0) - 1.0),
            None => f64::from(scored.evidence + f32::from(scored.foreign)),
        };
        let scores = |wanted: &dyn Fn(&usize) -> bool| {
            (1..).zip(&run.scores).filter(|(line, _)| wanted(line)).map(|(_, scored)| score(scored)).collect::<Vec<_>>()
        };
        let flagged = |scores: &[f64]| scores.iter().filter(|&&score| score > 0.0).count() as f64;
        let benign = scores(&|line| !burst.contains(line) && !others.contains(line));
        let [all, calm] =
            [scores(&|line| burst.contains(line) || others.contains(line)), scores(&|line| others.contains(line))].map(
                |bad| {
                    format!(
                        "{:.3} | {:.3}",
                        nhiguard_models::auc(&bad, &benign),
                        2.0 * flagged(&bad) / (bad.len() as f64 + flagged(&bad) + flagged(&benign))
                    )
                },
            );
        println!(
            "| {name} | {} | {all} | {:.3}% | {calm} |",
            cells(&recording.labels.grade(&run.findings)),
            100.0 * flagged(&benign) / benign.len() as f64
        );
    };
    row("all".to_owned(), Vec::new(), None);
    let name = |layer: Layer| format!("{layer:?}").to_lowercase();
    Layer::ALL.into_iter().for_each(|layer| row(format!("without {}", name(layer)), vec![layer], None));
    row(
        "without every learned layer".to_owned(),
        Layer::ALL[1..6].iter().copied().chain([Layer::Pace]).collect(),
        None,
    );
    for (index, layer) in Layer::ALL.into_iter().enumerate().take(8) {
        row(
            format!("{} alone", name(layer)),
            Layer::ALL.into_iter().filter(|&other| other != layer).collect(),
            (1..6).contains(&index).then_some(index),
        );
    }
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
    let mut traced = recording.run(&recording.events, Config::default(), true, true).engine;
    traced.take_fits().iter().for_each(|(_, fit)| _ = fit.models());
    let views: Vec<_> = traced
        .users()
        .flat_map(|user| traced.view(user, traced.clock()).layers)
        .filter(|layer| layer.fit.is_some())
        .collect();
    for name in views.iter().map(|layer| &layer.name).collect::<std::collections::BTreeSet<_>>() {
        let fits = || views.iter().filter(|layer| &layer.name == name);
        println!(
            "{name}: passed its check for {} of {}",
            fits().filter(|layer| layer.fit >= Some(0.75)).count(),
            fits().count()
        );
    }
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
