//! Reads and edits NHIProfiles for the commands that overrule nhiguard.

use anyhow::{Context, bail};
use kube::Api;
use kube::api::{ListParams, Patch, PatchParams};
use nhiguard_crds::NHIProfile;
use nhiguard_engine::spec::{MAX_OVERRIDES, Override, OverrideAction};
use nhiguard_runtime::{now, refusal};
use serde_json::{Value, json};

use crate::cluster::Account;

/// A GitOps tool leaves alone the fields of another manager, unless that is kubectl.
pub const MANAGER: &str = "nhiguard-cli";

pub async fn get(client: &kube::Client, account: &Account) -> anyhow::Result<NHIProfile> {
    let profiles: Api<NHIProfile> = Api::namespaced(client.clone(), &account.namespace);
    let profile = profiles.get_opt(&account.name).await.context("cannot read the profile")?;
    profile.with_context(|| format!("there is no NHIProfile {account}"))
}

/// Those that are under ALERT or BLOCK, each with its account.
pub async fn suspected(client: &kube::Client, namespace: Option<&str>) -> anyhow::Result<Vec<(Account, NHIProfile)>> {
    let profiles: Api<NHIProfile> =
        namespace.map_or_else(|| Api::all(client.clone()), |it| Api::namespaced(client.clone(), it));
    // An API server before 1.31 cannot select by status.
    let listed = match profiles.list(&ListParams::default().fields("status.decision!=ALLOW")).await {
        Err(error) if refusal(&error) == Some(400) => profiles.list(&ListParams::default()).await,
        listed => listed,
    };
    let named = |profile: NHIProfile| {
        Some((
            Account { namespace: profile.metadata.namespace.clone()?, name: profile.metadata.name.clone()? },
            profile,
        ))
    };
    let listed = listed.context("cannot list the profiles")?.into_iter();
    Ok(listed
        .filter(|profile| profile.status.as_ref().is_some_and(|status| !status.suspects.is_empty()))
        .filter_map(named)
        .collect())
}

/// Patches the spec with what `change` makes of the profile as it is then.
pub async fn edit(
    client: &kube::Client,
    account: &Account,
    change: impl Fn(&NHIProfile) -> anyhow::Result<Value>,
) -> anyhow::Result<NHIProfile> {
    let profiles: Api<NHIProfile> = Api::namespaced(client.clone(), &account.namespace);
    let params = PatchParams { field_manager: Some(MANAGER.to_owned()), ..PatchParams::default() };
    // The operator's status writes change the resourceVersion too.
    for _ in 0..10 {
        let profile = get(client, account).await?;
        let patch =
            json!({"metadata": {"resourceVersion": profile.metadata.resource_version}, "spec": change(&profile)?});
        match profiles.patch(&account.name, &params, &Patch::Merge(patch)).await {
            Err(error) if refusal(&error) == Some(409) => {}
            other => return other.context("cannot edit the profile"),
        }
    }
    bail!("the profile keeps changing: try again")
}

/// The profile's overrides, with one more for each credential. None stands for the whole account.
pub fn with_overrides(
    profile: &NHIProfile,
    action: OverrideAction,
    credentials: impl IntoIterator<Item = Option<String>>,
    reason: Option<&str>,
) -> Vec<Override> {
    // This machine's clock may be behind the API server's.
    let newest = profile.status.iter().flat_map(|status| &status.suspects).map(|suspect| suspect.since).max();
    let (at, mut overrides) = (now().timestamp().max(newest.unwrap_or_default()), profile.spec.overrides.clone());
    overrides.extend(credentials.into_iter().map(|credential| Override {
        action,
        credential,
        at,
        reason: reason.map(str::to_owned),
    }));
    overrides.split_off(overrides.len().saturating_sub(MAX_OVERRIDES))
}
