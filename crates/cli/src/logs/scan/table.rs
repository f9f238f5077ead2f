//! The report for a person: who, what, why, and what to do next.

use comfy_table::{Cell, ColumnConstraint};
use nhiguard_engine::text::{count, printable, span};
use nhiguard_engine::{Decision, Finding, names};
use nhiguard_investigate::remedy;

use super::Report;
use crate::output;

const REASONS_SHOWN: usize = 3;

pub(super) fn render(report: &Report<'_>) -> String {
    // An ALERT that went on to a BLOCK is told once.
    let mut latest: Vec<&Finding> = report.findings.iter().collect();
    fn matter(finding: &Finding) -> (&[String], &str) {
        (&finding.identities, finding.suspect.as_deref().unwrap_or(finding.kind.title()))
    }
    latest.sort_by_key(|finding| (matter(finding), std::cmp::Reverse((finding.decision, finding.time))));
    latest.dedup_by_key(|finding| matter(finding));
    latest.sort_by_key(|finding| (std::cmp::Reverse(finding.decision), finding.time));

    let with = |decision| latest.iter().filter(|finding| finding.decision == decision).count();
    let skipped = if report.skipped > 0 { format!(", {} skipped", report.skipped) } else { String::new() };
    let summary = format!(
        "{} over {}{skipped}; {} {}; {} BLOCK, {} ALERT.",
        count(report.records, "audit record"),
        span(report.to - report.from),
        report.identities.len(),
        if report.identities.len() == 1 { "identity" } else { "identities" },
        with(Decision::Block),
        with(Decision::Alert),
    );
    let summary = match report.refusals.len() as u64 + report.more_refusals {
        0 => summary,
        refused => format!("{summary} This configuration would have refused {}.", count(refused, "call")),
    };
    if latest.is_empty() {
        return format!("{summary}\nNo credential stopped behaving like its owner.");
    }

    let mut table = output::table(&["DECISION", "WHO AND WHEN", "WHAT AND WHY"]);
    table.set_constraints([ColumnConstraint::ContentWidth]);
    for finding in &latest {
        let mut who: Vec<_> = finding.identities.iter().map(|user| printable(&names::short(user), 120)).collect();
        who.extend(finding.pod.as_ref().map(|pod| format!("pod {}", printable(pod, 80))));
        who.push(finding.time.to_string());
        let reasons = finding.reasons.iter().take(REASONS_SHOWN).map(|reason| format!("\n- {reason}"));
        let action = finding.action.map(|action| format!(" ({action:?})")).unwrap_or_default();
        let why = finding.kind.title().to_owned() + &action + &reasons.collect::<String>();
        table.add_row([output::decision_cell(finding.decision), Cell::new(who.join("\n")), Cell::new(why)]);
    }

    // Outside the table, so that a command is never wrapped and can be copied.
    let mut next = String::from("What to do next:");
    for finding in latest.iter().filter(|finding| finding.decision == Decision::Block) {
        if let ([user], Some(credential)) = (&finding.identities[..], &finding.suspect) {
            let remedy = remedy(user, credential, finding.pod.as_deref());
            next += &format!("\n  # {}: {}", printable(&names::short(user), 120), remedy.effect);
            next.extend(remedy.command.map(|command| format!("\n  {command}")));
        }
    }
    if with(Decision::Alert) > 0 {
        next +=
            "\n  # ALERT: ask the account's owners whether the change is theirs; if so, declare it under `exceptions`";
    }
    format!("{table}\n\n{next}\n\n{summary}")
}
