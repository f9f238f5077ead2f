//! What the cluster tells the engine.

use compact_str::CompactString;

use super::core::{At, Engine};
use crate::facts::{Fact, ObjectName, PodFact};
use crate::tuning::place::REPORT_LAG;
use crate::vocabulary::credential::Credential;
use crate::vocabulary::time::Time;
use crate::vocabulary::{hash, names};

const MAX_DOUBTED: usize = 10_000;

/// An object that is gone, and ends no token by going.
#[derive(Clone, Debug)]
pub enum Gone<'a> {
    /// By UID, once no late event can need it.
    Pod(&'a str),
    Node(&'a str),
    Namespace(&'a str),
    Role(ObjectName),
    Binding(ObjectName),
}

/// A pod whose token has been used from a nearby address.
#[derive(Clone, Debug)]
pub struct Doubt {
    pub namespace: String,
    pub name: String,
    pub uid: String,
    pub since: Time,
}

impl Engine {
    pub fn learn(&mut self, fact: Fact, now: Time) {
        let facts = &mut self.known.facts;
        match fact {
            Fact::Pod(pod) => self.learn_pod(pod, now),
            Fact::Node(node) => facts.add_node(&node),
            Fact::Account { user, account } => {
                if facts.accounts.insert(user.clone(), account.clone()) != Some(account) {
                    self.refresh(&user, now);
                }
            }
            Fact::Namespace(namespace) => {
                let name = namespace.name.clone();
                let relabelled = facts
                    .namespaces
                    .insert(name.clone(), namespace.clone())
                    .is_none_or(|old| old.labels != namespace.labels);
                if relabelled && self.known.policy.defaults.iter().any(|it| !it.selector.namespace_labels.is_empty()) {
                    let is_there = |user: &&String| names::service_account(user).is_some_and(|(home, _)| home == name);
                    for user in facts.accounts.keys().filter(is_there).cloned().collect::<Vec<_>>() {
                        self.refresh(&user, now);
                        self.touched.insert(user.into(), ());
                    }
                }
            }
            Fact::Role(role) => {
                let (name, changed) = (role.name.clone(), role.changed);
                facts.rights.add_role(role);
                self.touch_holders(&name, changed, now);
            }
            Fact::Binding(binding) => {
                let (name, changed) = (binding.name.clone(), binding.changed);
                facts.rights.add_binding(binding);
                self.touch_holders(&name, changed, now);
            }
        }
    }

    /// A right that was just granted changes what the guard lets through.
    fn touch_holders(&mut self, name: &ObjectName, changed: Option<Time>, now: Time) {
        if changed.is_some_and(|changed| (now - changed).abs() < crate::vocabulary::time::HOUR) {
            self.touched.extend(self.known.facts.rights.holders(name).map(|user| (user.clone(), ())));
        }
    }

    fn learn_pod(&mut self, pod: PodFact, now: Time) {
        let (key, workload, is_current) =
            (pod.key, pod.workload.clone(), pod.current_at.is_some_and(|at| at > Time(0)));
        self.known.facts.add_pod(pod);
        let Some((slot, user, subject)) = self.known.subjects.get_full(workload.user.as_str()) else { return };
        if subject.identity.record.first_start.is_none() {
            let beginnings = self.known.beginnings(user, &subject.identity.record, true, now);
            let subject = &mut self.known.subjects[slot];
            let record = &mut subject.identity.record;
            subject.changed |= beginnings != (record.since, record.first_start);
            (record.since, record.first_start) = beginnings;
        }
        // A pod's key is its token's too.
        if let Some(token) = self.known.subjects[slot].identity.tokens.get_index_of(&key).filter(|_| is_current) {
            self.without_event(At::new(slot, token), now, |engine, call| engine.review_callers(call, None, false));
        }
    }

    pub fn doubt_pod(&mut self, uid: &str, since: Time) {
        if self.doubted.len() < MAX_DOUBTED {
            self.doubted.insert(uid.into(), since);
        }
    }

    /// The doubts that are old enough for a kubelet to have reported a restart. Only a fresh read can settle them.
    pub fn take_doubted_pods(&mut self, now: Time) -> Vec<Doubt> {
        let due = self.doubted.extract_if(.., |_, since| now - *since > REPORT_LAG);
        let doubt = |(uid, since): (CompactString, Time)| {
            let pod = self.known.facts.pod(&uid).filter(|pod| pod.deleted.is_none())?;
            Some(Doubt {
                namespace: names::service_account(pod.user())?.0.to_owned(),
                name: pod.name.to_string(),
                uid: uid.into(),
                since,
            })
        };
        due.filter_map(doubt).collect()
    }

    /// Notes that a pod is gone, and its tokens with it. Its fact stays, for events that arrive late.
    /// Returns its account if the tokens were suspect.
    pub fn end_pod(&mut self, uid: &str, now: Time) -> Option<String> {
        let pod = PodFact { deleted: Some(now), ..self.known.facts.pod(uid)?.clone() };
        let suspect = self.end(pod.user(), Credential::Pod(uid), now).then(|| pod.user().to_owned());
        self.known.facts.add_pod(pod);
        suspect
    }

    pub fn pods_of(&self, user: &str) -> impl Iterator<Item = &PodFact> {
        self.known.facts.pods_of(user)
    }

    pub fn knows_pod(&self, uid: &str) -> bool {
        self.known.facts.pod(uid).is_some()
    }

    /// The account and the name of the pod that had this address at that time.
    pub fn pod_at(&self, address: std::net::IpAddr, time: Time) -> Option<(&str, &str)> {
        self.known.resident(address, time).and_then(|(user, pod)| Some((user, pod?.name.as_str())))
    }

    pub fn forget_object(&mut self, gone: &Gone<'_>) {
        let facts = &mut self.known.facts;
        match gone {
            Gone::Pod(uid) => facts.remove_pod(hash::key(0, uid)),
            Gone::Node(name) => facts.remove_node(name),
            Gone::Namespace(name) => _ = facts.namespaces.remove(*name),
            Gone::Role(name) => facts.rights.remove_role(name),
            Gone::Binding(name) => facts.rights.remove_binding(name),
        }
    }

    pub fn knows_node(&self, name: &str) -> bool {
        self.known.facts.nodes.contains_key(name)
    }

    /// Notes that a credential is no longer valid. Returns whether it was suspect.
    pub fn end(&mut self, user: &str, credential: Credential<'_>, now: Time) -> bool {
        let Some(subject) = self.known.subjects.get_mut(user) else { return false };
        subject.changed = true;
        let suspect = [credential.key(), credential.held_key()].map(|key| {
            subject.identity.tokens.get_mut(&key).is_some_and(|token| {
                token.ended.get_or_insert(now);
                token.suspicion.is_some()
            })
        });
        suspect.contains(&true)
    }

    /// Notes that an account was deleted, which ends all its tokens. Its baseline stays for a namesake.
    pub fn end_account(&mut self, user: &str, now: Time) {
        self.known.facts.accounts.remove(user);
        if let Some(subject) = self.known.subjects.get_mut(user) {
            subject.identity.end_tokens(now);
            subject.changed = true;
        }
    }
}
