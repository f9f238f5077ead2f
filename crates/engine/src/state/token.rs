//! One credential of an identity, and the callers that hold it.

use std::net::IpAddr;

use compact_str::CompactString;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::evidence::{Cause, Evidence};
use crate::layers::amount::Windows;
use crate::tuning::SIGN_LASTS;
use crate::vocabulary::credential::Credential;
use crate::vocabulary::finding::{Decision, Kind, Sign, Withheld};
use crate::vocabulary::spec::Response;
use crate::vocabulary::time::Time;

const MAX_CALLERS: usize = 32;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Token {
    /// A [`Credential`], as text.
    pub credential: CompactString,
    pub pod_name: CompactString,
    pub first: Time,
    pub last: Time,
    pub home: Home,
    pub lease: Lease,
    /// Its pod replaces a blocked one, so its start excuses nothing.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub replaces_blocked: bool,
    /// Who minted it, if the log shows that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub minted: Option<Box<Minted>>,
    pub callers: SmallVec<[Caller; 1]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub suspicion: Option<Box<Suspicion>>,
    /// When it stopped being valid.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ended: Option<Time>,
    /// A person cleared the evidence from before this time.
    pub forgiven: Time,
    /// The key of its last user agent, if that is a program of the owner's and on no list.
    #[serde(skip)]
    pub usual_agent: u64,
}

/// Where a pod calls from.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Home {
    /// The address of each IP family.
    pub addresses: [Option<IpAddr>; 2],
    /// The address before, and when the new one was first used. Calls from the old one may still arrive late.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub moved: Option<Box<(IpAddr, Time)>>,
    pub calls: u64,
    pub last: Time,
    /// The log shows this pod's true address, so a call from elsewhere means something.
    pub confirmed: bool,
}

/// How it stands in an election.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Lease {
    #[default]
    Unseen,
    Waiting,
    Won(Time),
    /// It led from the first.
    Held,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Minted {
    pub by: String,
    pub at: Time,
    /// What the minter's BLOCK rested on, if it was under one.
    pub grounds: Option<Grounds>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Caller {
    /// None at its pod, or wherever the address says nothing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub address: Option<IpAddr>,
    /// Its program, if that is not the owner's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub program: Option<Box<str>>,
    pub place: Place,
    pub first: Time,
    pub last: Time,
    pub calls: u64,
    /// Its pod may have been restarted at this address: it is near the old one, where the calls had stopped.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub may_be_restart: bool,
    /// It has done more than ask about the token itself.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub acted: bool,
    /// It has taken a new step, or gone where the account does not.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub acted_anew: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub windows: Option<Box<Windows>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub evidence: Option<Box<Evidence>>,
}

/// Whose a caller's address is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Place {
    #[default]
    Owner,
    /// Of a known pod that calls with its own program and its clients' tokens.
    Relay,
    /// New: the owner may have moved.
    Unproven,
    /// Somebody's who has the token beside the owner, maybe rightly.
    Second,
    /// Shown not to be the owner's.
    Away,
}

/// The ALERT or BLOCK that a credential is under.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Suspicion {
    pub since: Time,
    pub kind: Kind,
    pub finding: String,
    pub credential_id: Option<String>,
    /// The caller that it is about: its address, and whether its program is another.
    pub address: Option<IpAddr>,
    pub other_program: bool,
    pub trust: f64,
    /// As the finding gave them, for when that caller's evidence is gone.
    pub reasons: Vec<String>,
    /// None for an ALERT.
    pub grounds: Option<Grounds>,
}

/// What a BLOCK rests on, and since when. Its action follows from this and today's policy.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Grounds {
    pub basis: Basis,
    pub signs: Vec<Sign>,
    /// When a sign was last seen.
    pub seen: Time,
    /// The odds of compromise. None if they are beyond doubt.
    pub odds: Option<f64>,
    /// The circumstances that held when it was decided.
    pub limits: Vec<Withheld>,
    /// The action when it was decided, so that no later edit turns an old BLOCK into an eviction.
    pub at_most: Response,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Basis {
    #[default]
    OneSign,
    /// Two signs, or what counts as much.
    TwoSigns,
    /// `rogue`, or `mark confirmed`. Also a block of which only the action is known.
    Declared,
    /// `nhiguard block`.
    Person,
}

impl Grounds {
    pub(crate) fn has_lapsed(&self, now: Time) -> bool {
        let slight = self.basis == Basis::OneSign
            || (self.basis == Basis::TwoSigns && self.limits.contains(&Withheld::BaselineTooYoung));
        slight && now - self.seen >= SIGN_LASTS
    }
}

impl Minted {
    pub(crate) fn cause(&self) -> Cause {
        Cause { kind: super::evidence::CauseKind::Issued, at: self.at, by: self.by.as_str().into() }
    }
}

impl Token {
    pub fn new(credential: Credential<'_>, pod_name: &str, time: Time) -> Self {
        let credential = compact_str::format_compact!("{credential}");
        Self { credential, pod_name: pod_name.into(), first: time, last: time, ..Self::default() }
    }

    pub fn credential(&self) -> Credential<'_> {
        Credential::parse(&self.credential)
    }

    pub fn grounds(&self) -> Option<&Grounds> {
        self.suspicion.as_ref()?.grounds.as_ref()
    }

    pub(crate) fn decision(&self, now: Time) -> Decision {
        match self.grounds() {
            Some(grounds) if !grounds.has_lapsed(now) => Decision::Block,
            _ if self.suspicion.is_some() => Decision::Alert,
            _ => Decision::Allow,
        }
    }

    pub(crate) fn has_evidence(&self) -> bool {
        self.suspicion.is_some() || self.callers.iter().any(|caller| caller.evidence.is_some())
    }

    /// The grounds that it has from a blocked minter.
    pub(crate) fn inherited(&self) -> Option<&Grounds> {
        self.minted.as_ref()?.grounds.as_ref()
    }

    pub(crate) fn find_caller(&self, address: Option<IpAddr>, other_program: bool) -> Option<usize> {
        self.callers.iter().position(|caller| caller.address == address && caller.program.is_some() == other_program)
    }

    /// The caller that its suspicion is about.
    pub(crate) fn suspect(&self) -> Option<&Caller> {
        let suspicion = self.suspicion.as_ref()?;
        self.callers.get(self.find_caller(suspicion.address, suspicion.other_program)?)
    }

    pub(crate) fn add_caller(&mut self, mut caller: Caller) -> usize {
        if self.callers.len() >= MAX_CALLERS {
            let newest_first = |&(_, caller): &(usize, &Caller)| (caller.place == Place::Owner, caller.last);
            let with_address = self.callers.iter().enumerate().filter(|(_, caller)| caller.address.is_some());
            if let Some((index, _)) = with_address.min_by_key(newest_first) {
                // The newcomer takes over the evidence, so that changing address does not shed it.
                caller.evidence = self.callers.remove(index).evidence;
            }
        }
        self.callers.push(caller);
        self.callers.len() - 1
    }
}

impl Caller {
    /// Whether it is held to be somebody other than the owner, by its address.
    pub(crate) fn is_stranger(&self) -> bool {
        matches!(self.place, Place::Second | Place::Away)
    }

    pub(crate) fn has_weighed(&self, key: u64) -> bool {
        self.evidence.as_ref().is_some_and(|evidence| evidence.weighed.contains_key(&key))
    }

    /// Whether a step stands against it. None does once a person has lifted its block.
    pub(crate) fn has_taken_steps(&self) -> bool {
        self.evidence.as_ref().is_some_and(|it| [it.acts.step, it.acts.explained_step, it.acts.usual_step] != [None; 3])
    }

    /// Its evidence, begun now if it has none.
    pub(crate) fn evidence(&mut self) -> &mut Evidence {
        self.evidence.get_or_insert_default()
    }
}
