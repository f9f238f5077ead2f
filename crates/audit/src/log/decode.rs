//! Decodes framed records into events. What cannot be read is counted and named, and the rest goes on.

use std::io::{Cursor, Read};

use nhiguard_engine::{Batch, Time};
use serde::de::DeserializeSeed;

use crate::bytes::frame::{Chunk, Framer, MAX_RECORD};
use crate::bytes::{input, split};
use crate::forms::envelope::{self, Contents};
use crate::forms::native::Record;
use crate::forms::text::parse_time;
use crate::forms::{cloudwatch, elsewhere, gke};
use crate::log::diagnose;
use crate::log::tally::{Problem, Tally};

/// How deep lists and envelopes may be wrapped in one another.
const MAX_WRAPPING: u8 = 8;

#[derive(Debug, Default)]
pub struct Decoded {
    pub batch: Batch,
    pub tally: Tally,
}

/// Decodes uncompressed input chunk by chunk, in bounded memory.
pub fn decode(input: impl Read) -> impl Iterator<Item = Decoded> {
    Framer::new(input).map(|chunk| chunk.decode())
}

impl Chunk {
    pub fn decode(&self) -> Decoded {
        let mut decoder = Decoder { decoded: Decoded::default(), chunk: self, start: 0, latest: None, unpacked: 0 };
        for range in &self.records {
            (decoder.start, decoder.unpacked) = (range.start, 0);
            let bytes = &self.bytes[range.clone()];
            // The first form is much faster on text that is valid, as nearly all is.
            decoder.record(
                &simdutf8::basic::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Into::into),
                0,
            );
        }
        if let Some(error) = &self.error {
            decoder.skip("", || format!("where the file is damaged or cut short ({error})"));
        }
        decoder.decoded
    }
}

struct Decoder<'a> {
    decoded: Decoded,
    chunk: &'a Chunk,
    /// Where the current record starts in the chunk.
    start: usize,
    /// The time of the record before, for one that has lost its own.
    latest: Option<Time>,
    /// The bytes unpacked from the current record, at any depth.
    unpacked: usize,
}

impl Decoder<'_> {
    fn record(&mut self, text: &str, depth: u8) {
        if depth > MAX_WRAPPING {
            return self.skip("", || format!("wrapped more than {MAX_WRAPPING} times"));
        }
        if let Some(events) = cloudwatch::events(text) {
            for event in events {
                self.latest = event.time().or(self.latest);
                self.record(event.message.trim(), depth + 1);
            }
            return;
        }
        let mut record = Record::default();
        let mut json = serde_json::Deserializer::from_str(text);
        let parsed = (&mut record).deserialize(&mut json);
        if record.is_list || (parsed.is_ok() && json.end().is_err()) {
            return self.each_in(text, depth);
        }
        if !record.is_audit() {
            if self.open(text, record.may_hold_list || parsed.is_err(), depth) {
                return;
            }
            return self.skip(text, || match parsed {
                Ok(()) => "not an audit record: it has no user, verb or requestURI".to_owned(),
                Err(error) if error.is_eof() => "cut short".to_owned(),
                Err(error) if error.is_data() => format!("not an audit record: {}", without_position(&error)),
                Err(error) => format!("not JSON: {} at column {}", without_position(&error), error.column()),
            });
        }
        let time =
            record.time().or_else(|| parsed.is_err().then(|| time_after_the_bodies(text).or(self.latest)).flatten());
        let Some(time) = time else {
            return self.skip("", || {
                if parsed.is_ok() {
                    "an audit record with no valid timestamp"
                } else {
                    "cut short before its timestamp"
                }
                .to_owned()
            });
        };
        self.latest = Some(time);
        self.decoded.tally.records += 1;
        self.decoded.tally.partial += u64::from(parsed.is_err());
        record.push_to(&mut self.decoded.batch, time);
    }

    /// Reads what is not a native record. Returns false if its shape is unknown.
    fn open(&mut self, text: &str, may_hold_list: bool, depth: u8) -> bool {
        let read = match envelope::open(text) {
            None | Some(Contents::Wrapped(..)) if may_hold_list && split::is_list(text.as_bytes()) => {
                self.each_in(text, depth);
                return true;
            }
            None => return false,
            Some(Contents::Nothing) => return true,
            Some(Contents::Wrapped(inner, time)) => {
                self.latest = time.or(self.latest);
                self.record(inner.trim(), depth + 1);
                return true;
            }
            Some(Contents::Packed(bytes)) => {
                self.unpack(bytes, depth);
                return true;
            }
            Some(Contents::Gke) => gke::read,
            Some(Contents::CloudTrail) => elsewhere::cloudtrail,
            Some(Contents::GitHub) => elsewhere::github,
        };
        match read(text, &mut self.decoded.batch) {
            Ok(()) => self.decoded.tally.records += 1,
            Err(why) => self.skip("", || why),
        }
        true
    }

    fn unpack(&mut self, bytes: Vec<u8>, depth: u8) {
        let (mut text, room) = (Vec::new(), (MAX_RECORD + 1).saturating_sub(self.unpacked) as u64);
        let read = input::text(Box::new(Cursor::new(bytes))).and_then(|input| input.take(room).read_to_end(&mut text));
        self.unpacked += text.len();
        match read {
            Err(error) => self.skip("", || format!("packed data that is damaged ({error})")),
            Ok(_) if self.unpacked > MAX_RECORD => {
                self.skip("", || format!("over {} MiB once unpacked", MAX_RECORD >> 20))
            }
            Ok(_) => self.record(String::from_utf8_lossy(&text).trim(), depth + 1),
        }
    }

    fn each_in(&mut self, text: &str, depth: u8) {
        for record in split::records(text.as_bytes()) {
            match str::from_utf8(record).ok().filter(|inner| inner.len() < text.trim().len()) {
                Some(inner) => self.record(inner, depth + 1),
                None => self.skip(text, || "not an audit record".to_owned()),
            }
        }
    }

    fn skip(&mut self, text: &str, why: impl FnOnce() -> String) {
        let tally = &mut self.decoded.tally;
        if tally.skipped == 0 {
            tally.looks_like = diagnose::looks_like(&text[..text.floor_char_boundary(4096)]);
        }
        tally.skip(|| {
            let lines = memchr::memchr_iter(b'\n', &self.chunk.bytes[..self.start]).count() as u64;
            Problem { line: self.chunk.lines_before + lines + 1, why: nhiguard_engine::text::printable(&why(), 200) }
        });
    }
}

fn without_position(error: &serde_json::Error) -> String {
    let text = error.to_string();
    text.rsplit_once(" at line ").map_or(&*text, |(message, _)| message).to_owned()
}

/// The timestamps follow the bodies, so they can outlive a cut in the middle.
fn time_after_the_bodies(text: &str) -> Option<Time> {
    let (_, rest) =
        text.rsplit_once("\"requestReceivedTimestamp\":").or_else(|| text.rsplit_once("\"stageTimestamp\":"))?;
    parse_time(rest.split('"').nth(1)?)
}
