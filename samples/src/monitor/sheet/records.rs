//! Splits text into rows and fields, with a limit on both, and knows each row's line.

use std::borrow::Cow;

use csv_core::{ReadRecordResult, ReaderBuilder};
use memchr::{memchr, memchr_iter, memchr3, memmem};

use super::BadRow;
use super::encoding::{self, DAMAGE, Undecodable};

/// The longest row. An endless line, or an unclosed quote, is refused here.
pub const ROW_BYTES: usize = 4 << 20;
/// The most fields in a row: as many as a spreadsheet has columns.
const FIELDS: usize = 16_384;

/// Counts lines that end in LF, CR or both.
#[derive(Clone, Copy, Default)]
pub struct Lines {
    ended: u64,
    after_cr: bool,
}

impl Lines {
    pub fn pass(&mut self, bytes: &[u8]) {
        let Some(last) = bytes.last() else { return };
        let lone_crs = memchr_iter(b'\r', bytes).filter(|at| bytes.get(at + 1) != Some(&b'\n'));
        let ends = memchr_iter(b'\n', bytes).count() + lone_crs.count();
        self.ended += ends as u64 - u64::from(self.after_cr && bytes[0] == b'\n');
        self.after_cr = *last == b'\r';
    }

    /// The line of the next byte, from 1.
    pub fn current(self) -> u64 {
        self.ended + 1
    }
}

/// A cursor over the rows of a text.
pub struct Records<'a> {
    text: &'a [u8],
    /// Whether it is undamaged UTF-8, whose fields need no decoding.
    is_clean: bool,
    /// The text, if it is clean and has no quotes. Its fields are then found in place, which is
    /// faster than the parser's copying.
    plain: Option<&'a str>,
    delimiter: u8,
    above: Lines,
    parser: csv_core::Reader,
    /// Where this row starts in the text, and where it ends.
    start: usize,
    end: usize,
    /// This row's fields unless the text is plain, and where each ends.
    bytes: Vec<u8>,
    ends: Vec<usize>,
    fields: usize,
}

impl<'a> Records<'a> {
    pub fn new(text: &'a [u8], delimiter: u8, above: Lines) -> Self {
        let mut parser = ReaderBuilder::new().delimiter(delimiter).build();
        let (mut bytes, mut ends) = (vec![0; 256], vec![0; 16]);
        // Or else it would take the text for a file's start, and drop a byte order mark there.
        parser.read_record(b"\n", &mut bytes, &mut ends);
        let clean = str::from_utf8(text).ok();
        let clean = clean.filter(|_| memmem::find(text, DAMAGE.as_bytes()).is_none());
        let plain = clean.filter(|_| memchr(b'"', text).is_none());
        Self {
            text,
            is_clean: clean.is_some(),
            plain,
            delimiter,
            above,
            parser,
            start: 0,
            end: 0,
            bytes,
            ends,
            fields: 0,
        }
    }

    /// Moves to the next row; false at the end.
    pub fn advance(&mut self) -> Result<bool, BadRow> {
        self.end += self.text[self.end..].iter().take_while(|&&byte| is_line_end(byte)).count();
        (self.start, self.fields) = (self.end, 0);
        if self.start == self.text.len() {
            return Ok(false);
        }
        if self.plain.is_some() { self.split() } else { self.parse() }.map(|()| true)
    }

    fn split(&mut self) -> Result<(), BadRow> {
        loop {
            let rest = &self.text[self.end..];
            self.end += memchr3(self.delimiter, b'\r', b'\n', rest).unwrap_or(rest.len());
            if self.fields == self.ends.len() {
                self.allow_more_fields()?;
            }
            self.ends[self.fields] = self.end;
            self.fields += 1;
            match self.text.get(self.end) {
                _ if self.end - self.start > ROW_BYTES => return Err(too_long(self.line())),
                Some(&byte) if byte == self.delimiter => self.end += 1,
                _ => return Ok(()),
            }
        }
    }

    fn parse(&mut self) -> Result<(), BadRow> {
        let mut written = 0;
        loop {
            // A line end closes the last row, unless a quote is open.
            let at_end = self.end == self.text.len();
            let (result, read, bytes, fields) = self.parser.read_record(
                if at_end { b"\n" } else { &self.text[self.end..] },
                &mut self.bytes[written..],
                &mut self.ends[self.fields..],
            );
            (written, self.fields) = (written + bytes, self.fields + fields);
            self.end += if at_end { 0 } else { read };
            match result {
                ReadRecordResult::Record | ReadRecordResult::End => return Ok(()),
                ReadRecordResult::InputEmpty if at_end => {
                    return Err(self.bad("a quote opens here and is never closed"));
                }
                ReadRecordResult::InputEmpty => {}
                ReadRecordResult::OutputFull if self.bytes.len() >= ROW_BYTES => {
                    return Err(too_long(self.line()));
                }
                ReadRecordResult::OutputFull => self.bytes.resize(self.bytes.len() * 2, 0),
                ReadRecordResult::OutputEndsFull => self.allow_more_fields()?,
            }
        }
    }

    fn allow_more_fields(&mut self) -> Result<(), BadRow> {
        if self.ends.len() >= FIELDS {
            return Err(self.bad(format!("the row has over {FIELDS} fields")));
        }
        self.ends.resize(self.ends.len() * 2, 0);
        Ok(())
    }

    /// The line on which this row starts. It is counted only now, from the start of the text.
    pub fn line(&self) -> u64 {
        let mut lines = self.above;
        lines.pass(&self.text[..self.start]);
        lines.current()
    }

    /// Where this row ends in the text.
    pub fn end(&self) -> usize {
        self.end
    }

    pub fn bad(&self, cause: impl ToString) -> BadRow {
        BadRow::new(self.line(), cause)
    }

    pub fn len(&self) -> usize {
        self.fields
    }

    #[inline]
    pub fn field(&self, index: usize) -> Result<Cow<'_, str>, Undecodable> {
        let (before, end) = (index.checked_sub(1).map(|it| self.ends[it]), self.ends[index]);
        if let Some(text) = self.plain {
            return Ok(Cow::Borrowed(&text[before.map_or(self.start, |it| it + 1)..end]));
        }
        let field = &self.bytes[before.unwrap_or(0)..end];
        if self.is_clean { Ok(String::from_utf8_lossy(field)) } else { encoding::text(field) }
    }

    pub fn is_blank_from(&self, index: usize) -> bool {
        (index..self.fields).all(|index| self.field(index).is_ok_and(|it| it.trim().is_empty()))
    }
}

pub fn is_line_end(byte: u8) -> bool {
    byte == b'\r' || byte == b'\n'
}

pub fn too_long(line: u64) -> BadRow {
    let limit = ROW_BYTES >> 20;
    BadRow::new(
        line,
        format!("the row is over {limit} MiB long; is a line end or a quote missing?"),
    )
}
