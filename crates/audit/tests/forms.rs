//! The same records, saved in every way that people save them.

use std::io::Write;
use std::path::Path;

use nhiguard_audit::{Logs, Tally};
use nhiguard_engine::{Event, Signals};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};

fn record(second: u32) -> Value {
    json!({
        "kind": "Event", "apiVersion": "audit.k8s.io/v1", "auditID": "chosen-by-the-client", "stage": "ResponseComplete",
        "requestURI": format!("/api/v1/namespaces/shop/secrets/s{second}?a=1&b=2"), "verb": "get",
        "user": {"username": "system:serviceaccount:shop:cart", "extra": {"authentication.kubernetes.io/pod-uid": ["p"]}},
        "sourceIPs": ["10.0.0.66", "10.0.0.1"], "userAgent": "café \"x\"", "responseStatus": {"code": 200},
        "requestReceivedTimestamp": format!("2027-01-02T00:{:02}:{:02}.000001Z", second / 60, second % 60),
    })
}

fn lines(seconds: impl IntoIterator<Item = u32>) -> String {
    seconds.into_iter().map(|second| format!("{}\n", record(second))).collect()
}

fn read_folder<T>(folder: &Path, map: impl Fn(&Event<'_>) -> T) -> (Vec<T>, Tally) {
    let (mut events, mut tally) = (Vec::new(), Tally::default());
    let reports = Logs::find(&[folder.to_owned()]).and_then(|logs| logs.read(|event, _| events.push(map(event))));
    reports.expect("readable files").into_iter().for_each(|report| tally.add(report.tally));
    (events, tally)
}

fn read_files<T>(files: &[&[u8]], map: impl Fn(&Event<'_>) -> T) -> (Vec<T>, Tally) {
    let folder = tempfile::tempdir().expect("a temporary folder");
    for (index, bytes) in files.iter().enumerate() {
        std::fs::write(folder.path().join(index.to_string()), bytes).expect("room to write");
    }
    read_folder(folder.path(), map)
}

fn read(bytes: impl AsRef<[u8]>) -> (Vec<String>, Tally) {
    read_files(&[bytes.as_ref()], |event| format!("{event:?}"))
}

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(text.as_bytes()).and_then(|()| encoder.finish()).expect("memory")
}

#[test]
fn the_true_peer_is_the_last_address() {
    let (events, _) = read_files(&[lines([1]).as_bytes()], |e| {
        format!("{:?} {} {} {} {}", e.address, e.resource, e.name, e.pod_uid, e.agent)
    });
    assert_eq!(events, ["Some(10.0.0.1) secrets s1 p café \"x\""]);
}

#[test]
fn every_form_gives_the_same_events() {
    // Enough to span several of the reader's chunks.
    let (plain, records) = (lines(0..2000), (0..2000).map(record).collect::<Vec<_>>());
    let list = json!({"kind": "EventList", "metadata": {}, "items": records});
    let forms: [(&str, Vec<u8>); 12] = [
        ("gzip in two members", [gzip(&lines(0..7)), gzip(&lines(7..2000))].concat()),
        ("zstd", zstd::encode_all(plain.as_bytes(), 1).unwrap()),
        ("BOM, CRLF and blank lines", format!("\u{feff}{}", plain.replace('\n', "\r\n\r\n")).into()),
        ("UTF-16", format!("\u{feff}{plain}").encode_utf16().flat_map(u16::to_le_bytes).collect()),
        ("no last newline", plain.trim_end().into()),
        ("codes with a point", plain.replace(":200", ":200.0").into()),
        ("codes as text", plain.replace(":200", r#":"200""#).into()),
        ("no newlines", plain.replace('\n', "").into()),
        ("EventList", list.to_string().into()),
        (
            "EventLists, one a line",
            records.chunks(400).map(|items| format!("{}\n", json!({"items": items}))).collect::<String>().into(),
        ),
        ("pretty EventList", format!("{list:#}").into()),
        ("pretty array", format!("{:#}", list["items"]).into()),
    ];
    let expected = read(&plain);
    assert_eq!((expected.0.len(), expected.1.skipped), (2000, 0));
    for (name, bytes) in forms {
        assert!(read(bytes) == expected, "{name}");
    }
}

#[test]
fn files_are_merged_in_time_order_and_overlap_counts_once() {
    let files = [
        gzip(&lines(20..30)),
        lines((0..20).step_by(2)).into(),
        lines((1..20).step_by(2)).into(),
        lines(15..25).into(),
    ];
    let (names, _) = read_files(&files.each_ref().map(Vec::as_slice), |event| event.name.to_owned());
    assert_eq!(names, (0..30).map(|second| format!("s{second}")).collect::<Vec<_>>());
}

#[test]
fn an_unreadable_line_is_named_and_the_rest_is_read() {
    let (events, tally) =
        read(format!("{}not json\n{{\"verb\":\"get\",\"us\n{{\"a\":1}}\n{}", lines(0..2), lines(2..4)));
    assert_eq!((events, tally.records), (read(lines(0..4)).0, 4));
    assert_eq!(tally.problems.iter().map(|problem| problem.line).collect::<Vec<_>>(), [3, 4, 5]);
}

#[test]
fn a_cut_archive_keeps_what_came_before_the_cut() {
    let archive = gzip(&lines(0..2000));
    let (events, tally) = read(&archive[..archive.len() / 2]);
    assert!(
        events.len() > 500 && tally.problems.iter().any(|problem| problem.why.contains("damaged or cut short")),
        "{tally:?}"
    );
}

#[test]
fn packed_data_is_read_up_to_a_limit_for_all_depths_together() {
    use base64::Engine;
    let pack = |text: &str| json!({"awslogs": {"data": base64::engine::general_purpose::STANDARD.encode(gzip(text))}});
    assert_eq!(read(pack(&lines(0..3)).to_string()), read(lines(0..3)));
    let large = pack(&(lines([0]) + &" ".repeat(7 << 20)));
    let (_, tally) = read(pack(&json!([large, large, large]).to_string()).to_string());
    assert_eq!((tally.records, tally.problems[0].why.as_str()), (2, "over 16 MiB once unpacked"));
}

#[test]
fn a_body_becomes_signals() {
    let mut create = record(0);
    create["verb"] = "create".into();
    create["objectRef"] = json!({"resource": "daemonsets", "apiGroup": "apps"});
    let container = json!({"image": "tool:1", "securityContext": {"capabilities": {"add": ["SYS_ADMIN"]}}});
    for (path, signal) in
        [("/", Signals::HOST_PATH), ("/var/lib/kubelet/pods", Signals::HOST_PATH), ("/etc/localtime", Signals::empty())]
    {
        create["requestObject"] = json!({"spec": {"template": {"spec": {"containers": [container], "volumes": [{"hostPath": {"path": path}}]}}}});
        let (found, _) = read_files(&[create.to_string().as_bytes()], |event| {
            (event.signals - Signals::FORWARDED, event.images.trim().to_owned())
        });
        assert_eq!(found, [(Signals::BODY | Signals::PRIVILEGED | signal, "tool:1".to_owned())]);
    }
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn damage_to_one_line_never_costs_another(cut in 0..400_usize, junk in prop::collection::vec(any::<u8>(), 0..20)) {
        let damaged = lines([1]).into_bytes();
        let bytes = [lines([0]).as_bytes(), &damaged[..cut.min(damaged.len())], &junk, b"\n", lines(2..4).as_bytes()].concat();
        let (mut names, _) = read_files(&[&bytes], |event| event.name.to_owned());
        names.retain(|name| ["s0", "s2", "s3"].contains(&name.as_str()));
        prop_assert_eq!(names, ["s0", "s2", "s3"]);
    }
}

#[test]
fn a_table_of_records_is_read_as_they_are() {
    let cell = |second| format!("\"{}\"", record(second).to_string().replace('"', "\"\""));
    for (header, between, end) in [
        ("@timestamp,@message", ",", "\n"),
        ("\u{feff}\"TimeGenerated [UTC]\",\"log_s\"", ",", "\r\n"),
        ("sep=;\ntimestamp;message", ";", "\n;\n"),
        ("timestamp\tmessage", "\t", "\n"),
    ] {
        let rows: String =
            (0..40).map(|second| format!("2027-01-02 00:00:00.000{between}{}{end}", cell(second))).collect();
        assert_eq!(read(format!("{header}\n{rows}")), read(lines(0..40)), "{header}");
    }
    assert!(read("verb,user,count\nget,alice,3\n").1.likely_cause().contains("CSV"));
}

#[test]
fn an_entry_of_github_needs_only_one_of_its_times() {
    for time in ["created_at", "@timestamp"] {
        let entry = json!({"action": "org.add_member", "actor": "kim", time: 1_798_848_000_123_i64}).to_string();
        let (events, _) = read_files(&[entry.as_bytes()], |event| (event.user.to_owned(), event.time.0));
        assert_eq!(events, [("github:kim".to_owned(), 1_798_848_000_123_000)]);
    }
}

#[test]
fn the_command_of_an_exec_on_gke_is_where_rules_look() {
    let payload = json!({"serviceName": "k8s.io", "methodName": "io.k8s.core.v1.pods.exec.get",
        "resourceName": "core/v1/namespaces/pay/pods/api/exec", "authenticationInfo": {"principalEmail": "kim"}});
    let labels = json!({"command.gke.io/command": "id && cat /etc/shadow"});
    let entry = json!({"timestamp": "2027-01-02T00:00:00Z", "labels": labels, "protoPayload": payload}).to_string();
    let (uris, _) = read_files(&[entry.as_bytes()], |event| event.uri.to_owned());
    assert_eq!(uris, ["?command=id+%26%26+cat+%2Fetc%2Fshadow"]);
}
