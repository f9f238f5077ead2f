//! What the audit webhook has acknowledged, on disk until the operator has stored it.
//!
//! The spool is a rotating log like the API server's own, so the same follower reads it.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use futures::future::BoxFuture;
use nhiguard_engine::Time;
use nhiguard_runtime::{counter, now};

use super::file::{Follower, Position};
use super::{Outlet, Reading, Source, on_own_thread, rotation};

/// Space is given back a segment at a time.
const SEGMENTS: u64 = 16;
const ID: &str = "id-";

counter!(
    SHED,
    "nhiguard_audit_batches_shed",
    "Audit batches dropped because the spool or the memory for them was full"
);

pub struct Spool {
    live: PathBuf,
    /// It has a random part, which lasts as long as the folder: a node may have several spools.
    name: String,
    limit: u64,
    writer: Mutex<Writer>,
    /// Batches dropped since the operator was last told.
    shed: AtomicU64,
}

struct Writer {
    file: Option<File>,
    in_segment: u64,
    in_all: u64,
}

impl Spool {
    pub fn open(folder: &Path, node: &str, limit: u64) -> io::Result<Self> {
        SHED.add(0, &[]);
        fs::create_dir_all(folder)?;
        let in_all = folder.read_dir()?.map(|entry| Ok(entry?.metadata()?.len())).sum::<io::Result<u64>>()?;
        let writer = Mutex::new(Writer { file: None, in_segment: 0, in_all });
        let marker = |entry: fs::DirEntry| Some(entry.file_name().to_str()?.strip_prefix(ID)?.to_owned());
        let id =
            folder.read_dir()?.flatten().find_map(marker).unwrap_or_else(|| format!("{:08x}", rand::random::<u32>()));
        File::create(folder.join(format!("{ID}{id}")))?;
        let spool = Self {
            live: folder.join("spool.log"),
            name: format!("{node}:webhook-{id}"),
            limit,
            writer,
            shed: AtomicU64::new(0),
        };
        spool.rotate(&mut spool.writer.lock().unwrap_or_else(PoisonError::into_inner))?;
        Ok(spool)
    }

    /// Keeps a batch, or drops and counts it. It never asks the API server to wait: that would fill its memory.
    pub fn keep(&self, batch: &[u8]) {
        let mut lines = Vec::with_capacity(batch.len());
        for record in nhiguard_audit::records(batch) {
            lines.extend(record.iter().map(|&byte| if byte == b'\n' { b' ' } else { byte }));
            lines.push(b'\n');
        }
        let mut writer = self.writer.lock().unwrap_or_else(PoisonError::into_inner);
        if writer.in_all + lines.len() as u64 > self.limit {
            return self.count_shed();
        }
        if let Err(error) = self.append(&mut writer, &lines) {
            tracing::debug!("cannot write the spool: {error}");
            // It may end in half a line.
            writer.file = None;
            self.count_shed();
        }
    }

    pub fn count_shed(&self) {
        SHED.add(1, &[]);
        self.shed.fetch_add(1, Ordering::Relaxed);
    }

    fn append(&self, writer: &mut Writer, lines: &[u8]) -> io::Result<()> {
        (writer.in_segment, writer.in_all) =
            (writer.in_segment + lines.len() as u64, writer.in_all + lines.len() as u64);
        let mut file = match writer.file.take() {
            Some(file) => file,
            None => self.rotate(writer).and_then(|()| writer.file.take().ok_or(io::ErrorKind::NotFound.into()))?,
        };
        file.write_all(lines).and_then(|()| file.sync_data())?;
        writer.file = Some(file);
        if writer.in_segment > self.limit / SEGMENTS { self.rotate(writer) } else { Ok(()) }
    }

    fn rotate(&self, writer: &mut Writer) -> io::Result<()> {
        let started = now();
        if self.live.exists() {
            fs::rename(&self.live, self.live.with_extension(format!("log.{}", started.0)))?;
        }
        // An empty list, which names the segment and orders it among the others.
        let mut file = File::create_new(&self.live)?;
        writeln!(file, r#"{{"items":[],"stageTimestamp":"{:.6}"}}"#, started.timestamp())?;
        (writer.file, writer.in_segment) = (Some(file), 0);
        Ok(())
    }

    /// Deletes the segments from before the one that `started` then.
    fn release(&self, started: Time) -> io::Result<()> {
        let mut writer = self.writer.lock().unwrap_or_else(PoisonError::into_inner);
        let mut in_all = 0;
        for part in rotation::list(&self.live)?.0 {
            if part.started < started && part.path != self.live {
                fs::remove_file(&part.path)?
            } else {
                in_all += part.path.metadata()?.len()
            }
        }
        writer.in_all = in_all;
        Ok(())
    }
}

impl Source for Spool {
    fn name(&self) -> String {
        self.name.clone()
    }

    fn read(self: Arc<Self>, position: Vec<u8>, mut outlet: Outlet) -> BoxFuture<'static, ()> {
        let mut follower = Follower::new(self.live.clone(), &position);
        on_own_thread("spool", async move {
            let mut released = Time(0);
            while follower.pump(&mut outlet).await.is_ok() {
                let stored = serde_json::from_slice::<Position>(&outlet.stored.borrow())
                    .map_or(released, |position| position.started);
                if stored != released && self.release(stored).is_ok() {
                    released = stored;
                }
                let reading = Reading { gaps: self.shed.swap(0, Ordering::Relaxed), ..Reading::default() };
                if reading.gaps > 0 {
                    tracing::warn!("dropped {} audit batches: the spool was full", reading.gaps);
                    _ = outlet.deliver(reading, Vec::new()).await;
                }
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_spool_sheds_and_counts_until_the_operator_has_stored_it() {
        let folder = tempfile::tempdir().unwrap();
        let batch = format!(r#"{{"items":[{{"verb":"{}"}}]}}"#, "x".repeat(989));
        let spool = Spool::open(folder.path(), "node", 10_000).unwrap();
        (0..12).for_each(|_| spool.keep(batch.as_bytes()));
        assert_eq!(spool.shed.load(Ordering::Relaxed), 3);

        let reopened = Spool::open(folder.path(), "node", 10_000).unwrap();
        let beside = Spool::open(&folder.path().join("other"), "node", 10_000).unwrap();
        assert!(reopened.name() == spool.name() && beside.name() != spool.name());
        reopened.keep(batch.as_bytes());
        reopened.release(now()).unwrap();
        reopened.keep(batch.as_bytes());
        assert_eq!(reopened.shed.load(Ordering::Relaxed), 1);
    }
}
