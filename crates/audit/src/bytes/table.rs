//! CSV, as the consoles of CloudWatch, Azure and GitHub export it. Each row becomes the JSON that they export too.

use std::io::{self, Cursor, Read, Take};

use csv::{ByteRecord, Reader, ReaderBuilder};
use serde_json::Map;

use crate::bytes::frame::MAX_RECORD;
use crate::bytes::input::Input;

/// The header must be within this many bytes of the start.
const HEAD: u64 = 8 << 10;
/// A table with one of these columns holds records.
const COLUMNS: [&str; 6] = ["@message", "message", "log", "log_s", "AuditId", "action"];

/// `input` as it is, or as a line of JSON for each row if it is such a table.
pub(crate) fn as_json(mut input: Input) -> Input {
    let mut head = Vec::new();
    let rest = match input.by_ref().take(HEAD).read_to_end(&mut head) {
        Ok(_) => input,
        Err(error) => Box::new(Failed(Some(error))),
    };
    let Some((lines, delimiter, columns)) = header(&head) else { return Box::new(Cursor::new(head).chain(rest)) };
    let body = head.split_inclusive(|&byte| byte == b'\n').skip(lines).collect::<Vec<_>>().concat();
    let body: Input = Box::new(Cursor::new(body).chain(rest));
    let reader = builder(delimiter).from_reader(body.take(0));
    // Empty lines in its place keep the numbers of the others.
    Box::new(Rows { reader, columns, row: ByteRecord::new(), json: Cursor::new(vec![b'\n'; lines]) })
}

fn builder(delimiter: u8) -> ReaderBuilder {
    let mut builder = ReaderBuilder::new();
    builder.delimiter(delimiter).has_headers(false).flexible(true);
    builder
}

/// The lines up to and with the header, the delimiter, and the columns.
fn header(head: &[u8]) -> Option<(usize, u8, Vec<String>)> {
    let before_json = head.split(|&byte| byte == b'\n').take_while(|line| !line.contains(&b'{'));
    (1..).zip(before_json).find_map(|(lines, line)| {
        b",;\t".iter().find_map(|&delimiter| {
            let cells = builder(delimiter).from_reader(line).into_records().next()?.ok()?;
            // Azure's portal says which zone it shows.
            let columns: Vec<_> = cells.iter().map(|cell| cell.trim().trim_end_matches(" [UTC]").to_owned()).collect();
            columns.iter().any(|column| COLUMNS.contains(&column.as_str())).then_some((lines, delimiter, columns))
        })
    })
}

struct Rows {
    reader: Reader<Take<Input>>,
    columns: Vec<String>,
    row: ByteRecord,
    json: Cursor<Vec<u8>>,
}

impl Read for Rows {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.json.position() == self.json.get_ref().len() as u64 {
            // A quote that is never closed would make one row of the whole file.
            self.reader.get_mut().set_limit(MAX_RECORD as u64);
            if !self.reader.read_byte_record(&mut self.row)? {
                return Ok(0);
            } else if self.reader.get_ref().limit() == 0 {
                return Err(io::Error::other(format!("a row of CSV has over {} MiB", MAX_RECORD >> 20)));
            }
            let cells = self.columns.iter().zip(&self.row).filter(|(_, cell)| !cell.trim_ascii().is_empty());
            let row: Map<_, _> =
                cells.map(|(column, cell)| (column.clone(), String::from_utf8_lossy(cell).trim().into())).collect();
            let mut line = if row.is_empty() { Vec::new() } else { serde_json::to_vec(&row)? };
            line.push(b'\n');
            self.json = Cursor::new(line);
        }
        self.json.read(buffer)
    }
}

/// An error that was met while looking ahead, for whoever reads that far.
struct Failed(Option<io::Error>);

impl Read for Failed {
    fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
        self.0.take().map_or(Ok(0), Err)
    }
}
