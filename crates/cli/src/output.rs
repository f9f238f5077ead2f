//! How commands print.

use std::io::{self, Write};

use comfy_table::{Cell, Color, ContentArrangement, Table};
use nhiguard_engine::Decision;
use nhiguard_engine::text::printable;
use serde::Serialize;

#[derive(Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    #[default]
    Table,
    Json,
}

/// Prints to standard output. A reader that has seen enough, such as `head`, is no error.
pub fn print(text: &str) -> io::Result<()> {
    match writeln!(io::stdout().lock(), "{text}") {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        other => other,
    }
}

pub fn print_json(value: &impl Serialize) -> anyhow::Result<()> {
    Ok(print(&nhiguard_runtime::json::escaped(serde_json::to_string_pretty(value)?))?)
}

/// Prints `value` as JSON, or else the text for people.
pub fn show(format: Format, value: &impl Serialize, text: impl FnOnce() -> String) -> anyhow::Result<()> {
    match format {
        Format::Json => print_json(value),
        Format::Table => Ok(print(&text())?),
    }
}

/// Aligned columns as kubectl prints them, and a blank line; or nothing, if there are no rows.
pub fn columns<const N: usize>(header: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    aligned(&header, rows.map(Vec::from))
}

/// The same, where the number of columns is not fixed.
pub fn aligned(header: &[&str], rows: impl Iterator<Item = Vec<String>>) -> String {
    let shown = |row: Vec<String>| row.iter().map(|cell| printable(cell, 200)).collect::<Vec<_>>();
    let rows: Vec<_> = [header.iter().map(|&it| it.to_owned()).collect()].into_iter().chain(rows).map(shown).collect();
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let widths: Vec<_> = (0..header.len()).map(width).collect();
    let line = |row: &Vec<String>| {
        row.iter()
            .zip(widths.iter().copied())
            .map(|(cell, width)| format!("{cell:width$}   "))
            .collect::<String>()
            .trim_end()
            .to_owned()
            + "\n"
    };
    if rows.len() > 1 { rows.iter().map(line).collect::<String>() + "\n" } else { String::new() }
}

/// Text from a log, as one word of a command that a person may paste.
pub fn argument(text: &str) -> String {
    let plain = !text.starts_with('-') && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_./:@".contains(c));
    if plain { text.to_owned() } else { format!("'{}'", printable(text, 300).replace('\'', r"'\''")) }
}

pub fn table(header: &[&str]) -> Table {
    let mut table = Table::new();
    table
        .load_style(comfy_table::presets::UTF8_HORIZONTAL_ONLY)
        .set_content_arrangement(ContentArrangement::Dynamic)
        .set_header(header);
    if table.width().is_none() {
        table.set_width(140);
    }
    table
}

pub fn decision_cell(decision: Decision) -> Cell {
    Cell::new(decision).fg(match decision {
        Decision::Allow => Color::Green,
        Decision::Alert => Color::Yellow,
        Decision::Block => Color::Red,
    })
}
