//! The signals that follow from one event and the configuration.

use std::net::IpAddr;

use super::config::Policy;
use crate::vocabulary::event::{Event, Signals};
use crate::vocabulary::names;
use crate::vocabulary::operation::Action;

const ATTACK_TOOLS: [&str; 7] =
    ["peirates", "kube-hunter", "kubeletctl", "kdigger", "kubesploit", "botb", "stratus-red-team"];
const MINERS: [&str; 6] = ["xmrig", "cpuminer", "minerd", "ethminer", "nbminer", "kinsing"];

pub(crate) fn derive(event: &Event<'_>, action: Action, config: &Policy) -> Signals {
    let mut signals = event.signals & Signals::FROM_READER;
    signals.set(Signals::DENIED, event.denied());
    signals.set(Signals::ALLOWED, event.succeeded());
    signals.set(Signals::ALL_NAMESPACES, event.namespace.is_empty());
    signals.set(Signals::SYSTEM_NAMESPACE, names::is_system(event.namespace));
    signals.set(Signals::ORDINARY_NAMESPACE, !signals.intersects(Signals::ALL_NAMESPACES | Signals::SYSTEM_NAMESPACE));
    signals.set(Signals::ALL_NAMES, event.name.is_empty());
    if let Some((namespace, name)) = names::service_account(event.user) {
        signals.set(Signals::OTHER_NAMESPACE, !event.namespace.is_empty() && event.namespace != namespace);
        signals.set(
            Signals::OWN_PROFILE,
            (event.resource, event.namespace, event.name) == ("nhiprofiles", namespace, name),
        );
    }
    signals.set(Signals::IMPERSONATING, !event.impersonated.is_empty());
    match event.user.strip_prefix("system:") {
        // A node that joins finds the cluster this way.
        Some("anonymous") => {
            signals.set(Signals::ANONYMOUS, (event.namespace, event.name) != ("kube-public", "cluster-info"))
        }
        Some(rest) => signals.set(Signals::NODE, rest.starts_with("node:")),
        None => signals.set(Signals::UNLISTED_USER, !config.allowed_users.admits(event.user)),
    }
    if let Some(address) = event.address {
        signals.set(Signals::LISTED_ADDRESS, config.indicators.addresses.contains(address));
        signals.set(Signals::PUBLIC_ADDRESS, is_public(address));
    }
    if !action.reads() {
        let listed =
            |image: &str| MINERS.iter().any(|miner| image.contains(miner)) || config.indicators.images.matches(image);
        signals.set(Signals::LISTED_IMAGE, event.images.split_whitespace().any(listed));
        signals.set(Signals::UNLISTED_NODE, event.resource == "nodes" && !config.allowed_nodes.admits(event.name));
        signals.set(Signals::OWN_OBJECT, is_own_object(event, config));
    }
    signals
}

pub(crate) fn agent_is_listed(agent: &str, config: &Policy) -> bool {
    let lower = agent.to_ascii_lowercase();
    ATTACK_TOOLS.iter().any(|tool| lower.starts_with(tool)) || config.indicators.agents.matches(agent)
}

fn is_own_object(event: &Event<'_>, config: &Policy) -> bool {
    let named =
        event.name.starts_with("nhiguard") && (event.namespace == config.namespace || event.namespace.is_empty());
    let ours = (event.group == "nhiguard.io" && event.subresource == "status")
        || event.name == "nhiprofiles.nhiguard.io"
        || named;
    ours && !matches!(event.resource, "events" | "nhiprofiles" if event.subresource.is_empty())
        && !config.is_own(event.user)
}

pub fn is_public(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(v4) => {
            let carrier_grade = v4.octets()[0] == 100 && v4.octets()[1] & 0xc0 == 64;
            !(v4.is_private() || v4.is_loopback() || v4.is_link_local() || carrier_grade)
        }
        IpAddr::V6(v6) => !(v6.is_loopback() || v6.is_unique_local() || v6.is_unicast_link_local()),
    }
}
