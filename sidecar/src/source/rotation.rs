//! The files of one rotating log, in the order in which they were written.
//!
//! A file is known by its first line, which holds a random id and a time. Unlike a name or an inode, that survives
//! renaming, copying and compression, and is never reused.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use nhiguard_audit::input;
use nhiguard_engine::{Time, hash};

const HEAD: u64 = 64 << 10;

#[derive(Clone, Debug)]
pub(super) struct Part {
    pub path: PathBuf,
    /// The key of its first line.
    pub head: u64,
    /// When its first line was written.
    pub started: Time,
}

/// A rotated file that will never be read.
pub(super) struct Damaged {
    pub path: PathBuf,
    pub modified: Time,
    pub why: io::Error,
}

/// `live` and its rotated forms, oldest first. A file with no whole line yet is left out.
pub(super) fn list(live: &Path) -> io::Result<(Vec<Part>, Vec<Damaged>)> {
    let folder = live.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let (mut parts, mut damaged) = (Vec::new(), Vec::new());
    for entry in folder.read_dir()? {
        let path = entry?.path();
        let is_live = path.file_name() == live.file_name();
        if is_live || (is_rotated(live, &path) && path.is_file()) {
            match identify(&path) {
                Ok(part) => parts.extend(part),
                // It was rotated away, or is still being compressed.
                Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::UnexpectedEof) => {}
                // Other errors of the system, such as too many open files, may pass.
                Err(why)
                    if !is_live && (why.raw_os_error().is_none() || why.kind() == io::ErrorKind::PermissionDenied) =>
                {
                    damaged.push(Damaged { modified: modified(&path).unwrap_or_default().into(), path, why });
                }
                Err(error) => return Err(io::Error::new(error.kind(), format!("{}: {error}", path.display()))),
            }
        }
    }
    let is_live = |part: &Part| part.path.file_name() == live.file_name();
    let is_compressed =
        |part: &Part| part.path.extension().is_some_and(|extension| extension == "gz" || extension == "zst");
    // Of two copies, the one that is still growing is the live one, and then the uncompressed one.
    parts.sort_by_key(|part| (part.head, !is_live(part), is_compressed(part)));
    parts.dedup_by_key(|part| part.head);
    parts.sort_by_key(|part| (is_live(part), part.started));
    Ok((parts, damaged))
}

/// The API server's `audit-2027-01-02T07-18-39.861.log`, or logrotate's `audit.log.1`.
fn is_rotated(live: &Path, path: &Path) -> bool {
    let text = |name: Option<&std::ffi::OsStr>| name.unwrap_or_default().to_string_lossy().into_owned();
    let name = text(path.file_name());
    let numbered = |prefix: String| {
        name.strip_prefix(&prefix).is_some_and(|rest| matches!(rest.as_bytes(), [b'-' | b'.', b'0'..=b'9', ..]))
    };
    numbered(text(live.file_name())) || numbered(text(live.file_stem()))
}

fn modified(path: &Path) -> io::Result<jiff::Timestamp> {
    Ok(path.metadata()?.modified()?.try_into().unwrap_or_default())
}

fn identify(path: &Path) -> io::Result<Option<Part>> {
    let (file, modified) = (File::open(path)?, modified(path)?);
    let line = first_line(input::decompress(Box::new(file))?)?;
    Ok(line.map(|line| {
        let text = String::from_utf8_lossy(&line);
        let stamp =
            text.rsplit_once("\"stageTimestamp\":\"").and_then(|(_, rest)| rest.split('"').next()?.parse().ok());
        Part { path: path.to_owned(), head: hash::key(0, &line), started: stamp.unwrap_or(modified).into() }
    }))
}

/// The key of an open file's first line.
pub(super) fn head(input: impl Read) -> io::Result<Option<u64>> {
    Ok(first_line(input)?.map(|line| hash::key(0, line)))
}

fn first_line(input: impl Read) -> io::Result<Option<Vec<u8>>> {
    let mut line = Vec::new();
    BufReader::new(input.take(HEAD)).read_until(b'\n', &mut line)?;
    Ok((line.ends_with(b"\n") || line.len() as u64 == HEAD).then_some(line))
}
