//! How far a thief with one account's token has got, and how far it could get.

use std::collections::{BTreeSet, HashSet};
use std::fmt::Write;
use std::ops::RangeInclusive;

use indexmap::{IndexMap, IndexSet};
use nhiguard_engine::text::printable;
use nhiguard_engine::{Decision, Time, names};
use serde::Serialize;

use crate::record::activity::Activity;
use crate::rights::powers::Powers;
use crate::rights::takeover;
use crate::{Cluster, Snapshot};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Contact {
    /// Suspect calls did this.
    Touched,
    /// Ordinary calls have done this.
    Seen,
    /// RBAC allows it.
    Reachable,
}

#[derive(Clone, Debug, Serialize)]
pub struct Hop {
    pub account: String,
    pub decision: Decision,
    pub contact: Contact,
    /// The index of the hop that leads here. The first has none.
    pub from: Option<usize>,
    pub how: String,
    /// The binding that allows it.
    pub via: Option<String>,
}

/// Secrets, or other objects that suspect calls got.
#[derive(Clone, Debug, Serialize)]
pub struct Data {
    pub contact: Contact,
    /// The index of the hop whose account has it.
    pub by: usize,
    pub verb: String,
    pub resource: String,
    /// Empty for all.
    pub namespace: String,
    pub names: Vec<String>,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Radius {
    /// The account itself, then what was touched, then the rest by distance.
    pub identities: Vec<Hop>,
    pub direct_owners: BTreeSet<String>,
    pub indirect_owners: BTreeSet<String>,
    pub data: Vec<Data>,
}

impl Radius {
    /// RBAC is followed only until `limit` identities have been found.
    pub fn of(snapshot: &Snapshot, cluster: &Cluster, user: &str, limit: usize) -> Self {
        let mut hops = IndexMap::new();
        let add = |hops: &mut IndexMap<String, Hop>,
                   account: &str,
                   contact,
                   from,
                   how: &str,
                   via: &dyn Fn() -> Option<String>| {
            if !hops.contains_key(account) {
                let decision = snapshot.accounts.get(account).map(|known| known.decision).unwrap_or_default();
                hops.insert(
                    account.to_owned(),
                    Hop { account: account.to_owned(), decision, contact, from, how: how.to_owned(), via: via() },
                );
            }
        };
        add(&mut hops, user, Contact::Touched, None, "", &|| None);
        let (mut followed, mut data, mut readable) = (HashSet::new(), Vec::new(), HashSet::new());
        // What all users may do, and what all service accounts may, is followed from the first of each.
        let mut common = [None, None];
        // What suspect calls did comes first, so that the chain shown is the one that happened.
        for only_touched in [true, false] {
            let mut index = 0;
            while let Some((account, _)) = hops.get_index(index).filter(|_| only_touched || hops.len() < limit) {
                let account = account.clone();
                let activity = snapshot.accounts.get(&account).map(|known| &known.activity);
                for acted in activity
                    .iter()
                    .flat_map(|activity| &activity.acted_as)
                    .filter(|acted| acted.suspect || !only_touched)
                {
                    let (contact, how) = (
                        if only_touched { Contact::Touched } else { Contact::Seen },
                        if acted.minted { "minted a token for" } else { "impersonated" },
                    );
                    add(&mut hops, &acted.user, contact, Some(index), how, &|| None);
                }
                if only_touched {
                    data.extend(
                        activity.into_iter().flat_map(|activity| touched(activity, snapshot.lead_up(&account), index)),
                    );
                } else {
                    let is_account = names::service_account(&account).is_some();
                    let is_first = common[usize::from(is_account)].is_none();
                    let common = &*common[usize::from(is_account)]
                        .get_or_insert_with(|| Powers::common(&cluster.rbac, is_account));
                    let (own, unseen) = (Powers::own(&cluster.rbac, &account, common), is_first.then_some(common));
                    let shared = unseen.map(|common| takeover::ways(common, &Powers::default())).unwrap_or_default();
                    for way in
                        shared.into_iter().chain(takeover::ways(&own, common)).filter(|way| followed.insert(way.reach))
                    {
                        for target in way.reach.accounts(cluster).take(limit) {
                            add(
                                &mut hops,
                                target,
                                Contact::Reachable,
                                Some(index),
                                &format!("can {}", way.how),
                                &|| Some(way.grant.source()),
                            );
                        }
                    }
                    let reads =
                        unseen.into_iter().chain([&own]).flat_map(|powers| &powers.grants).filter(|grant| {
                            ["get", "list", "watch"].iter().any(|verb| grant.covers(verb, "", "secrets"))
                        });
                    for grant in reads {
                        if !readable.contains(&(None, &[][..]))
                            && !readable.contains(&(grant.namespace, &[][..]))
                            && readable.insert((grant.namespace, grant.names()))
                        {
                            let (namespace, names) =
                                (grant.namespace.unwrap_or_default().to_owned(), grant.names().to_vec());
                            data.push(Data {
                                contact: Contact::Reachable,
                                by: index,
                                verb: "get".to_owned(),
                                resource: "secrets".to_owned(),
                                namespace,
                                names,
                            });
                        }
                    }
                }
                index += 1;
            }
        }
        data.sort_by_key(|data| (data.contact, data.resource != "secrets"));
        let owners =
            |hop: &Hop| snapshot.accounts.get(&hop.account).map(|known| known.owners.clone()).unwrap_or_default();
        let identities: Vec<_> = hops.into_values().collect();
        let direct_owners: BTreeSet<_> = owners(&identities[0]).into_iter().collect();
        let indirect_owners =
            identities.iter().flat_map(owners).filter(|owner| !direct_owners.contains(owner)).collect();
        Self { identities, direct_owners, indirect_owners, data }
    }

    /// `a minted a token for b, which can impersonate c`.
    pub fn path(&self, index: usize) -> String {
        let hop = &self.identities[index];
        let name = printable(&names::short(&hop.account), 200);
        match hop.from {
            None => name,
            Some(0) => format!("{} {} {name}", self.path(0), hop.how),
            Some(from) => format!("{}, which {} {name}", self.path(from), hop.how),
        }
    }

    pub fn dot(&self) -> String {
        let quoted = |text: &str| format!("\"{}\"", printable(text, 300).replace('\\', "\\\\").replace('"', "\\\""));
        let style = |contact| if contact == Contact::Touched { "bold" } else { "dashed" };
        let mut dot = "digraph blast_radius {\n  rankdir=LR;\n".to_owned();
        for (index, hop) in self.identities.iter().enumerate() {
            let (shape, colour) = match hop.decision {
                Decision::Allow => ("ellipse", "darkgreen"),
                Decision::Alert => ("diamond", "darkorange"),
                Decision::Block => ("octagon", "red"),
            };
            _ = writeln!(
                dot,
                "  a{index} [label={}, shape={shape}, color={colour}];",
                quoted(&format!("{} ({})", names::short(&hop.account), hop.decision))
            );
            if let Some(from) = hop.from {
                _ = writeln!(dot, "  a{from} -> a{index} [label={}, style={}];", quoted(&hop.how), style(hop.contact));
            }
        }
        for (index, data) in self.data.iter().enumerate() {
            _ = writeln!(
                dot,
                "  d{index} [label={}, shape=cylinder];\n  a{} -> d{index} [label={}, style={}];",
                quoted(&data.label()),
                data.by,
                quoted(&data.verb),
                style(data.contact)
            );
        }
        for (index, owner) in self.direct_owners.iter().enumerate() {
            _ = writeln!(dot, "  o{index} [label={}, shape=house];\n  o{index} -> a0 [label=owns];", quoted(owner));
        }
        dot + "}"
    }
}

/// What the suspect calls of the hop `by` got, and what it first did in the lead-up to its finding.
fn touched(activity: &Activity, lead_up: Option<RangeInclusive<Time>>, by: usize) -> impl Iterator<Item = Data> {
    let mut kinds = IndexMap::<_, IndexSet<_>>::new();
    for used in lead_up.iter().flat_map(|period| activity.firsts().filter(|used| period.contains(&used.first))) {
        if !used.resource.starts_with('/') && used.resource != "serviceaccounts/token" {
            let names = kinds.entry((&used.verb, &used.resource, &used.namespace)).or_default();
            names.extend(used.names.iter().map(|(name, _)| name.to_string()));
        }
    }
    // Once a finding names a token, what was merely unusual for the account's other tokens is no part of it.
    let has_filed = activity.trails.iter().any(|trail| trail.is_filed);
    let deeds = activity
        .trails
        .iter()
        .flat_map(|trail| trail.deeds.values().filter(move |deed| deed.by_suspect || trail.is_filed || !has_filed));
    for deed in deeds {
        if deed.served && !deed.resource.starts_with('/') && deed.minted().is_none() {
            let names = kinds.entry((&deed.verb, &deed.resource, &deed.namespace)).or_default();
            names.insert(deed.name.to_string());
        }
    }
    kinds.into_iter().map(move |((verb, resource, namespace), names)| Data {
        contact: Contact::Touched,
        by,
        verb: verb.to_string(),
        resource: resource.to_string(),
        namespace: namespace.to_string(),
        // A call for no one object got them all.
        names: if names.contains("") { Vec::new() } else { names.into_iter().collect() },
    })
}

impl Data {
    /// `secrets in shop: a, b`.
    pub fn label(&self) -> String {
        let place = if self.namespace.is_empty() { "the whole cluster" } else { &self.namespace };
        let names = if self.names.is_empty() { String::new() } else { format!(": {}", self.names.join(", ")) };
        printable(&format!("{} in {place}{names}", self.resource), usize::MAX)
    }
}
