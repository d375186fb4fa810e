//! Splits text into rows and fields, with a limit on both, and knows each row's line.

use std::borrow::Cow;
use std::io::BufRead;

use csv_core::{ReadRecordResult, ReaderBuilder};

use super::{BadRow, encoding};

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
        for &byte in bytes {
            self.ended += u64::from(byte == b'\r' || (byte == b'\n' && !self.after_cr));
            self.after_cr = byte == b'\r';
        }
    }

    /// The line of the next byte, from 1.
    pub fn current(self) -> u64 {
        self.ended + 1
    }
}

pub struct Records<R> {
    input: R,
    parser: csv_core::Reader,
    lines: Lines,
    line: u64,
    bytes: Vec<u8>,
    ends: Vec<usize>,
    fields: usize,
    drained: bool,
}

impl<R: BufRead> Records<R> {
    pub fn new(input: R, delimiter: u8, lines: Lines) -> Self {
        let parser = ReaderBuilder::new().delimiter(delimiter).build();
        let (bytes, ends) = (vec![0; 256], vec![0; 16]);
        Self { input, parser, lines, line: lines.current(), bytes, ends, fields: 0, drained: false }
    }

    /// Moves to the next row; false at the end.
    pub fn advance(&mut self) -> Result<bool, BadRow> {
        let (mut started, mut written) = (false, 0);
        self.fields = 0;
        loop {
            let buffer =
                self.input.fill_buf().map_err(|error| BadRow::new(self.lines.current(), error))?;
            let at_end = buffer.is_empty();
            if !started {
                if at_end {
                    return Ok(false);
                }
                let blank = buffer.iter().take_while(|&&byte| is_line_end(byte)).count();
                if blank > 0 {
                    self.lines.pass(&buffer[..blank]);
                    self.input.consume(blank);
                    continue;
                }
                (started, self.line) = (true, self.lines.current());
            }
            // A line end closes the last row, unless a quote is open.
            let buffer = if at_end { b"\n" } else { buffer };
            let (result, read, bytes, fields) = self.parser.read_record(
                buffer,
                &mut self.bytes[written..],
                &mut self.ends[self.fields..],
            );
            (written, self.fields) = (written + bytes, self.fields + fields);
            if !at_end {
                self.lines.pass(&buffer[..read]);
                self.drained = buffer[read..].iter().all(|&byte| is_line_end(byte));
                self.input.consume(read);
            }
            let line = self.line;
            match result {
                ReadRecordResult::Record | ReadRecordResult::End => return Ok(true),
                ReadRecordResult::InputEmpty if at_end => {
                    return Err(BadRow::new(line, "a quote opens here and is never closed"));
                }
                ReadRecordResult::InputEmpty => {}
                ReadRecordResult::OutputFull if self.bytes.len() >= ROW_BYTES => {
                    return Err(too_long(line));
                }
                ReadRecordResult::OutputFull => self.bytes.resize(self.bytes.len() * 2, 0),
                ReadRecordResult::OutputEndsFull if self.ends.len() >= FIELDS => {
                    return Err(BadRow::new(line, format!("the row has over {FIELDS} fields")));
                }
                ReadRecordResult::OutputEndsFull => self.ends.resize(self.ends.len() * 2, 0),
            }
        }
    }

    /// The line on which this row starts.
    pub fn line(&self) -> u64 {
        self.line
    }

    /// Whether the next row has yet to be read from the input, which may take any time.
    pub fn drained(&self) -> bool {
        self.drained
    }

    pub fn len(&self) -> usize {
        self.fields
    }

    pub fn field(&self, index: usize) -> Cow<'_, str> {
        let start = index.checked_sub(1).map_or(0, |before| self.ends[before]);
        encoding::text(&self.bytes[start..self.ends[index]])
    }

    pub fn is_blank_from(&self, index: usize) -> bool {
        (index..self.fields).all(|index| self.field(index).trim().is_empty())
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
