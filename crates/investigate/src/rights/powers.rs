//! What someone may do, with the named roles that it may bind to itself.
//!
//! What everyone may do is kept apart from what one account may, so that a binding of a group in every namespace is
//! looked at once, and not once for each account.

use indexmap::IndexMap;

use crate::rights::rbac::{Grant, Rbac};

const RBAC: &str = "rbac.authorization.k8s.io";

/// A right that is dangerous only together with another.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Half {
    ReadSecrets,
    CreateSecrets,
    BindAnyRole,
    CreateBindings,
    EscalateRoles,
    EditRoles,
    EscalateClusterRoles,
    EditClusterRoles,
    ImpersonateAdministrators,
    ImpersonateSomeone,
}

impl Half {
    fn of(grant: Grant<'_>) -> impl Iterator<Item = Self> {
        let can = |verbs: &[&str], group, resource| verbs.iter().any(|verb| grant.covers(verb, group, resource));
        let (anywhere, any) = (grant.namespace.is_none(), grant.names().is_empty());
        let binds =
            can(&["create"], RBAC, "rolebindings") || (anywhere && can(&["create"], RBAC, "clusterrolebindings"));
        let masters = any || grant.names().iter().any(|group| group == "system:masters");
        let someone = can(&["impersonate"], "", "serviceaccounts") || (anywhere && can(&["impersonate"], "", "users"));
        let halves = [
            (Self::ReadSecrets, any && can(&["get", "list", "watch"], "", "secrets")),
            (Self::CreateSecrets, any && can(&["create"], "", "secrets")),
            (Self::BindAnyRole, any && can(&["bind"], RBAC, "clusterroles")),
            (Self::CreateBindings, any && binds),
            (Self::EscalateRoles, can(&["escalate"], RBAC, "roles")),
            (Self::EditRoles, can(&["update", "patch"], RBAC, "roles")),
            (Self::EscalateClusterRoles, anywhere && can(&["escalate"], RBAC, "clusterroles")),
            (Self::EditClusterRoles, can(&["update", "patch"], RBAC, "clusterroles")),
            (Self::ImpersonateAdministrators, anywhere && masters && can(&["impersonate"], "", "groups")),
            (Self::ImpersonateSomeone, someone),
        ];
        halves.into_iter().filter_map(|(half, held)| held.then_some(half))
    }
}

/// The first grant of a right in each namespace, or with none in all.
#[derive(Default)]
pub(crate) struct Places<'a>(IndexMap<Option<&'a str>, Grant<'a>>);

impl<'a> Places<'a> {
    /// Where both rights apply, with this one's grant.
    pub fn shared_with(&self, other: &Self) -> Vec<(Option<&'a str>, Grant<'a>)> {
        let mut both: Vec<_> = if other.0.contains_key(&None) || self.0.len() <= other.0.len() {
            let also = |place| other.0.contains_key(&None) || other.0.contains_key(place);
            self.0.iter().filter(|(place, _)| also(*place)).map(|(&place, &grant)| (place, grant)).collect()
        } else {
            other.0.keys().filter_map(|place| Some((*place, *self.0.get(place)?))).collect()
        };
        if let Some(&everywhere) = self.0.get(&None) {
            both.extend(other.0.keys().map(|&place| (place, everywhere)));
        }
        both
    }

    /// Where this right and `grant` both apply.
    fn within(&self, grant: Grant<'a>) -> Vec<Option<&'a str>> {
        match grant.namespace {
            None => self.0.keys().copied().collect(),
            here if self.0.contains_key(&here) || self.0.contains_key(&None) => vec![here],
            _ => Vec::new(),
        }
    }
}

#[derive(Default)]
pub(crate) struct Powers<'a> {
    pub grants: Vec<Grant<'a>>,
    /// Those that allow binding roles by name.
    binds: Vec<Grant<'a>>,
    halves: IndexMap<Half, Places<'a>>,
}

impl<'a> Powers<'a> {
    /// What every service account may do, or else every other user.
    pub fn common(rbac: &'a Rbac, of_accounts: bool) -> Self {
        Self::new(rbac, rbac.common_grants(of_accounts), &Self::default())
    }

    /// What a user may do beyond `common`.
    pub fn own(rbac: &'a Rbac, user: &str, common: &Self) -> Self {
        Self::new(rbac, rbac.own_grants(user), common)
    }

    fn new(rbac: &'a Rbac, grants: Vec<Grant<'a>>, common: &Self) -> Self {
        let mut powers = Self::default();
        grants.into_iter().for_each(|grant| powers.add(grant));
        let own = powers.binds.clone().into_iter().map(|bind| (bind, common.places(Half::CreateBindings)));
        let shared = if powers.places(Half::CreateBindings).is_some() { &common.binds[..] } else { &[] };
        for (bind, beside) in own.chain(shared.iter().map(|&bind| (bind, None))) {
            let binders = powers.places(Half::CreateBindings).into_iter().chain(beside);
            for namespace in binders.flat_map(|places| places.within(bind)).collect::<Vec<_>>() {
                let kinds = [("clusterroles", None), ("roles", namespace)];
                for (_, place) in kinds.into_iter().filter(|(kind, _)| bind.covers("bind", RBAC, kind)) {
                    let rules = bind.names().iter().flat_map(|name| rbac.rules_of(place, name));
                    rules.for_each(|rule| powers.add(Grant { namespace, rule, ..bind }));
                }
            }
        }
        powers
    }

    fn add(&mut self, grant: Grant<'a>) {
        if !grant.names().is_empty() && ["roles", "clusterroles"].iter().any(|kind| grant.covers("bind", RBAC, kind)) {
            self.binds.push(grant);
        }
        for half in Half::of(grant) {
            // Whoever is impersonated, and wherever it lives, an administrator's group counts everywhere.
            let place = grant.namespace.filter(|_| half != Half::ImpersonateSomeone);
            self.halves.entry(half).or_default().0.entry(place).or_insert(grant);
        }
        self.grants.push(grant);
    }

    pub fn places(&self, half: Half) -> Option<&Places<'a>> {
        self.halves.get(&half)
    }
}
