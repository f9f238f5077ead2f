//! `nhiguard revoke`: a person ends a token, with their own rights.

use std::io::{BufRead, IsTerminal};

use anyhow::{Context, bail};
use k8s_openapi::api::core::v1::{Pod, ServiceAccount};
use kube::api::{DeleteParams, ListParams, ObjectMeta, PostParams, Preconditions};
use kube::{Api, ResourceExt};
use nhiguard_crds::{NHIProfile, Suspect};
use nhiguard_engine::spec::OverrideAction;
use nhiguard_engine::text::{count, printable};
use nhiguard_engine::{Credential, Decision, names};
use nhiguard_runtime::{chain, refusal};

use crate::act::control;
use crate::act::subject::{Named, Subject, Target};
use crate::output;

#[derive(clap::Args)]
pub struct Args {
    /// Say what would be done, and do nothing
    #[arg(long)]
    dry_run: bool,
    /// Do not ask before recreating the account, which is the only way to end a token that is bound to nothing
    #[arg(long)]
    yes: bool,
    #[command(flatten)]
    named: Named,
}

/// The mark carries the reason into the history. It comes first, since a profile may go with its account.
async fn save_reason(target: &Target, args: &Args) -> anyhow::Result<()> {
    if target.reason.is_some() && !args.dry_run {
        control::add_override(target, OverrideAction::MarkConfirmed)
            .await
            .context("cannot save the reason, so nothing was changed")?;
    }
    Ok(())
}

fn is_unbound(credential: &str) -> bool {
    matches!(Credential::parse(credential), Credential::Id(_) | Credential::Account)
}

/// Of an incident's tokens, one that cannot be ended is no reason to leave the others.
pub async fn run(args: &Args) -> anyhow::Result<()> {
    let mut targets = args.named.targets().await?;
    // Recreating an account ends all its tokens, so its others need no more.
    targets.sort_by_key(|it| (it.account.to_string(), !it.credential.as_deref().is_some_and(is_unbound)));
    targets.dedup_by(|later, first| {
        later.account.to_string() == first.account.to_string() && first.credential.as_deref().is_some_and(is_unbound)
    });
    let mut failures = Vec::new();
    for target in &targets {
        match end(target, args).await {
            Err(error) if targets.len() > 1 => failures.push(format!("{}: {}", target.account, chain(error.as_ref()))),
            ended => ended?,
        }
    }
    anyhow::ensure!(failures.is_empty(), "not every token was ended. {}", failures.join(". "));
    Ok(())
}

async fn end(target: &Target, args: &Args) -> anyhow::Result<()> {
    let (client, account) = (target.connection.client().await?, &target.account);
    let profile = Api::<NHIProfile>::namespaced(client.clone(), &account.namespace).get_opt(&account.name).await?;
    let profile = profile.with_context(|| format!("there is no NHIProfile {account}"))?;
    let chosen = target.credential.as_deref().map(|text| control::resolve(&profile, text, false)).transpose()?;
    // A token under ALERT is ended only if it is named itself.
    let is_by_id = matches!(args.named.subject, Subject::Id(_));
    let wanted = |suspect: &&Suspect| {
        suspect.ended_at.is_none()
            && (!is_by_id || suspect.decision == Decision::Block)
            && chosen.as_ref().map_or(suspect.decision == Decision::Block, |chosen| *chosen == suspect.credential)
    };
    let suspects: Vec<_> = profile.status.iter().flat_map(|status| &status.suspects).filter(wanted).collect();
    if suspects.is_empty() && is_by_id {
        return Ok(output::print(&format!("{account}: no blocked token is left to end."))?);
    } else if suspects.is_empty() {
        bail!(
            "{account} has no blocked credential. Name one under ALERT with --credential, or first run `nhiguard block {account}`"
        );
    }
    if suspects.iter().any(|suspect| is_unbound(&suspect.credential)) {
        return recreate(&client, target, args).await;
    }
    save_reason(target, args).await?;
    for suspect in suspects {
        let done = nhiguard_sidecar::revoke(
            &client,
            &names::username(&account.namespace, &account.name),
            suspect,
            args.dry_run,
        )
        .await?;
        output::print(&printable(&done, 1000))?;
    }
    Ok(())
}

async fn recreate(client: &kube::Client, target: &Target, args: &Args) -> anyhow::Result<()> {
    let account = &target.account;
    let (accounts, pods) = (
        Api::<ServiceAccount>::namespaced(client.clone(), &account.namespace),
        Api::<Pod>::namespaced(client.clone(), &account.namespace),
    );
    let old = accounts.get(&account.name).await?;
    let selector = format!("spec.serviceAccountName={},status.phase!=Succeeded,status.phase!=Failed", account.name);
    let running = pods.list(&ListParams::default().fields(&selector)).await?.items;
    let (replaced, bare): (Vec<_>, Vec<_>) =
        running.iter().partition(|pod| pod.owner_references().iter().any(|owner| owner.controller == Some(true)));
    let plan = format!(
        "recreate ServiceAccount {account}, which ends every token that it has, and restart its {}",
        count(replaced.len() as u64, "pod")
    );
    bare.iter().for_each(|pod| {
        eprintln!(
            "warning: nothing would replace pod {}, so it is left running, with a token that no longer works",
            pod.name_any()
        )
    });
    if args.dry_run {
        return Ok(output::print(&format!("This token cannot be ended alone. Would {plan}."))?);
    }
    if !args.yes {
        anyhow::ensure!(std::io::stdin().is_terminal(), "this token cannot be ended alone. Pass --yes to {plan}");
        eprint!("This token cannot be ended alone. Type the account's name to {plan}: ");
        anyhow::ensure!(
            std::io::stdin().lock().lines().next().transpose()?.is_some_and(|typed| typed.trim() == account.name),
            "nothing was changed"
        );
    }
    let ObjectMeta { name, labels, annotations, owner_references, uid, .. } = old.metadata.clone();
    let new = ServiceAccount {
        metadata: ObjectMeta { name, labels, annotations, owner_references, ..ObjectMeta::default() },
        secrets: None,
        ..old
    };
    // Without the right to make it again, it must not be deleted.
    match accounts.create(&PostParams { dry_run: true, ..PostParams::default() }, &new).await {
        Err(error) if refusal(&error) != Some(409) => return Err(error).context("nothing was changed"),
        _ => {}
    }
    save_reason(target, args).await?;
    accounts
        .delete(&account.name, &DeleteParams::default().preconditions(Preconditions { uid, resource_version: None }))
        .await?;
    // A controller makes `default` again by itself.
    match accounts.create(&PostParams::default(), &new).await {
        Err(error) if refusal(&error) != Some(409) => bail!(
            "the account was deleted but cannot be made again: {}. It was:\n{}",
            chain(&error),
            serde_json::to_string(&new)?
        ),
        _ => {}
    }
    // Their tokens are dead, so a disruption budget has nothing left to protect.
    for pod in &replaced {
        pods.delete(&pod.name_any(), &DeleteParams::default()).await.with_context(|| {
            format!("the account was recreated, but pod {} must still be restarted", pod.name_any())
        })?;
    }
    Ok(output::print(&format!(
        "Recreated {account} and restarted its {}. Its old tokens end within 10 s; open watches go on.",
        count(replaced.len() as u64, "pod")
    ))?)
}
