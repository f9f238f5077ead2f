//! Opens a file as people save it: plain, gzip or zstd, with or without a byte-order mark.

use std::fs::{File, Metadata};
use std::io::{self, Cursor, Read};
use std::path::Path;

pub type Input = Box<dyn Read + Send>;

/// A compressed file that is read whole may hold this much text, or `MAX_EXPANSION` times its size, up to `MAX_TEXT`.
const ANY_TEXT: u64 = 64 << 20;
/// Dumps of real clusters shrink 20 to 30 times.
const MAX_EXPANSION: u64 = 200;
const MAX_TEXT: u64 = 1 << 30;

/// The bytes of `path`, or of standard input for `-`.
pub fn open(path: &Path) -> io::Result<Input> {
    Ok(if path == Path::new("-") { Box::new(io::stdin()) } else { Box::new(File::open(path)?) })
}

/// Undoes gzip or zstd, known by their first bytes and not by the file's name.
pub fn decompress(mut input: Input) -> io::Result<Input> {
    let mut magic = Vec::new();
    input.by_ref().take(4).read_to_end(&mut magic)?;
    let whole = Cursor::new(magic.clone()).chain(input);
    Ok(match magic[..] {
        [0x1f, 0x8b, ..] => Box::new(flate2::read::MultiGzDecoder::new(whole)),
        [0x28, 0xb5, 0x2f, 0xfd] | [0x50..=0x5f, 0x2a, 0x4d, 0x18] => Box::new(zstd::Decoder::new(whole)?),
        _ => Box::new(whole),
    })
}

/// The UTF-8 text of a possibly compressed input.
pub fn text(input: Input) -> io::Result<Input> {
    let mut builder = encoding_rs_io::DecodeReaderBytesBuilder::new();
    Ok(Box::new(builder.utf8_passthru(true).strip_bom(true).build(decompress(input)?)))
}

/// The whole text of a file, unless it expands beyond all reason.
pub fn read_to_string(path: &Path) -> io::Result<String> {
    let size = std::fs::metadata(path).ok().filter(Metadata::is_file).map(|file| file.len());
    // From UTF-16, even a plain file grows.
    let limit = size.map_or(MAX_TEXT, |size| (size * MAX_EXPANSION).clamp(ANY_TEXT, MAX_TEXT).max(2 * size));
    let mut bytes = Vec::new();
    if text(open(path)?)?.take(limit + 1).read_to_end(&mut bytes)? as u64 > limit {
        let why = format!("it expands to over {} MiB; if that is right, give it as an uncompressed file", limit >> 20);
        return Err(io::Error::new(io::ErrorKind::FileTooLarge, why));
    }
    String::from_utf8(bytes).map_err(|error| io::Error::new(io::ErrorKind::InvalidData, error.utf8_error()))
}
