//! What version 1 stored. Postcard has no field names, so only the order and the types count, and none may change.
//!
//! A type that is also `Serialize` has today's field names, and is carried over by them.

// What is not carried over must still be read past.
#![allow(dead_code)]

use std::net::IpAddr;

use nhiguard_engine::Time;
use nhiguard_engine::hash::Map;
use nhiguard_engine::time::Span;
use serde::{Deserialize, Serialize};

macro_rules! carried {
    ($($item:item)*) => { $(#[derive(Clone, Serialize, Deserialize)] $item)* };
}

macro_rules! converted {
    ($($item:item)*) => { $(#[derive(Deserialize)] $item)* };
}

carried! {
    #[serde(rename_all = "lowercase")]
    pub enum Class { Human, Nhi, Rpa }
    #[serde(rename_all = "UPPERCASE")]
    pub enum Decision { Allow, Alert, Block }
    pub enum Response { Annotate, Deny, Revoke }
    pub enum Withheld { ProtectedAccount, RestsOnAnnotation, BaselineTooYoung, OldLog, WholeAccount, ResponseRaisedLater, OddsTooLow }
    #[serde(rename_all = "snake_case")]
    pub enum Kind {
        TokenAwayFromPod, UsedAfterExpiry, UsedAfterPodFinished, MintedBySuspect, SecondCaller, SensitiveOperation,
        UnusualOperations, UnusualNamespaces, UnusualObjects, Burst, OutsideExpectedWindow, Rogue, BlockedByPerson, HumanPace,
        EntropyDrift, DormantReactivation, SuspiciouslyClean, BaselinePoisoned, PostTrainingShift, EquilibriumEvasion,
        CoordinatedCampaign,
    }
    pub enum Level { Operation, Namespace, Pair, Name, Address, Other }
    pub enum State { Trusted, Provisional, Doubted }
    #[serde(rename_all = "snake_case")]
    pub enum Training { Clean, SuspiciouslyClean, BaselinePoisoned, PostTrainingShift }

    pub struct Record {
        class: Class, built_in: bool, uid: String, first: Time, last: Time, events: u64, anomalous: u64, longest_gap: Span,
        waking_until: Time, was_silent: bool, has_pods: bool, has_probed: bool, peak: u32, blocked_workload: Option<(u64, Time)>,
        reported_until: Time,
    }
    pub struct Mark {
        #[serde(rename = "a")] state: State,
        #[serde(rename = "l")] level: Level,
        #[serde(rename = "h")] operation: u32,
        #[serde(rename = "s")] since: u32,
        #[serde(rename = "u")] last: u32,
    }
    pub struct Habit { key: u64, phrase: String, calls: u64, names: u32 }
    pub struct Baseline {
        entries: Map<u64, Mark>, habits: Map<u32, Habit>, namespace_examples: Vec<(u64, String)>, calls: u64, operations: u32,
        namespaces: u32, addresses: u32, unsettled: bool,
    }
    pub struct Lesson { key: u64, level: Level, habit: u32 }
    pub struct Home { addresses: [Option<IpAddr>; 2], moved: Option<(IpAddr, Time)>, calls: u64, last: Time, confirmed: bool }
    pub struct Verdict { kind: Kind, since: Time, finding: String, reason: String }
    pub struct Lift { benign: bool, credential: Option<String>, at: Time }
    pub struct Entropy {
        windows: u32, latest: [f32; 4], mean: [f32; 4], variance: [f32; 4], smoothed: [f32; 3], at: Time, outside: f32, steady: u32,
        longest_steady: u32, periods: Vec<f32>, period: (i64, f32, u32), waking: Option<(Span, usize)>,
    }
    pub struct Integrity { verdict: Training, varied: bool, probes: u64, probed: Vec<u16>, shifted: u32, shifted_at: u64 }
    pub struct Pace { chances: [f32; 3], looks: u8 }

    pub struct Member { user: String, token: u64 }
    pub struct Target { label: String, visits: Vec<(Member, Time)> }
    pub struct Campaign { since: Time, last: Time, members: Vec<Member>, targets: Vec<String> }
    pub struct Campaigns { targets: Map<u64, Target>, open: Vec<Campaign> }
    pub struct Head { weights: Vec<f64> }
    pub struct Repeats { recent: Vec<u64>, older: Vec<u64> }

    #[serde(rename_all = "camelCase")]
    pub struct Activity {
        pub uses: Map<u64, Use>, truncated: bool, pub acted_as: Vec<ActedAs>, pub clients: Vec<(Option<IpAddr>, String)>,
        used_legacy_token: bool, deviations: Vec<Deviation>, series: Series,
    }
    #[serde(rename_all = "camelCase")]
    pub struct Use {
        pub verb: String, pub group: String, pub resource: String, pub namespace: String, pub first: Time, last: Time,
        pub names: Vec<(String, Time)>, any_name: Option<Time>, suspect_names: Vec<String>,
    }
    pub struct ActedAs { user: String, minted: bool, suspect: bool, last: Time }
    pub struct Deviation { time: Time, request: String, code: u16, address: Option<IpAddr>, agent: String, evidence: f32 }
    pub struct Series { width: Span, start: i64, points: Vec<(u32, u8, u8)> }
}

converted! {
    pub struct Identity {
        pub record: Record, pub baseline: Baseline, pub tokens: Map<u64, Token>, pub layers: Layers, pub verdicts: Vec<Verdict>,
        pub muted: Vec<Kind>, pub applied: Vec<u64>, pub lifts_ahead: Vec<Lift>, pub flooded: Option<Time>,
    }
    pub struct Token {
        pub credential: String, pub pod_name: String, pub first: Time, pub last: Time, pub home: Home, fresh_until: Time,
        pub inherits_suspicion: bool, pub callers: Vec<Caller>, pub charge: Option<Charge>, pub ended: Option<Time>, pub forgiven: Time,
    }
    pub enum Standing { Owner, Unproven, Stranger, Thief }
    pub struct Caller {
        pub address: Option<IpAddr>, pub standing: Standing, pub first: Time, pub last: Time, pub calls: u64, unweighed: u32,
        foreign_agent: bool, pub may_be_restart: bool, pub acted: bool, agent: (u64, bool), window: (i64, u32),
        pub evidence: Option<Evidence>,
    }
    pub struct Evidence {
        pub weights: [f32; 4], pub at: Time, pub notes: Vec<Note>, pub counted: Map<u64, Lesson>, earlier_calls: u64,
        pub new_operations: u16, pub new_secrets: u16, pub edited_rbac: bool, pace: (Vec<Step>, Time, u8), shares: [f32; 10],
        filter: f64, proved: Time,
    }
    pub struct Note { pub kind: Kind, pub key: u64, pub weight: f32, pub text: String, rule: Option<String>, pub count: u32, examples: Vec<String> }
    pub struct Charge {
        pub decision: Decision, pub since: Time, pub kind: Kind, pub finding: String, pub credential_id: Option<String>,
        pub address: Option<IpAddr>, pub trust: f64, pub reasons: Vec<String>, pub action: Response, pub withheld: Option<Withheld>,
    }
    pub struct Step { pub operation: u16, pub namespace: u16, pub rest: [u8; 4] }
    pub struct Sample { calls: u64, training: Vec<(u8, u8, u16, u16)>, held_out: Vec<(u8, u8, u16, u16)> }
    pub struct Layers {
        pub steps: Vec<Step>, learner: (Sample, Option<(Sample, u64)>), pub entropy: Entropy, pub integrity: Integrity,
        planner: ([u32; 7], Option<Time>), pub pace: Pace,
    }

    pub struct Users { pub recent: [Option<(u32, Time)>; 2], pub shared: bool }
    pub struct Usage { pub pods: Users, pub all: Users, pub node: Option<u64>, pub control_plane: bool, pub last: Time }
    pub struct Minted { pub by: String, pub time: Time, weight: f32, pub proven: bool }
    pub struct Surroundings {
        pub clock: Time, pub swept: Time, pub usual_silence: Span, pub resumed: Time, pub last_true_address: Time,
        pub logs_openings: bool, pub campaigns: Campaigns, pub feedback: Head, pub legacy_tokens: Map<u64, String>,
        pub addresses: Map<IpAddr, Usage>, pub created: Map<u64, (Time, Span, u64)>, edited: Map<(u64, u64), (Time, u64)>,
        pub minted: Map<u64, Minted>,
    }
}
