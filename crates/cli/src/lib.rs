//! The command line of `nhiguard`.

mod act;
mod cluster;
mod config;
mod investigate;
mod logs;
mod output;
mod setup;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use crate::act::{allow, close, control, revoke, subject, unblock};
use crate::logs::{fingerprint, scan, simulate};
use crate::setup::{api_server, backup, config_check, doctor, import, rules, services};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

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
    #[command(flatten)]
    Investigate(investigate::Command),
    /// End a blocked token now, with your own rights. With --reason, it is also marked confirmed
    Revoke(revoke::Args),
    /// Block an account, or one of its credentials. It is denied if maxResponse allows
    Block(subject::Named),
    /// Say whether a finding was benign or confirmed. A benign one is learned and does not recur
    Mark(control::MarkArgs),
    /// Close an incident that has been dealt with, which resolves its alerts
    Close(close::Args),
    /// Turn a refusal or a false alarm into the narrowest lasting exception
    Allow(allow::Args),
    /// Lift the blocks of one account or of many, and clear the evidence so far. Works with the operator down
    Unblock(unblock::Args),
    /// Stop all enforcement in the cluster. Works with the operator down
    Pause(control::Switch),
    /// Turn enforcement back on
    Resume(control::Switch),
    /// Check that events arrive and that each way of enforcing works, and say what to change
    Doctor(doctor::Args),
    /// Check the configuration, or print its schema
    #[command(subcommand)]
    Config(config_check::Command),
    /// Have a running install learn from old audit logs. Nothing in them is reported or enforced
    Import(import::Args),
    /// Save a copy of the operator's store, while it runs
    Backup(backup::BackupArgs),
    /// Have the operator go back to a copy of its store. Run it in the operator's container
    Restore(backup::RestoreArgs),
    /// Write the files that point an API server at the audit and authorization webhooks
    ApiServerFiles(api_server::Args),
    /// Print a synthetic, differentially private fingerprint of an account
    Fingerprint(fingerprint::Args),
    /// Write simulated scenarios as audit logs
    Simulate(simulate::Args),
    /// Run the operator, which scores events and writes NHIProfile status
    Operator(services::OperatorArgs),
    /// Run a sidecar, which reads audit logs, answers for trust and responds
    Sidecar(services::SidecarArgs),
    /// Print a completion script, such as for `source <(nhiguard completion bash)`
    Completion { shell: clap_complete::Shell },
    /// Print the NHIProfile CustomResourceDefinition
    Crd,
    /// Print the accounts in kube-system that are never denied or revoked
    #[command(hide = true)]
    ControlPlaneAccounts,
    /// Print the manual's page of built-in rules
    #[command(hide = true)]
    Rules,
}

pub fn main() -> ExitCode {
    run(Cli::parse().command).unwrap_or_else(|error| {
        eprintln!("error: {}", nhiguard_runtime::chain(error.as_ref()));
        ExitCode::from(2)
    })
}

fn run(command: Command) -> anyhow::Result<ExitCode> {
    match command {
        Command::Scan(args) => return scan::run(&args),
        Command::Doctor(args) => return block_on(doctor::run(&args)),
        Command::ApiServerFiles(args) => block_on(api_server::run(&args)),
        Command::ControlPlaneAccounts => Ok(output::print(&serde_json::to_string_pretty(
            &nhiguard_engine::names::control_plane().collect::<Vec<_>>(),
        )?)?),
        Command::Rules => Ok(output::print(&rules::page())?),
        Command::Investigate(command) => block_on(investigate::run(command)),
        Command::Revoke(args) => block_on(revoke::run(&args)),
        Command::Completion { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "nhiguard", &mut script);
            Ok(output::print(str::from_utf8(&script)?)?)
        }
        Command::Config(command) => config_check::run(&command),
        Command::Import(args) => block_on(import::run(args)),
        Command::Backup(args) => block_on(backup::back_up(&args)),
        Command::Restore(args) => backup::restore(&args),
        Command::Block(target) => block_on(control::block(&target)),
        Command::Mark(args) => block_on(control::mark(&args)),
        Command::Close(args) => block_on(close::run(&args)),
        Command::Fingerprint(args) => fingerprint::run(&args),
        Command::Simulate(args) => simulate::run(&args),
        Command::Allow(args) => block_on(allow::run(&args)),
        Command::Unblock(args) => block_on(unblock::run(args)),
        Command::Pause(switch) => block_on(control::set_paused(&switch, true)),
        Command::Resume(switch) => block_on(control::set_paused(&switch, false)),
        Command::Operator(args) => block_on(services::operator(args)),
        Command::Sidecar(args) => block_on(services::sidecar(args)),
        Command::Crd => Ok(output::print(nhiguard_crds::definition()?.trim_end())?),
    }?;
    Ok(ExitCode::SUCCESS)
}

fn block_on<T>(work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    // A sidecar on a 96-core node has no use for 96 threads.
    let threads = std::thread::available_parallelism().map_or(2, usize::from).clamp(2, 4);
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(threads).enable_all().build()?;
    let result = runtime.block_on(work);
    runtime.shutdown_background();
    result
}
