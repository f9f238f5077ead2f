//! `nhiguard backup` and `nhiguard restore`.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::Context;
use nhiguard_audit::input;
use nhiguard_proto::BackupRequest;
use tempfile::NamedTempFile;

use crate::cluster::Operator;
use crate::output;
use crate::setup::services::Data;

#[derive(clap::Args)]
pub struct BackupArgs {
    /// Where to write the copy. A file that is there is replaced only by a whole one
    file: PathBuf,
    #[command(flatten)]
    operator: Operator,
}

#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  kubectl -n nhiguard exec -i nhiguard-operator-0 -- /nhiguard restore - < nhiguard.backup"
)]
pub struct RestoreArgs {
    /// The copy, or - for standard input
    file: PathBuf,
    #[command(flatten)]
    store: Data,
}

pub async fn back_up(BackupArgs { file, operator }: &BackupArgs) -> anyhow::Result<()> {
    let context = || format!("cannot write {}", file.display());
    // The copy takes its place by a rename, which must not happen to a device or a pipe.
    let is_special = file == Path::new("-") || file.symlink_metadata().is_ok_and(|it| !it.is_file());
    anyhow::ensure!(!is_special, "{}: name a regular file", context());
    let mut copy = NamedTempFile::new_in(file.parent().unwrap_or(file)).with_context(context)?;
    let mut pieces = operator.query().await?.backup(BackupRequest {}).await?.into_inner();
    while let Some(piece) = pieces.message().await.context("the backup broke off")? {
        copy.write_all(&piece.bytes).with_context(context)?;
    }
    copy.as_file().sync_all().with_context(context)?;
    let megabytes = copy.persist(file).with_context(context)?.metadata()?.len() as f64 / 1e6;
    Ok(output::print(&format!("Saved {} ({megabytes:.1} MB).", file.display()))?)
}

pub fn restore(RestoreArgs { file, store: Data { data } }: &RestoreArgs) -> anyhow::Result<()> {
    anyhow::ensure!(
        data.is_dir(),
        "there is no store at {}. Run this in the operator's container, as `nhiguard restore --help` shows",
        data.display()
    );
    let copy =
        input::open(file).and_then(input::decompress).with_context(|| format!("cannot read {}", file.display()))?;
    nhiguard_operator::store::restore(copy, data).with_context(|| format!("cannot restore {}", file.display()))?;
    Ok(output::print(
        "The copy is whole. The operator starts again from it within a few seconds, and keeps the store that it replaces.",
    )?)
}
