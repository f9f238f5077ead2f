//! Cuts a stream into chunks of whole records, which can be decoded on any thread.

use std::io::{self, Read};
use std::ops::Range;

use memchr::{memchr, memchr_iter};

use crate::bytes::split::{Scan, Scanner, Splitter, Step};

/// Of a longer record only the start and the end are read, which hold its metadata.
pub const MAX_RECORD: usize = 16 << 20;
const KEPT_HEAD: usize = 64 << 10;
const KEPT_TAIL: usize = 16 << 10;
const CHUNK: usize = 256 << 10;

#[derive(Debug, Default)]
pub(crate) struct Chunk {
    pub bytes: Vec<u8>,
    pub records: Vec<Range<usize>>,
    /// The lines before this chunk.
    pub lines_before: u64,
    /// Why the input ended early.
    pub error: Option<io::Error>,
}

pub(crate) struct Framer<R> {
    input: R,
    pending: Vec<u8>,
    splitter: Splitter,
    lines: u64,
    at_end: bool,
    error: Option<io::Error>,
}

impl<R: Read> Framer<R> {
    pub fn new(input: R) -> Self {
        Self { input, pending: Vec::new(), splitter: Splitter::default(), lines: 0, at_end: false, error: None }
    }

    fn fill(&mut self) {
        // Doubling keeps the rescans of one long record linear.
        let wanted = CHUNK.max(self.pending.len());
        self.pending.reserve_exact(wanted);
        match self.input.by_ref().take(wanted as u64).read_to_end(&mut self.pending) {
            Ok(read) => self.at_end = read < wanted,
            Err(error) => (self.at_end, self.error) = (true, Some(error)),
        }
    }

    fn take(&mut self, length: usize) -> Vec<u8> {
        let rest = self.pending.split_off(length);
        self.lines += memchr_iter(b'\n', &self.pending).count() as u64;
        std::mem::replace(&mut self.pending, rest)
    }

    /// Reads to the end of an oversize record and returns its two ends, parted by a byte that no JSON parser passes.
    fn shorten(&mut self) -> Vec<u8> {
        let (mut kept, mut tail) = (self.pending[..KEPT_HEAD].to_vec(), Vec::<u8>::new());
        let mut scanner = (kept[0] == b'{').then(Scanner::default);
        loop {
            let end = match scanner.as_mut().map(|scanner| scanner.scan(&self.pending)) {
                Some(Scan::End(end) | Scan::Broken(end) | Scan::List(end)) => Some(end),
                Some(Scan::More) => None,
                None => memchr(b'\n', &self.pending),
            };
            let passed = self.take(end.unwrap_or(self.pending.len()));
            tail.extend(&passed[passed.len().saturating_sub(KEPT_TAIL)..]);
            tail.drain(..tail.len().saturating_sub(KEPT_TAIL));
            if end.is_some() || self.at_end {
                kept.push(1);
                kept.extend(tail);
                return kept;
            }
            self.fill();
        }
    }
}

impl<R: Read> Iterator for Framer<R> {
    type Item = Chunk;

    fn next(&mut self) -> Option<Chunk> {
        loop {
            if !self.at_end {
                self.fill();
            }
            let (mut at, mut records, lines_before) = (0, Vec::new(), self.lines);
            let done = loop {
                match self.splitter.next(&self.pending, at, self.at_end, true) {
                    Step::Record(range) => (at, _) = (range.end, records.push(range)),
                    Step::Rest(done) => break done,
                }
            };
            let bytes = self.take(done);
            if self.at_end && records.is_empty() {
                return self.error.take().map(|error| Chunk {
                    lines_before: self.lines,
                    error: Some(error),
                    ..Chunk::default()
                });
            }
            if !records.is_empty() {
                return Some(Chunk { bytes, records, lines_before, error: None });
            }
            if self.pending.len() >= MAX_RECORD {
                let (lines_before, bytes) = (self.lines, self.shorten());
                return Some(Chunk {
                    records: std::iter::once(0..bytes.len()).collect(),
                    bytes,
                    lines_before,
                    error: None,
                });
            }
        }
    }
}
