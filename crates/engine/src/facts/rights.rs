//! The rights that roles give to accounts by name. A wildcard, or one of the roles that everybody gets, shows nothing
//! of what its author meant, so it is not kept.

use compact_str::CompactString;
use foldhash::HashMap;

use crate::vocabulary::event::Event;
use crate::vocabulary::scope::Scope;
use crate::vocabulary::time::Time;
use crate::vocabulary::{hash, operation};

const GENERIC_ROLES: [&str; 4] = ["cluster-admin", "admin", "edit", "view"];

/// The namespace is empty for a ClusterRole or a ClusterRoleBinding.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct ObjectName {
    pub namespace: CompactString,
    pub name: CompactString,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct RoleFact {
    pub name: ObjectName,
    pub rules: Vec<Right>,
    pub created: Time,
    /// When it last really changed, if that is known. Applying it again does not count.
    pub changed: Option<Time>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Right {
    pub verbs: Vec<CompactString>,
    pub groups: Vec<CompactString>,
    pub resources: Vec<CompactString>,
    pub names: Vec<CompactString>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct BindingFact {
    pub name: ObjectName,
    pub role: ObjectName,
    /// The usernames of the service accounts that it names.
    pub users: Vec<CompactString>,
    pub created: Time,
    pub changed: Option<Time>,
}

/// One rule of a role, as a binding gives it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Grant<'a> {
    pub binding: &'a BindingFact,
    pub role: &'a RoleFact,
    pub right: &'a Right,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Rights {
    roles: HashMap<ObjectName, RoleFact>,
    bindings: HashMap<ObjectName, BindingFact>,
    /// By the key of a username.
    bindings_of: HashMap<u64, Vec<ObjectName>>,
    /// By the name of a role.
    bindings_to: HashMap<ObjectName, Vec<ObjectName>>,
}

impl Rights {
    pub fn add_role(&mut self, mut role: RoleFact) {
        let named = |list: &[CompactString]| list.iter().all(|entry| !entry.contains('*'));
        role.rules.retain(|right| named(&right.verbs) && named(&right.groups) && named(&right.resources));
        if role.rules.is_empty() || is_generic(&role.name) {
            self.remove_role(&role.name);
        } else {
            self.roles.insert(role.name.clone(), role);
        }
    }

    pub fn remove_role(&mut self, name: &ObjectName) {
        self.roles.remove(name);
    }

    pub fn add_binding(&mut self, binding: BindingFact) {
        self.remove_binding(&binding.name);
        if !(binding.users.is_empty() || is_generic(&binding.role)) {
            for user in &binding.users {
                self.bindings_of.entry(hash::key(0, user)).or_default().push(binding.name.clone());
            }
            self.bindings_to.entry(binding.role.clone()).or_default().push(binding.name.clone());
            self.bindings.insert(binding.name.clone(), binding);
        }
    }

    pub fn remove_binding(&mut self, name: &ObjectName) {
        let Some(binding) = self.bindings.remove(name) else { return };
        binding.users.iter().for_each(|user| unlist(&mut self.bindings_of, hash::key(0, user), name));
        unlist(&mut self.bindings_to, binding.role, name);
    }

    /// The accounts whose rights depend on a role or a binding of this name.
    pub fn holders<'a>(&'a self, name: &'a ObjectName) -> impl Iterator<Item = &'a CompactString> {
        let names = self.bindings_to.get(name).into_iter().flatten().chain([name]);
        names.filter_map(|name| self.bindings.get(name)).flat_map(|binding| &binding.users)
    }

    pub fn of(&self, user: &str) -> impl Iterator<Item = Grant<'_>> {
        let bindings = self.bindings_of.get(&hash::key(0, user)).into_iter().flatten();
        bindings.filter_map(|name| self.bindings.get(name)).flat_map(|binding| {
            let role = self.roles.get(&binding.role).into_iter();
            role.flat_map(move |role| role.rules.iter().map(move |right| Grant { binding, role, right }))
        })
    }
}

fn unlist<K: Eq + std::hash::Hash>(index: &mut HashMap<K, Vec<ObjectName>>, under: K, name: &ObjectName) {
    if let Some(names) = index.get_mut(&under) {
        names.retain(|listed| listed != name);
        if names.is_empty() {
            index.remove(&under);
        }
    }
}

fn is_generic(role: &ObjectName) -> bool {
    role.namespace.is_empty() && GENERIC_ROLES.contains(&role.name.as_str())
}

impl Grant<'_> {
    pub fn allows(self, event: &Event<'_>) -> bool {
        let (right, has) = (self.right, |list: &[CompactString], text: &str| list.iter().any(|entry| entry == text));
        if !event.impersonated.is_empty() {
            return has(&right.verbs, "impersonate");
        }
        let place = &self.binding.name.namespace;
        (place.is_empty() || place == event.namespace)
            && has(&right.groups, event.group)
            && has(&right.resources, &operation::target(event))
            // Which verb a connection is logged under depends on the client's protocol.
            && (has(&right.verbs, event.verb) || operation::Action::of(event) == operation::Action::Connect)
            && (right.names.is_empty() || has(&right.names, event.name))
    }

    pub fn scope(self) -> Scope {
        let owned = |list: &[CompactString]| list.iter().map(CompactString::to_string).collect::<Vec<_>>();
        if self.right.verbs.iter().any(|verb| verb == "impersonate") {
            return Scope { steps: vec!["impersonation".to_owned()], ..Scope::default() };
        }
        let place = &self.binding.name.namespace;
        Scope {
            verbs: owned(&self.right.verbs),
            resources: owned(&self.right.resources),
            names: owned(&self.right.names),
            namespaces: if place.is_empty() { Vec::new() } else { vec![place.to_string()] },
            ..Scope::default()
        }
    }
}
