//! The responder: annotates every BLOCK, revokes where it may, and reports what it did.

mod act;
mod by_hand;
mod lease;
mod ledger;
mod plan;
mod tell;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use k8s_openapi::api::core::v1::ConfigMap;
use kube::Api;
use nhiguard_config::Config;
use nhiguard_crds::{Done, LenientProfile, Outcome, Suspect};
use nhiguard_engine::spec::{OptIn, Response};
use nhiguard_engine::{Decision, names};
use nhiguard_investigate::remedy;
use nhiguard_proto::ReportRequest;
use nhiguard_runtime::health::Health;
use nhiguard_runtime::objects::{EVICTED_PODS, PAUSE, Pause};
use nhiguard_runtime::telemetry::{self, KeyValue};
use nhiguard_runtime::{NO_ANSWER, chain, counter, now, refusal};

use self::act::{Place, Secrets};
pub use self::by_hand::revoke;
pub(crate) use self::lease::Lease;
use self::ledger::{Entries, Ledger, Mark, Revocation};
use self::plan::{Case, Plan, Target};
use crate::index::{self, Index};
use crate::operator::Operator;

const LOOK_EVERY: Duration = Duration::from_secs(1);
const RETRY_AFTER: Duration = Duration::from_secs(5);
/// Together with the time that a holder of the Lease may act for, less than a rival waits.
const TIMEOUT: Duration = Duration::from_secs(6);
const PART: &str = "responding";

const AFTER_EVICTION: &str = "Its token ends within 10 s of the pod";
const AFTER_DELETION: &str =
    "Its token ends within 10 s. Do not create a Secret of that name again: it can bring the same token back";
const OPEN_WATCHES: &str = "Watches and exec sessions that it has open, and tokens that it minted, outlive it";

counter!(RESPONSES, "nhiguard_responses", "What the responder did about blocks");

struct Responder<'a> {
    client: kube::Client,
    maps: Api<ConfigMap>,
    config: &'a Config,
    index: &'a Index,
    /// What this process has done, by finding, which status shows only once the operator has been told.
    done: HashMap<String, (Outcome, Instant)>,
    /// The findings whose marks are on objects, or none until the ledger has been read.
    marked: Option<Vec<(String, Mark)>>,
    /// The ledger as it was at the latest response, to tell when the rate limit has room again.
    latest: Entries,
}

pub(crate) async fn run(
    client: kube::Client,
    config: &Config,
    index: &Index,
    lease: &Lease,
    operator: &Arc<Operator>,
    health: &Health,
) {
    let maps = Api::namespaced(client.clone(), &config.namespace);
    let mut responder =
        Responder { client, maps, config, index, done: HashMap::new(), marked: None, latest: Entries::default() };
    telemetry::start_at_zero(&RESPONSES, &[("result", telemetry::variants::<Done>())]);
    let (mut changes, mut reporting) = (index.changes.subscribe(), None::<tokio::task::JoinHandle<()>>);
    loop {
        _ = tokio::time::timeout(LOOK_EVERY, changes.recv()).await;
        changes = changes.resubscribe();
        let blocks = responder.blocks();
        responder.done.retain(|finding, _| blocks.iter().any(|(_, suspect)| &suspect.finding == finding));
        if !lease.is_held() {
            responder.marked = None;
            continue;
        }
        for (user, suspect) in blocks.iter().filter(|(_, suspect)| suspect.ended_at.is_none()) {
            if responder.is_due(suspect) && lease.is_held() {
                responder.attempt(user, suspect).await;
            }
        }
        match tokio::time::timeout(TIMEOUT, responder.unmark(&blocks)).await {
            Ok(Err(error)) => health.failing(PART, format!("cannot take annotations off: {}", chain(&error))),
            Ok(Ok(())) => health.fine(PART),
            Err(_) => health.failing(PART, NO_ANSWER.to_owned()),
        }
        // Aside, so that an absent operator delays no response.
        if reporting.as_ref().is_none_or(tokio::task::JoinHandle::is_finished) {
            reporting = Some(tokio::spawn(report(operator.clone(), responder.unreported(&blocks))));
        }
    }
}

async fn report(operator: Arc<Operator>, reports: Vec<ReportRequest>) {
    let send = async {
        let mut client = operator.connect().await?;
        for report in &reports {
            client.report(operator.request(report.clone())?).await?;
        }
        Ok::<_, crate::operator::Error>(())
    };
    if !reports.is_empty() && !matches!(tokio::time::timeout(TIMEOUT, send).await, Ok(Ok(()))) {
        tokio::time::sleep(LOOK_EVERY).await;
    }
}

impl Responder<'_> {
    /// Those to revoke first, and of those the oldest.
    fn blocks(&self) -> Vec<(Arc<str>, Suspect)> {
        let contents = self.index.read();
        let all = contents
            .suspected
            .iter()
            .flat_map(|user| contents.accounts[user].suspects.iter().map(move |suspect| (user, suspect)));
        let mut blocks: Vec<_> = all
            .filter(|(_, suspect)| suspect.decision == Decision::Block)
            .map(|(user, suspect)| (user.clone(), suspect.clone()))
            .collect();
        blocks.sort_by_key(|(_, suspect)| (std::cmp::Reverse(suspect.action), suspect.since));
        blocks
    }

    fn is_due(&self, suspect: &Suspect) -> bool {
        let may_succeed = |outcome: &Outcome| {
            outcome.result.is_retried()
                && !(outcome.result == Done::RateLimited && self.latest.is_at_limit(&self.config.rates, now()))
        };
        match self.done.get(&suspect.finding) {
            Some((outcome, at)) => may_succeed(outcome) && at.elapsed() >= RETRY_AFTER,
            None => suspect.outcome.as_ref().is_none_or(may_succeed),
        }
    }

    fn unreported(&self, blocks: &[(Arc<str>, Suspect)]) -> Vec<ReportRequest> {
        let report = |(user, suspect): &(Arc<str>, Suspect)| {
            let (outcome, _) =
                self.done.get(&suspect.finding).filter(|(outcome, _)| suspect.outcome.as_ref() != Some(outcome))?;
            let (finding, message) = (suspect.finding.clone(), outcome.message.clone());
            Some(ReportRequest { account: user.to_string(), finding, result: format!("{:?}", outcome.result), message })
        };
        blocks.iter().filter_map(report).collect()
    }

    #[tracing::instrument(name = "respond", skip_all, fields(finding = suspect.finding))]
    async fn attempt(&mut self, user: &str, suspect: &Suspect) {
        let (result, message) = match tokio::time::timeout(TIMEOUT, self.respond(user, suspect)).await {
            Ok(Ok(Some(outcome))) => outcome,
            Ok(Ok(None)) => return,
            Ok(Err(error)) => (Done::Failed, format!("{}; trying again", chain(&error))),
            Err(_) => (Done::Failed, format!("{NO_ANSWER}; trying again")),
        };
        let outcome = Outcome { result, message: nhiguard_engine::text::printable(&message, 900) };
        if self
            .done
            .insert(suspect.finding.clone(), (outcome.clone(), Instant::now()))
            .is_none_or(|(before, _)| before != outcome)
        {
            RESPONSES.add(1, &[KeyValue::new("result", format!("{result:?}"))]);
            tracing::info!("{}: {result:?}: {}", names::short(user), outcome.message);
        }
    }

    /// None if the BLOCK has been lifted meanwhile.
    async fn respond(&mut self, user: &str, listed: &Suspect) -> kube::Result<Option<(Done, String)>> {
        let (namespace, account) = names::service_account(user).unwrap_or_default();
        let place = Place { client: &self.client, namespace, account };
        let secrets = if self.config.max_response == Response::Revoke { Secrets::Deletable } else { Secrets::Closed };
        // Our watches may be behind, and an eviction cannot be taken back.
        let profiles: Api<LenientProfile> = Api::namespaced(self.client.clone(), namespace);
        let (profile, pause, mut ledger, target) = tokio::try_join!(
            profiles.get_opt(account),
            self.maps.get_opt(PAUSE),
            Ledger::read(&self.maps),
            place.find(listed, secrets),
        )?;
        self.latest = ledger.entries.clone();
        let Some(profile) = profile.and_then(|profile| index::Account::of(profile, self.config)) else {
            return Ok(None);
        };
        let Some(suspect) =
            profile.suspects.iter().find(|suspect| suspect.finding == listed.finding && suspect.action.is_some())
        else {
            return Ok(None);
        };
        let pause = pause.as_ref().map_or(self.index.read().pause, Pause::read);

        let case = Case {
            user,
            suspect,
            evict_any_pod: profile.opt_in.contains(&OptIn::AnyPod),
            ledger: &ledger.entries,
            rates: &self.config.rates,
            now: now(),
        };
        let plan = case.plan(&target);
        let its_pod = !matches!(plan, Plan::Leave(Done::NotTheAccounts | Done::AlreadyGone, _))
            && matches!(target, Target::Pod(_));
        let isolated = profile.opt_in.contains(&OptIn::Isolate)
            && suspect.action == Some(Response::Revoke)
            && matches!(plan, Plan::Evict { .. });
        let mark = Mark { user: user.to_owned(), pod: suspect.pod.clone().filter(|_| its_pod), isolated };
        ledger.change(|entries| entries.mark(&suspect.finding, mark.clone())).await?;
        self.marked = Some(ledger.entries.marks.clone().into_iter().collect());
        let marking = async {
            place.mark_account(Some(suspect)).await?;
            if let Some(pod) = &mark.pod { place.mark_pod(pod, Some(suspect)).await } else { Ok(()) }
        };
        // Another webhook may refuse or hold up an annotation, which is no reason to spare the token.
        let marked = tokio::time::timeout(TIMEOUT / 3, marking)
            .await
            .unwrap_or_else(|elapsed| Err(kube::Error::Service(elapsed.into())));

        let (done, message) = match suspect.action {
            _ if let Plan::Leave(Done::AlreadyGone, why) = &plan => (Done::AlreadyGone, why.clone()),
            Some(Response::Revoke) if pause.allows_revoking(suspect.since.into()) => {
                let revoked = self.revoke(&place, suspect, plan, &target, &mut ledger).await;
                // What was refused for certain does not count against the limits.
                if revoked
                    .as_ref()
                    .map_or_else(|error| refusal(error).is_some(), |(done, _)| *done == Done::DisruptionBudget)
                {
                    ledger
                        .change(|entries| {
                            entries.revocations.retain(|revocation| revocation.finding != suspect.finding)
                        })
                        .await?;
                }
                revoked?
            }
            Some(Response::Revoke) => (Done::Paused, "enforcement was paused, so the token was not ended".to_owned()),
            _ => marked.map(|()| (Done::Annotated, rehearsal(suspect, &plan)))?,
        };
        if matches!(done, Done::Evicted | Done::SecretDeleted | Done::AlreadyGone | Done::NotTheAccounts) {
            return Ok(Some((done, message)));
        }
        let remedy = remedy(user, &suspect.credential, suspect.pod.as_deref());
        let finish = remedy.command.map(|command| format!(". The token is still valid; {}: {command}", remedy.effect));
        Ok(Some((done, message + &finish.unwrap_or_default())))
    }

    async fn revoke(
        &self,
        place: &Place<'_>,
        suspect: &Suspect,
        plan: Plan,
        target: &Target,
        ledger: &mut Ledger,
    ) -> kube::Result<(Done, String)> {
        let finding = &suspect.finding;
        // Counted before it is done: a crash in between errs towards too few.
        if let Plan::Evict { workload, .. } | Plan::DeleteSecret { workload, .. } = &plan
            && !ledger.entries.has(finding)
        {
            let revocation =
                Revocation { finding: finding.clone(), time: now(), workload: workload.clone(), kind: suspect.kind };
            ledger.change(|entries| entries.revoke(revocation, &self.config.rates)).await?;
        }
        match (plan, target) {
            (Plan::Evict { name, uid, .. }, _)
                if ledger.entries.marks.get(finding).is_some_and(|mark| mark.isolated) =>
            {
                place.isolate(&name, &uid, finding).await?;
                let limits =
                    "which holds only if the network plugin enforces policies and no other policy allows its traffic";
                Ok((Done::Isolated, format!("gave pod {name} a NetworkPolicy that allows nothing, {limits}")))
            }
            (Plan::Evict { name, uid, .. }, Target::Pod(pod)) => {
                act::save_pod(&self.maps, pod, suspect).await?;
                match place.evict(&name, &uid, self.config.eviction_grace_seconds).await {
                    Ok(()) => {
                        // Aside, so that it delays no other response.
                        let account = place.account.to_owned();
                        tokio::spawn(tell::evicted(self.client.clone(), pod.clone(), account, suspect.clone()));
                        let saved = format!("evicted pod {name}, saved in ConfigMap {EVICTED_PODS}");
                        Ok((Done::Evicted, format!("{saved}. {AFTER_EVICTION}. {OPEN_WATCHES}")))
                    }
                    Err(error) if refusal(&error) == Some(429) && chain(&error).contains("disruption budget") => Ok((
                        Done::DisruptionBudget,
                        format!("a disruption budget does not allow evicting pod {name}; trying again"),
                    )),
                    Err(error) => Err(error),
                }
            }
            (Plan::DeleteSecret { name, uid: uid @ Some(_), .. }, _) => {
                place.delete_secret(&name, uid).await?;
                Ok((Done::SecretDeleted, format!("deleted Secret {name}. {AFTER_DELETION}. {OPEN_WATCHES}")))
            }
            (Plan::Leave(done, why), _) => Ok((done, why)),
            _ => Ok((Done::NotTheAccounts, "what holds the token could not be checked".to_owned())),
        }
    }

    /// Undoes the annotations and isolation of blocks that were lifted or have ended.
    async fn unmark(&mut self, blocks: &[(Arc<str>, Suspect)]) -> kube::Result<()> {
        let stands = |finding: &String| blocks.iter().any(|(_, suspect)| &suspect.finding == finding);
        let paused = self.index.read().pause.paused;
        let enforced = |finding: &String| {
            !paused
                && blocks
                    .iter()
                    .any(|(_, suspect)| &suspect.finding == finding && suspect.action == Some(Response::Revoke))
        };
        let is_stale = |(finding, mark): &(String, Mark)| !stands(finding) || (mark.isolated && !enforced(finding));
        if self.marked.as_ref().is_some_and(|marked| !marked.iter().any(is_stale)) {
            return Ok(());
        }
        let mut ledger = Ledger::read(&self.maps).await?;
        for (finding, Mark { user, pod, isolated }) in ledger.entries.marks.clone().into_iter().filter(is_stale) {
            let (namespace, account) = names::service_account(&user).unwrap_or_default();
            let place = Place { client: &self.client, namespace, account };
            let mut remaining = blocks.iter().filter(|(other, _)| **other == *user).map(|(_, suspect)| suspect);
            place.mark_account(remaining.clone().next()).await?;
            if let Some(name) = &pod {
                if isolated {
                    place.release(name, &finding).await?;
                }
                place.mark_pod(name, remaining.find(|suspect| suspect.pod == pod)).await?;
            }
            if stands(&finding) {
                let message = "the pod is no longer isolated: enforcement was paused or lowered".to_owned();
                self.done.insert(finding.clone(), (Outcome { result: Done::Paused, message }, Instant::now()));
                ledger
                    .change(|entries| {
                        entries.mark(&finding, Mark { user: user.clone(), pod: pod.clone(), isolated: false })
                    })
                    .await?;
            } else {
                ledger.change(|entries| _ = entries.marks.remove(&finding)).await?;
            }
        }
        self.marked = Some(ledger.entries.marks.into_iter().collect());
        Ok(())
    }
}

/// Says what `Revoke` would have done.
fn rehearsal(suspect: &Suspect, plan: &Plan) -> String {
    let would = match (suspect.withheld, plan) {
        (Some(withheld), _) => format!("no more is done, because {}", withheld.explanation()),
        (None, Plan::Evict { name, .. }) => format!("Revoke would have evicted pod {name}"),
        (None, Plan::DeleteSecret { name, .. }) => format!("Revoke would have deleted Secret {name}"),
        (None, Plan::Leave(_, why)) => format!("Revoke would not have ended the token: {why}"),
    };
    let refused = match suspect.action {
        Some(Response::Deny) => {
            "its writes are refused at admission, and its reads where the authorization webhook is set up; open watches go on; "
        }
        Some(Response::Confine) => {
            "it is held to the account's usual calls: writes at admission, and reads where the authorization webhook is set up; "
        }
        _ => "",
    };
    format!("annotated; {refused}{would}")
}
