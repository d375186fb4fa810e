//! Cuts text into chunks of whole rows, looking at nothing but quotes and line ends.

use std::io::{ErrorKind, Read};

use memchr::{memchr_iter, memrchr2};

use super::BadRow;
use super::records::{Lines, ROW_BYTES, is_line_end, too_long};

/// About 8,000 rows: a worthwhile bulk call, which still fits in a core's cache.
pub const CHUNK_BYTES: usize = 256 << 10;

/// Whole rows, but at the end of a file.
pub struct Chunk {
    pub bytes: Vec<u8>,
    /// The lines above it.
    pub above: Lines,
}

/// Gives the rows that one read brings, so those from a slow pipe are scored as they come.
pub struct Chunks<R> {
    /// None after the end, or an error.
    input: Option<R>,
    buffer: Vec<u8>,
    /// What is read, and in no chunk yet.
    rest: Chunk,
    quotes: Quotes,
}

/// Follows the quotes of a text that comes in pieces.
struct Quotes {
    delimiter: u8,
    inside: bool,
    /// Whether a quote as the next byte would open: at the start of a field, or as the second of a
    /// pair. Elsewhere it is text.
    opens: bool,
}

impl<R: Read> Chunks<R> {
    pub fn new(input: R, delimiter: u8, above: Lines) -> Self {
        let (buffer, rest) = (vec![0; CHUNK_BYTES], Chunk { bytes: Vec::new(), above });
        let quotes = Quotes { delimiter, inside: false, opens: true };
        Self { input: Some(input), buffer, rest, quotes }
    }

    fn cut(&mut self, end: usize) -> Chunk {
        let mut above = self.rest.above;
        above.pass(&self.rest.bytes[..end]);
        let bytes = self.rest.bytes.split_off(end);
        std::mem::replace(&mut self.rest, Chunk { bytes, above })
    }
}

impl<R: Read> Iterator for Chunks<R> {
    type Item = Result<Chunk, BadRow>;

    fn next(&mut self) -> Option<Self::Item> {
        let mut input = self.input.take()?;
        loop {
            let (line, known) = (self.rest.above.current(), self.rest.bytes.len());
            if known > ROW_BYTES {
                return Some(Err(too_long(line)));
            }
            let piece = match input.read(&mut self.buffer) {
                Ok(0) => return Some(Ok(self.cut(known))),
                Ok(read) => &self.buffer[..read],
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                Err(error) => return Some(Err(BadRow::new(line, error))),
            };
            self.rest.bytes.extend_from_slice(piece);
            if let Some(end) = self.quotes.end_of_rows(piece) {
                self.input = Some(input);
                return Some(Ok(self.cut(known + end)));
            }
        }
    }
}

impl Quotes {
    /// The place in the next piece after its last line end outside quotes.
    fn end_of_rows(&mut self, piece: &[u8]) -> Option<usize> {
        let (mut end, mut at) = (None, 0);
        for quote in memchr_iter(b'"', piece).chain([piece.len()]) {
            let text = &piece[at..quote];
            if let (false, Some(&last)) = (self.inside, text.last()) {
                end = memrchr2(b'\r', b'\n', text).map(|place| at + place + 1).or(end);
                self.opens = last == self.delimiter || is_line_end(last);
            }
            // Inside quotes `opens` stays true, so a quote closes, and the very next one opens again.
            self.inside ^= self.opens && quote < piece.len();
            at = quote + 1;
        }
        end
    }
}

#[cfg(test)]
mod tests {
    use super::super::records::Records;
    use super::*;

    /// Gives a few bytes at a time.
    struct Trickle<'a>(&'a [u8]);

    impl Read for Trickle<'_> {
        fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
            self.0.read(&mut buffer[..fastrand::usize(1..9)])
        }
    }

    fn rows(text: &[u8], above: Lines) -> Vec<String> {
        let (mut records, mut rows) = (Records::new(text, b',', above), Vec::new());
        loop {
            match records.advance() {
                Ok(false) => return rows,
                Ok(true) => {
                    let fields: Vec<_> = (0..records.len()).map(|at| records.field(at)).collect();
                    rows.push(format!("{} {fields:?}", records.line()));
                }
                Err(error) => return [rows, vec![error.to_string()]].concat(),
            }
        }
    }

    #[test]
    fn the_chunks_have_the_rows_and_lines_of_the_whole() {
        fastrand::seed(3);
        let pieces = ["a", "\"", "\"", ",", "\r", "\n", " ", "\u{feff}"];
        for _ in 0..300 {
            let text: String = (0..40).filter_map(|_| fastrand::choice(pieces)).collect();
            let chunks = Chunks::new(Trickle(text.as_bytes()), b',', Lines::default());
            let cut = chunks.map(Result::unwrap).flat_map(|chunk| rows(&chunk.bytes, chunk.above));
            let whole = rows(text.as_bytes(), Lines::default());
            assert_eq!(cut.collect::<Vec<_>>(), whole, "{text:?}");
        }
    }
}
