//! Follows the API server's audit file across rotation.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use nhiguard_audit::{MAX_RECORD, input};
use nhiguard_engine::{Time, hash};
use serde::{Deserialize, Serialize};

use super::rotation::{self, Damaged, Part};
use super::{Closed, Outlet, Reading, Source, on_own_thread};

const POLL: Duration = Duration::from_millis(20);
const RETRY_AFTER: Duration = Duration::from_millis(500);
const PIECE: usize = 256 << 10;
/// How many bytes before a position vouch for it.
const TAIL: usize = 256;

pub struct AuditFile {
    /// The node that the file is on.
    pub node: String,
    pub path: PathBuf,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Position {
    head: u64,
    pub started: Time,
    /// In the uncompressed bytes.
    offset: u64,
    /// The key of the bytes just before `offset`.
    tail: u64,
    /// The latest event read, and that of an earlier reading of the same file, up to which events are passed over.
    latest: Time,
    floor: Option<Time>,
}

impl Source for AuditFile {
    fn name(&self) -> String {
        format!("{}:{}", self.node, self.path.display())
    }

    fn read(self: Arc<Self>, position: Vec<u8>, mut outlet: Outlet) -> BoxFuture<'static, ()> {
        let mut follower = Follower::new(self.path.clone(), &position);
        on_own_thread("file", async move { while follower.pump(&mut outlet).await.is_ok() {} })
    }
}

pub(super) struct Follower {
    live: PathBuf,
    position: Option<Position>,
    open: Option<Open>,
}

struct Open {
    input: input::Input,
    /// The file itself, unless it is compressed, to see whether it has been cut or replaced.
    plain: Option<File>,
    /// Read, but not yet a whole line.
    pending: Vec<u8>,
    /// Bytes dropped from the middle of an oversize line.
    dropped: u64,
    tail: Vec<u8>,
}

impl Follower {
    pub fn new(live: PathBuf, position: &[u8]) -> Self {
        Self { live, position: serde_json::from_slice(position).ok(), open: None }
    }

    /// It blocks while it reads.
    pub async fn pump(&mut self, outlet: &mut Outlet) -> Result<(), Closed> {
        match self.step() {
            Ok(Some(reading)) => {
                return outlet.deliver(reading, serde_json::to_vec(&self.position).unwrap_or_default()).await;
            }
            Ok(None) if self.open.is_some() => tokio::time::sleep(POLL).await,
            Ok(None) => {
                if self.position.is_none() {
                    outlet
                        .fault(format!(
                            "nothing arriving: {} is missing or empty. Is audit logging on, and is this its path?",
                            self.live.display()
                        ))
                        .await?;
                }
                tokio::time::sleep(5 * POLL).await;
            }
            Err(error) => {
                self.open = None;
                outlet.fault(format!("nothing arriving: cannot read {}: {error}", self.live.display())).await?;
                tokio::time::sleep(RETRY_AFTER).await;
            }
        }
        if outlet.is_closed() { Err(Closed) } else { Ok(()) }
    }

    /// Reads the next whole lines, if there are any.
    fn step(&mut self) -> io::Result<Option<Reading>> {
        let mut reading = Reading::default();
        let (Some(open), Some(position)) = (&mut self.open, &mut self.position) else {
            if !self.locate(false)? {
                return Ok(None);
            }
            reading.add_gap();
            return Ok(Some(reading));
        };
        if !open.is_intact(position)? {
            self.open = None;
            return Ok(None);
        }
        // Asked first: once a newer file exists, whatever is then read from this one is its last.
        let superseded = open.is_superseded(&self.live)?;
        let read = open.input.by_ref().take(PIECE as u64).read_to_end(&mut open.pending);
        let at_end = match read {
            Ok(read) => read < PIECE,
            Err(error) if open.plain.is_some() => return Err(error),
            // A damaged archive will not mend, and must not hold up the files after it.
            Err(_) => {
                reading.add_gap();
                true
            }
        };
        let finished = superseded && at_end;
        let whole =
            if finished { open.pending.len() } else { memchr::memrchr(b'\n', &open.pending).map_or(0, |at| at + 1) };
        if whole > 0 {
            reading.floor = position.floor;
            reading.add_bytes(&open.pending[..whole]);
            position.latest =
                reading.events.numbers.iter().map(|event| Time(event.time)).fold(position.latest, Ord::max);
            open.consume(whole, position);
        } else if open.pending.len() > MAX_RECORD + PIECE {
            // The reader keeps only the two ends of such a line, so its middle need not be held.
            let middle = open.pending.drain(MAX_RECORD..open.pending.len() - PIECE / 2).len();
            open.dropped += middle as u64;
        }
        // Only with nothing in hand, since an error here would drop lines that the position has already passed.
        if finished && whole == 0 && self.locate(true)? {
            reading.add_gap();
        }
        Ok((whole > 0 || !at_end || (finished && self.open.is_some())).then_some(reading))
    }

    /// Opens the file of the position, or the one after it. Returns whether records were lost in between.
    fn locate(&mut self, finished: bool) -> io::Result<bool> {
        self.open = None;
        let (parts, damaged) = rotation::list(&self.live)?;
        let Some(position) = self.position else {
            return parts.first().map_or(Ok(false), |oldest| self.begin(oldest, None).map(|()| false));
        };
        let own = parts.iter().position(|part| part.head == position.head);
        let next = match own {
            Some(index) if finished => parts.get(index + 1),
            Some(index) => {
                self.open = Open::at(&parts[index], position.offset)?;
                // The same start but other contents: a crash took the end that we had read.
                let differs = self.open.as_ref().is_some_and(|open| hash::key(0, &open.tail) != position.tail);
                return if differs {
                    self.begin(&parts[index], Some(position.latest)).map(|()| true)
                } else {
                    Ok(false)
                };
            }
            None => parts
                .iter()
                .find(|part| part.started > position.started || part.path.file_name() == self.live.file_name()),
        };
        let Some(next) = next else { return Ok(false) };
        self.begin(next, None)?;
        // One that was written after the last event that we have may hold later ones.
        let missed = damaged.iter().find(|file| file.modified > position.latest.max(position.started));
        if let Some(Damaged { path, why, .. }) = missed {
            tracing::warn!("passed over {}: {why}", path.display());
        }
        Ok(missed.is_some() || (own.is_none() && !finished))
    }

    fn begin(&mut self, part: &Part, floor: Option<Time>) -> io::Result<()> {
        self.position = Some(Position {
            head: part.head,
            started: part.started,
            offset: 0,
            tail: hash::key(0, []),
            latest: floor.unwrap_or_default(),
            floor,
        });
        self.open = Open::at(part, 0)?;
        Ok(())
    }
}

impl Open {
    /// None if the name has passed to another file since it was listed.
    fn at(part: &Part, offset: u64) -> io::Result<Option<Self>> {
        let mut file = File::open(&part.path)?;
        let is_plain = rotation::head(&file)? == Some(part.head);
        file.rewind()?;
        let start = offset.saturating_sub(TAIL as u64);
        let mut input: input::Input = if is_plain {
            file.seek(SeekFrom::Start(start))?;
            Box::new(file.try_clone()?)
        } else {
            if rotation::head(input::decompress(Box::new(file.try_clone()?))?)? != Some(part.head) {
                return Ok(None);
            }
            file.rewind()?;
            input::decompress(Box::new(file.try_clone()?))?
        };
        let (before, mut tail) = (if is_plain { 0 } else { start }, Vec::new());
        let reached = io::copy(&mut input.by_ref().take(before), &mut io::sink())
            .and_then(|_| input.by_ref().take(offset - start).read_to_end(&mut tail));
        // An archive that is damaged before the offset has no tail there, and counts as having lost its end.
        if is_plain {
            reached?;
        }
        Ok(Some(Self { input, plain: is_plain.then_some(file), pending: Vec::new(), dropped: 0, tail }))
    }

    /// Whether the bytes already read are still there, as they are not after logrotate's `copytruncate`.
    fn is_intact(&self, position: &Position) -> io::Result<bool> {
        let Some(file) = &self.plain else { return Ok(true) };
        let mut found = vec![0; self.tail.len()];
        match file.read_exact_at(&mut found, position.offset - self.tail.len() as u64) {
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Ok(false),
            other => other.map(|()| found == self.tail),
        }
    }

    fn is_superseded(&self, live: &std::path::Path) -> io::Result<bool> {
        let Some(own) = self.plain.as_ref().map(File::metadata).transpose()? else { return Ok(true) };
        Ok(live.metadata().is_ok_and(|live| live.len() > 0 && (live.dev(), live.ino()) != (own.dev(), own.ino())))
    }

    fn consume(&mut self, length: usize, position: &mut Position) {
        self.tail.extend(&self.pending[length.saturating_sub(TAIL)..length]);
        self.tail.drain(..self.tail.len().saturating_sub(TAIL));
        self.pending.drain(..length);
        self.pending.shrink_to(2 * PIECE);
        position.offset += length as u64 + std::mem::take(&mut self.dropped);
        position.tail = hash::key(0, &self.tail);
    }
}

#[cfg(test)]
mod tests;
