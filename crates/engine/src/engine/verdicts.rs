//! Findings that are about a whole identity, or several, rather than one credential.

use super::core::{Call, Engine};
use crate::decide;
use crate::layers::Conclusion;
use crate::show::view;
use crate::state::campaign::{Campaign, Member};
use crate::state::evidence::{Detail, Note};
use crate::state::identity::VERDICT_SHOWN_FOR;
use crate::state::token::Suspicion;
use crate::tuning::weight;
use crate::vocabulary::credential::Credential;
use crate::vocabulary::finding::{self, Decision, Finding, Kind, Layer, Verdict};
use crate::vocabulary::time::{MINUTE, Time};
use crate::vocabulary::{hash, names, text};
use crate::weigh::trust::Scale;

impl Engine {
    pub(super) fn conclude(&mut self, call: Call<'_>, Conclusion { kind, reason }: Conclusion) {
        let (user, time, subject) = (call.event.user, call.event.time, &mut self.known.subjects[call.at.subject]);
        let identity = &mut subject.identity;
        identity.verdicts.retain(|verdict| time - verdict.since < VERDICT_SHOWN_FOR);
        let is_told = identity.muted.contains(&kind) || identity.verdicts.iter().any(|verdict| verdict.kind == kind);
        if is_told || !self.known.policy.uses(kind.layer()) {
            return;
        }
        let id = format!("{:016x}", hash::key(hash::key(time.0 as u64, user), kind.code()));
        identity.verdicts.push(Verdict { kind, since: time, finding: id.clone(), reason: reason.clone() });
        self.findings.push(Finding {
            trust: finding::rounded(view::worst_trust(subject, time).mean()),
            owners: subject.settings.owners.clone(),
            ..alert(id, time, kind, vec![user.to_owned()], reason)
        });
    }

    /// Notes that an account went for an object that was surprising for it, as others may have.
    pub(super) fn correlate(&mut self, call: Call<'_>) {
        let (event, is_blocked) = (call.event, self.read(call).0.token.decision(call.event.time) == Decision::Block);
        if is_blocked || !self.known.policy.uses(Layer::Campaign) {
            return;
        }
        let member = Member { user: event.user.to_owned(), token: Credential::of(event).key() };
        let label = || text::printable(&format!("{} {}/{}", event.resource, event.namespace, event.name), 160);
        if let Some(campaign) =
            self.known.surroundings.campaigns.visit(call.operation.object(event), label, member, event.time)
        {
            let mut finding = finding_of(&campaign);
            campaign.members.iter().for_each(|member| _ = self.join(member, &mut finding, event.time));
            self.findings.push(finding);
        }
    }

    /// Puts a token under a campaign's finding, in place of an ALERT of its own.
    fn join(&mut self, member: &Member, campaign: &mut Finding, now: Time) -> Option<()> {
        let subject = self.known.subjects.get_mut(member.user.as_str())?;
        let token = subject.identity.tokens.get_mut(&member.token)?;
        let with_evidence = token.callers.iter_mut().enumerate().filter(|(_, caller)| caller.evidence.is_some());
        let (index, caller) = with_evidence.max_by_key(|(_, caller)| caller.last)?;
        let evidence = caller.evidence();
        evidence.add(Note::new(campaign.kind, 0, weight::CAMPAIGN, Detail::Text(campaign.reasons[0].clone())), now);
        evidence.alerted = Some((campaign.kind, now));
        evidence.weighed.keys().for_each(|&key| subject.identity.baseline.doubt(key));

        let token = &subject.identity.tokens[&member.token];
        let caller = &token.callers[index];
        let trust =
            finding::rounded(Scale::of(subject, now).trust(decide::against(subject, token, caller, now)).mean());
        let (address, other_program) = (caller.address, caller.program.is_some());
        let token = subject.identity.tokens.get_mut(&member.token)?;
        if token.decision(now) != Decision::Block {
            let recent = token.suspicion.take().filter(|old| now - old.since < MINUTE && old.finding != campaign.id);
            campaign.replaces.extend(recent.map(|old| old.finding));
            let (kind, finding, reasons) = (campaign.kind, campaign.id.clone(), campaign.reasons.clone());
            token.suspicion = Some(Box::new(Suspicion {
                since: now,
                kind,
                finding,
                address,
                other_program,
                trust,
                reasons,
                ..Suspicion::default()
            }));
        }
        campaign.trust = campaign.trust.min(trust);
        let owners: Vec<_> =
            subject.settings.owners.iter().filter(|owner| !campaign.owners.contains(owner)).cloned().collect();
        campaign.owners.extend(owners);
        subject.changed = true;
        Some(())
    }
}

fn alert(id: String, time: Time, kind: Kind, identities: Vec<String>, reason: String) -> Finding {
    Finding {
        id,
        time,
        decision: Decision::Alert,
        kind,
        identities,
        trust: 1.0,
        reasons: vec![reason],
        ..Finding::default()
    }
}

/// Its id and time stay the same as it grows, so a later finding replaces the earlier.
fn finding_of(campaign: &Campaign) -> Finding {
    let users: Vec<_> = campaign.members.iter().map(|member| member.user.clone()).collect();
    let shown: Vec<_> = users.iter().take(4).map(|user| text::printable(&names::short(user), 80)).collect();
    let targets = text::list(&campaign.targets[..campaign.targets.len().min(3)], campaign.targets.len());
    let reason =
        format!("{} each reached for {targets} within hours; none of them had before", text::list(&shown, users.len()));
    let id = format!("{:016x}", hash::key(campaign.since.0 as u64, &users[0]));
    alert(id, campaign.since, Kind::CoordinatedCampaign, users, reason)
}
