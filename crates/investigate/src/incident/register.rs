//! Files each finding under an incident, and follows incidents until they are closed.

use std::collections::{BTreeSet, HashMap};

use indexmap::IndexMap;
use nhiguard_engine::spec::{Override, OverrideAction, Response};
use nhiguard_engine::time::DAY;
use nhiguard_engine::{Decision, Engine, Finding, Time, View, Withheld, names};

use super::{Closing, Incident, State, Token};

/// Beyond this many, the least urgent goes. Its findings stay in the history.
const MAX_INCIDENTS: usize = 20_000;
/// A flood of tokens or findings goes on in another incident.
const MAX_FINDINGS: usize = 256;

/// Something has become of the token of this finding.
pub type News = String;

#[derive(Default)]
pub struct Register {
    incidents: IndexMap<String, Incident>,
    /// The incident of each finding.
    filed: HashMap<String, String>,
    changed: BTreeSet<String>,
}

impl Register {
    pub fn iter(&self) -> impl Iterator<Item = &Incident> {
        self.incidents.values()
    }

    pub fn of_finding(&self, id: &str) -> Option<&Incident> {
        self.incidents.get(self.filed.get(id)?)
    }

    /// `minted` says whether a token got this finding's token made.
    pub(crate) fn file(&mut self, finding: &Finding, minted: impl Fn(&Token) -> bool) {
        let takes = |incident: &&Incident| {
            let is_current = incident.decision == Decision::Block || finding.time - incident.latest() < DAY;
            let is_same = |token: &Token| {
                let is_same_thief = token.address.is_some() && token.address == finding.address;
                // A verdict is about the account as a whole.
                let is_its = finding.suspect.as_ref().is_none_or(|credential| *credential == token.credential);
                matches!(&finding.identities[..], [user] if *user == token.user) && (is_its || is_same_thief)
            };
            let is_related = incident.tokens.iter().any(|token| is_same(token) || minted(token))
                || (incident.tokens.is_empty() && incident.accounts == finding.identities);
            is_related && is_current && incident.findings.len() < MAX_FINDINGS
        };
        let known = self.of_finding(&finding.id).or_else(|| self.iter().filter(|it| !it.is_closed()).find(takes));
        let id = known.map_or(&finding.id, |incident| &incident.id).clone();
        let incident = self.incidents.entry(id.clone()).or_insert_with(|| Incident {
            id: id.clone(),
            opened: finding.time,
            ..Incident::default()
        });
        incident.add(finding);
        self.filed.insert(finding.id.clone(), id.clone());
        self.changed.insert(id);
        if self.incidents.len() > MAX_INCIDENTS {
            let least = self.iter().max_by_key(|incident| incident.urgency()).map(|incident| incident.id.clone());
            least.iter().for_each(|id| self.remove(id));
        }
    }

    /// Notes what the responder did. Returns whether that is news.
    pub fn note_outcome(&mut self, finding: &str, outcome: &str) -> bool {
        let Some(incident) = self.filed.get(finding).and_then(|id| self.incidents.get_mut(id)) else { return false };
        let Some(token) = incident.tokens.iter_mut().find(|token| token.finding == finding) else { return false };
        self.changed.insert(incident.id.clone());
        token.outcome.replace(outcome.to_owned()).is_none_or(|before| before != outcome)
    }

    /// Brings the incidents that are not closed up to date. `overrides` gives those of a username's profile.
    ///
    /// `keeper` is the account whose profile closes an incident that has no profile of its own.
    pub fn review<'a>(
        &mut self,
        engine: &Engine,
        overrides: impl Fn(&str) -> &'a [Override],
        keeper: &str,
        now: Time,
    ) -> Vec<News> {
        let (mut views, mut news) = (HashMap::<String, View>::new(), Vec::new());
        for incident in self.incidents.values_mut().filter(|incident| !incident.is_closed()) {
            let before = incident.clone();
            for user in &before.accounts {
                incident.follow(user, views.entry(user.clone()).or_insert_with(|| engine.view(user, now)));
            }
            let stands = |user: &String| views[user].clone().open_findings(now).iter().any(|id| before.has_finding(id));
            let has_faded = incident.decision != Decision::Block && !before.accounts.iter().any(stands);
            let faded = has_faded.then(|| Closing { time: now, reason: "its alerts no longer stand".to_owned() });
            incident.closing = incident.closing_by_person(&overrides, keeper).or(faded);
            incident.settle();
            let ended = incident.tokens.iter().zip(&before.tokens).filter(|(now, then)| now.ended != then.ended);
            news.extend(ended.filter(|_| !incident.is_closed()).map(|(token, _)| token.finding.clone()));
            if *incident != before {
                self.changed.insert(incident.id.clone());
            }
        }
        news
    }

    /// Closes those that `is_over` picks, with no person's word.
    pub fn close_if(&mut self, is_over: impl Fn(&Incident) -> bool, reason: &str) {
        for incident in self.incidents.values_mut().filter(|incident| !incident.is_closed() && is_over(incident)) {
            incident.closing = Some(Closing { time: incident.latest(), reason: reason.to_owned() });
            incident.settle();
            self.changed.insert(incident.id.clone());
        }
    }

    /// Drops the closed ones whose findings are all older than `cutoff`.
    pub(crate) fn retain(&mut self, cutoff: Time) {
        let old = self.iter().filter(|incident| incident.is_closed() && incident.latest() < cutoff);
        old.map(|incident| incident.id.clone()).collect::<Vec<_>>().iter().for_each(|id| self.remove(id));
    }

    fn remove(&mut self, id: &str) {
        let findings = self.incidents.swap_remove(id).into_iter().flat_map(|incident| incident.findings);
        findings.for_each(|(_, finding)| _ = self.filed.remove(&finding));
        self.changed.insert(id.to_owned());
    }

    /// What changed since the last call, to store. None for one that is gone.
    pub fn take_changed(&mut self) -> impl Iterator<Item = (String, Option<&Incident>)> {
        let incidents = &self.incidents;
        std::mem::take(&mut self.changed).into_iter().map(|id| (id.clone(), incidents.get(&id)))
    }

    pub fn restore(&mut self, incident: Incident) {
        self.filed.extend(incident.findings.iter().map(|(_, finding)| (finding.clone(), incident.id.clone())));
        self.incidents.insert(incident.id.clone(), incident);
    }
}

impl Incident {
    fn add(&mut self, finding: &Finding) {
        let others: Vec<_> = finding.identities.iter().filter(|user| !self.accounts.contains(user)).cloned().collect();
        self.accounts.extend(others);
        // A log that is replayed after a crash makes its findings again.
        if self.has_finding(&finding.id) {
            return;
        }
        self.findings.push((finding.time, finding.id.clone()));
        if finding.decision > self.decision {
            (self.decision, self.kind) = (finding.decision, finding.kind);
            self.reason = finding.reasons.first().cloned().unwrap_or_default();
        }
        if let ([user], Some(credential)) = (&finding.identities[..], &finding.suspect) {
            let token = self.token(user, credential);
            // A lesser finding does not take the place of the block that the responder reports on.
            if finding.decision == Decision::Block || !token.was_blocked {
                *token = Token {
                    pod: finding.pod.clone(),
                    address: finding.address.or(token.address),
                    finding: finding.id.clone(),
                    since: finding.time,
                    was_blocked: finding.decision == Decision::Block,
                    action: finding.action,
                    withheld: finding.withheld,
                    outcome: None,
                    ended: None,
                    ..token.clone()
                };
            }
        }
        self.settle();
    }

    fn token(&mut self, user: &str, credential: &str) -> &mut Token {
        let known = self.tokens.iter().position(|token| token.user == user && token.credential == credential);
        let index = known.unwrap_or_else(|| {
            self.tokens.push(Token { user: user.to_owned(), credential: credential.to_owned(), ..Token::default() });
            self.tokens.len() - 1
        });
        &mut self.tokens[index]
    }

    fn follow(&mut self, user: &str, view: &View) {
        for token in self.tokens.iter_mut().filter(|token| token.user == user) {
            let suspect = view.suspects.iter().find(|suspect| suspect.credential == token.credential);
            (token.action, token.withheld) = suspect.map_or((None, None), |it| (it.action, it.withheld));
            let is_spared = matches!(token.withheld, Some(Withheld::NotReplaceable | Withheld::WholeAccount));
            token.is_to_end =
                token.action == Some(Response::Revoke) || (is_spared && view.settings.response == Response::Revoke);
            token.ended = suspect.map_or(token.ended, |suspect| suspect.ended);
        }
        // Replicas that meet the same change share one finding. One about several accounts has no token of its own.
        let has_token = !self.tokens.is_empty();
        for suspect in view.suspects.iter().filter(|_| has_token) {
            if self.has_finding(&suspect.finding) && self.tokens.len() < MAX_FINDINGS {
                let token = self.token(user, &suspect.credential);
                if token.finding.is_empty() {
                    (token.finding, token.since, token.pod) =
                        (suspect.finding.clone(), suspect.since, suspect.pod.clone());
                }
            }
        }
    }

    /// A person closes it by name, or by lifting every block of it. Neither counts for what they had not yet seen.
    fn closing_by_person<'a>(&self, overrides: impl Fn(&str) -> &'a [Override], keeper: &str) -> Option<Closing> {
        let closing = |entry: &Override, otherwise: &str| Closing {
            time: entry.at.into(),
            reason: entry.reason.clone().unwrap_or_else(|| otherwise.to_owned()),
        };
        let closes = |entry: &&Override| {
            entry.action == OverrideAction::Close
                && entry.credential.as_deref() == Some(&self.id)
                && Time::from(entry.at) >= self.latest()
        };
        let own = self.accounts.first().filter(|user| names::service_account(user).is_some());
        if let Some(entry) = own.map(String::as_str).into_iter().chain([keeper]).flat_map(&overrides).find(closes) {
            return Some(closing(entry, "no reason was given"));
        }
        let lift = |token: &Token| {
            let lifts = overrides(&token.user).iter().filter(|entry| entry.lifts() && entry.covers(&token.credential));
            lifts.into_iter().find(|entry| Time::from(entry.at) >= token.since)
        };
        let lifts = self.stolen().map(lift).collect::<Option<Vec<_>>>()?;
        lifts.into_iter().max_by_key(|entry| entry.at).map(|entry| closing(entry, "a person lifted it"))
    }

    fn settle(&mut self) {
        let has_ended = self.stolen().next().is_some() && self.stolen().all(|token| token.ended.is_some());
        self.state = match self.closing {
            Some(_) => State::Closed,
            None if has_ended => State::Contained,
            None => State::Open,
        };
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use serde_json::json;

    use super::*;

    const USER: &str = "system:serviceaccount:shop:cart";

    fn finding(id: &str, second: i64, decision: Decision, credential: &str) -> Finding {
        let (identities, suspect) = (vec![USER.to_owned()], Some(credential.to_owned()));
        Finding { id: id.into(), time: Time(second * 1_000_000), decision, identities, suspect, ..Finding::default() }
    }

    fn states(findings: &[Finding], overrides: &[(&str, Option<&str>, i64)]) -> Vec<(String, State)> {
        let entry = |&(action, credential, second): &(&str, Option<&str>, i64)| {
            let entry = json!({"action": action, "credential": credential, "at": Time(second * 1_000_000)});
            serde_json::from_value(entry).unwrap()
        };
        let (mut register, overrides) = (Register::default(), overrides.iter().map(entry).collect::<Vec<_>>());
        findings.iter().for_each(|finding| register.file(finding, |_| false));
        register.review(&Engine::new(Arc::default()), |_| &overrides, "", Time(DAY));
        register.iter().map(|incident| (incident.id.clone(), incident.state)).collect()
    }

    #[test]
    fn one_credential_is_one_incident_and_only_an_alert_closes_by_itself() {
        let findings = [
            finding("a", 1, Decision::Alert, "pod:1"),
            finding("b", 2, Decision::Block, "pod:1"),
            finding("b", 2, Decision::Block, "pod:1"),
            finding("c", 3, Decision::Alert, "pod:2"),
        ];
        assert_eq!(states(&findings, &[]), [("a".into(), State::Open), ("c".into(), State::Closed)]);
    }

    #[test]
    fn a_person_closes_only_what_they_have_seen() {
        let findings = [finding("a", 1, Decision::Block, "pod:1"), finding("b", 5, Decision::Block, "pod:1")];
        for (entry, state) in [
            (("Close", Some("a"), 6), State::Closed),
            (("Close", Some("a"), 4), State::Open),
            (("Close", None, 6), State::Open),
            (("Unblock", None, 6), State::Closed),
            (("Unblock", None, 4), State::Open),
            (("MarkBenign", Some("pod:2"), 6), State::Open),
            (("MarkConfirmed", None, 6), State::Open),
        ] {
            assert_eq!(states(&findings, &[entry])[0].1, state, "{entry:?}");
        }
    }
}
