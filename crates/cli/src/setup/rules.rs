//! The manual's page of built-in rules, made from the catalogue.

use nhiguard_engine::Signals;
use nhiguard_engine::rules::{Nature, Rule};

pub fn page() -> String {
    format!(include_str!("rules.md"), steps = table(true), others = table(false)).trim_end().to_owned()
}

fn table(steps: bool) -> String {
    let row = |rule: &Rule| {
        let body = if rule.needs(Signals::FROM_BODY) { " (body)" } else { "" };
        let hostile = if rule.nature == Nature::Hostile { ", hostile" } else { "" };
        let severity = format!("{:?}", rule.severity).to_lowercase();
        format!("\n| `{}`{body} | {} | {severity}{hostile} | {} |", rule.id, rule.title, rule.attack.join(", "))
    };
    let rows: String = Rule::built_in().iter().filter(|rule| rule.step == steps).map(row).collect();
    format!("| Rule | The caller | Severity | ATT&CK |\n|---|---|---|---|{rows}")
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_manuals_page_is_current() {
        assert_eq!(include_str!("../../../../docs/rules.md").trim_end(), super::page(), "run `make generate`");
    }
}
