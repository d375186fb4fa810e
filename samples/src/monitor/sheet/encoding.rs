//! From a file's bytes to text.

use std::borrow::Cow;
use std::io::{self, Read};

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{UTF_8, WINDOWS_1252};
use encoding_rs_io::DecodeReaderBytesBuilder;

use super::chunks::CHUNK_BYTES;

/// What a decoder leaves in place of bytes that it cannot read.
pub const DAMAGE: &str = "\u{fffd}";

/// The detector takes a country's domain as its hint of the likely encoding.
const WESTERN_EUROPE: &[u8] = b"de";

/// Why bytes are no text.
#[derive(Debug, thiserror::Error)]
pub enum Undecodable {
    #[error(
        "the file is not text in UTF-8, UTF-16 or Windows-1252; if it is a workbook, an archive, \
         UTF-32, or UTF-16 without a BOM, save it as CSV in UTF-8"
    )]
    Binary,
    #[error(
        "the text is not UTF-8, and looks like {0} and not Windows-1252; save the file in UTF-8"
    )]
    Foreign(&'static str),
    #[error("the text has a damaged character; mend it, and save the file in UTF-8")]
    Damaged,
}

/// `input` as UTF-8 if it has a byte order mark, and otherwise as it is.
pub fn without_mark(input: impl Read) -> io::Result<impl Read> {
    DecodeReaderBytesBuilder::new().build_with_buffer(input, vec![0; CHUNK_BYTES])
}

/// A field as text. Each is judged alone, so a name is the same series in every file that has it.
/// For that reason too, no other encoding is taken on a guess.
pub fn text(field: &[u8]) -> Result<Cow<'_, str>, Undecodable> {
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    detector.feed(field, true);
    let encoding = detector.guess(Some(WESTERN_EUROPE), Utf8Detection::Allow);
    if encoding != UTF_8 && encoding != WINDOWS_1252 {
        return Err(Undecodable::Foreign(encoding.name()));
    }
    let (text, _) = encoding.decode_without_bom_handling(field);
    if text.contains(DAMAGE) { Err(Undecodable::Damaged) } else { Ok(text) }
}
