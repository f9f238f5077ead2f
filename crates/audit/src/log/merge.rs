//! Reads files and folders as one log, in time order.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use nhiguard_engine::{Event, Time, WARMED_AT_ONCE};

use crate::bytes::frame::Framer;
use crate::bytes::input::{self, Input};
use crate::bytes::table;
use crate::log::order::{self, Ordered, Run};
use crate::log::tally::Tally;

#[derive(Debug, thiserror::Error)]
#[error("cannot read {}: {source}", path.display())]
pub struct LogsError {
    path: PathBuf,
    source: io::Error,
}

#[derive(Debug)]
pub struct FileReport {
    pub path: PathBuf,
    pub tally: Tally,
    /// Events that an earlier file, or an earlier line, already had.
    pub repeated: u64,
}

/// The files to read.
pub struct Logs {
    files: Vec<PathBuf>,
    size: Option<u64>,
    read: Arc<AtomicU64>,
}

impl Logs {
    /// Each path is a file, a folder or `-`.
    pub fn find(paths: &[PathBuf]) -> Result<Self, LogsError> {
        let mut logs = Self { files: Vec::new(), size: Some(0), read: Arc::default() };
        paths.iter().try_for_each(|path| logs.add(path))?;
        Ok(logs)
    }

    fn add(&mut self, path: &Path) -> Result<(), LogsError> {
        let failed = |source| LogsError { path: path.to_owned(), source };
        let metadata = (path != Path::new("-")).then(|| path.metadata()).transpose().map_err(failed)?;
        if metadata.as_ref().is_some_and(std::fs::Metadata::is_dir) {
            let mut entries = path.read_dir().and_then(Iterator::collect::<io::Result<Vec<_>>>).map_err(failed)?;
            entries.sort_by_key(std::fs::DirEntry::file_name);
            // A link to a folder could lead in a circle.
            let wanted = |entry: &&std::fs::DirEntry| {
                !entry.file_name().as_encoded_bytes().starts_with(b".")
                    && (entry.path().is_file() || entry.file_type().is_ok_and(|kind| kind.is_dir()))
            };
            return entries.iter().filter(wanted).try_for_each(|entry| self.add(&entry.path()));
        }
        self.size = self.size.zip(metadata.filter(std::fs::Metadata::is_file)).map(|(size, file)| size + file.len());
        self.files.push(path.to_owned());
        Ok(())
    }

    /// The bytes on disk, unless some come from a pipe.
    pub fn size(&self) -> Option<u64> {
        self.size
    }

    /// Gives every event to `visit` once, with how many bytes on disk have been read so far.
    pub fn read(&self, mut visit: impl FnMut(&Event<'_>, u64)) -> Result<Vec<FileReport>, LogsError> {
        self.read_runs(|events, bytes| events.iter().for_each(|event| visit(event, bytes)))
    }

    /// The same, a few events at a time.
    pub fn read_runs(&self, mut visit: impl FnMut(&[Event<'_>], u64)) -> Result<Vec<FileReport>, LogsError> {
        let mut reports: Vec<_> = self
            .files
            .iter()
            .map(|path| FileReport { path: path.clone(), tally: Tally::default(), repeated: 0 })
            .collect();
        let mut sources: Vec<Option<Ordered>> = self.files.iter().map(|_| None).collect();
        // A file is opened only when its time comes, so a folder of thousands needs few at once.
        let mut queue = BinaryHeap::new();
        for (index, path) in self.files.iter().enumerate() {
            let start = if self.files.len() > 1 && path.is_file() { first_time(path)? } else { None };
            queue.push(Reverse((start, index)));
        }
        let mut repeats = crate::Repeats::default();
        while let Some(Reverse((_, index))) = queue.pop() {
            let (report, next_due) = (&mut reports[index], queue.peek().map(|&Reverse(due)| due));
            let source = match &mut sources[index] {
                Some(source) => source,
                closed => closed.insert(Ordered::new(open(&report.path, self.read.clone())?, &mut report.tally)),
            };
            loop {
                let is_due = |time| next_due.is_none_or(|due| (Some(time), index) <= due);
                let Some(Run { mut events, then }) = source.take(&mut report.tally, WARMED_AT_ONCE, is_due) else {
                    sources[index] = None;
                    break;
                };
                report.repeated += events.extract_if(.., |event| repeats.is_repeat(event)).count() as u64;
                visit(&events, self.read.load(Ordering::Relaxed));
                if then.is_some() {
                    queue.push(Reverse((then, index)));
                    break;
                }
            }
        }
        Ok(reports)
    }
}

fn open(path: &Path, read: Arc<AtomicU64>) -> Result<Framer<Input>, LogsError> {
    let text = input::open(path).and_then(|input| input::text(Box::new(Counted { input, read })));
    text.map(table::as_json).map(Framer::new).map_err(|source| LogsError { path: path.to_owned(), source })
}

/// The earliest time near the start of a file, unless that is at its end.
fn first_time(path: &Path) -> Result<Option<Time>, LogsError> {
    let batch = open(path, Arc::default())?.next().map(|chunk| chunk.decode().batch).unwrap_or_default();
    Ok(batch.iter().map(|event| event.time).min().filter(|_| !order::is_newest_first(&batch)))
}

struct Counted {
    input: Input,
    read: Arc<AtomicU64>,
}

impl Read for Counted {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.input.read(buffer).inspect(|&count| _ = self.read.fetch_add(count as u64, Ordering::Relaxed))
    }
}
