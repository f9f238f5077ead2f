//! Reduces a request's body to signals and image names. Nothing else of it leaves this file.

use nhiguard_engine::{Signals, names};
use serde_json::Value;

use crate::forms::profile;

#[derive(Debug, Default)]
pub struct Contents {
    pub signals: Signals,
    pub images: String,
}

const DANGEROUS_CAPABILITIES: [&str; 7] =
    ["ALL", "SYS_ADMIN", "SYS_MODULE", "SYS_PTRACE", "SYS_RAWIO", "DAC_READ_SEARCH", "BPF"];
const SENSITIVE_PATHS: [&str; 12] = [
    "/etc",
    "/root",
    "/home",
    "/proc",
    "/dev",
    "/run/containerd",
    "/run/crio",
    "/var/run/docker.sock",
    "/var/run/containerd",
    "/var/run/crio",
    "/var/lib/kubelet",
    "/var/lib/etcd",
];
const HARMLESS_PATHS: [&str; 4] = ["/etc/localtime", "/etc/timezone", "/etc/ssl/certs", "/etc/machine-id"];

/// What a write adds to the object as it was. Admission is shown whole objects, where the log may have only a patch.
pub fn added(resource: &str, subresource: &str, new: &str, old: Option<&str>) -> Contents {
    let mut contents = read(resource, subresource, new);
    let Some(old) = old else { return contents };
    let before = read(resource, subresource, old);
    let images =
        contents.images.split_whitespace().filter(|image| before.images.split_whitespace().all(|old| old != *image));
    contents.images = images.collect::<Vec<_>>().join(" ");
    contents.signals -= before.signals - Signals::BODY;
    if let ("nhiprofiles", Ok(new), Ok(old)) = (resource, serde_json::from_str(new), serde_json::from_str(old)) {
        contents.signals = Signals::BODY | profile::compare(&new, &old);
    }
    contents
}

pub(crate) fn read(resource: &str, subresource: &str, json: &str) -> Contents {
    let mut contents = Contents { signals: Signals::BODY, images: String::new() };
    let inspect: fn(&Value, &mut Contents) = match (resource, subresource) {
        ("pods", "" | "ephemeralcontainers") => pod,
        ("deployments" | "replicasets" | "statefulsets" | "daemonsets" | "jobs" | "replicationcontrollers", "") => {
            |workload, contents| pod(&workload["spec"]["template"], contents)
        }
        ("cronjobs", "") => |cron, contents| pod(&cron["spec"]["jobTemplate"]["spec"]["template"], contents),
        ("rolebindings" | "clusterrolebindings", "") => binding,
        ("roles" | "clusterroles", "") => role,
        ("secrets", "") => |secret, contents| {
            contents.signals.set(Signals::TOKEN_SECRET, secret["type"] == crate::objects::TOKEN_SECRET)
        },
        ("nhiprofiles", "") => |new, contents| contents.signals |= profile::compare(new, &Value::Null),
        ("configmaps", "") => config_map,
        ("services", "") => {
            |service, contents| contents.signals.set(Signals::EXPOSED, service["spec"]["type"] == "NodePort")
        }
        ("ingresses", "") => |ingress, contents| {
            contents
                .signals
                .set(Signals::EXPOSED, ingress["spec"]["rules"].is_array() && ingress["spec"]["tls"].is_null());
        },
        _ => return contents,
    };
    if let Ok(body) = serde_json::from_str(json) {
        inspect(&body, &mut contents);
    }
    contents
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn has_any(list: &Value, wanted: &[&str]) -> bool {
    items(list).filter_map(Value::as_str).any(|item| wanted.contains(&item.trim_start_matches("CAP_")))
}

fn pod(pod: &Value, contents: &mut Contents) {
    let (spec, signals) = (&pod["spec"], &mut contents.signals);
    for container in
        ["containers", "initContainers", "ephemeralContainers"].into_iter().flat_map(|list| items(&spec[list]))
    {
        let context = &container["securityContext"];
        if context["privileged"] == true || has_any(&context["capabilities"]["add"], &DANGEROUS_CAPABILITIES) {
            *signals |= Signals::PRIVILEGED;
        }
        contents.images.extend(container["image"].as_str().into_iter().flat_map(|image| [image, " "]));
    }
    signals
        .set(Signals::HOST_NAMESPACE, ["hostPID", "hostIPC", "hostNetwork"].into_iter().any(|key| spec[key] == true));
    signals.set(
        Signals::HOST_PATH,
        items(&spec["volumes"]).filter_map(|volume| volume["hostPath"]["path"].as_str()).any(is_sensitive),
    );
    signals.set(
        Signals::CONTROLLER_ACCOUNT,
        names::is_controller("kube-system", spec["serviceAccountName"].as_str().unwrap_or_default()),
    );
    signals.set(Signals::STATIC_POD, pod["metadata"]["annotations"]["kubernetes.io/config.mirror"].is_string());
}

fn is_sensitive(path: &str) -> bool {
    let path = std::path::Path::new(path);
    let overlaps = |sensitive: &&str| path.starts_with(sensitive) || std::path::Path::new(sensitive).starts_with(path);
    SENSITIVE_PATHS.iter().any(overlaps) && !HARMLESS_PATHS.iter().any(|harmless| path.starts_with(harmless))
}

fn binding(binding: &Value, contents: &mut Contents) {
    let anonymous =
        |subject: &Value| matches!(subject["name"].as_str(), Some("system:anonymous" | "system:unauthenticated"));
    contents.signals.set(Signals::ANONYMOUS_SUBJECT, items(&binding["subjects"]).any(anonymous));
    let role =
        binding["roleRef"]["name"].as_str().filter(|_| binding["roleRef"]["kind"] == "ClusterRole").unwrap_or_default();
    contents.signals.set(
        Signals::STRONG_ROLE,
        matches!(role, "cluster-admin" | "admin" | "edit") || role.starts_with("system:controller:"),
    );
}

fn role(role: &Value, contents: &mut Contents) {
    let risky = |rule: &Value| {
        let writes = has_any(&rule["verbs"], &["create", "update", "patch"]);
        has_any(&rule["verbs"], &["*", "bind", "escalate", "impersonate"])
            || has_any(&rule["resources"], &["*", "pods/exec", "nodes/proxy", "serviceaccounts/token"])
            || (writes && has_any(&rule["resources"], &["pods", "secrets", "rolebindings", "clusterrolebindings"]))
    };
    contents.signals.set(Signals::RISKY_RULE, items(&role["rules"]).any(risky));
}

fn config_map(map: &Value, contents: &mut Contents) {
    let secret = |(key, value): (&String, &Value)| {
        let (key, value) = (key.to_ascii_lowercase(), value.as_str().unwrap_or_default());
        ["password", "secret_access_key", "private_key"].iter().any(|word| key.ends_with(word))
            || ["PRIVATE KEY-----", "aws_secret_access_key"].iter().any(|mark| value.contains(mark))
    };
    contents.signals.set(Signals::CREDENTIAL_DATA, map["data"].as_object().into_iter().flatten().any(secret));
}
