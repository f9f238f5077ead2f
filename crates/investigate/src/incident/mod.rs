//! An incident: the findings of one credential or chain, what became of each token, and who closed it.

mod chores;
mod markdown;
mod register;
mod story;
mod timeline;
mod words;

use std::net::IpAddr;

use nhiguard_engine::spec::Response;
use nhiguard_engine::{Decision, Kind, Time, Withheld};
use serde::{Deserialize, Serialize};

pub use self::chores::Chore;
pub use self::register::{News, Register};
pub use self::story::{Step, Story};
pub use self::timeline::{Moment, of_account as timeline_of_account};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    #[default]
    Open,
    /// Every token of it that was seen in use has ended. Refusing one is not enough, since reads may still be served.
    Contained,
    Closed,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Incident {
    /// That of its first finding.
    pub id: String,
    pub state: State,
    /// These three are of its first finding with the worst decision.
    pub decision: Decision,
    pub kind: Kind,
    pub reason: String,
    pub opened: Time,
    /// The time and id of each, as they came.
    pub findings: Vec<(Time, String)>,
    /// Usernames, starting with the first that was found.
    pub accounts: Vec<String>,
    pub tokens: Vec<Token>,
    pub closing: Option<Closing>,
}

/// A credential in an incident.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Token {
    pub user: String,
    pub credential: String,
    pub pod: Option<String>,
    pub address: Option<IpAddr>,
    /// Its latest finding, and when that was.
    pub finding: String,
    pub since: Time,
    pub was_blocked: bool,
    /// What is to be enforced now. None once the block has lapsed, was lifted or has no token left.
    pub action: Option<Response>,
    pub withheld: Option<Withheld>,
    /// The profile asks for `Revoke`, and the evidence allows it, whatever the kind of token does.
    pub is_to_end: bool,
    /// What the responder last did, as `status.suspects` names it.
    pub outcome: Option<String>,
    pub ended: Option<Time>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Closing {
    pub time: Time,
    pub reason: String,
}

impl Incident {
    pub fn is_closed(&self) -> bool {
        self.state == State::Closed
    }

    /// Whether `text` is its id, that of one of its findings, or one of its usernames.
    pub fn is_named_by(&self, text: &str) -> bool {
        self.has_finding(text) || self.accounts.iter().any(|user| user == text)
    }

    pub fn has_finding(&self, id: &str) -> bool {
        self.findings.iter().any(|(_, finding)| finding == id)
    }

    pub fn latest(&self) -> Time {
        self.findings.iter().map(|&(time, _)| time).fold(self.opened, Ord::max)
    }

    /// The tokens that must end for it to be contained.
    pub fn stolen(&self) -> impl Iterator<Item = &Token> {
        self.tokens.iter().filter(|token| token.was_blocked || self.decision != Decision::Block)
    }

    /// A token of it was to be revoked, and still works.
    pub fn is_unfinished(&self) -> bool {
        !self.is_closed() && self.tokens.iter().any(|token| token.ended.is_none() && token.is_to_end)
    }

    /// Those that need a person first.
    pub fn urgency(&self) -> impl Ord + use<> {
        (self.is_closed(), std::cmp::Reverse(self.decision), self.state, std::cmp::Reverse(self.opened))
    }
}

/// Whether `text` has the form of a finding's or an incident's id.
pub fn is_id(text: &str) -> bool {
    text.len() == 16 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}
