//! `nhiguard config`: finds a mistake in the configuration before the operator does.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use nhiguard_audit::input;
use nhiguard_config::Config;
use nhiguard_engine::text::printable;
use serde::de::IgnoredAny;
use serde_json::Value;

use crate::output;

const VALUES_SCHEMA: &str = include_str!("../../../../charts/nhiguard/values.schema.json");

#[derive(clap::Subcommand)]
pub enum Command {
    /// Check a configuration file, or the configuration in a file of the chart's values, as the operator reads it
    #[command(
        after_help = "Files that the configuration names are not opened. Exit status: 0 when it is valid, else 2."
    )]
    Check {
        /// The file, or - for standard input
        file: PathBuf,
    },
    /// Print the configuration's JSON Schema
    Schema,
}

pub fn run(command: &Command) -> anyhow::Result<()> {
    Ok(output::print(&match command {
        Command::Check { file } => check(file)?.to_owned(),
        Command::Schema => serde_json::to_string_pretty(&Config::schema())?,
    })?)
}

fn check(file: &Path) -> anyhow::Result<&'static str> {
    let text = input::read_to_string(file).with_context(|| format!("cannot read {}", file.display()))?;
    judge(&text).context("the configuration is not valid")
}

fn judge(text: &str) -> anyhow::Result<&'static str> {
    let chart = serde_json::from_str::<Value>(VALUES_SCHEMA)?;
    let keys = serde_saphyr::from_str::<Option<BTreeMap<String, IgnoredAny>>>(text)?.unwrap_or_default();
    // The two kinds of file have no key in common.
    let (values, others): (Vec<_>, Vec<_>) = keys.keys().partition(|key| chart["properties"].get(key).is_some());
    match (values.first(), others.first()) {
        (None, _) => Ok(Config::from_yaml(text).map(|_| "The configuration is valid.")?),
        (Some(_), None) => {
            Ok(Config::from_values(text).map(|_| "The values under `config` are valid. Helm checks the others.")?)
        }
        (Some(value), Some(other)) => {
            let other = printable(other, 100);
            bail!("`{value}` is a value of the chart, but `{other}` is not. The configuration's keys go under `config`")
        }
    }
}
