//! What Kubernetes names say: which account, which workload, which program.

const ACCOUNT_PREFIX: &str = "system:serviceaccount:";

/// The namespace and name of a service account's username.
pub fn service_account(user: &str) -> Option<(&str, &str)> {
    user.strip_prefix(ACCOUNT_PREFIX)?.split_once(':')
}

pub fn username(namespace: &str, name: &str) -> String {
    format!("{ACCOUNT_PREFIX}{namespace}:{name}")
}

/// Reads an account as people write it: its username, or `namespace/name`.
pub fn parse_account(text: &str) -> Option<(&str, &str)> {
    service_account(text)
        .or_else(|| text.split_once('/'))
        .filter(|&(namespace, name)| is_name(namespace) && is_name(name))
}

/// Whether `text` can name a namespace, an account, a pod or a Secret, and so is safe in a URL or a command.
pub fn is_name(text: &str) -> bool {
    let allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    text.len() <= 253 && text.starts_with(allowed) && text.chars().all(|c| allowed(c) || matches!(c, '-' | '.'))
}

/// Whether a wildcard can match some namespace's or account's name.
pub(crate) fn may_match_name(pattern: &str) -> bool {
    is_name(&pattern.replace('*', "a"))
}

/// Whether a wildcard can match some account, as [`is_listed`] reads it.
pub(crate) fn may_match_account(pattern: &str) -> bool {
    let example = pattern.replace('*', "a");
    let rest = example.strip_prefix(ACCOUNT_PREFIX).unwrap_or(&example);
    parse_account(&example).is_some() || (pattern.contains('*') && (is_name(rest) || pattern == "system:*"))
}

/// Whether wildcards for `namespace/name` or for usernames match `user`.
pub fn is_listed(patterns: &[String], user: &str) -> bool {
    patterns.iter().any(|pattern| super::pattern::fits(pattern, user) && pattern.contains(':'))
        || (!patterns.is_empty() && super::pattern::admits(patterns, &short(user)))
}

/// `namespace/name` for a service account, else the username.
pub fn short(user: &str) -> String {
    service_account(user).map_or_else(|| user.to_owned(), |(namespace, name)| format!("{namespace}/{name}"))
}

/// The accounts in `kube-system` that the controller managers run their controllers as.
const CONTROLLERS: &str = "attachdetach-controller bootstrap-signer certificate-controller cloud-node-controller \
    cloud-provider clusterrole-aggregation-controller cronjob-controller daemon-set-controller deployment-controller \
    device-taint-eviction-controller disruption-controller endpoint-controller endpointslice-controller \
    endpointslicemirroring-controller ephemeral-volume-controller expand-controller generic-garbage-collector \
    horizontal-pod-autoscaler job-controller kube-apiserver-serving-clustertrustbundle-publisher \
    kube-controller-manager kube-scheduler legacy-service-account-token-cleaner namespace-controller node-controller \
    persistent-volume-binder pod-garbage-collector podcertificaterequestcleaner pv-protection-controller \
    pvc-protection-controller replicaset-controller replication-controller resource-claim-controller \
    resourcequota-controller root-ca-cert-publisher route-controller selinux-warning-controller \
    service-account-controller service-cidrs-controller service-controller statefulset-controller \
    storage-version-garbage-collector storage-version-migrator-controller token-cleaner \
    ttl-after-finished-controller ttl-controller validatingadmissionpolicy-status-controller \
    volumeattributesclass-protection-controller";

/// Whether what runs in a namespace is trusted by the cluster itself.
pub fn is_system(namespace: &str) -> bool {
    matches!(namespace, "kube-system" | "kube-public")
}

/// The accounts that nhiguard itself runs as, in its own namespace.
pub const OPERATOR_ACCOUNT: &str = "nhiguard-operator";
pub const SIDECAR_ACCOUNT: &str = "nhiguard-sidecar";

/// Whether `user` is one that a provider or distribution runs the cluster with. Its tools and addresses change
/// without notice.
pub(crate) fn is_providers(user: &str) -> bool {
    let prefixes = ["eks:", "aks-", "aksService", "masterclient", "hcpService", "readinessChecker", "system:"];
    prefixes.iter().any(|prefix| user.starts_with(prefix))
        && service_account(user).is_none()
        && !(is_built_in(user) || is_administrator(user) || user == ANONYMOUS)
}

pub(crate) const ANONYMOUS: &str = "system:anonymous";

/// Whether `user` is the certificate that OpenShift and k3s hand to a person.
pub(crate) fn is_administrator(user: &str) -> bool {
    user == "system:admin"
}

/// The names of the built-in controllers' accounts, all in `kube-system`.
fn controllers() -> impl Iterator<Item = &'static str> {
    CONTROLLERS.split_whitespace()
}

/// The accounts in `kube-system` that the cluster cannot run without.
pub fn control_plane() -> impl Iterator<Item = &'static str> {
    controllers().chain(["kube-proxy", "coredns", "kube-dns", "konnectivity-agent"])
}

pub fn is_controller(namespace: &str, name: &str) -> bool {
    namespace == "kube-system" && controllers().any(|controller| controller == name)
}

/// Whether `user` is part of Kubernetes itself: a built-in controller, the scheduler, a kubelet.
pub fn is_built_in(user: &str) -> bool {
    match service_account(user) {
        Some((namespace, name)) => is_controller(namespace, name),
        None => {
            user.starts_with("system:node:")
                || matches!(
                    user.strip_prefix("system:"),
                    Some(
                        "apiserver"
                            | "kube-controller-manager"
                            | "kube-scheduler"
                            | "kube-proxy"
                            | "cloud-controller-manager"
                    )
                )
        }
    }
}

/// Whether an API group is one of Kubernetes' own rather than an extension's.
pub fn is_built_in_group(group: &str) -> bool {
    let extension = ["gateway.", "snapshot.", "autoscaling."].iter().any(|prefix| group.starts_with(prefix));
    !group.contains('.') || (group.ends_with(".k8s.io") && !extension)
}

/// Whether another API server may be serving a group.
pub(crate) fn may_be_aggregated(group: &str) -> bool {
    !is_built_in_group(group) || group.ends_with("metrics.k8s.io")
}

/// A name without the parts that a controller or a tool generated: `web-6d65f8cb58-x5rkv` is `web`.
pub fn stem(mut name: &str) -> &str {
    while let Some(at) = name.rfind(['-', '.']).filter(|&at| at > 0) {
        let part = &name[at + 1..];
        let revision = name[at..].strip_prefix(".v").is_some_and(is_number);
        if !(revision || is_generated(part)) {
            break;
        }
        name = &name[..at];
    }
    name
}

/// What the pods of one template share in their names. A rollout changes it; a CronJob's next run does not.
pub(crate) fn template(pod: &str) -> &str {
    match pod.rsplit_once('-') {
        Some((owner, last)) if is_number(last) && last.len() < 5 => owner,
        Some((owner, last)) if is_generated(last) => match owner.rsplit_once('-') {
            Some((_, hash)) if hash.len() > 5 && !is_number(hash) && is_generated(hash) => owner,
            _ => stem(owner),
        },
        _ => pod,
    }
}

/// The program that a user agent names, without its version.
pub fn program(agent: &str) -> &str {
    agent.split(['/', ' ']).next().unwrap_or(agent)
}

fn is_number(part: &str) -> bool {
    !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit())
}

fn is_generated(part: &str) -> bool {
    // Kubernetes leaves vowels out of random suffixes, so that they never spell a word.
    let random = |byte: u8| matches!(byte, b'2' | b'4'..=b'9' | b'b'..=b'd' | b'f'..=b'h' | b'j'..=b'n' | b'p'..=b't' | b'v'..=b'x' | b'z');
    part.len() >= 5
        && (is_number(part)
            || (part.len() <= 10 && part.bytes().all(random))
            || (part.len() >= 7 && part.bytes().all(|byte| byte.is_ascii_hexdigit())))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn generated_parts_are_dropped_and_words_are_kept() {
        for (name, expected) in [
            ("web-6d65f8cb58-x5rkv", "web"),
            ("sh.helm.release.v1.shop.v12", "sh.helm.release.v1.shop"),
            ("report-29381234-bq7zt", "report"),
            ("db-password", "db-password"),
            ("db-0", "db-0"),
        ] {
            assert_eq!(stem(name), expected);
        }
    }

    #[test]
    fn a_rollout_changes_the_template_and_a_cron_run_does_not() {
        assert_ne!(template("web-6d65f8cb58-x5rkv"), template("web-79cc5d4b7f-x5rkv"));
        assert_eq!(template("web-6d65f8cb58-x5rkv"), template("web-6d65f8cb58-q2w4z"));
        assert_eq!(template("report-29381234-bq7zt"), template("report-29381294-k8m2p"));
        assert_eq!(template("db-0"), template("db-1"));
    }

    #[test]
    fn only_real_names_are_accounts() {
        assert_eq!(parse_account("system:serviceaccount:shop:cart"), Some(("shop", "cart")));
        assert_eq!(parse_account("shop/cart"), Some(("shop", "cart")));
        assert_eq!(parse_account("shop/../secrets"), None);
    }
}
