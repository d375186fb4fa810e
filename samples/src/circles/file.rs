//! Positions as CSV.

use anyhow::{Context, Result, bail, ensure};

use crate::text::shown;

const AXES: [&str; 3] = ["x", "y", "z"];
/// A comma comes last, since it may be the decimal mark.
const DELIMITERS: [char; 4] = [';', '\t', '|', ','];
/// How far down the header may be.
const TITLE_LINES: usize = 100;

/// A file's positions, and whether it has a header.
pub fn parse(text: &str) -> Result<(Vec<[f32; 3]>, bool)> {
    let header = text.lines().take(TITLE_LINES).enumerate().find_map(|(place, line)| {
        DELIMITERS
            .into_iter()
            .find_map(|delimiter| Some((place + 1, delimiter, columns(line, delimiter)?)))
    });
    let (above, delimiter, (columns, count)) = header.unwrap_or_else(|| {
        let first = text.lines().find(|line| !line.trim().is_empty()).unwrap_or_default();
        (0, DELIMITERS.into_iter().find(|&it| first.contains(it)).unwrap_or(','), ([0, 1, 2], 3))
    });
    let (mut positions, mut mark) = (Vec::new(), None);
    let rows = &text[text.split_inclusive('\n').take(above).map(str::len).sum()..];
    for row in reader(rows, delimiter).into_records() {
        let row = row?;
        if row.iter().all(str::is_empty) {
            continue;
        }
        // The reader's position is before the blank lines that it has skipped.
        let start = row.position().expect("it has been read");
        let line = || {
            above
                + start.line() as usize
                + rows[start.byte() as usize..].bytes().take_while(|&it| it == b'\n').count()
        };
        positions.push(
            position(&row, (columns, count), &mut mark)
                .with_context(|| format!("line {}", line()))?,
        );
    }
    Ok((positions, header.is_some()))
}

fn reader(text: &str, delimiter: char) -> csv::Reader<&[u8]> {
    let mut builder = csv::ReaderBuilder::new();
    builder
        .delimiter(delimiter as u8)
        .has_headers(false)
        .flexible(true)
        .trim(csv::Trim::All)
        .from_reader(text.as_bytes())
}

/// Where a header has each axis, and how many columns it has.
fn columns(line: &str, delimiter: char) -> Option<([usize; 3], usize)> {
    let names = reader(line, delimiter).into_records().next()?.ok()?;
    let [x, y, z] = AXES.map(|axis| names.iter().position(|name| name.eq_ignore_ascii_case(axis)));
    Some(([x?, y?, z?], names.len()))
}

/// `mark` is the file's decimal mark, once a number has shown it.
fn position(
    row: &csv::StringRecord,
    (columns, count): ([usize; 3], usize),
    mark: &mut Option<char>,
) -> Result<[f32; 3]> {
    ensure!(
        row.iter().skip(count).all(str::is_empty),
        "expected {count} fields, and found {}",
        row.len()
    );
    let mut position = [0.0; 3];
    for ((axis, column), value) in AXES.into_iter().zip(columns).zip(&mut position) {
        let field = row.get(column).with_context(|| format!("`{axis}` is missing"))?;
        *value = match field.replace(',', ".").parse::<f32>() {
            Ok(number) if number.is_finite() => number,
            _ => bail!("`{axis}` is {}, which is no finite number", shown(field)),
        };
        let own = field.chars().find(|it| matches!(it, '.' | ','));
        ensure!(
            own.is_none_or(|own| *mark.get_or_insert(own) == own),
            "`{axis}` is {}, and earlier numbers have the other decimal mark; use one, and do not group thousands",
            shown(field)
        );
    }
    Ok(position)
}
