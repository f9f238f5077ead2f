//! `nhiguard scan`, as a user runs it.

use std::io::Write;
use std::process::{Command, Stdio};

use serde_json::Value;

const EXAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/audit.log");

/// The exit status, standard output and standard error.
fn scan(arguments: &[&str], input: &str) -> (Option<i32>, String, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_nhiguard"));
    let mut child = command
        .arg("scan")
        .args(arguments)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .expect("the binary");
    _ = child.stdin.take().expect("a pipe").write_all(input.as_bytes());
    let output = child.wait_with_output().expect("an exit");
    (
        output.status.code(),
        String::from_utf8_lossy(&output.stdout).into(),
        String::from_utf8_lossy(&output.stderr).into(),
    )
}

fn example() -> String {
    std::fs::read_to_string(EXAMPLE).expect("the example log")
}

#[test]
fn the_table_says_who_what_why_and_what_next() {
    let (status, table, _) = scan(&[EXAMPLE], "");
    assert_eq!(status, Some(0));
    for part in ["BLOCK", "shop/cart", "token used away from its pod", "127.66.0.6", "kubectl -n shop delete pod cart-"]
    {
        assert!(table.contains(part), "{part} is not in\n{table}");
    }
}

#[test]
fn json_keeps_to_the_contract_and_names_the_bad_line_aside() {
    let (status, json, warnings) = scan(&["-", "-o", "json", "--fail-on", "block"], &format!("garbage\n{}", example()));
    let report: Value = serde_json::from_str(&json).unwrap();
    assert_eq!(
        (status, &report["skipped"], &report["records"]),
        (Some(1), &1.into(), &example().lines().count().into())
    );
    assert!(warnings.contains("standard input:1"), "{warnings}");
    let (identity, finding) = (&report["identities"][0], &report["findings"][0]);
    assert_eq!([&identity["class"], &identity["decision"], &finding["kind"]], ["nhi", "BLOCK", "token_away_from_pod"]);
    assert!(
        finding["credential"].as_str().unwrap().starts_with("JTI=") && finding["identities"][0] == identity["name"]
    );
}

#[test]
fn a_clean_log_passes_fail_on() {
    let clean: String = example().split_inclusive('\n').filter(|line| !line.contains("127.66.0.6")).collect();
    assert_eq!(scan(&["-", "--fail-on", "alert"], &clean).0, Some(0));
}

#[test]
fn input_with_no_audit_record_is_an_error_that_names_the_cause() {
    for (input, cause) in [
        ("", "empty"),
        ("type=SYSCALL msg=audit(1798848000.123:45): arch=c000003e\n", "auditd"),
        ("I0102 07:18:49.167626       1 server.go:150] Version: v1.34.3\n", "standard error"),
        ("apiVersion: audit.k8s.io/v1\nkind: Policy\n", "YAML"),
        (r#"{"kind": "List", "items": [{"kind": "Pod", "metadata": {}}]}"#, "--objects"),
    ] {
        let (status, output, error) = scan(&["-", "-o", "json"], input);
        assert!(status == Some(2) && output.is_empty() && error.contains(cause), "{input}: {error}");
    }
    for arguments in [&["no-such-file"][..], &[EXAMPLE, "--objects", EXAMPLE], &[EXAMPLE, "--config", EXAMPLE]] {
        let (status, _, error) = scan(arguments, "");
        assert!(status == Some(2) && error.contains(arguments[arguments.len() - 1]), "{error}");
    }
}

#[test]
fn objects_in_yaml_declare_an_expiry() {
    let yaml = "kind: List\nitems:\n- kind: ServiceAccount\n  metadata: {name: cart, namespace: shop, annotations: {nhiguard.io/expires-at: '2020-01-01T00:00:00Z'}}";
    assert!(scan(&[EXAMPLE, "--objects", "-"], yaml).1.contains("used after its declared expiry"));
}

#[test]
fn escapes_in_a_log_never_reach_the_terminal() {
    let (_, table, _) = scan(&["-"], &example().replace("curl/8.5.0", r"\u001b[2Jevil"));
    assert!(table.contains("evil") && !table.contains('\x1b'), "{table}");
}
