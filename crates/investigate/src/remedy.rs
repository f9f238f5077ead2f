//! What a person can do to end a credential.

use nhiguard_engine::Credential;
use nhiguard_engine::names::{self, is_name};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Remedy {
    pub effect: &'static str,
    /// Made only of valid Kubernetes names, so text from a log cannot reach a shell through it.
    pub command: Option<String>,
}

pub fn remedy(user: &str, credential: &str, pod: Option<&str>) -> Remedy {
    let Some((namespace, account)) =
        names::service_account(user).filter(|&(namespace, name)| is_name(namespace) && is_name(name))
    else {
        return Remedy {
            effect: "rotate this credential where it was issued, and review what it was granted",
            command: None,
        };
    };
    let delete = |kind: &str, name: &str| is_name(name).then(|| format!("kubectl -n {namespace} delete {kind} {name}"));
    match Credential::parse(credential) {
        Credential::Pod(_) => {
            Remedy { effect: "deleting the pod ends its tokens", command: pod.and_then(|pod| delete("pod", pod)) }
        }
        Credential::Secret(secret) => Remedy {
            effect: "deleting the Secret ends the token for its rightful users too; a new Secret of the same name may revive it",
            command: delete("secret", secret),
        },
        Credential::Id(_) | Credential::Account => Remedy {
            effect: "this token cannot be ended alone; recreating the account ends all its tokens, and its pods must then be restarted",
            command: Some(format!(
                "kubectl -n {namespace} get serviceaccount {account} -o yaml | kubectl replace --force -f -"
            )),
        },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_that_is_not_one_gives_no_command() {
        let user = "system:serviceaccount:shop:cart";
        assert_eq!(remedy(user, "pod:1", Some("cart-0")).command.unwrap(), "kubectl -n shop delete pod cart-0");
        assert_eq!(remedy(user, "pod:1", Some("x; rm -rf ~")).command, None);
        assert_eq!(remedy(user, "secret:--all", None).command, None);
    }
}
