//! How commands print.

use std::io::{self, Write};

use comfy_table::{Cell, Color, ContentArrangement, Table};
use nhiguard_engine::Decision;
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
    Ok(print(&serde_json::to_string_pretty(value)?)?)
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
