//! Formats the scored rows.

use super::Rows;

pub const HEADER: &str = "series,timestamp,value,score\n";

/// About what a row takes.
const ROW_BYTES: usize = 64;

/// The lines of `rows`. Each that has a reading takes the next of `scores`.
pub fn format(rows: &Rows, scores: &[f64]) -> String {
    let (mut text, mut scores) = (String::with_capacity(ROW_BYTES * rows.len()), scores.iter());
    for row in rows.iter() {
        let score = row.reading().and_then(|_| scores.next()).filter(|score| !score.is_nan());
        push_text(&mut text, row.series);
        text.push(',');
        push_text(&mut text, row.timestamp);
        for number in [row.value, score.copied()] {
            text.push(',');
            if let Some(number) = number {
                push_number(&mut text, number);
            }
        }
        text.push('\n');
    }
    text
}

/// Writes `field` so that a spreadsheet shows it, and never runs it as a formula.
fn push_text(line: &mut String, field: &str) {
    let formula = field.starts_with(['=', '+', '-', '@', '\t', '\r'])
        && !field.parse().is_ok_and(f64::is_finite);
    // A spreadsheet may split at semicolons or tabs, and what follows one could be a formula.
    let is_special = |byte| matches!(byte, b',' | b';' | b'\t' | b'"' | b'\r' | b'\n');
    let quoted = field.bytes().any(is_special);
    if quoted {
        line.push('"');
    }
    if formula {
        line.push('\'');
    }
    if quoted {
        line.push_str(&field.replace('"', "\"\""));
        line.push('"');
    } else {
        line.push_str(field);
    }
}

/// Writes the shortest digits that read back as `number`, always with a point.
fn push_number(line: &mut String, number: f64) {
    let mut buffer = zmij::Buffer::new();
    let digits = buffer.format(number);
    // Only numbers far from 1 have an exponent, and the search costs as much as the digits.
    match if (1e-3..1e9).contains(&number.abs()) { None } else { digits.find('e') } {
        Some(at) if !digits.contains('.') => line.extend([&digits[..at], ".0", &digits[at..]]),
        _ => line.push_str(digits),
    }
}
