//! `nhiguard doctor`: is anything being seen, and would anything be stopped?

use std::process::ExitCode;

use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::{ConfigMap, ContainerStatus, PersistentVolumeClaim, Pod};
use kube::api::ListParams;
use kube::{Api, ResourceExt};
use nhiguard_audit::Coverage;
use nhiguard_engine::names::SIDECAR_ACCOUNT;
use nhiguard_engine::spec::Response;
use nhiguard_engine::text::{count, printable, span};
use nhiguard_engine::time::MINUTE;
use nhiguard_engine::{Time, names};
use nhiguard_proto::FLEETING;
use nhiguard_runtime::objects::{PAUSE, Pause, REPORT, RESPONDER};
use nhiguard_runtime::report::{self, Intake, Memory, Report};
use nhiguard_runtime::{chain, now};
use serde::Serialize;
use serde_json::json;

use crate::cluster::Installation;
use crate::output::{self, Format};
use crate::setup::probe;

#[derive(clap::Args)]
#[command(after_help = "Exit status: 0 when nothing fails, 1 when a check does, 2 when the cluster cannot be asked.")]
pub struct Args {
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
    #[command(flatten)]
    installation: Installation,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Level {
    Ok,
    Warn,
    Fail,
}

#[derive(Serialize)]
struct Check {
    name: &'static str,
    level: Level,
    message: String,
}

#[derive(Default, Serialize)]
struct Checks(Vec<Check>);

impl Checks {
    fn add(&mut self, name: &'static str, level: Level, message: impl AsRef<str>) {
        self.0.push(Check { name, level, message: printable(message.as_ref(), 1000) });
    }

    /// `otherwise` is the level and the advice for when it does not hold.
    fn expect(&mut self, name: &'static str, holds: Result<bool, String>, good: &str, otherwise: (Level, &str)) {
        match holds {
            Ok(true) => self.add(name, Level::Ok, good),
            Ok(false) => self.add(name, otherwise.0, otherwise.1),
            Err(why) => self.add(name, Level::Warn, format!("cannot be checked: {why}")),
        }
    }
}

pub async fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let (client, namespace) = (args.installation.connection.client().await?, &args.installation.nhiguard_namespace);
    let (maps, mut checks) = (Api::<ConfigMap>::namespaced(client.clone(), namespace), Checks::default());
    let report =
        maps.get_opt(REPORT).await?.and_then(|map| serde_json::from_str::<Report>(map.data?.get(report::KEY)?).ok());
    pods(&client, namespace, &mut checks).await;
    // Its last report outlives it.
    let is_down = checks.0.iter().any(|check| check.name == "operator");
    if let Some(report) = &report {
        if !is_down {
            intake(report, &mut checks);
        }
        enforcement(&client, namespace, report.max_response, &mut checks).await;
        let paused = maps.get_opt(PAUSE).await?.is_some_and(|map| Pause::read(&map).paused);
        checks.expect(
            "switch",
            Ok(!paused),
            "enforcement is on",
            (Level::Warn, "enforcement is paused: `nhiguard resume` turns it on"),
        );
    } else if !is_down {
        let claims = Api::<PersistentVolumeClaim>::namespaced(client, namespace).list(&Default::default()).await;
        let unbound = claims
            .into_iter()
            .flatten()
            .any(|claim| claim.status.and_then(|status| status.phase).as_deref() == Some("Pending"));
        checks.add("operator", Level::Fail, match unbound {
            true => "its volume is Pending. With no default StorageClass, uninstall, delete the claim, and set operator.storage.className or operator.storage.hostPath".to_owned(),
            false => format!("it has never run in the namespace {namespace}. See `kubectl -n {namespace} get pods`, or name another with --nhiguard-namespace"),
        });
    }
    match args.output {
        Format::Json => output::print_json(&checks)?,
        Format::Table => {
            let line = |check: &Check| {
                format!("{:5} {:14} {}", format!("{:?}", check.level).to_uppercase(), check.name, check.message)
            };
            output::print(&checks.0.iter().map(line).collect::<Vec<_>>().join("\n"))?;
        }
    }
    Ok(ExitCode::from(u8::from(checks.0.iter().any(|check| check.level == Level::Fail))))
}

/// Tells of each of our containers that cannot start or keeps stopping.
async fn pods(client: &kube::Client, namespace: &str, checks: &mut Checks) {
    for component in ["operator", "sidecar"] {
        let labels = format!("app.kubernetes.io/name=nhiguard,app.kubernetes.io/component={component}");
        let pods = match Api::<Pod>::namespaced(client.clone(), namespace)
            .list(&ListParams::default().labels(&labels))
            .await
        {
            Ok(pods) => pods,
            Err(error) => return checks.add("pods", Level::Warn, format!("cannot be checked: {}", chain(&error))),
        };
        for pod in pods.iter().filter(|pod| pod.metadata.deletion_timestamp.is_none()) {
            let containers = pod.status.iter().flat_map(|status| status.container_statuses.iter().flatten());
            for trouble in containers.filter_map(trouble) {
                checks.add(component, Level::Fail, format!("pod {} {trouble}", pod.name_any()));
            }
        }
    }
}

fn trouble(container: &ContainerStatus) -> Option<String> {
    let state = container.state.as_ref()?;
    let waiting = state.waiting.as_ref().filter(|it| it.reason.as_deref() != Some("ContainerCreating"));
    let last_end = state.terminated.as_ref().or_else(|| container.last_state.as_ref()?.terminated.as_ref());
    let Some(end) = last_end.filter(|end| end.exit_code != 0) else {
        // A restore ends the operator on purpose.
        let stuck = waiting.filter(|_| last_end.is_none())?;
        let why: Vec<_> = [&stuck.reason, &stuck.message].into_iter().flatten().map(String::as_str).collect();
        return Some(format!("cannot start: {}", why.join(": ")));
    };
    // Between two crashes it runs, and may even be ready.
    let is_recent = end.finished_at.as_ref().is_some_and(|at| now() - Time::from(at.0) < MINUTE);
    // The message is the end of its log.
    let log = format!("\n{}", end.message.as_deref().unwrap_or_default());
    let error = log.rfind("\nerror: ").map(|start| log[start..].split_whitespace().collect::<Vec<_>>().join(" "));
    let why = error.or(end.reason.clone()).unwrap_or_else(|| format!("exit status {}", end.exit_code));
    (state.running.is_none() || (is_recent && container.restart_count > 1))
        .then(|| format!("keeps stopping, after {}: {why}", count(container.restart_count as u64, "restart")))
}

fn intake(report: &Report, checks: &mut Checks) {
    let silence = now() - report.written;
    checks.expect(
        "operator",
        Ok(silence < MINUTE),
        "running",
        (Level::Fail, &format!("it last reported {} ago. Blocks hold, but nothing new is scored", span(silence))),
    );
    report.faults.iter().for_each(|fault| checks.add("operator", Level::Fail, fault));
    if report.intake != Intake::Flowing {
        let advice = "no audit event is arriving. Check that a sidecar runs on each control-plane node, that audit logging is on, and that audit.file.path is right";
        checks.add("events", if report.intake == Intake::Starting { Level::Warn } else { Level::Fail }, advice);
    }
    let mut coverage = Coverage::default();
    // A sidecar's own stream from a broker may have nothing to carry.
    let is_spare = |name: &str, source: &report::Source| {
        name.contains(FLEETING) && source.records == 0 && source.fault.is_empty() && report.intake == Intake::Flowing
    };
    for (name, source) in report.sources.iter().filter(|(name, source)| !is_spare(name, source)) {
        let (lag, idle) = (source.last_arrival - source.last_event, report.written - source.last_arrival);
        let (level, state) = match source.fault.as_str() {
            "" if source.last_arrival == Time(0) => (Level::Warn, "nothing yet".to_owned()),
            "" if idle > 10 * MINUTE => (Level::Warn, format!("silent for {}", span(idle))),
            "" if lag > 10 * MINUTE => {
                (Level::Warn, format!("{} late. After 15 minutes a BLOCK is only annotated", span(lag)))
            }
            "" => {
                (if source.gaps + source.skipped > 0 { Level::Warn } else { Level::Ok }, format!("{} late", span(lag)))
            }
            fault => (Level::Fail, fault.to_owned()),
        };
        checks.add(
            "events",
            level,
            format!(
                "{name}: {state}; {}, {} skipped, {}",
                count(source.records, "record"),
                source.skipped,
                count(source.gaps, "gap")
            ),
        );
        coverage.add(source.coverage);
    }
    if report.intake == Intake::Flowing {
        let gaps = coverage.gaps();
        gaps.iter().for_each(|gap| checks.add("signals", Level::Warn, gap));
        if gaps.is_empty() {
            checks.add("signals", Level::Ok, "the log has reads, credential ids, addresses and bodies");
        }
        let Memory { used, budget, shed } = report.memory;
        let size = format!("the accounts take {} of their {} MiB", used >> 20, budget >> 20);
        match shed == 0 && used <= budget {
            true => checks.add("memory", Level::Ok, size),
            false => checks.add(
                "memory",
                Level::Warn,
                format!("{size}, and the largest are being cut back. Raise operator.resources.limits.memory"),
            ),
        }
        let hidden = "no pod has been seen at its own address, so a token used away from its pod goes unnoticed. Is there NAT or a load balancer between pods and the API server?";
        checks.expect(
            "addresses",
            Ok(report.true_addresses),
            "pods are seen at their own addresses",
            (Level::Warn, hidden),
        );
    }
}

async fn enforcement(client: &kube::Client, namespace: &str, max_response: Response, checks: &mut Checks) {
    let needed_from = |response| if max_response >= response { Level::Fail } else { Level::Warn };
    let probe::Webhooks { admission, authorization } = probe::webhooks(client).await;
    let advice = "the API server gets no answer from the admission webhook, so no write is refused. Are the sidecars ready? If the control plane cannot reach pods, set sidecar.hostNetwork";
    checks.expect(
        "admission",
        admission,
        "a blocked credential's writes reach the webhook",
        (needed_from(Response::Confine), advice),
    );

    let advice = "the authorization webhook is not called, so a blocked credential can still read. Set it up with `nhiguard api-server-files`, where the platform allows";
    checks.expect(
        "authorization",
        authorization,
        "a blocked credential's reads reach the webhook",
        (Level::Warn, advice),
    );

    let lease =
        Api::<Lease>::namespaced(client.clone(), namespace).get_opt(RESPONDER).await.map_err(|error| chain(&error));
    let held = lease.map(|lease| {
        lease.and_then(|lease| lease.spec?.renew_time).is_some_and(|at| now() - Time::from(at.0) < MINUTE)
    });
    checks.expect(
        "responder",
        held,
        "a sidecar holds the Lease",
        (Level::Fail, "no sidecar holds the Lease, so nothing is annotated or revoked"),
    );
    if max_response == Response::Revoke {
        let eviction = json!({"verb": "create", "resource": "pods", "subresource": "eviction"});
        let allowed = probe::ask(
            client,
            json!({"user": names::username(namespace, SIDECAR_ACCOUNT), "resourceAttributes": eviction}),
        )
        .await
        .map(|status| status.allowed);
        checks.expect(
            "revocation",
            allowed,
            "the responder may evict",
            (Level::Fail, "maxResponse is Revoke, but the sidecar's account may not evict pods"),
        );
    } else {
        checks.add("revocation", Level::Ok, format!("off: maxResponse is {max_response:?}"));
    }
}
