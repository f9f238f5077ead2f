//! `make fuzz READER=logs` or `READER=inputs`: no bytes may make a reader, or the engine behind it, panic or hang.
#![cfg_attr(not(test), no_main)]

use std::sync::{Arc, LazyLock};

use nhiguard_audit::objects::Objects;
use nhiguard_config::Config;
use nhiguard_engine::policy::config::Indicators;
use nhiguard_engine::{Engine, Time};
use nhiguard_investigate::{Cluster, Recorder, indicators};
use nhiguard_sim::envelopes::{LOSSLESS, gke_entry};
use nhiguard_sim::{Log, START};

static CONFIG: LazyLock<Arc<nhiguard_engine::Policy>> = LazyLock::new(Arc::default);

/// Every form of audit log. Returns how much it understood.
fn logs(bytes: &[u8]) -> usize {
    let (mut engine, mut recorder) = (Engine::new(CONFIG.clone()), Recorder::default());
    for decoded in nhiguard_audit::decode(bytes) {
        decoded.batch.iter().for_each(|event| {
            let scored = engine.observe(&event);
            recorder.note(&engine, &event, scored)
        });
    }
    engine.users().map(|user| engine.view(user, engine.clock()).events as usize).sum()
}

/// Objects, the configuration and indicators.
fn inputs(bytes: &[u8]) -> usize {
    let (text, mut objects) = (String::from_utf8_lossy(bytes), Objects::default());
    let file = tempfile::NamedTempFile::new().expect("a file");
    std::fs::write(&file, bytes).expect("room");
    let listed = indicators::add(&mut Indicators::default(), file.path(), Time(0)).is_ok();
    _ = objects.add_text(&text);
    objects.teach(&mut Engine::new(CONFIG.clone()));
    Cluster::new(objects).accounts.len() + usize::from(listed) + usize::from(Config::from_yaml(&text).is_ok())
}

fn log_seeds() -> Vec<String> {
    let lines: Vec<_> = include_str!("../../../examples/audit.log").lines().rev().take(2).collect();
    let others = [
        r#"{"Records":[{"userIdentity":{"type":"AssumedRole","arn":"a"},"eventTime":"2027-01-02T00:00:00Z","eventName":"GetObject"}]}"#,
        r#"{"@timestamp":1798848000000,"action":"git.clone","actor":"ci[bot]","actor_ip":"192.0.2.1"}"#,
    ];
    let plain = [lines.join("\n"), gke_entry(lines[0]).to_string()].into_iter().chain(others.map(str::to_owned));
    plain.chain(LOSSLESS.map(|(_, wrap)| wrap(&lines))).collect()
}

fn input_seeds() -> Vec<String> {
    let mut log = Log::new(1);
    log.account("shop", "cart", "Persistent");
    let pod = log.pod("shop", "cart", 0, START);
    log.grant(&pod.user, None, &["get"], &["pods"]);
    let others = [
        "apiVersion: v1\nkind: ServiceAccount\nmetadata: {name: a, namespace: b, annotations: {nhiguard.io/owners: c}}",
        "learningPeriod: 7d\ndefaults: [{match: {namespaces: [shop]}, spec: {response: Annotate}}]",
        r#"{"objects":[{"type":"indicator","pattern":"[ipv4-addr:value = '192.0.2.0/24']"}]}"#,
        "192.0.2.1 # one\nagent: curl*\nimage: miner:*",
    ];
    others.map(str::to_owned).into_iter().chain([log.objects()]).collect()
}

#[cfg(not(test))]
static READS_LOGS: LazyLock<bool> = LazyLock::new(|| std::env::var("READER").as_deref() != Ok("inputs"));

#[cfg(not(test))]
libfuzzer_sys::fuzz_target!(
    init: for (number, seed) in (if *READS_LOGS { log_seeds() } else { input_seeds() }).iter().enumerate() {
        std::fs::write(format!("corpus/seed-{number}"), seed).expect("a folder named corpus");
    },
    |bytes: &[u8]| { if *READS_LOGS { logs(bytes) } else { inputs(bytes) }; }
);

#[test]
fn every_seed_gets_past_the_parser() {
    log_seeds().iter().for_each(|seed| assert!(logs(seed.as_bytes()) > 0, "{seed}"));
    input_seeds().iter().for_each(|seed| assert!(inputs(seed.as_bytes()) > 0, "{seed}"));
}
