//! Parses one chunk into rows.

use std::ops::Range;

use super::chunks::Chunk;
use super::header::Columns;
use super::records::Records;
use super::{BadRow, Decimal, shown};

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

    pub fn len(&self) -> usize {
        self.rows.len()
    }

    pub fn truncate(&mut self, rows: usize) {
        self.rows.truncate(rows);
    }

    fn push(&mut self, row: Row<'_>) {
        let last = self.rows.last().map(|(series, ..)| series.clone());
        let same = last.filter(|last| self.text[last.clone()] == *row.series);
        let mut keep = |text: &str| {
            self.text.push_str(text);
            self.text.len() - text.len()..self.text.len()
        };
        self.rows.push((same.unwrap_or_else(|| keep(row.series)), keep(row.timestamp), row.value));
    }
}

/// What a file's header says of its rows.
pub struct Layout {
    pub columns: Columns,
    pub delimiter: u8,
    /// The series, if no column names it.
    pub series: String,
}

/// A chunk's rows up to its first bad one, and what it shows of the file's decimal mark.
pub struct Parsed {
    pub chunk: Chunk,
    pub rows: Rows,
    pub error: Option<BadRow>,
    /// The mark that it was read with: the given one, or the one that its own values show.
    pub mark: Option<Decimal>,
    /// Without a mark, the first value such as `1,234`, and how many rows come before it.
    pub doubt: Option<(usize, BadRow)>,
}

/// A value, as far as its text and the known mark say.
enum Value {
    Sure(Option<f64>),
    /// With a point, and with a comma.
    Either(f64, f64),
    Shows(Decimal),
}

impl Layout {
    pub fn parse(&self, chunk: Chunk, mark: Option<Decimal>) -> Parsed {
        let text = String::with_capacity(chunk.bytes.len());
        let (mut rows, mut doubt) = (Rows { text, rows: Vec::new() }, None);
        let mut records = Records::new(&chunk.bytes, self.delimiter, chunk.above);
        let mut read = || {
            while records.advance()? {
                if records.is_blank_from(0) {
                    continue;
                }
                self.check_fields(&records)?;
                let field = records.field(self.columns.value).map_err(|why| records.bad(why))?;
                let text = field.trim();
                let value = match self.value(text, mark).map_err(|cause| records.bad(cause))? {
                    Value::Sure(value) => value,
                    Value::Shows(mark) => return Ok(Some(mark)),
                    Value::Either(point, comma) => {
                        doubt.get_or_insert_with(|| {
                            let (text, fix) =
                                (shown(text), "say --decimal point or --decimal comma");
                            let cause =
                                format!("the value {text} could be {point} or {comma}; {fix}");
                            (rows.len(), records.bad(cause))
                        });
                        None
                    }
                };
                self.push(&records, value, &mut rows)?;
            }
            Ok(None)
        };
        match read() {
            Ok(Some(shown)) => self.parse(chunk, Some(shown)),
            ended => Parsed { chunk, rows, error: ended.err(), mark, doubt },
        }
    }

    fn check_fields(&self, record: &Records<'_>) -> Result<(), BadRow> {
        let Columns { series, timestamp, value, count, .. } = self.columns;
        let fields = record.len();
        if fields > timestamp.max(value).max(series.unwrap_or(0)) && record.is_blank_from(count) {
            return Ok(());
        }
        let hint = match self.delimiter {
            b',' if fields > count => "; put quotes around a field with a comma in it",
            _ => "",
        };
        Err(record.bad(format!("the header has {count} fields, and this row has {fields}{hint}")))
    }

    fn push(
        &self,
        record: &Records<'_>,
        value: Option<f64>,
        rows: &mut Rows,
    ) -> Result<(), BadRow> {
        let field = |index| record.field(index).map_err(|why| record.bad(why));
        let series = self.columns.series.map(field).transpose()?;
        let timestamp = field(self.columns.timestamp)?;
        let blanks: &[char] = if self.columns.padded { &[' '] } else { &[] };
        let series = series.as_deref().map_or(&*self.series, |name| name.trim_matches(blanks));
        if series.is_empty() {
            return Err(record.bad("the series is empty; name it in every row"));
        }
        let label = if timestamp.is_empty() { series } else { &timestamp };
        if ["total", "sum"].iter().any(|word| label.eq_ignore_ascii_case(word)) {
            let label = shown(label);
            return Err(record.bad(format!("the row {label} is a sum and no reading; remove it")));
        }
        rows.push(Row { series, timestamp: timestamp.trim_matches(blanks), value });
        Ok(())
    }

    fn value(&self, text: &str, mark: Option<Decimal>) -> Result<Value, String> {
        if text.is_empty() {
            return Ok(Value::Sure(None));
        }
        if let Some(value) = mark.and_then(|mark| mark.read(text)) {
            return finite(value, text);
        }
        match (Decimal::Point.read(text), Decimal::Comma.read(text)) {
            (None, None) => Err(format!("the value {} is not a number", shown(text))),
            _ if mark.is_some() => {
                let mark = if mark == Some(Decimal::Point) { "point" } else { "comma" };
                Err(format!("the value {} does not fit this file's decimal {mark}", shown(text)))
            }
            (Some(point), Some(comma)) if point.total_cmp(&comma).is_eq() => finite(point, text),
            // Between commas, `1.234` is what it looks like.
            (Some(_), Some(_)) if self.delimiter == b',' && text.contains('.') => {
                Ok(Value::Shows(Decimal::Point))
            }
            (Some(point), Some(comma)) => Ok(Value::Either(point, comma)),
            (Some(_), None) => Ok(Value::Shows(Decimal::Point)),
            (None, Some(_)) => Ok(Value::Shows(Decimal::Comma)),
        }
    }
}

fn finite(value: f64, text: &str) -> Result<Value, String> {
    if value.is_infinite() {
        return Err(format!("the value {} is infinite; leave it empty to skip it", shown(text)));
    }
    Ok(Value::Sure(Some(value)))
}
