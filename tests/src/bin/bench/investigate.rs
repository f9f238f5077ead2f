//! The investigation commands and the page, offline.

use std::path::Path;

use anyhow::Result;
use nhiguard_engine::time::MINUTE;
use nhiguard_sim::{Log, START};
use nhiguard_tests::nhiguard;
use serde_json::json;

use crate::{SEED, cost, peer, table};

/// 10,000 accounts and 25,000 pods in 1,000 namespaces. Some may start pods at home or next door, and one anywhere.
pub fn run(folder: &Path) -> Result<()> {
    let mut log = Log::new(SEED);
    for number in 0..10_000 {
        let (team, next, app) =
            (format!("team{}", number / 10), format!("team{}", (number / 10 + 1) % 1000), format!("app{number}"));
        log.account(&team, &app, "Persistent");
        let pods: Vec<_> = (0..2 + number % 2).map(|_| log.pod(&team, &app, 0, START)).collect();
        log.grant(
            &pods[0].user,
            Some(&team),
            &["get", "list"],
            &["configmaps", "pods", "secrets"][..1 + number as usize % 3],
        );
        if number % 5 == 0 {
            log.grant(
                &pods[0].user,
                Some(if number % 70 == 0 { &next } else { &team }).filter(|_| number > 0).map(String::as_str),
                &["create"],
                &["pods"],
            );
        }
        for (step, pod) in (0..10).zip(pods.iter().cycle()) {
            log.call(
                START + step * MINUTE + number,
                pod,
                ["get configmaps", "list pods"][(step * number % 2) as usize],
                &*team,
                "",
            );
        }
    }
    log.sort();
    log.save(&folder.join("audit.log"), &folder.join("objects.json"))?;
    table(&["Offline command", "Time"]);
    let commands = [
        "status",
        "findings",
        "explain team0/app0",
        "inventory",
        "blast-radius team0/app0",
        "privileges",
        "exposure",
        "readiness",
        "incidents",
        "rbac team0/app0",
        "export",
    ];
    for arguments in commands
        .map(|command| format!("{command} --log audit.log"))
        .into_iter()
        .chain(["scan audit.log --html page.html".to_owned()])
    {
        let mut command = nhiguard();
        command.args(arguments.split(' ')).args(["--objects", "objects.json"]).current_dir(folder);
        println!("| {} | {:.2} s |", arguments.replace(" --log audit.log", ""), cost::of(&mut command)?.seconds);
    }
    if let Some(mut chromium) = peer("chromium") {
        let flags =
            "--headless --no-sandbox --disable-background-networking --user-data-dir=browser --dump-dom page.html";
        chromium.args(flags.split(' ')).arg("--host-resolver-rules=MAP * ~NOTFOUND").current_dir(folder);
        let megabytes = folder.join("page.html").metadata()?.len() as f64 / 1e6;
        println!(
            "| starting Chromium and drawing that page, of {megabytes:.1} MB | {:.2} s |",
            cost::of(&mut chromium)?.seconds
        );
    }
    bound_everywhere(folder)
}

/// The same cluster, with one account, or the group of all, as the administrator of each of its namespaces and more.
fn bound_everywhere(folder: &Path) -> Result<()> {
    table(&["Bound in each namespace", "Command", "CPU-seconds", "Memory"]);
    let account = json!({"kind": "ServiceAccount", "namespace": "team0", "name": "app1"});
    let group = json!({"kind": "Group", "name": "system:serviceaccounts"});
    for (who, subject, namespaces) in [("one account", account, 5000), ("a group", group, 2000)] {
        let rules = json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]);
        let role = json!({"kind": "ClusterRole", "metadata": {"name": "owner"}, "rules": rules});
        let bindings = (0..namespaces).map(|number| {
            json!({"kind": "RoleBinding", "metadata": {"namespace": format!("team{number}"), "name": "owner"},
                   "subjects": [subject], "roleRef": {"apiGroup": "", "kind": "ClusterRole", "name": "owner"}})
        });
        std::fs::write(
            folder.join("bound.json"),
            json!({"items": Vec::from_iter(bindings.chain([role]))}).to_string(),
        )?;
        for name in ["blast-radius team0/app1", "privileges"] {
            let arguments = format!("{name} --log audit.log --objects objects.json --objects bound.json");
            let cost = cost::of(nhiguard().args(arguments.split(' ')).current_dir(folder))?;
            println!("| {who}, {namespaces} times | {name} | {:.2} | {:.0} MiB |", cost.cpu, cost.peak_mib);
        }
    }
    Ok(())
}
