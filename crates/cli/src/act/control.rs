//! The commands by which a person overrules nhiguard. They edit objects, so RBAC and the audit log cover them.

use anyhow::Context;
use kube::api::{Patch, PatchParams};
use nhiguard_crds::NHIProfile;
use nhiguard_engine::spec::OverrideAction;
use nhiguard_engine::text::printable;
use nhiguard_runtime::now;
use nhiguard_runtime::objects::{PAUSE, Pause};
use serde_json::json;

use crate::act::profiles;
use crate::act::subject::{Named, Target};
use crate::cluster::{Account, Installation};
use crate::output;

#[derive(clap::Args)]
pub struct Switch {
    /// Why, for the timelines of incidents
    #[arg(long, default_value = "", hide_default_value = true)]
    reason: String,
    #[command(flatten)]
    installation: Installation,
}

#[derive(clap::Args)]
pub struct MarkArgs {
    mark: Mark,
    #[command(flatten)]
    named: Named,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Mark {
    Benign,
    Confirmed,
}

pub async fn mark(MarkArgs { mark, named }: &MarkArgs) -> anyhow::Result<()> {
    let (action, effect) = match mark {
        Mark::Benign => {
            (OverrideAction::MarkBenign, "marked benign. Any block is lifted, and the behaviour is learned as its own")
        }
        Mark::Confirmed => (
            OverrideAction::MarkConfirmed,
            "marked confirmed. The credential is held as far as `response` allows, and the behaviour is not learned",
        ),
    };
    for target in named.targets().await? {
        add_override(&target, action).await?;
        output::print(&format!("{}: {effect}.", target.account))?;
    }
    Ok(())
}

pub async fn block(named: &Named) -> anyhow::Result<()> {
    for target in named.targets().await? {
        block_one(&target).await?;
    }
    Ok(())
}

async fn block_one(target: &Target) -> anyhow::Result<()> {
    let Account { namespace, name } = &target.account;
    add_override(target, OverrideAction::Block).await?;
    let what = if target.credential.is_some() { "that credential" } else { "every credential" };
    Ok(output::print(&format!(
        "{namespace}/{name}: asked the operator to block {what}. See what is enforced with `kubectl -n {namespace} get nhi {name} -o yaml`."
    ))?)
}

pub async fn add_override(target: &Target, action: OverrideAction) -> anyhow::Result<NHIProfile> {
    let change = |profile: &NHIProfile| {
        let credential = target
            .credential
            .as_deref()
            .map(|text| resolve(profile, text, action == OverrideAction::Block))
            .transpose()?;
        Ok(json!({"overrides": profiles::with_overrides(profile, action, [credential], target.reason.as_deref())}))
    };
    profiles::edit(&target.connection.client().await?, &target.account, change).await
}

/// The name in `status.suspects` of the credential that `text` means.
pub fn resolve(profile: &NHIProfile, text: &str, to_block: bool) -> anyhow::Result<String> {
    let suspects = || profile.status.iter().flat_map(|status| &status.suspects);
    let means = |names: [Option<&String>; 4]| names.into_iter().flatten().any(|name| name == text);
    let described =
        suspects().find(|s| means([Some(&s.credential), s.pod.as_ref(), s.credential_id.as_ref(), Some(&s.finding)]));
    let is_verdict = profile.status.iter().flat_map(|status| &status.verdicts).any(|verdict| verdict.finding == text);
    // A credential need not be suspect yet to be blocked.
    let is_credential = match text.split_once([':', '=']) {
        Some(("pod", uid)) => uid.len() == 36 && uid.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-'),
        Some(("secret" | "JTI" | "X509SHA256", name)) => !name.is_empty(),
        _ => false,
    };
    if described.is_none() && if to_block { is_credential } else { is_verdict } {
        return Ok(text.to_owned());
    }
    let overflow = profile.status.iter().flat_map(|status| &status.overflow);
    let mut listed = overflow.flat_map(|overflow| overflow.listed().map(|(credential, _)| credential));
    described.map(|suspect| &suspect.credential).or_else(|| listed.find(|&name| name == text)).cloned().with_context(
        || {
            let known: Vec<_> = suspects().map(|suspect| printable(&suspect.credential, 100)).collect();
            format!(
                "{text:?} is not {}a suspect of this account, which has: {}",
                if to_block { "pod:UID, secret:NAME, JTI=ID or " } else { "" },
                if known.is_empty() { "none".to_owned() } else { known.join(", ") }
            )
        },
    )
}

pub async fn set_paused(Switch { installation, reason }: &Switch, paused: bool) -> anyhow::Result<()> {
    let maps = installation.config_maps().await?;
    let was_paused = maps.get_opt(PAUSE).await?.is_some_and(|map| Pause::read(&map).paused);
    if was_paused != paused {
        let map = Pause { paused, changed: now() }.write(reason);
        maps.patch(PAUSE, &PatchParams::apply("nhiguard").force(), &Patch::Apply(map))
            .await
            .context("cannot set the switch")?;
    }
    Ok(output::print(match paused {
        true => {
            "Enforcement is paused: nothing is denied or revoked, and detection goes on. Undo it with `nhiguard resume`."
        }
        false => "Enforcement is on. Standing blocks are denied again; only new ones are revoked.",
    })?)
}
