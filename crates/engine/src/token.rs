//! One credential of an identity, and the callers that hold it.

use std::net::IpAddr;

use compact_str::CompactString;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::credential::Credential;
use crate::evidence::{Evidence, Weights};
use crate::finding::{Kind, Withheld};
use crate::spec::Response;
use crate::time::Time;
use crate::trust::{Decision, Scale};

const MAX_CALLERS: usize = 32;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Token {
    /// A [`Credential`], as text.
    pub credential: CompactString,
    pub pod_name: CompactString,
    pub first: Time,
    pub last: Time,
    pub home: Home,
    /// Until then its pod runs a new release, whose new habits are learned.
    pub fresh_until: Time,
    /// It replaces a blocked pod, so its evidence counts double.
    pub inherits_suspicion: bool,
    pub callers: SmallVec<[Caller; 1]>,
    pub charge: Option<Box<Charge>>,
    /// When it stopped being valid.
    pub ended: Option<Time>,
    /// A person cleared the evidence from before this time.
    pub forgiven: Time,
}

/// Where a pod calls from.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Home {
    /// The address of each IP family.
    pub addresses: [Option<IpAddr>; 2],
    /// The address before, and when the new one was first used. Calls from the old one may still arrive late.
    pub moved: Option<Box<(IpAddr, Time)>>,
    pub calls: u64,
    pub last: Time,
    /// The log shows this pod's true address, so a call from elsewhere means something.
    pub confirmed: bool,
}

/// A credential at one address, or wherever the address says nothing.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Caller {
    pub address: Option<IpAddr>,
    pub standing: Standing,
    pub first: Time,
    pub last: Time,
    pub calls: u64,
    /// Calls that count against it if it turns out not to be the owner.
    pub unweighed: u32,
    /// It came with a program that the identity has never used.
    pub foreign_agent: bool,
    /// Its pod may have been restarted at this address: it is near the old one, where the calls had stopped.
    pub may_be_restart: bool,
    /// It has done more than ask who the token is, as a service that only checks tokens would.
    pub acted: bool,
    /// The key of its last user agent, and whether that is a listed one.
    pub agent: (u64, bool),
    /// The current burst window and the calls in it.
    pub window: (i64, u32),
    pub evidence: Option<Box<Evidence>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Standing {
    Owner,
    /// At a new address: the owner may have moved.
    Unproven,
    /// Probably not the owner.
    Stranger,
    /// Not the owner: the pod is elsewhere.
    Thief,
}

/// The ALERT or BLOCK that a credential is under.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Charge {
    pub decision: Decision,
    pub since: Time,
    pub kind: Kind,
    pub finding: String,
    pub credential_id: Option<String>,
    pub address: Option<IpAddr>,
    pub trust: f64,
    pub reasons: Vec<String>,
    /// Fixed when the BLOCK is made, so that no later edit turns an old BLOCK into an eviction.
    pub action: Response,
    pub withheld: Option<Withheld>,
}

impl Charge {
    pub fn new(decision: Decision, kind: Kind, since: Time) -> Self {
        let (finding, credential_id, address, trust, reasons, action, withheld) = Default::default();
        Self { decision, since, kind, finding, credential_id, address, trust, reasons, action, withheld }
    }
}

impl Token {
    pub fn new(credential: Credential<'_>, pod_name: &str, time: Time) -> Self {
        Self {
            credential: compact_str::format_compact!("{credential}"),
            pod_name: pod_name.into(),
            first: time,
            last: time,
            home: Home::default(),
            fresh_until: Time(0),
            inherits_suspicion: false,
            callers: SmallVec::new(),
            charge: None,
            ended: None,
            forgiven: Time(0),
        }
    }

    pub fn credential(&self) -> Credential<'_> {
        Credential::parse(&self.credential)
    }

    pub fn decision(&self) -> Decision {
        self.charge.as_ref().map_or(Decision::Allow, |charge| charge.decision)
    }

    pub fn has_evidence(&self) -> bool {
        self.charge.is_some() || self.callers.iter().any(|caller| caller.evidence.is_some())
    }

    pub fn find_caller(&self, address: Option<IpAddr>) -> Option<usize> {
        self.callers.iter().position(|caller| caller.address == address)
    }

    pub fn add_caller(&mut self, address: Option<IpAddr>, standing: Standing, time: Time) -> usize {
        let mut caller = Caller {
            address,
            standing,
            first: time,
            last: time,
            calls: 0,
            unweighed: 0,
            foreign_agent: false,
            may_be_restart: false,
            acted: false,
            agent: (0, false),
            window: (0, 0),
            evidence: None,
        };
        if self.callers.len() >= MAX_CALLERS {
            let newest_first = |&(_, caller): &(usize, &Caller)| (caller.standing == Standing::Owner, caller.last);
            let with_address = self.callers.iter().enumerate().filter(|(_, caller)| caller.address.is_some());
            if let Some((index, _)) = with_address.min_by_key(newest_first) {
                // The newcomer takes over the evidence, so that changing address does not shed it.
                caller.evidence = self.callers.remove(index).evidence;
            }
        }
        self.callers.push(caller);
        self.callers.len() - 1
    }

    /// Whether an ALERT's evidence has faded to half of what raised it. The margin keeps it from flapping.
    pub fn alert_has_lapsed(&self, scale: Scale, now: Time) -> bool {
        let stands = |caller: &Caller| scale.decide(caller.weights(now).scaled(2.0)) != Decision::Allow;
        self.decision() == Decision::Alert && !self.callers.iter().any(stands)
    }

    pub fn lapse_alert(&mut self, scale: Scale, now: Time) {
        if self.alert_has_lapsed(scale, now) {
            self.charge = None;
        }
    }

    /// The caller with the most evidence against it.
    pub fn worst(&self, now: Time) -> Option<&Caller> {
        let with_evidence = self.callers.iter().filter(|caller| caller.evidence.is_some());
        with_evidence.max_by(|a, b| a.weights(now).sum().total_cmp(&b.weights(now).sum()))
    }
}

impl Caller {
    pub fn weights(&self, now: Time) -> Weights {
        self.evidence.as_ref().map_or_else(Weights::default, |evidence| evidence.weights(now))
    }

    pub fn is_foreign(&self) -> bool {
        matches!(self.standing, Standing::Stranger | Standing::Thief)
    }

    /// Its evidence, begun now if it has none.
    pub fn evidence(&mut self, earlier_calls: u64) -> &mut Evidence {
        self.evidence.get_or_insert_with(|| {
            let mut evidence = Box::<Evidence>::default();
            evidence.earlier_calls = earlier_calls;
            evidence
        })
    }
}
