//! From a file's bytes to text.

use std::borrow::Cow;
use std::io::{self, Cursor, Read};

use encoding_rs::{UTF_16BE, UTF_16LE, WINDOWS_1252};
use encoding_rs_io::DecodeReaderBytesBuilder;

use super::chunks::CHUNK_BYTES;

/// `input` without a byte order mark, and as UTF-8 if it was UTF-16.
pub fn narrowed(mut input: impl Read) -> io::Result<impl Read> {
    let mut start = Vec::new();
    input.by_ref().take(4).read_to_end(&mut start)?;
    let unmarked = match start[..] {
        [0xFF, 0xFE, 0, 0] | [0, 0, 0xFE, 0xFF] => return refuse("UTF-32"),
        [b'P', b'K', 3, 4] | [0xD0, 0xCF, 0x11, 0xE0] => return refuse("a workbook or an archive"),
        [0x1F, 0x8B, ..] => return refuse("compressed"),
        [1..=255, 0, _, 0] => Some(UTF_16LE),
        [0, 1..=255, 0, _] => Some(UTF_16BE),
        _ => None,
    };
    let mut decoder = DecodeReaderBytesBuilder::new();
    decoder.encoding(unmarked).utf8_passthru(true).strip_bom(true);
    decoder.build_with_buffer(Cursor::new(start).chain(input), vec![0; CHUNK_BYTES])
}

fn refuse<T>(what: &str) -> io::Result<T> {
    Err(io::Error::other(format!("the file is {what}; save it as CSV in UTF-8")))
}

/// A field as text. What is not UTF-8 is taken as Windows-1252, which Excel writes.
pub fn text(field: &[u8]) -> Cow<'_, str> {
    str::from_utf8(field)
        .map_or_else(|_| WINDOWS_1252.decode_without_bom_handling(field).0, Cow::Borrowed)
}
