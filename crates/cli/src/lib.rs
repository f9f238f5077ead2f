//! The command line of `nhiguard`.

mod offline;
mod output;
mod scan;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// Notices when a service account's token stops behaving like its owner, and stops that token.
#[derive(Parser)]
#[command(name = "nhiguard", version, max_term_width = 110)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Read audit logs and report the credentials that stopped behaving like their owners
    Scan(scan::Args),
}

pub fn main() -> ExitCode {
    let outcome = match Cli::parse().command {
        Command::Scan(args) => scan::run(&args),
    };
    outcome.unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::from(2)
    })
}
