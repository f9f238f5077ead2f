//! Watches that survive outages, report their health, and miss no deletion.

use std::collections::HashMap;
use std::fmt::Debug;
use std::pin::pin;
use std::time::{Duration, Instant};

use futures::StreamExt;
use kube::runtime::watcher::{self, Event};
use kube::{Api, Resource};
use serde::de::DeserializeOwned;

use crate::backoff::Backoff;
use crate::health::Health;

pub enum Change<K> {
    Applied(K),
    Deleted(Gone),
}

/// What is remembered of an object, to tell of it when a fresh list no longer has it.
#[derive(Clone, Debug)]
pub struct Gone {
    pub namespace: Box<str>,
    pub name: Box<str>,
    pub uid: Box<str>,
}

const MAX_BACKOFF: Duration = Duration::from_secs(15);

/// Calls `on_change` for every object, or only the one `named`, and for every later change. `health` is not
/// started until the first list is through.
pub fn spawn<K>(
    api: Api<K>,
    named: Option<&str>,
    health: &Health,
    mut on_change: impl FnMut(Change<K>) + Send + 'static,
) where
    K: Resource<DynamicType = ()> + Clone + DeserializeOwned + Debug + Send + 'static,
{
    let part = format!("watching {}{}", K::plural(&()), named.map(|name| format!("/{name}")).unwrap_or_default());
    let config = watcher::Config {
        field_selector: named.map(|name| format!("metadata.name={name}")),
        ..watcher::Config::default()
    };
    let health = health.clone();
    health.require(&part);
    tokio::spawn(async move {
        let mut known = Known::default();
        let mut backoff = Backoff::new(Duration::from_millis(200), MAX_BACKOFF);
        // A quiet watch that has recovered says nothing, so each fault starts a new list, which does.
        loop {
            let started = Instant::now();
            let mut events = pin!(watcher::watcher(api.clone(), config.clone()));
            while let Some(event) = events.next().await {
                match event {
                    Ok(event) => {
                        let listed = matches!(event, Event::InitDone);
                        known.apply(event, &mut on_change);
                        if listed {
                            health.fine(&part);
                        }
                    }
                    // The watcher lists again by itself when its place in history has expired.
                    Err(watcher::Error::WatchError(status)) if status.code == 410 => {}
                    Err(error) => {
                        health.failing(&part, explain::<K>(&error));
                        break;
                    }
                }
            }
            // A list that works proves little if the watch after it keeps failing.
            if started.elapsed() > 2 * MAX_BACKOFF {
                backoff.reset();
            }
            backoff.wait().await;
        }
    });
}

fn explain<K: Resource<DynamicType = ()>>(error: &watcher::Error) -> String {
    match error {
        watcher::Error::InitialListFailed(error) if crate::refusal(error) == Some(404) => {
            format!("the CustomResourceDefinition {}.{} is not installed", K::plural(&()), K::group(&()))
        }
        watcher::Error::InitialListFailed(error) => crate::chain(error),
        other => crate::chain(other),
    }
}

#[derive(Default)]
struct Known {
    /// By `namespace/name`: its UID, and the list in which it was last seen.
    objects: HashMap<Box<str>, (Box<str>, u32)>,
    list: u32,
}

impl Known {
    fn apply<K: Resource>(&mut self, event: Event<K>, on_change: &mut impl FnMut(Change<K>)) {
        let identify = |object: &K| {
            let meta = object.meta();
            let [namespace, name, uid] =
                [&meta.namespace, &meta.name, &meta.uid].map(|text| text.as_deref().unwrap_or_default());
            ([namespace, name].join("/").into_boxed_str(), Box::<str>::from(uid))
        };
        let gone = |key: Box<str>, uid| {
            let (namespace, name) = key.split_once('/').unwrap_or_default();
            Change::Deleted(Gone { namespace: namespace.into(), name: name.into(), uid })
        };
        match event {
            Event::Init => self.list += 1,
            Event::Apply(object) | Event::InitApply(object) => {
                let (key, uid) = identify(&object);
                if let Some((old, _)) =
                    self.objects.insert(key.clone(), (uid.clone(), self.list)).filter(|(old, _)| *old != uid)
                {
                    on_change(gone(key, old));
                }
                on_change(Change::Applied(object));
            }
            Event::Delete(object) => {
                let (key, uid) = identify(&object);
                self.objects.remove(&key);
                on_change(gone(key, uid));
            }
            Event::InitDone => {
                let list = self.list;
                self.objects
                    .extract_if(|_, &mut (_, seen)| seen != list)
                    .for_each(|(key, (uid, _))| on_change(gone(key, uid)));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::Pod;

    use super::*;

    #[test]
    fn what_went_or_was_replaced_during_an_outage_is_reported_as_deleted() {
        let pod = |name: &str, uid: &str| {
            let mut pod = Pod::default();
            (pod.metadata.name, pod.metadata.uid) = (Some(name.into()), Some(uid.into()));
            Event::InitApply(pod)
        };
        let (mut known, mut deleted) = (Known::default(), Vec::new());
        let before = [Event::Init, pod("kept", "1"), pod("gone", "2"), pod("replaced", "3"), Event::InitDone];
        for event in before.into_iter().chain([Event::Init, pod("kept", "1"), pod("replaced", "4"), Event::InitDone]) {
            known.apply(event, &mut |change| {
                if let Change::Deleted(gone) = change {
                    deleted.push(gone.uid.into_string());
                }
            });
        }
        assert_eq!(deleted, ["3", "2"]);
    }
}
