//! How the operator is, as it tells `nhiguard doctor`.

use std::collections::BTreeMap;

use nhiguard_audit::Coverage;
use nhiguard_engine::Time;
use nhiguard_engine::spec::Response;
use serde::{Deserialize, Serialize};

/// The key of the report in its ConfigMap.
pub const KEY: &str = "report.json";

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub written: Time,
    pub max_response: Response,
    pub intake: Intake,
    pub true_addresses: bool,
    pub sources: BTreeMap<String, Source>,
    pub faults: Vec<String>,
    #[serde(default)]
    pub memory: Memory,
}

/// What the accounts take when stored, in bytes.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Memory {
    pub used: u64,
    pub budget: u64,
    /// How often an account was cut back since the operator started.
    pub shed: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Intake {
    Starting,
    Flowing,
    NothingArriving,
    NothingParsed,
}

/// One stream of audit records.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Source {
    pub position: Vec<u8>,
    pub records: u64,
    pub partial: u64,
    pub skipped: u64,
    pub gaps: u64,
    pub coverage: Coverage,
    /// The latest event, and when it arrived.
    pub last_event: Time,
    pub last_arrival: Time,
    pub fault: String,
    /// Counts the streams opened for it. Only the latest may feed it.
    #[serde(skip)]
    pub stream: u64,
    #[serde(skip)]
    pub connected: bool,
}
