//! `nhiguard simulate` and `nhiguard fingerprint`.

use std::process::Command;

use serde_json::Value;

#[test]
fn no_event_pays_for_two_fingerprints() {
    let folder = tempfile::tempdir().unwrap();
    let run = |arguments: &str| {
        let output = Command::new(env!("CARGO_BIN_EXE_nhiguard"))
            .args(arguments.split(' '))
            .current_dir(folder.path())
            .output()
            .unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        serde_json::from_slice::<Value>(&output.stdout).unwrap_or_default()
    };
    run("simulate clean");
    let fingerprint =
        |until: &str| run(&format!("fingerprint billing/invoicer --log scenarios/clean.log --until {until}T00:00:00Z"));
    let (first, second) = (fingerprint("2026-01-07"), fingerprint("2026-01-09"));
    assert_eq!(
        (&second["after"], fingerprint("2026-01-07"), fingerprint("2026-01-06")),
        (&first["until"], first.clone(), first.clone())
    );

    let body = &first["fingerprint"];
    assert!(body["privacy"]["epsilon"].as_f64().unwrap() <= 0.5 && body["privacy"]["delta"] == 1e-6);
    assert!(
        ["temporal", "operational", "contextual", "ipTopology", "entropy"]
            .iter()
            .all(|dimension| body[dimension].is_object())
    );
    assert!(!body.to_string().contains("billing"));
}
