//! Reads the configuration, and the files that it names.

use std::path::{Path, PathBuf};

use anyhow::Context;
use nhiguard_audit::Pseudonyms;
use nhiguard_audit::input;
use nhiguard_config::Config;
use nhiguard_engine::policy::config::Indicators;
use nhiguard_engine::text::count;

pub fn read_config(path: Option<&Path>) -> anyhow::Result<Config> {
    let Some(path) = path else { return Ok(Config::default()) };
    let context = || format!("cannot use the configuration in {}", path.display());
    Config::from_yaml(&input::read_to_string(path).with_context(context)?).with_context(context)
}

/// The configuration with the files that it names, for whoever scores events.
pub fn scoring_config(path: Option<&Path>) -> anyhow::Result<(Config, Pseudonyms)> {
    let mut config = read_config(path)?;
    let files = std::mem::take(&mut config.policy.indicators.files);
    add_indicators(&mut config.policy.indicators, &files)?;
    let Some(file) = &config.history.pseudonym_key_file else { return Ok((config, Pseudonyms::default())) };
    let key = input::read_to_string(file).with_context(|| format!("cannot read {}", file.display()))?;
    anyhow::ensure!(key.trim().len() >= 16, "the key in {} must have at least 16 characters", file.display());
    Ok((config, Pseudonyms::new(&key)))
}

pub fn add_indicators(indicators: &mut Indicators, files: &[PathBuf]) -> anyhow::Result<()> {
    for file in files {
        let unusable = nhiguard_investigate::indicators::add(indicators, file, nhiguard_runtime::now())?;
        if unusable > 0 {
            eprintln!(
                "note: {}: left out {} that an audit log cannot match",
                file.display(),
                count(unusable as u64, "indicator")
            );
        }
    }
    Ok(())
}
