//! The investigation commands and the page, offline, as a user runs them.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use nhiguard_engine::names::username;
use nhiguard_engine::time::MINUTE;
use nhiguard_sim::{Log, START};
use serde_json::{Value, json};
use tempfile::TempDir;

const HOSTILE: &str = "</script><img src=x onerror=document.title='run'>\u{1b}]0;run\u{7}\u{1b}[2J\u{9b}\u{202e}";

/// A folder with `audit.log` and `objects.json`.
struct Files(TempDir);

impl Files {
    fn of(log: &mut Log) -> Self {
        let folder = TempDir::new().expect("a folder");
        log.sort();
        log.save(&folder.path().join("audit.log"), &folder.path().join("objects.json")).expect("the files");
        Self(folder)
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn run(&self, command: &str) -> String {
        nhiguard(self.0.path(), &format!("{command} --log audit.log --objects objects.json"))
    }

    fn json(&self, command: &str) -> Value {
        serde_json::from_str(&self.run(&format!("{command} -o json"))).expect("JSON")
    }

    fn rewrite_log(&self, change: impl FnOnce(String) -> String) {
        let path = self.path("audit.log");
        fs::write(&path, change(fs::read_to_string(&path).expect("the log"))).expect("the log");
    }
}

fn nhiguard(folder: &Path, arguments: &str) -> String {
    let mut command = Command::new(env!("CARGO_BIN_EXE_nhiguard"));
    let output = command.args(arguments.split(' ')).current_dir(folder).output().expect("the binary");
    assert!(output.status.success(), "{arguments}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).expect("text")
}

/// Sixty applications in six teams, `teamN/appN`. Each reads its settings, and `special` ones also read a Secret.
fn fleet(special: &[usize]) -> Log {
    let mut log = Log::new(1);
    for number in 0..60 {
        let (team, app) = (format!("team{}", number % 6), format!("app{number}"));
        log.account(&team, &app, "Persistent");
        let pod = log.pod(&team, &app, 0, START);
        log.grant(&pod.user, Some(&team), &["get", "list"], &["configmaps", "pods"][..1 + number % 2]);
        for minute in 0..120 {
            log.call(START + minute * MINUTE, &pod, "get configmaps", &*team, "settings");
            if special.contains(&number) {
                log.call(START + minute * MINUTE + 1, &pod, "get secrets", &*team, "database");
            }
        }
    }
    log
}

/// The fleet, where a thief with this agent then uses the token of `team0/app0` to get a Secret of this name.
fn theft(agent: &str, secret: &str) -> Files {
    let mut log = fleet(&[]);
    let mut thief = (*log.calls[0].pod).clone();
    (thief.address, thief.agent) = ([203, 0, 113, 9].into(), "AGENT".to_owned());
    let thief = thief.into();
    for step in 0..5 {
        log.call(START + 110 * MINUTE + step, &thief, "get secrets", "team0", "SECRET");
    }
    let files = Files::of(&mut log);
    let quoted = |text: &str| json!(text).to_string();
    files.rewrite_log(|log| log.replace("\"AGENT\"", &quoted(agent)).replace("\"SECRET\"", &quoted(secret)));
    files
}

#[test]
fn an_account_that_was_given_too_much_ranks_first() {
    let mut log = fleet(&[]);
    // A ClusterRoleBinding where a RoleBinding was meant.
    log.grant(&username("team5", "app17"), None, &["get", "list", "create"], &["secrets", "pods"]);
    log.grant(&username("team2", "app8"), Some("team2"), &["get"], &["secrets"]);
    let ranks = Files::of(&mut log).json("privileges");
    let flagged: Vec<_> = ranks.as_array().unwrap().iter().filter(|rank| rank["aboveItsStanding"] == true).collect();
    assert_eq!(flagged, [&ranks[0]]);
    assert_eq!(ranks[0]["account"], username("team5", "app17"));
}

#[test]
fn what_a_group_may_do_counts_as_if_each_account_were_named() {
    let ranks = |as_group: bool| {
        let mut log = fleet(&[]);
        log.grant(&username("team1", "app7"), None, &["create"], &["secrets"]);
        log.grant(&username("team2", "app8"), Some("team3"), &["get"], &["secrets"]);
        let accounts = (0..60).map(|number| {
            json!({"kind": "ServiceAccount", "namespace": format!("team{}", number % 6), "name": format!("app{number}")})
        });
        let subjects: Value =
            if as_group { json!([{"kind": "Group", "name": "system:serviceaccounts"}]) } else { accounts.collect() };
        let rules = json!([{"apiGroups": [""], "verbs": ["get", "list"], "resources": ["secrets", "pods"]}]);
        let role = json!({"kind": "ClusterRole", "metadata": {"name": "look"}, "rules": rules});
        let bindings = ["team3", "team4"].map(|team| {
            json!({"kind": "RoleBinding", "metadata": {"namespace": team, "name": "look"}, "subjects": subjects,
                   "roleRef": {"apiGroup": "", "kind": "ClusterRole", "name": "look"}})
        });
        let files = Files::of(&mut log);
        fs::write(files.path("more.json"), format!("{role}{}{}", bindings[0], bindings[1])).unwrap();
        let radius = files.json("blast-radius team1/app7 --objects more.json");
        // Its own right to create Secrets, and everyone's to read them, make a token for any account of two teams.
        assert_eq!(radius["identities"].as_array().unwrap().len(), 21);
        let score = |rank: &Value| (rank["account"].to_string(), rank["score"].as_f64().unwrap());
        files
            .json("privileges --objects more.json")
            .as_array()
            .unwrap()
            .iter()
            .map(score)
            .collect::<std::collections::BTreeMap<_, _>>()
    };
    let (grouped, named) = (ranks(true), ranks(false));
    assert!(named.values().any(|score| score.abs() > 0.1), "{named:?}");
    // Scores are rounded to hundredths.
    assert!(named.iter().all(|(account, score)| (grouped[account] - score).abs() < 0.011), "{grouped:?}\n{named:?}");
}

#[test]
fn a_look_alike_of_the_victims_is_next() {
    let files = Files::of(&mut fleet(&[1, 2, 3, 40]));
    let exposure = files.json("exposure --victim team1/app1 --victim team2/app2 --victim team3/app3");
    assert_eq!(exposure["ranking"][0]["account"], username("team4", "app40"), "{exposure}");
    assert!(exposure["ranking"][0]["reasons"][0].as_str().unwrap().contains("get secrets"));
    let together = |group: &Value| group.as_array().unwrap().contains(&username("team4", "app40").into());
    let peers = exposure["peerGroups"].as_array().unwrap().iter().find(|group| together(group)).unwrap();
    assert_eq!(peers.as_array().unwrap().len(), 4);
}

#[test]
fn indicators_match_from_a_bundle_and_from_a_list() {
    let files = Files::of(&mut fleet(&[]));
    let indicator = |pattern: &str, revoked: bool| json!({"type": "indicator", "pattern": pattern, "revoked": revoked});
    let objects = [
        indicator("[ipv4-addr:value = '10.64.0.8' OR ipv4-addr:value = '192.0.2.0/24']", false),
        indicator("[ipv4-addr:value = '10.64.0.9']", true),
        indicator("[ipv4-addr:value = '10.64.0.10' AND network-traffic:dst_port = 22]", false),
    ];
    fs::write(files.path("bundle.json"), json!({"type": "bundle", "objects": objects}).to_string()).unwrap();
    fs::write(files.path("list.txt"), "\u{feff}# known bad\r\nimage: app20:*\r\n\r\n198.51.100.0/24 ; a range")
        .unwrap();
    let exposure = files.json("exposure --indicators bundle.json --indicators list.txt");
    let listed =
        exposure["ranking"].as_array().unwrap().iter().filter(|one| one["reasons"].to_string().contains("listed"));
    let listed: Vec<_> = listed.map(|one| one["account"].as_str().unwrap()).collect();
    assert_eq!(listed, [username("team1", "app7"), username("team2", "app20")]);
}

#[test]
fn with_a_key_no_persons_name_is_kept() {
    let files = Files::of(&mut fleet(&[]));
    files.rewrite_log(|log| log.replace(&format!("\"{}\"", username("team0", "app0")), "\"admin@example.com\""));
    fs::write(files.path("key"), "0123456789abcdef0123456789abcdef\n").unwrap();
    fs::write(files.path("config.yaml"), "history: {pseudonymKeyFile: key}").unwrap();
    assert!(files.run("export").contains("admin@example.com"));
    let export = files.run("export --config config.yaml");
    assert!(export.contains("person-") && !export.contains("admin@"));
}

#[test]
fn escapes_in_a_log_do_not_reach_the_terminal() {
    let files = theft(HOSTILE, HOSTILE);
    let about = ["explain", "blast-radius", "blast-radius --dot", "rbac", "explain -o markdown"]
        .map(|command| format!("{command} team0/app0"));
    let all = ["status", "incidents", "findings", "inventory", "privileges", "exposure", "export", "findings -o json"];
    let outputs: Vec<_> = about.iter().map(String::as_str).chain(all).map(|command| files.run(command)).collect();
    assert!(outputs[0].contains("BLOCK") && outputs[0].contains("<img") && outputs[1].contains("<img"), "{outputs:?}");
    for output in outputs {
        assert!(!output.contains(|c: char| (c.is_control() && c != '\n') || c == '\u{202e}'), "{output:?}");
    }
}

/// What Chromium has made of the page at `place`, less the data and the script.
fn in_chromium(files: &Files, place: &str) -> String {
    let output = Command::new("chromium")
        .args(["--headless", "--no-sandbox", "--disable-background-networking", "--disable-component-update"])
        .args(["--no-first-run", "--host-resolver-rules=MAP * ~NOTFOUND", "--dump-dom"])
        .arg(format!("--user-data-dir={}", files.path("browser").display()))
        .arg(format!("file://{}#{place}", files.path("page.html").display()))
        .output()
        .expect("chromium, which `make tools` installs");
    let document = String::from_utf8_lossy(&output.stdout);
    document.split_once("<script id=\"data\"").expect("the page").0.to_owned()
}

#[test]
fn the_page_draws_the_fleet_and_keeps_markup_as_text() {
    let files = theft(HOSTILE, HOSTILE);
    nhiguard(files.0.path(), "scan audit.log --objects objects.json --html page.html");
    let start = in_chromium(&files, "");
    assert!(start.contains("1 open incident") && start.contains("A token of team0/app0 was used"), "{start}");
    assert_eq!(in_chromium(&files, "view=accounts").matches("class=\"team\"").count(), 6);
    assert_eq!(in_chromium(&files, "team=team-team3").matches("class=\"row\"").count(), 10);

    let account = in_chromium(&files, "identity=team0/app0");
    for part in ["token used away from its pod", "Touched by suspect calls", "entropy", "&lt;/script&gt;&lt;img src=x"]
    {
        assert!(account.contains(part), "{part} is not in {account}");
    }
    assert!(account.contains("· nhiguard</title>") && !account.contains("<img") && !account.contains('\u{1b}'));

    nhiguard(files.0.path(), "scan audit.log --html page.html");
    assert!(in_chromium(&files, "account=team0/app0").contains("There are no RBAC objects"));
}

#[test]
fn every_secret_that_a_thief_read_is_listed_and_earns_no_right() {
    let mut log = fleet(&[]);
    let mut thief = (*log.calls[0].pod).clone();
    thief.address = [203, 0, 113, 9].into();
    let thief = thief.into();
    for number in 0..300 {
        log.call(START + 110 * MINUTE + number, &thief, "get secrets", "team0", format!("key{number}").as_str());
    }
    let files = Files::of(&mut log);
    let findings = files.json("findings team0/app0");
    let [id, incident] =
        ["id", "incident"].map(|key| findings.as_array().unwrap().last().unwrap()[key].as_str().unwrap());
    let story = files.json(&format!("explain {id}"));
    assert_eq!([&story["id"], &story["state"]], [incident, "open"]);
    assert_eq!(story["chores"][1]["command"].as_str().unwrap().matches(" key").count(), 300, "{story}");
    for command in ["explain", "explain -o markdown", "blast-radius"] {
        let output = files.run(&format!("{command} {incident}"));
        assert!(output.contains("key0") && output.contains("key150") && output.contains("key299"), "{output}");
    }
    let roles = files.json("rbac team0/app0 --until 2100-01-01T00:00:00Z");
    assert!(!roles["objects"].to_string().contains("secrets") && roles["later"].to_string().contains("secrets"));
}

#[test]
#[cfg_attr(not(samples), ignore = "needs ../shared")]
fn the_recorded_delegation_is_one_chain() {
    let corpus = nhiguard_sim::sample("corpus/dev").expect("the sample data");
    let labels = fs::read_to_string(corpus.join("labels.json")).unwrap();
    let labels: Value = serde_json::from_str(&labels).unwrap();
    let is_chain = |episode: &&Value| episode["kind"].as_str().unwrap().contains("delegation");
    let chain = labels["episodes"].as_array().unwrap().iter().find(is_chain).unwrap()["identities"].as_array().unwrap();
    let first = chain[0].as_str().unwrap();
    let radius =
        nhiguard(&corpus, &format!("blast-radius {first} --log audit.jsonl.zst --objects objects.json.zst -o json"));
    let radius: Value = serde_json::from_str(&radius).unwrap();
    let touched = |list: &str| radius[list].as_array().unwrap().iter().filter(|one| one["contact"] == "touched");
    let hops: Vec<_> = touched("identities").map(|hop| (&hop["account"], hop["from"].as_u64())).collect();
    assert_eq!(hops, [(&chain[0], None), (&chain[1], Some(0)), (&chain[2], Some(1))]);
    assert!(touched("data").any(|data| data["resource"] == "secrets" && data["by"] == 2));
    let incidents = nhiguard(&corpus, "incidents --log audit.jsonl.zst --objects objects.json.zst -o json");
    let incidents: Vec<Value> = serde_json::from_str(&incidents).unwrap();
    assert!(incidents.iter().any(|incident| incident["accounts"].as_array() == Some(chain)));
}
