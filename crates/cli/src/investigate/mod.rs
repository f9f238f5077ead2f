//! The commands that answer questions, about a live cluster or about logs.

mod explain;
mod lists;
mod reach;
mod readiness;
mod source;
mod ui;

use anyhow::Context;
use nhiguard_engine::names;
use nhiguard_investigate::{Account, Snapshot, Wanted};

use self::source::{Origin, Source};
use crate::output;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show the accounts that are under ALERT or BLOCK
    Status(Source),
    /// List findings, newest last
    Findings(lists::FindingsArgs),
    /// Tell one account's story: what is usual, what was not, and what to do
    Explain(About),
    /// Show which identities, owners and data a thief with this account's token has touched or could reach
    BlastRadius(reach::BlastArgs),
    /// List every account with its owners and last use, the untidy ones first
    Inventory(Source),
    /// Say for each account whether enforcement is safe, and what to set
    Readiness(readiness::Args),
    /// Rank accounts by how many others they could pass for
    Privileges(reach::PrivilegesArgs),
    /// Print the least Roles that cover what an account really did
    Rbac(reach::RbacArgs),
    /// Rank the accounts that are likely next
    Exposure(reach::ExposureArgs),
    /// Serve the page on this machine's loopback
    Ui(ui::Args),
    /// Print all the history as JSON: findings, deviations, responses and feedback
    Export(Origin),
}

#[derive(clap::Args)]
pub struct About {
    /// NAMESPACE/NAME, or any username
    #[arg(value_name = "ACCOUNT", value_parser = username)]
    user: String,
    #[command(flatten)]
    source: Source,
}

fn username(text: &str) -> Result<String, std::convert::Infallible> {
    Ok(names::parse_account(text).map_or_else(|| text.to_owned(), |(namespace, name)| names::username(namespace, name)))
}

impl About {
    fn account<'a>(&self, snapshot: &'a Snapshot) -> anyhow::Result<&'a Account> {
        snapshot.accounts.get(&self.user).with_context(|| {
            format!("{} is not known: `nhiguard inventory` lists the accounts that are", names::short(&self.user))
        })
    }
}

pub async fn run(command: Command) -> anyhow::Result<()> {
    match command {
        Command::Status(source) => lists::status(&source).await,
        Command::Findings(args) => lists::findings(&args).await,
        Command::Explain(about) => explain::run(&about).await,
        Command::BlastRadius(args) => reach::blast_radius(&args).await,
        Command::Inventory(source) => lists::inventory(&source).await,
        Command::Readiness(args) => readiness::run(&args).await,
        Command::Privileges(args) => reach::privileges(&args).await,
        Command::Rbac(args) => reach::rbac(&args).await,
        Command::Exposure(args) => reach::exposure(&args).await,
        Command::Ui(args) => ui::run(args).await,
        Command::Export(source) => output::print_json(&source.snapshot(Wanted { user: None, activity: true }).await?),
    }
}
