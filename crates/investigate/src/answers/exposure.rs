//! Who is likely next: accounts that match an indicator, resemble the victims, or stray from their peers.

use std::collections::{BTreeMap, BTreeSet};

use nhiguard_engine::policy::config::Indicators;
use nhiguard_engine::spec::OverrideAction;
use nhiguard_engine::text::{count, printable};
use nhiguard_engine::{Class, Decision, names, rounded};
use serde::Serialize;

use crate::answers::peers;
use crate::cluster::has_long_lived_token;
use crate::{Account, Cluster, Snapshot};

const INDICATOR: f64 = 10.0;
/// A forecast error below this is noise.
const STRAYS_FROM: f64 = 3.0;
/// A trait is a pattern if half the victims have it, and it is this much rarer among the rest.
const LIFT: f64 = 2.0;

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Exposure {
    pub victims: BTreeSet<String>,
    /// None is confirmed, so those under BLOCK stand in.
    pub victims_are_presumed: bool,
    pub patterns: Vec<Pattern>,
    pub peer_groups: Vec<Vec<String>>,
    pub ranking: Vec<Candidate>,
}

#[derive(Debug, Serialize)]
pub struct Pattern {
    pub pattern: String,
    pub victims: usize,
    pub others: usize,
    /// The logarithm of its lift, times the share of victims that have it.
    pub weight: f64,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Candidate {
    pub account: String,
    pub score: f64,
    pub peer_group: Option<usize>,
    pub forecast_error: f64,
    pub reasons: Vec<String>,
}

/// What an account was like before anything went wrong.
fn traits(snapshot: &Snapshot, cluster: &Cluster, user: &str, account: &Account) -> BTreeSet<String> {
    let (holdings, until) = (
        cluster.accounts.get(user),
        (account.decision != Decision::Allow).then(|| snapshot.first_deviation(user)).flatten(),
    );
    let habits = account
        .activity
        .uses
        .values()
        .filter(|used| until.is_none_or(|until| used.first < until) && !used.resource.starts_with('/'));
    let long_lived = has_long_lived_token(account, holdings);
    let roles =
        cluster.rbac.personal_grants(user).into_iter().filter(|grant| grant.binding.role_ref.kind == "ClusterRole");
    (holdings.iter().flat_map(|holdings| &holdings.pods.images).map(|image| format!("runs {image}")))
        .chain(names::service_account(user).map(|(namespace, _)| format!("is in {namespace}")))
        .chain(account.owners.iter().map(|owner| format!("is owned by {owner}")))
        .chain(account.activity.clients.back().map(|(_, program)| format!("calls with {program}")))
        .chain(roles.map(|grant| format!("has ClusterRole {}", grant.binding.role_ref.name)))
        .chain(habits.map(|used| format!("does {} {}", used.verb, used.resource)))
        .chain(long_lived.then(|| "has a long-lived token".to_owned()))
        .map(|text| printable(&text, 200))
        .collect()
}

fn matches(indicators: &Indicators, cluster: &Cluster, user: &str, account: &Account) -> BTreeSet<String> {
    let (clients, images) = (
        account.activity.clients.iter(),
        cluster.accounts.get(user).into_iter().flat_map(|holdings| &holdings.pods.images),
    );
    (clients
        .clone()
        .filter_map(|&(address, _)| address)
        .filter(|&address| indicators.addresses.contains(address))
        .map(|address| format!("was used from the listed address {address}")))
    .chain(
        clients
            .filter(|(_, program)| indicators.agents.matches(program))
            .map(|(_, program)| format!("was used with the listed agent {program}")),
    )
    .chain(
        images.filter(|image| indicators.images.matches(image)).map(|image| format!("runs the listed image {image}")),
    )
    .map(|text| printable(&text, 200))
    .collect()
}

/// `named` are victims that the caller knows of, beside those marked confirmed.
pub fn assess(snapshot: &Snapshot, cluster: &Cluster, indicators: &Indicators, named: &[String]) -> Exposure {
    let accounts: Vec<_> = snapshot
        .accounts
        .iter()
        .filter(|(user, account)| account.class != Class::Human && !names::is_built_in(user))
        .collect();
    let mut victims: BTreeSet<_> =
        snapshot.marks(OverrideAction::MarkConfirmed).map(|mark| &mark.user).chain(named).cloned().collect();
    let victims_are_presumed = victims.is_empty();
    victims.extend(
        accounts
            .iter()
            .filter(|(_, account)| victims_are_presumed && account.decision == Decision::Block)
            .map(|(user, _)| (*user).clone()),
    );

    let traits: Vec<_> = accounts.iter().map(|(user, account)| traits(snapshot, cluster, user, account)).collect();
    let mut holders = BTreeMap::<&String, [usize; 2]>::new();
    for ((user, _), own) in accounts.iter().zip(&traits) {
        own.iter().for_each(|pattern| holders.entry(pattern).or_default()[usize::from(!victims.contains(*user))] += 1);
    }
    let pattern = |(pattern, [among_victims, others]): (&String, [usize; 2])| {
        let share = among_victims as f64 / victims.len().max(1) as f64;
        let lift = share / ((others + 1) as f64 / accounts.len() as f64);
        (share >= 0.5 && among_victims >= victims.len().min(2) && lift >= LIFT).then(|| Pattern {
            pattern: pattern.clone(),
            victims: among_victims,
            others,
            weight: rounded(share * lift.ln()),
        })
    };
    let mut patterns: Vec<_> = holders.into_iter().filter_map(pattern).collect();
    patterns.sort_by(|a, b| b.weight.total_cmp(&a.weight));

    let active: Vec<_> = (0..accounts.len()).filter(|&index| !accounts[index].1.activity.uses.is_empty()).collect();
    let groups = peers::groups(&active.iter().map(|&index| accounts[index].1).collect::<Vec<_>>());
    let mut standing = vec![(None, 0.0); accounts.len()];
    for (number, group) in groups.iter().enumerate() {
        let errors = peers::forecast_errors(
            &group.iter().map(|&member| &accounts[active[member]].1.activity.series).collect::<Vec<_>>(),
        );
        group.iter().zip(errors).for_each(|(&member, error)| standing[active[member]] = (Some(number), error));
    }

    let mut ranking = Vec::new();
    for (((user, account), own), (peer_group, error)) in
        accounts.iter().zip(&traits).zip(standing).filter(|(((user, _), _), _)| !victims.contains(*user))
    {
        let listed = matches(indicators, cluster, user, account).into_iter().map(|reason| (INDICATOR, reason));
        let alike = patterns.iter().filter(|pattern| own.contains(&pattern.pattern));
        let alike = alike.map(|pattern| {
            (
                pattern.weight,
                format!(
                    "{}, like {} of {} and {}",
                    pattern.pattern,
                    pattern.victims,
                    count(victims.len() as u64, "victim"),
                    count(pattern.others as u64 - 1, "other account")
                ),
            )
        });
        let strays = (error > STRAYS_FROM).then(|| {
            (
                (error / STRAYS_FROM).ln().min(3.0),
                format!("its latest calls are {error:.0} deviations from its peer group's forecast"),
            )
        });
        let (weights, reasons): (Vec<f64>, Vec<_>) = listed.chain(alike).chain(strays).unzip();
        if !reasons.is_empty() {
            ranking.push(Candidate {
                account: (*user).clone(),
                score: rounded(weights.iter().sum()),
                peer_group,
                forecast_error: rounded(error),
                reasons,
            });
        }
    }
    ranking.sort_by(|a, b| b.score.total_cmp(&a.score));
    let peer_groups =
        groups.iter().map(|group| group.iter().map(|&member| accounts[active[member]].0.clone()).collect()).collect();
    Exposure { victims, victims_are_presumed, patterns, peer_groups, ranking }
}
