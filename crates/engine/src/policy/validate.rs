//! Refuses a policy that cannot do what it says.

use super::config::Policy;
use super::rules::Rule;
use super::settings::Settings;
use crate::vocabulary::names;

#[derive(Debug, thiserror::Error)]
#[error("{field}: {problem}")]
pub struct Invalid {
    pub field: String,
    pub problem: String,
}

pub fn require(holds: bool, field: &str, problem: &str) -> Result<(), Invalid> {
    holds.then_some(()).ok_or_else(|| Invalid { field: field.to_owned(), problem: problem.to_owned() })
}

impl Policy {
    pub fn validate(&self) -> Result<(), Invalid> {
        require(names::is_name(&self.namespace), "namespace", "not a valid namespace name")?;
        let cost = self.false_revocation_cost;
        require((1.0..=1e6).contains(&cost), "falseRevocationCost", "must be between 1 and 1,000,000")?;
        for entry in &self.protected_accounts.0 {
            let problem = format!("{entry:?} can match no account: write namespace/name or a username");
            require(names::may_match_account(entry), "protectedAccounts", &problem)?;
        }
        let built_in = |id: &str| Rule::built_in().iter().any(|rule| rule.id == id);
        for (index, rule) in self.rules.iter().enumerate() {
            let taken = built_in(&rule.id) || self.rules[..index].iter().any(|other| other.id == rule.id);
            require(!taken, &format!("rules[{index}].id"), "another rule has this id")?;
            let field = format!("rules[{index}].when");
            require(!rule.is_unconditional(), &field, "needs at least one condition, and none may be empty")?;
            let problem =
                "a step is judged before the request is served, so it cannot depend on the answer or on novelty";
            require(!rule.step || rule.is_known_beforehand(), &field, problem)?;
        }
        for id in &self.disabled_rules {
            require(built_in(id), "disabledRules", &format!("there is no built-in rule {id:?}"))?;
        }
        for (index, defaults) in self.defaults.iter().enumerate() {
            for entry in defaults.selector.namespaces.0.iter().chain(&defaults.selector.names.0) {
                let problem = format!("{entry:?} can match no name: names are in lower case, with no slash or colon");
                require(names::may_match_name(entry), &format!("defaults[{index}].match"), &problem)?;
            }
            for problem in Settings::problems_of(&defaults.spec, self) {
                require(false, &format!("defaults[{index}].spec"), &problem)?;
            }
        }
        Ok(())
    }
}
