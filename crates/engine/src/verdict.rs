//! Findings that are about a whole identity, or several, rather than one credential.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::campaign::Campaign;
use crate::evidence::{Force, Piece};
use crate::finding::{self, Finding, Kind};
use crate::identity::Identity;
use crate::layers::Conclusion;
use crate::time::{DAY, MINUTE, Span, Time};
use crate::token::Charge;
use crate::trust::Decision;
use crate::{hash, names, text};

/// A verdict makes its identity ALERT for this long, and is not given again for [`SHOWN_FOR`].
pub(crate) const ALERTS_FOR: Span = DAY;
pub(crate) const SHOWN_FOR: Span = 30 * DAY;
const CAMPAIGN: f32 = 3.0;

/// What a layer has concluded about the identity as a whole. It raises an ALERT and is never enforced.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Verdict {
    pub kind: Kind,
    #[schemars(with = "jiff::Timestamp")]
    pub since: Time,
    /// The id of the finding.
    pub finding: String,
    pub reason: String,
}

fn finding(id: String, time: Time, kind: Kind, identities: Vec<String>, reason: String) -> Finding {
    Finding {
        id,
        time,
        decision: Decision::Alert,
        kind,
        identities,
        credential: None,
        suspect: None,
        pod: None,
        address: None,
        trust: 1.0,
        reasons: vec![reason],
        rules: Vec::new(),
        owners: Vec::new(),
        action: None,
        withheld: None,
        replaces: Vec::new(),
    }
}

impl Identity {
    pub(crate) fn conclude(
        &mut self,
        user: &str,
        Conclusion { kind, reason }: Conclusion,
        time: Time,
    ) -> Option<Finding> {
        self.verdicts.retain(|verdict| time - verdict.since < SHOWN_FOR);
        if self.muted.contains(&kind) || self.verdicts.iter().any(|verdict| verdict.kind == kind) {
            return None;
        }
        let id = format!("{:016x}", hash::key(hash::key(time.0 as u64, user), kind.code()));
        self.verdicts.push(Verdict { kind, since: time, finding: id.clone(), reason: reason.clone() });
        let trust = finding::rounded(self.worst_trust(time).mean());
        Some(Finding {
            trust,
            owners: self.settings.owners.clone(),
            ..finding(id, time, kind, vec![user.to_owned()], reason)
        })
    }

    /// Puts one of its tokens under a campaign's finding, in place of an ALERT of its own.
    pub(crate) fn join(&mut self, token: u64, campaign: &mut Finding, now: Time) {
        let scale = self.scale(now);
        let Some(token) = self.tokens.get_mut(&token) else { return };
        let Some(caller) =
            token.callers.iter_mut().filter(|caller| caller.evidence.is_some()).max_by_key(|caller| caller.last)
        else {
            return;
        };
        let evidence = caller.evidence(0);
        evidence.add(
            Piece { kind: Kind::CoordinatedCampaign, key: 0, force: Force::Mild, weight: CAMPAIGN },
            now,
            |_| campaign.reasons[0].clone(),
        );
        evidence.counted().for_each(|lesson| self.baseline.doubt(lesson));
        let (trust, reasons) = (finding::rounded(scale.trust(evidence.weights(now)).mean()), evidence.reasons());
        if token.decision() != Decision::Block {
            let recent =
                token.charge.take().filter(|charge| now - charge.since < MINUTE && charge.finding != campaign.id);
            campaign.replaces.extend(recent.map(|charge| charge.finding));
            token.charge = Some(Box::new(Charge {
                finding: campaign.id.clone(),
                trust,
                reasons,
                ..Charge::new(Decision::Alert, campaign.kind, now)
            }));
        }
        campaign.trust = campaign.trust.min(trust);
        campaign.owners.extend(
            self.settings.owners.iter().filter(|owner| !campaign.owners.contains(owner)).cloned().collect::<Vec<_>>(),
        );
        self.changed = true;
    }
}

impl Campaign {
    /// Its id and time stay the same as it grows, so a later finding replaces the earlier.
    pub fn finding(&self) -> Finding {
        let users: Vec<_> = self.members.iter().map(|member| member.user.clone()).collect();
        let shown: Vec<_> = users.iter().take(4).map(|user| text::printable(&names::short(user), 80)).collect();
        let targets = text::list(&self.targets[..self.targets.len().min(3)], self.targets.len());
        let reason = format!(
            "{} each reached for {targets} within hours; none of them had before",
            text::list(&shown, users.len())
        );
        finding(
            format!("{:016x}", hash::key(self.since.0 as u64, &users[0])),
            self.since,
            Kind::CoordinatedCampaign,
            users,
            reason,
        )
    }
}
