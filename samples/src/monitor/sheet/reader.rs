//! Reads a file's rows in batches.

use std::io::{BufRead, BufReader, Cursor, Read};
use std::ops::Range;

use super::header::{self, Columns};
use super::records::Records;
use super::{BadRow, Decimal, encoding, shown};

/// A batch ends at this many rows, or bytes of text.
const BATCH: (usize, usize) = (16_384, 1 << 20);
/// How far a batch grows while it waits for a value that shows the decimal mark.
const LOOKAHEAD: (usize, usize) = (200_000, 32 << 20);

/// A batch of rows.
#[derive(Debug, Default)]
pub struct Rows {
    text: String,
    rows: Vec<(Range<usize>, Range<usize>, Option<f64>)>,
}

/// One row. Its value is finite, NaN, or none if the field was empty.
#[derive(Debug, PartialEq)]
pub struct Row<'a> {
    pub series: &'a str,
    pub timestamp: &'a str,
    pub value: Option<f64>,
}

impl Row<'_> {
    /// The value, if there is one to score.
    pub fn reading(&self) -> Option<f64> {
        self.value.filter(|value| !value.is_nan())
    }
}

impl Rows {
    pub fn iter(&self) -> impl ExactSizeIterator<Item = Row<'_>> {
        self.rows.iter().map(|(series, timestamp, value)| Row {
            series: &self.text[series.clone()],
            timestamp: &self.text[timestamp.clone()],
            value: *value,
        })
    }

    fn push(&mut self, row: Row<'_>) {
        let mut keep = |text: &str| {
            self.text.push_str(text);
            self.text.len() - text.len()..self.text.len()
        };
        self.rows.push((keep(row.series), keep(row.timestamp), row.value));
    }

    fn reaches(&self, (rows, bytes): (usize, usize)) -> bool {
        self.rows.len() >= rows || self.text.len() >= bytes
    }
}

/// Values such as `1,234`, read with a point for now, that wait for the file to show its mark.
struct Doubt {
    first: BadRow,
    /// Each one's row in the batch, and its value with a decimal comma.
    with_comma: Vec<(usize, f64)>,
}

/// An iterator over a file's batches. The rows before a bad one come first, then its error.
pub struct Reader<'a> {
    records: Records<Box<dyn BufRead + 'a>>,
    columns: Columns,
    delimiter: u8,
    series: String,
    decimal: Option<Decimal>,
    doubt: Option<Doubt>,
    ended: bool,
    error: Option<BadRow>,
}

impl<'a> Reader<'a> {
    /// Reads the header. `series` names the rows if no column does.
    pub fn new(
        input: impl Read + 'a,
        series: &str,
        decimal: Option<Decimal>,
    ) -> Result<Self, BadRow> {
        let input = encoding::narrowed(input).map_err(|error| BadRow::new(1, error))?;
        let mut input = BufReader::with_capacity(1 << 20, input);
        let header::Found { text, delimiter, above } = header::find(&mut input)?;
        let input: Box<dyn BufRead> = Box::new(Cursor::new(text).chain(input));
        let mut records = Records::new(input, delimiter, above);
        records.advance()?;
        let (columns, series) = (Columns::of(&records)?, series.to_owned());
        let (doubt, ended, error) = (None, false, None);
        Ok(Self { records, columns, delimiter, series, decimal, doubt, ended, error })
    }

    fn fill(&mut self, batch: &mut Rows) -> Result<(), BadRow> {
        loop {
            if !self.records.advance()? {
                self.ended = true;
                return Ok(());
            }
            if !self.records.is_blank_from(0) {
                self.read_row(batch).map_err(|cause| BadRow::new(self.records.line(), cause))?;
            }
            let complete = match self.doubt {
                Some(_) => batch.reaches(LOOKAHEAD),
                // Rows from a slow pipe are scored as they come.
                None => batch.reaches(BATCH) || (self.records.drained() && !batch.rows.is_empty()),
            };
            if complete {
                return Ok(());
            }
        }
    }

    fn read_row(&mut self, batch: &mut Rows) -> Result<(), String> {
        let Columns { series, timestamp, value, count, padded } = self.columns;
        let fields = self.records.len();
        let last = timestamp.max(value).max(series.unwrap_or(0));
        if fields <= last || !self.records.is_blank_from(count) {
            let hint = match self.delimiter {
                b',' if fields > count => "; put quotes around a field with a comma in it",
                _ => "",
            };
            return Err(format!("the header has {count} fields, and this row has {fields}{hint}"));
        }
        let value = self.read_value(batch)?;
        let series = series.map(|series| self.records.field(series));
        let timestamp = self.records.field(timestamp);
        let blanks: &[char] = if padded { &[' '] } else { &[] };
        let series = series.as_deref().map_or(&*self.series, |name| name.trim_matches(blanks));
        if series.is_empty() {
            return Err("the series is empty; name it in every row".into());
        }
        let label = if timestamp.is_empty() { series } else { &timestamp };
        if ["total", "sum"].iter().any(|word| label.eq_ignore_ascii_case(word)) {
            return Err(format!("the row {} is a sum and no reading; remove it", shown(label)));
        }
        batch.push(Row { series, timestamp: timestamp.trim_matches(blanks), value });
        Ok(())
    }

    fn read_value(&mut self, batch: &mut Rows) -> Result<Option<f64>, String> {
        let field = self.records.field(self.columns.value);
        let text = field.trim();
        if text.is_empty() {
            return Ok(None);
        }
        if let Some(value) = self.decimal.and_then(|decimal| decimal.read(text)) {
            return finite(value, text);
        }
        let (decimal, value) = match (Decimal::Point.read(text), Decimal::Comma.read(text)) {
            (None, None) => return Err(format!("the value {} is not a number", shown(text))),
            _ if self.decimal.is_some() => {
                let mark = if self.decimal == Some(Decimal::Point) { "point" } else { "comma" };
                let text = shown(text);
                return Err(format!("the value {text} does not fit this file's decimal {mark}"));
            }
            (Some(point), Some(comma)) if point.total_cmp(&comma).is_eq() => {
                return finite(point, text);
            }
            // Between commas, `1.234` is what it looks like.
            (Some(point), Some(_)) if self.delimiter == b',' && text.contains('.') => {
                (Decimal::Point, point)
            }
            (Some(point), Some(comma)) => {
                let doubt = self.doubt.get_or_insert_with(|| {
                    let (text, fix) = (shown(text), "say --decimal point or --decimal comma");
                    let cause = format!("the value {text} could be {point} or {comma}; {fix}");
                    Doubt { first: BadRow::new(self.records.line(), cause), with_comma: Vec::new() }
                });
                doubt.with_comma.push((batch.rows.len(), comma));
                return finite(point, text);
            }
            (Some(point), None) => (Decimal::Point, point),
            (None, Some(comma)) => (Decimal::Comma, comma),
        };
        self.decimal = Some(decimal);
        if let (Some(doubt), Decimal::Comma) = (self.doubt.take(), decimal) {
            for (row, value) in doubt.with_comma {
                batch.rows[row].2 = Some(value);
            }
        }
        finite(value, text)
    }
}

fn finite(value: f64, text: &str) -> Result<Option<f64>, String> {
    if value.is_infinite() {
        return Err(format!("the value {} is infinite; leave it empty to skip it", shown(text)));
    }
    Ok(Some(value))
}

impl Iterator for Reader<'_> {
    type Item = Result<Rows, BadRow>;

    fn next(&mut self) -> Option<Self::Item> {
        let mut batch = Rows::default();
        if !self.ended {
            self.error = self.fill(&mut batch).err();
            if let Some(doubt) = self.doubt.take() {
                batch.rows.truncate(doubt.with_comma[0].0);
                self.error.get_or_insert(doubt.first);
            }
            self.ended |= self.error.is_some();
        }
        if batch.rows.is_empty() { self.error.take().map(Err) } else { Some(Ok(batch)) }
    }
}
