//! The write-up of an incident, for someone who was not there.

use std::fmt::Write;

use nhiguard_engine::text::{printable, word};

use super::Story;

/// Text from a log can make no link, image, mention, table cell or markup.
fn text(text: &str) -> String {
    let mut escaped = String::new();
    for (at, c) in text.char_indices() {
        // Renderers link these by themselves, even after a backslash.
        let starts_link = c == '@' || text[at..].starts_with("://") || (c == '.' && text[..at].ends_with("www"));
        match c {
            _ if starts_link => _ = write!(escaped, "`{c}`"),
            '\\' | '`' | '*' | '_' | '[' | ']' | '<' | '>' | '|' | '#' | '&' | '~' | '$' => escaped.extend(['\\', c]),
            _ => escaped.push(c),
        }
    }
    escaped
}

impl Story<'_> {
    pub fn markdown(&self) -> String {
        let incident = self.incident;
        let mut out = format!("# Incident {}\n\n{}\n\n| | |\n|---|---|\n", incident.id, text(&self.headline));
        let summary = [
            ("Cluster", printable(self.cluster, 253)),
            ("State", word(incident.state)),
            ("Decision", incident.decision.to_string()),
            ("Opened", incident.opened.to_string()),
            ("Outcome", self.outcome.clone()),
        ];
        for (label, value) in summary.iter().chain(&self.facts).filter(|(_, value)| !value.is_empty()) {
            _ = writeln!(out, "| {label} | {} |", text(value));
        }
        out += "\n## Why it is suspect\n\n";
        self.reasons.iter().for_each(|reason| _ = writeln!(out, "- {}", text(reason)));
        out += "\n## To rotate and remove\n\n";
        for chore in &self.chores {
            let command = chore.command.as_ref().map(|command| format!(": `{command}`")).unwrap_or_default();
            _ = writeln!(out, "- **{:?}** {}{command}", chore.task, text(&chore.what));
        }
        if self.chores.is_empty() {
            out += "- Nothing is on record.\n";
        }
        self.unknown.iter().for_each(|gap| _ = writeln!(out, "- **Unknown.** {}", text(gap)));
        out += "\n## Timeline\n\n| Time | What | Audit ID |\n|---|---|---|\n";
        for moment in &self.timeline {
            _ = writeln!(out, "| {} | {} | {} |", moment.time, text(&moment.what), text(&moment.audit_id));
        }
        out.trim_end().to_owned()
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn markup_and_links_stay_text() {
        assert_eq!(super::text("![a](http://b) | <i> @c"), r"!\[a\](http`:`//b) \| \<i\> `@`c");
    }
}
