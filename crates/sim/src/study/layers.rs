//! What each learned layer adds: the mimics that it notices, and the alerts that it raises when nothing is wrong.

use nhiguard_engine::{Layer, Policy};

use crate::Log;
use crate::thefts::Story;

pub const LEARNED: [Layer; 6] =
    [Layer::Amount, Layer::Ensemble, Layer::Critic, Layer::Entropy, Layer::Integrity, Layer::Evasion];

/// The defaults, but with just these of the learned layers.
pub fn with_only(on: &[Layer]) -> Policy {
    let off = LEARNED.into_iter().filter(|layer| !on.contains(layer));
    Policy { enabled_layers: on.to_vec(), disabled_layers: off.collect(), ..Policy::default() }
}

pub fn is_noticed(story: &Story, policy: Policy) -> Result<bool, String> {
    let (_, findings) = story.log.score_with(policy)?;
    Ok(findings.iter().any(|finding| finding.time >= story.start && finding.identities.contains(&story.victim)))
}

pub fn alerts(logs: &[Log], policy: &Policy) -> Result<usize, String> {
    logs.iter().map(|log| Ok(log.score_with(policy.clone())?.1.len())).sum()
}
