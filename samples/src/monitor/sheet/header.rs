//! Finds the header, below any title, and with it the delimiter and the columns.

use std::io::BufRead;

use super::encoding::{self, Undecodable};
use super::records::{Lines, ROW_BYTES, Records, is_line_end, too_long};
use super::{BadRow, shown};

const DELIMITERS: [u8; 4] = *b",;\t|";
/// How far down the header may be.
const TITLE_LINES: u64 = 100;

/// The header's line, as it was read.
pub struct Found {
    pub text: Vec<u8>,
    pub delimiter: u8,
    /// The lines above it.
    pub above: Lines,
}

/// Reads up to the end of the first line that names both `timestamp` and `value`.
pub fn find(input: &mut impl BufRead) -> Result<Found, BadRow> {
    let mut above = Lines::default();
    let mut likeliest = None;
    while above.current() <= TITLE_LINES {
        let text = read_line(input, above.current())?;
        if text.is_empty() {
            break;
        }
        // Text has none of the control characters that come before the tab.
        if text.iter().any(|&byte| byte < b'\t') {
            return Err(BadRow::new(above.current(), Undecodable::Binary));
        }
        let line = String::from_utf8_lossy(&text);
        for delimiter in DELIMITERS {
            let fields = || text.split(|&byte| byte == delimiter).flat_map(encoding::text);
            let has = |column| fields().any(|field| names(&field, column));
            match (has("timestamp"), has("value")) {
                (true, true) => return Ok(Found { text: text.clone(), delimiter, above }),
                (false, false) if likeliest.is_some() || line.trim().is_empty() => {}
                _ => likeliest = Some((above.current(), shown(line.trim_end()))),
            }
        }
        above.pass(&text);
    }
    let wanted = "a header with the columns `timestamp` and `value`";
    Err(match likeliest {
        Some((line, text)) => BadRow::new(line, format!("expected {wanted}, and found {text}")),
        None if above.current() > TITLE_LINES => {
            BadRow::new(1, format!("the first {TITLE_LINES} lines are blank; expected {wanted}"))
        }
        None => BadRow::new(1, format!("the file is empty; it needs {wanted}")),
    })
}

fn read_line(input: &mut impl BufRead, line: u64) -> Result<Vec<u8>, BadRow> {
    let mut text = Vec::new();
    loop {
        let buffer = input.fill_buf().map_err(|error| BadRow::new(line, error))?;
        let end = buffer.iter().position(|&byte| is_line_end(byte));
        let taken = end.map_or(buffer.len(), |end| end + 1);
        text.extend_from_slice(&buffer[..taken]);
        input.consume(taken);
        if text.len() > ROW_BYTES {
            return Err(too_long(line));
        }
        if end.is_some() || taken == 0 {
            return Ok(text);
        }
    }
}

fn names(field: &str, column: &str) -> bool {
    let around = |c: char| c.is_whitespace() || matches!(c, '"' | '\u{feff}');
    field.trim_matches(around).eq_ignore_ascii_case(column)
}

/// Which field holds what.
pub struct Columns {
    pub series: Option<usize>,
    pub timestamp: usize,
    pub value: usize,
    pub count: usize,
    /// The header has spaces around its delimiters, so those in the rows are no part of a field.
    pub padded: bool,
}

impl Columns {
    pub fn of(header: &Records<'_>) -> Result<Self, BadRow> {
        let bad = |cause: String| header.bad(cause);
        // A column whose name cannot be decoded is none of ours.
        let name = |index| header.field(index).unwrap_or_default();
        let place = |column: &str| {
            let mut places = (0..header.len()).filter(|&i| names(&name(i), column));
            match (places.next(), places.next()) {
                (place, None) => Ok(place),
                _ => Err(bad(format!("two columns are named `{column}`; rename one"))),
            }
        };
        let required = |column: &str| {
            place(column)?.ok_or_else(|| bad(format!("the header has no column `{column}`")))
        };
        Ok(Self {
            series: place("series")?,
            timestamp: required("timestamp")?,
            value: required("value")?,
            count: header.len(),
            padded: (0..header.len()).map(name).any(|name| name != name.trim()),
        })
    }
}
