//! Text in titled sections, safe for a terminal.

use nhiguard_engine::text::printable;

use crate::output;

pub(super) fn print(lines: &[String]) -> anyhow::Result<()> {
    Ok(output::print(&lines.iter().map(|line| printable(line, usize::MAX)).collect::<Vec<_>>().join("\n"))?)
}

pub(super) fn section(title: &str, body: impl IntoIterator<Item = String>) -> Vec<String> {
    let body: Vec<_> = body.into_iter().map(|line| format!("  {line}")).collect();
    if body.is_empty() { body } else { [vec![String::new(), title.to_owned()], body].concat() }
}
