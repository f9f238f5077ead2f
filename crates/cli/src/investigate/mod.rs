//! The commands that answer questions, about a live cluster or about logs.

mod clusters;
mod explain;
mod incidents;
mod listing;
mod lists;
mod reach;
mod readiness;
mod sections;
mod source;
mod tenant;
mod ui;

use anyhow::Context;
use nhiguard_engine::names;
use nhiguard_engine::text::printable;
use nhiguard_investigate::incident::is_id;
use nhiguard_investigate::{Account, Detail, Snapshot, Wanted};

use self::source::{Origin, Source};
use crate::output;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show the accounts that are under ALERT or BLOCK
    Status(Source),
    /// List the incidents that are not closed, the most urgent first
    Incidents(incidents::Args),
    /// List findings, newest last
    Findings(lists::FindingsArgs),
    /// Tell the story of an incident or an account: what happened, what to rotate, and what to do next
    Explain(explain::Args),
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
    /// NAMESPACE/NAME, any username, or the id of an incident or a finding
    #[arg(value_name = "ACCOUNT|ID", value_parser = username)]
    subject: String,
    #[command(flatten)]
    source: Source,
}

pub fn username(text: &str) -> Result<String, std::convert::Infallible> {
    Ok(names::parse_account(text).map_or_else(|| text.to_owned(), |(namespace, name)| names::username(namespace, name)))
}

/// An error, with the nearest names, unless `text` is a username or an id in the snapshot.
pub fn known(snapshot: &Snapshot, text: &str) -> anyhow::Result<()> {
    if snapshot.accounts.contains_key(text) || snapshot.incidents.iter().any(|incident| incident.is_named_by(text)) {
        return Ok(());
    }
    let nearest = snapshot.nearest_to(text);
    let hint = match () {
        _ if is_id(text) => "`nhiguard incidents --all` and `nhiguard findings` list the ids that are".to_owned(),
        _ if nearest.is_empty() => "`nhiguard inventory` lists the accounts that are".to_owned(),
        _ => format!("did you mean {}?", nearest.join(" or ")),
    };
    anyhow::bail!(printable(&format!("{} is not known: {hint}", names::short(text)), 2000))
}

impl About {
    /// An id stands for the account of that finding, or for the first of that incident.
    fn account<'a>(&self, snapshot: &'a Snapshot) -> anyhow::Result<(&'a String, &'a Account)> {
        known(snapshot, &self.subject)?;
        let finding = snapshot.findings.iter().find(|finding| finding.id == self.subject);
        let user = finding.and_then(|finding| finding.identities.first()).unwrap_or(&self.subject);
        snapshot.accounts.get_key_value(user).context("nothing is kept of that account any more")
    }
}

pub async fn run(command: Command) -> anyhow::Result<()> {
    match command {
        Command::Status(source) => incidents::status(&source).await,
        Command::Incidents(args) => incidents::run(&args).await,
        Command::Findings(args) => lists::findings(&args).await,
        Command::Explain(args) => explain::run(&args).await,
        Command::BlastRadius(args) => reach::blast_radius(&args).await,
        Command::Inventory(source) => lists::inventory(&source).await,
        Command::Readiness(args) => readiness::run(&args).await,
        Command::Privileges(args) => reach::privileges(&args).await,
        Command::Rbac(args) => reach::rbac(&args).await,
        Command::Exposure(args) => reach::exposure(&args).await,
        Command::Ui(args) => ui::run(args).await,
        Command::Export(source) => output::print_json(&source.snapshot(Wanted::about(None, Detail::Full)).await?),
    }
}
