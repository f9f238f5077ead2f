//! Runs the engine over log files, for `scan` and for every command that takes `--log`.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::bail;
use indicatif::{ProgressBar, ProgressStyle};
use nhiguard_audit::objects::Objects;
use nhiguard_audit::{Coverage, FileReport, Logs, Tally};
use nhiguard_config::Config;
use nhiguard_engine::text::{count, printable};
use nhiguard_engine::time::HOUR;
use nhiguard_engine::{Engine, Finding, Time};
use nhiguard_investigate::{Account, Cluster, Happening, Recorder, Snapshot, Twins, Wanted};

use crate::config::scoring_config;

pub const DUMP_COMMAND: &str =
    "kubectl get sa,pods,nodes,namespaces,roles,rolebindings,clusterroles,clusterrolebindings -A -o json";

#[derive(Clone, clap::Args)]
pub struct Inputs {
    /// The output of `kubectl get sa,pods,nodes -A -o json` or `-o yaml`, which makes detection sharper. To explain
    /// more, and for questions of RBAC, add namespaces,roles,rolebindings,clusterroles,clusterrolebindings
    #[arg(long, value_name = "FILE")]
    objects: Vec<PathBuf>,
    /// The configuration file, as the operator reads it
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
}

pub struct Replay {
    pub engine: Engine,
    recorder: Recorder,
    objects: Objects,
    cluster_name: String,
    twins: Option<String>,
    pub findings: Vec<Finding>,
    pub tally: Tally,
    pub repeated: u64,
    pub coverage: Coverage,
    /// The first and the last event.
    pub period: (Time, Time),
}

impl Inputs {
    pub fn config(&self) -> anyhow::Result<Config> {
        Ok(scoring_config(self.config.as_deref())?.0)
    }

    pub fn are_given(&self) -> bool {
        self.config.is_some() || !self.objects.is_empty()
    }
}

impl Replay {
    pub fn into_snapshot(mut self, wanted: &Wanted) -> (Snapshot, Cluster) {
        let marks = self
            .objects
            .profiles
            .iter()
            .flat_map(|(user, spec)| spec.overrides.iter().map(move |entry| Happening::of_override(user, entry)));
        let mut history: Vec<_> = marks.chain(self.recorder.take_happenings()).collect();
        history.sort_by_key(|happening| happening.time);
        let (mut cluster, engine, recorder, now) =
            (Cluster::new(self.objects), &self.engine, &self.recorder, self.period.1);
        let mut outline = Snapshot::outline(engine, recorder, cluster.accounts.keys().map(String::as_str), wanted, now);
        outline.note_skipped(self.tally.skipped);
        outline.gaps.extend(self.twins);
        let account = |user: String| (user.clone(), Account::take(engine, recorder, &user, wanted, now));
        let mut snapshot = outline.fill(|users| users.into_iter().map(account).collect());
        cluster.take_pods(&mut snapshot);
        (Snapshot { cluster: self.cluster_name, findings: self.findings, history, ..snapshot }, cluster)
    }
}

/// With `record`, each identity's activity is kept too.
pub fn replay(paths: &[PathBuf], inputs: &Inputs, record: bool) -> anyhow::Result<Replay> {
    // This thread scores, and decodes whenever it would wait. One more thread than cores would only take turns.
    rayon::ThreadPoolBuilder::new().use_current_thread().build_global()?;
    let (config, pseudonyms) = scoring_config(inputs.config.as_deref())?;
    let (cluster_name, mut engine, mut recorder) =
        (config.cluster_name.clone(), Engine::new(Arc::new(config.policy)), Recorder::default());
    let logs = Logs::find(paths)?;
    let mut objects = Objects::default();
    inputs.objects.iter().try_for_each(|path| objects.read(path))?;
    objects.teach(&mut engine);
    engine.simulate_webhooks();

    // Each override applies when the log reaches the moment that it was made, the earliest last in this list.
    let mut edits: Vec<_> = (objects.profiles.iter())
        .flat_map(|(user, spec)| {
            spec.overrides.iter().enumerate().map(move |(index, entry)| (Time::from(entry.at), user, spec, index))
        })
        .collect();
    edits.sort_by_key(|&(at, _, _, index)| std::cmp::Reverse((at, index)));
    let mut apply_edits = |engine: &mut Engine, until: Time| {
        while let Some((at, user, spec, index)) = edits.pop_if(|edit| edit.0 <= until) {
            engine.declare(user, &spec.declared, &spec.overrides[..=index], at);
        }
    };

    let bar = progress_bar(logs.size())?;
    let (mut coverage, mut first, mut shown) = (Coverage::default(), Time(i64::MAX), 0);
    let (mut findings, mut twins, mut reviewed) = (Vec::new(), Twins::default(), Time(0));
    let overrides: HashMap<_, _> = objects.profiles.iter().map(|(user, spec)| (&**user, &spec.overrides[..])).collect();
    // As the operator does, though less often: each finding is filed, and incidents are followed.
    let mut follow = |engine: &mut Engine, recorder: &mut Recorder, now: Time, is_last: bool| {
        let new = engine.take_findings();
        new.iter().for_each(|finding| recorder.file(finding));
        findings.extend(new);
        if is_last || now - reviewed > HOUR {
            let made = |user: &str| {
                let all = overrides.get(user).copied().unwrap_or_default();
                &all[..all.iter().take_while(|entry| is_last || Time::from(entry.at) <= now).count()]
            };
            recorder.incidents.review(engine, made, "", now);
            reviewed = now;
        }
    };
    let files = logs.read_runs(|events, bytes| {
        if engine.warm(events) && record {
            recorder.warm(events);
        }
        events.iter().for_each(|event| twins.note(event));
        for event in events {
            apply_edits(&mut engine, event.time);
            pseudonyms.apply(event, |event| {
                let scored = engine.observe(event);
                if record {
                    recorder.note(&engine, event, scored);
                    follow(&mut engine, &mut recorder, event.time, false);
                }
            });
            coverage.note(event);
            first = first.min(event.time);
        }
        if std::mem::replace(&mut shown, bytes) != bytes {
            bar.set_position(bytes);
        }
    });
    bar.finish_and_clear();
    let files = files?;
    apply_edits(&mut engine, Time(i64::MAX));
    let end = engine.clock();
    follow(&mut engine, &mut recorder, end, true);

    let repeated = files.iter().map(|file| file.repeated).sum();
    let tally = account_for(files, paths)?;
    if engine.users().next().is_none() {
        bail!(
            "none of the {} names a user and is of a stage after RequestReceived: check the audit policy's omitStages",
            count(tally.records, "audit record")
        );
    }
    if engine.unscored() > 0 {
        eprintln!(
            "warning: {} were not scored: the log has more than {} users",
            count(engine.unscored(), "event"),
            nhiguard_engine::MAX_IDENTITIES
        );
    }
    if engine.unreported() > 0 {
        eprintln!(
            "warning: left out {} about accounts that had too many at once",
            count(engine.unreported(), "finding")
        );
    }
    coverage.gaps().iter().for_each(|gap| eprintln!("note: {gap}"));
    twins.warning().iter().for_each(|warning| eprintln!("warning: {warning}"));
    nhiguard_engine::settle(&mut findings);
    Ok(Replay {
        period: (first, engine.clock()),
        engine,
        recorder,
        objects,
        cluster_name,
        twins: twins.warning(),
        findings,
        tally,
        repeated,
        coverage,
    })
}

pub fn progress_bar(size: Option<u64>) -> anyhow::Result<ProgressBar> {
    Ok(match size {
        Some(size) => ProgressBar::new(size)
            .with_style(ProgressStyle::with_template("reading {wide_bar} {bytes}/{total_bytes}, {eta} left")?),
        None => ProgressBar::no_length().with_style(ProgressStyle::with_template("reading {spinner} {bytes}")?),
    })
}

/// Names what could not be read, and refuses input with no audit record at all.
pub fn account_for(files: Vec<FileReport>, paths: &[PathBuf]) -> anyhow::Result<Tally> {
    let name = |path: &Path| {
        if path == Path::new("-") { "standard input".to_owned() } else { printable(&path.to_string_lossy(), 300) }
    };
    if files.iter().all(|file| file.tally.records == 0) {
        match files.iter().max_by_key(|file| file.tally.skipped) {
            Some(file) => bail!("no audit record in {}: {}", name(&file.path), file.tally.likely_cause()),
            None => bail!("no audit record: there is no file in {}", name(&paths[0])),
        }
    }
    let mut total = Tally::default();
    for FileReport { path, tally, .. } in files {
        let name = name(&path);
        if tally.records == 0 && tally.skipped > 0 {
            eprintln!("warning: no audit record in {name}: {}", tally.likely_cause());
        } else {
            tally
                .problems
                .iter()
                .for_each(|problem| eprintln!("warning: skipped {name}:{}, {}", problem.line, problem.why));
            if let Some(more) = tally.skipped.checked_sub(tally.problems.len() as u64).filter(|&more| more > 0) {
                eprintln!("warning: skipped {} in {name}", count(more, "more record"));
            }
        }
        if tally.partial > 0 {
            eprintln!("warning: {name}: kept only the metadata of {}", count(tally.partial, "cut or oversize record"));
        }
        total.add(tally);
    }
    Ok(total)
}
