//! Cuts text into chunks of whole rows, looking at nothing but quotes and line ends.

use std::io::{ErrorKind, Read};

use memchr::{memchr, memrchr2};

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
    delimiter: u8,
    /// What is read, and in no chunk yet.
    rest: Chunk,
}

impl<R: Read> Chunks<R> {
    pub fn new(input: R, delimiter: u8, above: Lines) -> Self {
        Self { input: Some(input), delimiter, rest: Chunk { bytes: Vec::new(), above } }
    }

    fn cut(&mut self, end: usize) -> Chunk {
        let mut above = self.rest.above;
        above.pass(&self.rest.bytes[..end]);
        let bytes = self.rest.bytes.split_off(end);
        let mut chunk = std::mem::replace(&mut self.rest, Chunk { bytes, above });
        chunk.bytes.shrink_to_fit();
        chunk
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
            let mut bytes = vec![0; known + CHUNK_BYTES];
            bytes[..known].copy_from_slice(&self.rest.bytes);
            match input.read(&mut bytes[known..]) {
                Ok(0) => return Some(Ok(self.cut(known))),
                Ok(read) => bytes.truncate(known + read),
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                Err(error) => return Some(Err(BadRow::new(line, error))),
            }
            self.rest.bytes = bytes;
            if let Some(end) = end_of_rows(&self.rest.bytes, self.delimiter) {
                self.input = Some(input);
                return Some(Ok(self.cut(end)));
            }
        }
    }
}

/// The place after the last line end outside quotes, in text that starts with a row.
fn end_of_rows(text: &[u8], delimiter: u8) -> Option<usize> {
    let quote = |from: usize| Some(from + memchr(b'"', &text[from..])?);
    // `at` is outside quotes, and `closed` is the place after the last closing one.
    let (mut end, mut at, mut closed) = (None, 0, 0);
    loop {
        let next = quote(at);
        let plain = &text[at..next.unwrap_or(text.len())];
        end = memrchr2(b'\r', b'\n', plain).map(|last| at + last + 1).or(end);
        let Some(next) = next else { return end };
        at = next + 1;
        // A quote opens at the start of a field, or as the second of a pair; elsewhere it is text.
        if next == closed || text[next - 1] == delimiter || is_line_end(text[next - 1]) {
            let Some(closing) = quote(at) else { return end };
            (at, closed) = (closing + 1, closing + 1);
        }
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
