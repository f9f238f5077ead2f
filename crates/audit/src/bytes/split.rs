//! Finds where records begin and end, in lines, arrays, lists and pretty-printed JSON alike.
//!
//! It keeps no stack: brackets and commas between records are passed over, so it carries on after any damage.

use std::ops::Range;

use memchr::{memchr, memchr3};

/// Whether a top-level key holds a list of records.
pub(crate) fn holds_records(key: &[u8], is_first: bool) -> bool {
    match key {
        b"items" | b"records" | b"Records" | b"Events" | b"logEvents" | b"results" | b"entries" => true,
        b"resourceLogs" | b"scopeLogs" | b"logRecords" | b"streams" | b"result" | b"values" => true,
        // Further on, this is a member of GitHub's record of a webhook.
        b"events" => is_first,
        _ => false,
    }
}

/// Whether this is a list of records, or an object that holds one.
pub(crate) fn is_list(bytes: &[u8]) -> bool {
    bytes.starts_with(b"[{") || (bytes.starts_with(b"{") && matches!(Scanner::default().scan(bytes), Scan::List(_)))
}

#[derive(Debug, Default)]
pub(crate) struct Splitter {
    /// Inside a document that is larger than a record, where loose keys and values are part of the wrapping.
    nested: bool,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Step {
    Record(Range<usize>),
    /// No whole record is left. The bytes before this offset are done with.
    Rest(usize),
}

impl Splitter {
    /// The next record at or after `at`. With `by_line`, a line that looks like one object is taken without a scan.
    pub fn next(&mut self, bytes: &[u8], mut at: usize, at_end: bool, by_line: bool) -> Step {
        loop {
            at += bytes[at..]
                .iter()
                .take_while(|&&byte| byte.is_ascii_whitespace() || matches!(byte, b',' | b']' | b'}' | 0))
                .count();
            let rest = &bytes[at..];
            let line = || memchr(b'\n', rest).or(at_end.then_some(rest.len()));
            let found = match rest.first() {
                None => return Step::Rest(at),
                Some(b'{') => match (by_line && !self.nested).then(line).flatten() {
                    Some(end) if rest[..end].trim_ascii_end().ends_with(b"}") => Some(Found::Record(end)),
                    _ => self.object(rest, at_end),
                },
                Some(b'[') => match rest[1..].trim_ascii_start().first() {
                    Some(b'{' | b'[' | b']' | b'"') => Some(Found::Wrapping(1)),
                    None if !at_end => None,
                    _ => line().map(Found::Record),
                },
                Some(b'"') if self.nested => member(rest, at_end),
                Some(_) => line().map(Found::Record),
            };
            match found {
                None => return Step::Rest(at),
                Some(Found::Record(length)) => return Step::Record(at..at + length),
                Some(Found::Wrapping(length)) => {
                    self.nested = true;
                    at += length;
                }
            }
        }
    }

    fn object(&mut self, bytes: &[u8], at_end: bool) -> Option<Found> {
        match Scanner::default().scan(bytes) {
            Scan::List(inside) => Some(Found::Wrapping(inside)),
            Scan::End(length) => Some(Found::Record(length)),
            Scan::Broken(length) => {
                // What is left of a pretty-printed record is part of the same fault.
                self.nested |= memchr(b'\n', bytes[..length].trim_ascii_end()).is_some();
                Some(Found::Record(length))
            }
            Scan::More => at_end.then_some(Found::Record(bytes.len())),
        }
    }
}

/// The records in a whole document, such as the items of an EventList.
pub fn records(document: &[u8]) -> impl Iterator<Item = &[u8]> {
    let (mut splitter, mut at) = (Splitter::default(), 0);
    std::iter::from_fn(move || {
        let Step::Record(range) = splitter.next(document, at, true, false) else { return None };
        at = range.end;
        Some(&document[range])
    })
}

enum Found {
    Record(usize),
    Wrapping(usize),
}

/// A loose string: a key of the wrapping with its value, or an element of a list.
fn member(bytes: &[u8], at_end: bool) -> Option<Found> {
    let length = |bytes: &[u8]| match Scanner::default().scan(bytes) {
        Scan::End(length) | Scan::Broken(length) | Scan::List(length) => Some(length),
        Scan::More => at_end.then_some(bytes.len()),
    };
    let end = length(bytes)?;
    let value = match bytes[end..].trim_ascii_start() {
        [b':', value @ ..] => value.trim_ascii_start(),
        [] if !at_end => return None,
        _ if bytes.starts_with(b"\"{") => return Some(Found::Record(end)),
        _ => return Some(Found::Wrapping(end)),
    };
    let skipped = match value.first() {
        Some(b'[') if holds_records(&bytes[1..end.max(2) - 1], false) => 1,
        Some(b'[' | b'{' | b'"') => length(value)?,
        _ => value.iter().position(|byte| b",]}\n".contains(byte)).or(at_end.then_some(value.len()))?,
    };
    Some(Found::Wrapping(bytes.len() - value.len() + skipped))
}

/// Follows the brackets and strings of one JSON value, across calls if need be.
#[derive(Debug, Default)]
pub(crate) struct Scanner {
    depth: usize,
    strings: usize,
    in_string: bool,
    escaped: bool,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Scan {
    /// The value ends after this many bytes.
    End(usize),
    /// The value was cut off here, and something else follows.
    Broken(usize),
    /// The value is an object with a list of records, which starts here.
    List(usize),
    More,
}

impl Scanner {
    pub fn scan(&mut self, bytes: &[u8]) -> Scan {
        let (mut at, mut string) = (0, 0..0);
        while at < bytes.len() {
            if std::mem::take(&mut self.escaped) && bytes[at] != b'\n' {
                at += 1;
            } else if self.in_string {
                let Some(found) = memchr3(b'"', b'\\', b'\n', &bytes[at..]) else { break };
                at += found + 1;
                match bytes[at - 1] {
                    b'\\' => {
                        at += within_string(&bytes[at - 1..]);
                        self.escaped = bytes[at - 1] == b'\\';
                    }
                    b'\n' => return Scan::Broken(at - 1),
                    _ if self.depth == 0 => return Scan::End(at),
                    _ => (self.in_string, string.end) = (false, at - 1),
                }
            } else {
                at += 1;
                match bytes[at - 1] {
                    b'"' => (self.in_string, self.strings, string) = (true, self.strings + 1, at..at),
                    b'[' if self.depth == 1 && holds_records(&bytes[string.clone()], self.strings == 1) => {
                        return Scan::List(at);
                    }
                    b'{' | b'[' => self.depth += 1,
                    b'}' | b']' if self.depth <= 1 => return Scan::End(at),
                    b'}' | b']' => self.depth -= 1,
                    // Inside a value, an object at the start of a line would be indented.
                    b'\n' if bytes.get(at) == Some(&b'{') => return Scan::Broken(at - 1),
                    _ => {}
                }
            }
        }
        Scan::More
    }
}

/// How many bytes after the backslash that starts `bytes` surely belong to the same string. A record inside a string
/// has an escape every few bytes, and this passes them a block at a time.
fn within_string(bytes: &[u8]) -> usize {
    const BLOCK: usize = 32;
    let is_plain = |(before, block): &(&[u8; BLOCK], &[u8; BLOCK])| {
        // With no branch, so that it is vectorised.
        !before.iter().zip(*block).fold(false, |stops, (&before, &byte)| {
            let after_backslash = before == b'\\';
            stops | (byte == b'\n') | ((byte == b'"') & !after_backslash) | ((byte == b'\\') & after_backslash)
        })
    };
    BLOCK * bytes.as_chunks().0.iter().zip(bytes[1..].as_chunks().0).take_while(is_plain).count()
}

#[cfg(test)]
mod tests {
    fn records(text: &str) -> Vec<&str> {
        super::records(text.as_bytes()).map(|record| str::from_utf8(record).unwrap()).collect()
    }

    #[test]
    fn records_are_found_in_any_wrapping() {
        let expected = [r#"{"a":"]}\""}"#, r#"{"b":[{}]}"#];
        let [a, b] = expected;
        for text in [
            format!("{a}\r\n\n{b}"),
            format!("{a}{b}"),
            format!("[\n {a},\n {b}\n]\n"),
            format!(r#"{{"kind":"EventList","metadata":{{}},"items":[{a},{b}],"count":2,"more":{{"x":[1]}}}}"#),
        ] {
            assert_eq!(records(&text), expected, "{text}");
        }
    }

    #[test]
    fn a_string_ends_in_the_right_place_wherever_its_escapes_fall() {
        for (padding, end) in (0..70).flat_map(|padding| ["", "\"", "\\", "\\\"}"].map(|end| (padding, end))) {
            let record = serde_json::json!({"a": format!("\"}}{}{end}", "x".repeat(padding))}).to_string();
            assert_eq!(records(&record.repeat(4)), [&record; 4]);
        }
    }

    #[test]
    fn a_cut_line_does_not_swallow_the_next() {
        assert_eq!(records("{\"a\":\"cu\n{\"b\":[\n{}\nplain"), ["{\"a\":\"cu", "{\"b\":[", "{}", "plain"]);
    }
}
