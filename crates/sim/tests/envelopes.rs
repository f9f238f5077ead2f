//! Audit records as cloud providers and log shippers hand them over.

use std::path::Path;

use nhiguard_audit::{Logs, Tally};
use nhiguard_engine::{Batch, Decision, Engine, Event, Policy};
use nhiguard_sim::envelopes::{LOSSLESS, gke_entry};
use nhiguard_sim::study::{Recording, decode};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

const EXAMPLE: &str = include_str!("../../../examples/audit.log");

fn read_file(path: &Path) -> (Batch, Tally) {
    let mut events = Batch::default();
    let reports = Logs::find(&[path.to_owned()]).and_then(|logs| logs.read(|event, _| events.push(event)));
    (events, reports.expect("a readable file").remove(0).tally)
}

fn read(text: impl AsRef<[u8]>) -> (Batch, Tally) {
    let file = tempfile::NamedTempFile::new().expect("a file");
    std::fs::write(&file, text).expect("room");
    read_file(file.path())
}

fn summary(event: Event<'_>) -> String {
    let Event { time, user, verb, group, resource, subresource, namespace, name, .. } = event;
    format!("{:.0} {user} {verb} {group}/{resource}/{subresource} {namespace}/{name}", time.timestamp())
}

fn is_the_same_in_every_envelope(text: &str) {
    let (lines, (native, _)) = (text.lines().collect::<Vec<_>>(), read(text));
    for (name, wrap) in LOSSLESS {
        let (events, tally) = read(wrap(&lines));
        assert_eq!((tally.records, tally.partial, tally.skipped), (lines.len() as u64, 0, 0), "{name}: {tally:?}");
        assert_eq!(events.len(), native.len(), "{name}");
        // The table has no column for it.
        let expected =
            native.iter().map(|event| if name == "AKSAudit" { Event { impersonated: "", ..event } } else { event });
        events.iter().zip(expected).for_each(|(event, expected)| assert_eq!(event, expected, "{name}"));
    }
}

#[test]
fn the_example_gives_the_same_events_in_every_envelope() {
    is_the_same_in_every_envelope(EXAMPLE);
}

#[test]
#[cfg_attr(not(samples), ignore = "needs ../shared")]
fn the_recording_gives_the_same_events_in_every_envelope() {
    let folder = nhiguard_sim::sample("corpus/dev").expect("the sample data");
    is_the_same_in_every_envelope(&Recording::read(&folder).unwrap().text);
}

#[test]
#[cfg_attr(not(samples), ignore = "needs ../shared")]
fn the_recording_as_gke_entries_blocks_no_innocent() {
    let folder = nhiguard_sim::sample("corpus/dev").expect("the sample data");
    let recording = Recording::read(&folder).unwrap();
    let events = decode(&recording.text.lines().map(|line| format!("{}\n", gke_entry(line))).collect::<String>());
    for with_objects in [true, false] {
        let grade = recording.labels.grade(&recording.run(&events, Policy::default(), with_objects).findings);
        println!(
            "objects {with_objects}: {} detected, {} blocked, {:?}",
            grade.detected(),
            grade.blocked(),
            grade.falsely_alerted
        );
        assert!(grade.falsely_blocked.is_empty() && grade.detected() >= 14, "{grade:?}");
    }
}

#[test]
#[cfg_attr(not(samples), ignore = "needs ../shared")]
fn public_samples_are_read_whole() {
    let folder = nhiguard_sim::sample("public").expect("the sample data");
    let samples = [
        (
            "openshift.jsonl.zst",
            100,
            "2023-06-12T13:30:26Z system:serviceaccount:openshift-operator-lifecycle-manager:olm-operator-serviceaccount create /serviceaccounts/ openshift-marketplace/certified-operators",
        ),
        (
            "openshift-forwarder.json",
            1,
            "2023-10-18T17:24:14Z system:apiserver watch flowcontrol.apiserver.k8s.io/flowschemas/ /",
        ),
        ("openshift-otlp.json", 3, "2024-12-19T19:19:54Z system:apiserver get /endpoints/ default/kubernetes"),
        ("impersonation-2017.jsonl", 37, "2017-09-11T20:29:04Z system:admin list /secrets/ ns1/"),
        (
            "event-list.json",
            3,
            "2021-06-14T18:50:20Z kubernetes-admin delete networking.k8s.io/networkpolicies/ default/allow-client1",
        ),
        ("aks-records.json", 22, "2020-05-05T16:16:38Z aksService get /configmaps/ kube-system/coredns"),
        (
            "eks-insights.json",
            1,
            "2023-07-31T01:58:11Z eks:k8s-metrics list apps/deployments/ kube-system/vpc-resource-controller",
        ),
        (
            "gke-entries.json.zst",
            134,
            "2018-05-17T15:14:03Z user@example.com list rbac.authorization.k8s.io/roles/ default/",
        ),
        (
            "cloudtrail-lookup.jsonl",
            6,
            "2022-02-07T22:23:37Z arn:aws:iam::012345678901:user/fakeusername list ec2.amazonaws.com/ec2/DescribeInstances ap-southeast-2/",
        ),
    ];
    for (name, records, one) in samples {
        let (events, tally) = read_file(&folder.join(name));
        assert_eq!((tally.records, tally.partial, tally.skipped), (records, 0, 0), "{name}: {tally:?}");
        assert!(events.iter().any(|event| summary(event) == one), "{name}");
    }
}

#[test]
fn a_record_that_the_provider_cut_gets_the_envelopes_time() {
    let line = EXAMPLE.lines().next().unwrap();
    let cut =
        format!("{}\"requestObject\":{{\"a[Truncated...]", &line[..line.find("\"requestReceivedTimestamp").unwrap()]);
    let aks = json!({"time": "2027-01-02T00:00:00.0000000Z", "properties": {"log": cut}});
    for wrapped in [json!({"timestamp": 1_798_848_000_000_i64, "message": cut}), json!({"records": [aks]})] {
        let (events, tally) = read(wrapped.to_string());
        assert_eq!((tally.partial, tally.skipped), (1, 0));
        assert!(
            summary(events.get(0)).starts_with("2027-01-02T00:00:00Z system:serviceaccount:shop:cart get /configmaps")
        );
    }
}

#[test]
fn newest_first_is_read_oldest_first() {
    let mut expected: Vec<_> = read(EXAMPLE).0.iter().map(|event| event.time).collect();
    expected.sort();
    let reversed: String = EXAMPLE.lines().rev().map(|line| format!("{line}\n")).collect();
    assert_eq!(read(reversed).0.iter().map(|event| event.time).collect::<Vec<_>>(), expected);
}

#[test]
fn one_wrong_clock_does_not_move_time() {
    let span = |text: &str| {
        let times: Vec<_> = read(text).0.iter().map(|event| event.time).collect();
        *times.iter().max().unwrap() - *times.iter().min().unwrap()
    };
    for (place, year) in [(0..1, "2099"), (50..52, "2099"), (159..160, "2099"), (50..51, "1970")] {
        let mut records: Vec<Value> = EXAMPLE.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        for record in &mut records[place.clone()] {
            record["requestReceivedTimestamp"] = format!("{year}-06-01T00:00:00Z").into();
        }
        assert!(span(&json!(records).to_string()) <= span(EXAMPLE), "{place:?} {year}");
    }
}

/// The decisions about a machine that does one thing a thousand times, and then many others from elsewhere.
fn decisions(record: impl Fn(i64, &str, &str) -> Value, usual: &str, unusual: &[&str]) -> Vec<(String, Decision)> {
    let calls =
        std::iter::repeat_n((usual, "192.0.2.1"), 1000).chain(unusual.iter().map(|&call| (call, "203.0.113.9")));
    let text: String = (0..)
        .zip(calls)
        .map(|(step, (call, address))| format!("{}\n", record(1_798_848_000 + 30 * step, call, address)))
        .collect();
    let mut engine = Engine::new(Policy::default().into());
    read(text).0.iter().for_each(|event| _ = engine.observe(&event));
    engine.take_findings().into_iter().map(|finding| (finding.identities[0].clone(), finding.decision)).collect()
}

#[test]
fn an_iam_role_is_profiled() {
    let role = "arn:aws:iam::111122223333:role/reports";
    let record = |second: i64, call: &str, address: &str| {
        let (service, operation) = call.split_once(':').unwrap();
        let session = json!({"type": "AssumedRole", "arn": "a session", "accessKeyId": "ASIA1", "sessionContext": {"sessionIssuer": {"arn": role}}});
        json!({"Records": [{
            "userIdentity": session, "eventTime": nhiguard_engine::Time(second * 1_000_000), "eventID": second.to_string(), "awsRegion": "eu-west-1",
            "eventSource": format!("{service}.amazonaws.com"), "eventName": operation, "sourceIPAddress": address, "userAgent": address,
        }]})
    };
    assert_eq!(decisions(record, "s3:GetObject", &[]), []);
    let prying = [
        "iam:ListRoles",
        "iam:ListUsers",
        "secretsmanager:ListSecrets",
        "secretsmanager:GetSecretValue",
        "iam:CreateUser",
    ];
    assert_eq!(decisions(record, "s3:GetObject", &prying)[0].0, role);
}

#[test]
fn a_github_app_is_profiled() {
    let record = |second: i64, action: &str, address: &str| {
        format!(
            r#"{{"@timestamp":{second}000,"action":"{action}","actor":"ci[bot]","actor_ip":"{address}","user_agent":"{address}","events":["push"],"user":"x","org":"shop"}}"#
        )
    };
    let record = |second, action: &str, address: &str| serde_json::from_str(&record(second, action, address)).unwrap();
    assert_eq!(decisions(record, "git.clone", &[]), []);
    let prying =
        ["hook.create", "repo.download_zip", "org.add_member", "public_key.create", "protected_branch.destroy"];
    assert_eq!(decisions(record, "git.clone", &prying)[0].0, "github:ci[bot]");
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn any_text_survives_any_envelope(agent in any::<Vec<char>>(), name in "[\\]\\[{}\"\\\\,: a]{0,12}") {
        let mut record: Value = serde_json::from_str(EXAMPLE.lines().next().unwrap()).unwrap();
        (record["userAgent"], record["objectRef"]["name"]) = (String::from_iter(agent).into(), name.into());
        is_the_same_in_every_envelope(&record.to_string());
        prop_assert_eq!(read(gke_entry(&record.to_string()).to_string()).1.records, 1);
    }

    #[test]
    fn any_agent_survives_the_other_logs(agent in any::<String>(), second in 1_500_000_000..1_790_000_000_i64) {
        let time = nhiguard_engine::Time(second * 1_000_000);
        let mut entry = gke_entry(EXAMPLE.lines().next().unwrap());
        (entry["timestamp"], entry["protoPayload"]["requestMetadata"]["callerSuppliedUserAgent"]) = (json!(time), json!(agent));
        let trail = json!({"userIdentity": {"arn": "role"}, "eventTime": time, "userAgent": agent});
        let github = json!({"@timestamp": second * 1000, "action": "git.clone", "actor": "ci", "user_agent": agent});
        for record in [entry, json!({"CloudTrailEvent": trail.to_string()}), trail, github] {
            let events = read(format!("{record:#}")).0;
            prop_assert_eq!((events.get(0).time, events.get(0).agent), (time, &*agent));
        }
    }

    #[test]
    fn a_download_that_is_cut_keeps_its_first_records(envelope in 0..LOSSLESS.len(), share in 0.5..1.0_f64) {
        let (name, wrap) = LOSSLESS[envelope];
        let text = wrap(&EXAMPLE.lines().collect::<Vec<_>>());
        let (events, tally) = read(&text.as_bytes()[..(text.len() as f64 * share) as usize]);
        // Loki's answer is one record around all the others, and is lost whole, aloud.
        prop_assert!(events.len() > 50 || (name == "Loki" && tally.skipped > 0), "{name}: {tally:?}");
    }
}
