//! Every tuned number. Sizes of tables stand with the tables, and the papers' constants with the models.

use crate::vocabulary::time::{DAY, HOUR, MINUTE, SECOND, Span};

/// Evidence, in anomalous events. An ALERT takes from 2.2 to 5 of them, and a BLOCK from 16.4 to 24.4 and a sign.
pub mod weight {
    pub const SIGN: f32 = 25.0;
    /// Enough for an ALERT whatever the lifecycle.
    pub const ALERT: f32 = 6.0;
    /// A rule of each severity, from low to critical.
    pub const RULE: [f32; 4] = [0.5, 2.0, 6.0, 16.0];
    pub const NEW_OPERATION: f32 = 1.0;
    pub const NEW_NAMESPACE: f32 = 1.0;
    /// A known operation in a known namespace, but never the two together.
    pub const NEW_PAIR: f32 = 0.5;
    pub const NEW_NAME: f32 = 0.7;
    pub const NEW_PROGRAM: f32 = 1.0;
    pub const SECOND_CALLER: f32 = 6.0;
    pub const OFF_HOURS_CALL: f32 = 0.8;
    pub const HUMAN_PACE: f32 = 3.0;
    pub const CAMPAIGN: f32 = 3.0;
    /// What weighs less is what the account always does, and is learned at once.
    pub const NEGLIGIBLE: f32 = 0.2;
}

/// What multiplies the weight of novelty and of rules that are no steps.
pub mod factor {
    pub const ROUTINE: f32 = 0.15;
    pub const SECRET: f32 = 2.0;
    pub const WRITE: f32 = 1.5;
    /// A program is written for the rights that it has. Asking for others is probing.
    pub const REFUSED: f32 = 2.0;
    pub const STRANGER: f32 = 2.0;
    pub const JUST_WOKEN: f32 = 1.5;
    /// A cause, or a role that names the right.
    pub const EXPLAINED: f32 = 0.05;
    /// An account that does many things in many places.
    pub const WIDE: f32 = 0.25;
    /// A rule that people trigger by hand counts at least this much, however few calls the account has made.
    pub const BY_HAND: f32 = 0.4;
    /// How far people's marks may move a kind of evidence.
    pub const FEEDBACK: (f32, f32) = (0.7, 1.3);
}

/// How rarely something new turns up: from no surprise at one call in 7, to full at one in 90. In nats.
pub const SURPRISE: (f32, f32) = (2.0, 4.5);
/// How many known operations, namespaces, names and addresses halve the weight of one more.
pub const HALVING_OPERATIONS: f32 = 25.0;
pub const HALVING_NAMESPACES: f32 = 2.0;
pub const HALVING_NAMES: f32 = 16.0;
pub const HALVING_ADDRESSES: f32 = 4.0;
/// An account is wide with this many operations in this many namespaces, or with that many operations anywhere.
pub const WIDE: ((u32, u32), u32) = ((8, 3), 30);
/// An account deploys if it writes workloads and this many kinds in all, or that many kinds of any sort.
pub const DEPLOYS: (usize, usize) = (3, 5);
/// What is done in this many namespaces may be done in another.
pub const SEVERAL: usize = 2;
/// New operations, or new Secrets, of one caller that make a sweep.
pub const SWEEP: u16 = 4;

pub const EVIDENCE_HALF_LIFE: Span = DAY;
/// A sign counts for this long after it was last seen.
pub const SIGN_LASTS: Span = DAY;
/// The odds that a caller is compromised: at the start, then in nats for each sign and for each call that shows one.
pub const ODDS: (f64, f64, f64) = (1e-4, 7.0, 1.0);

/// How long an account takes to show its habits: `learningPeriod`, held between these. The first fifth is all its own.
pub const WARM_UP: (Span, Span) = (5 * SECOND, 10 * MINUTE);
/// Until `learningPeriod` is over, an account with fewer calls than this has not shown its rarer habits.
pub const FEW_CALLS: u64 = 300;
/// Nor its rarest steps with fewer than this, if it took longer than this to make them.
pub const FEW_SLOW_CALLS: (u64, Span) = (1000, HOUR);
/// Nor, with fewer than this, its programs.
pub const FIRST_CALLS: u64 = 5;
/// An account is quiet if its calls are on average further apart than this.
pub const QUIET: Span = 2 * MINUTE;
/// Surprising novelty is the account's own after this long.
pub const PROBATION: Span = 3 * DAY;
/// What a BLOCK rests on is the account's own if it is served for this long and nobody objects.
pub const CONTESTED_FOR: Span = 7 * DAY;
/// Long enough for a monthly job to come round again.
pub const DOUBTED_FOR: Span = 40 * DAY;
/// The further targets of a new operation are the same act for this long.
pub const ONE_ACT: Span = 5 * MINUTE;
/// A BLOCK at the owner's place takes back what its caller taught within this time.
pub const ONE_SITTING: Span = HOUR;
/// After this many calls, a silence this many times the longest, and at least this long, is a dormancy.
pub const DORMANCY: (u64, i64, Span) = (50, 4, 10 * MINUTE);

/// How long each cause explains a change.
pub mod cause {
    use super::{DAY, HOUR, MINUTE, Span};

    pub const RELEASE: Span = 7 * DAY;
    pub const START: Span = 10 * MINUTE;
    pub const GRANT: Span = 3 * DAY;
    pub const EDIT: Span = 2 * MINUTE;
    pub const PERSON: Span = HOUR;
    pub const OUTAGE: Span = 10 * MINUTE;
    pub const NEW_OBJECT: Span = 10 * MINUTE;
    pub const NEW_NAMESPACE: Span = DAY;
    /// An API server ends every watch within this time.
    pub const OPEN_WATCH: Span = HOUR;
    /// The replacement of a blocked pod is not excused as a rollout for this long.
    pub const SUSPICION: Span = DAY;
}

/// This many accounts are a crowd.
pub const CROWD: usize = 5;
/// The longest time from one member of a crowd to the next: for like changes, and for like blocks.
pub const CHANGES_ALIKE_WITHIN: Span = HOUR;
pub const BLOCKED_ALIKE_WITHIN: Span = 5 * MINUTE;

/// What tells one address from another.
pub mod place {
    use super::{HOUR, MINUTE, SECOND, Span};

    /// Requests in flight when an address changes arrive out of order by less than this.
    pub const IN_FLIGHT: Span = SECOND;
    /// Time for other clients to show up on an address that is really a new proxy.
    pub const HOLD: Span = MINUTE;
    /// Time for a kubelet to report a pod's new address.
    pub const REPORT_LAG: Span = 30 * SECOND;
    /// No pod gets a new sandbox and runs in it faster than this.
    pub const RESTART: Span = 2 * SECOND;
    /// A call this soon after a container's start is the container's own.
    pub const FIRST_CALL: Span = 10 * SECOND;
    /// An owner that has called only from a new address for this long has moved.
    pub const MOVED_AFTER: Span = HOUR;
    /// The log shows true addresses if it has shown one this lately.
    pub const TRUE_WITHIN: Span = HOUR;
    /// Calls from an address of its own that confirm a pod that the cluster has not told of.
    pub const CONFIRMING_CALLS: u64 = 5;
    /// This many users of one address, within this time, make it a NAT, a proxy or a load balancer.
    pub const SHARED_BY: (usize, Span) = (3, 10 * MINUTE);
    /// A restarted pod stays within this many leading bits of its old address: in IPv4, and in IPv6.
    pub const SAME_NETWORK: (u8, u8) = (16, 48);
    /// Allowed between the API server's clock and whoever declared an expiry.
    pub const CLOCK_SKEW: Span = 5 * SECOND;
    /// How long after its pod a token may still be in use for cleaning up.
    pub const CLEAN_UP: Span = MINUTE;
}

/// What is too much.
pub mod amount {
    use super::{DAY, HOUR, MINUTE, SECOND, Span};

    pub const WINDOWS: [Span; 3] = [15 * SECOND, 4 * MINUTE, HOUR];
    /// A length of window is judged once this many have been learned.
    pub const LEARNED_FROM: u32 = 12;
    /// An excess is this many times the usual peak: once `learningPeriod` is over, and before.
    pub const MARGIN: (f32, f32) = (3.0, 8.0);
    /// It is also this much more than the peak: in calls, writes, deletions, reads of Secrets, rare calls, different
    /// objects and different Secrets.
    pub const FLOOR: [f32; 7] = [60.0, 40.0, 15.0, 20.0, 20.0, 40.0, 10.0];
    /// The floor for plain calls grows with the length of the window.
    pub const CALLS_FLOOR_GROWTH: [f32; 3] = [1.0, 2.0, 5.0];
    /// An operation is rare if fewer than one call in this many is of it.
    pub const RARE: u64 = 20;
    pub const PEAK_HALF_LIFE: Span = 7 * DAY;
    /// One window raises a peak by at most this factor, and a quarter of the floor. An excess may begin late in
    /// one window, which must not excuse the next.
    pub const GROWTH: f32 = 1.25;
    /// Windows in a row that a model must find unlike any held-out one.
    pub const SUSTAINED: u8 = 4;
}

/// A silence in the whole log is a gap if it is this long, and this many times the usual one.
pub const GAP: (Span, i64) = (5 * MINUTE, 100);
