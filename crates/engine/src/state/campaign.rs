//! Notices several identities that reach for the same objects, all new to them, at about the same time.

use serde::{Deserialize, Serialize};

use crate::vocabulary::hash::{self, Map};
use crate::vocabulary::time::{HOUR, Span, Time};

const WINDOW: Span = 6 * HOUR;
const MAX_TARGETS: usize = 4096;
const MAX_VISITORS: usize = 16;
/// Two identities with three targets in common, or three with two.
const OVERLAP: usize = 6;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Campaigns {
    targets: Map<u64, Target>,
    open: Vec<Campaign>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Target {
    label: String,
    visits: Vec<(Member, Time)>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Member {
    pub user: String,
    /// The key of the credential that it used.
    pub token: u64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Campaign {
    pub since: Time,
    last: Time,
    pub members: Vec<Member>,
    pub targets: Vec<String>,
}

impl Campaigns {
    /// Notes an unusual visit. Returns the campaign, if this began it or brought it a member.
    pub(crate) fn visit(
        &mut self,
        target: u64,
        label: impl FnOnce() -> String,
        visitor: Member,
        now: Time,
    ) -> Option<Campaign> {
        let first_visitor = |target: &Target| target.visits.first().map_or(0, |(member, _)| hash::key(0, &member.user));
        hash::make_room(&mut self.targets, MAX_TARGETS, first_visitor);
        let visits =
            &mut self.targets.entry(target).or_insert_with(|| Target { label: label(), visits: Vec::new() }).visits;
        visits.retain(|(member, at)| member.user != visitor.user && now - *at < WINDOW);
        visits.truncate(MAX_VISITORS);
        visits.push((visitor.clone(), now));
        let mut members: Vec<_> = visits.iter().map(|(member, _)| member.clone()).collect();
        if members.len() < 2 {
            return None;
        }

        let visited = |target: &Target, user: &str| {
            target.visits.iter().any(|(member, at)| member.user == user && now - *at < WINDOW)
        };
        let own: Vec<_> = self.targets.values().filter(|target| visited(target, &visitor.user)).collect();
        members.retain(|member| own.iter().filter(|target| visited(target, &member.user)).count() >= 2);
        let shared = own.iter().filter(|target| members.iter().all(|member| visited(target, &member.user)));
        let targets: Vec<_> = shared.map(|target| target.label.clone()).collect();
        if members.len() < 2 || members.len() * targets.len() < OVERLAP {
            return None;
        }

        let knows =
            |campaign: &Campaign, member: &Member| campaign.members.iter().any(|known| known.user == member.user);
        let Some(campaign) = self.open.iter_mut().find(|campaign| members.iter().any(|member| knows(campaign, member)))
        else {
            self.open.push(Campaign { since: now, last: now, members, targets });
            return self.open.last().cloned();
        };
        members.retain(|member| !knows(campaign, member));
        (campaign.last, campaign.targets) = (now, targets);
        let grew = !members.is_empty() && campaign.members.len() < 4 * MAX_VISITORS;
        grew.then(|| {
            campaign.members.extend(members);
            campaign.clone()
        })
    }

    pub(crate) fn sweep(&mut self, now: Time) {
        self.targets.retain(|_, target| target.visits.iter().any(|&(_, at)| now - at < WINDOW));
        self.open.retain(|campaign| now - campaign.last < WINDOW);
    }
}
