//! Opens a file as people save it: plain, gzip or zstd, with or without a byte-order mark.

use std::fs::File;
use std::io::{self, Cursor, Read};
use std::path::Path;

pub type Input = Box<dyn Read + Send>;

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

pub fn read_to_string(path: &Path) -> io::Result<String> {
    io::read_to_string(text(open(path)?)?)
}
