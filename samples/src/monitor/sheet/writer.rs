//! Writes the scored rows.

use std::io::{self, Write};

use super::Rows;

pub struct Writer<W> {
    output: W,
    text: String,
}

impl<W: Write> Writer<W> {
    /// The header goes out with the first rows, or on [`Self::flush`].
    pub fn new(output: W) -> Self {
        Self { output, text: "series,timestamp,value,score\n".into() }
    }

    /// Writes `rows`. Each that has a reading takes the next of `scores`.
    pub fn write(&mut self, rows: &Rows, scores: &[f64]) -> io::Result<()> {
        let mut scores = scores.iter().copied();
        for row in rows.iter() {
            let score = row.reading().and_then(|_| scores.next()).filter(|score| !score.is_nan());
            push_text(&mut self.text, row.series);
            self.text.push(',');
            push_text(&mut self.text, row.timestamp);
            for number in [row.value, score] {
                self.text.push(',');
                if let Some(number) = number {
                    push_number(&mut self.text, number);
                }
            }
            self.text.push('\n');
        }
        self.flush()
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.output.write_all(self.text.as_bytes())?;
        self.text.clear();
        self.output.flush()
    }
}

/// Writes `field` so that a spreadsheet shows it, and never runs it as a formula.
fn push_text(line: &mut String, field: &str) {
    let formula = field.starts_with(['=', '+', '-', '@', '\t', '\r'])
        && !field.parse().is_ok_and(f64::is_finite);
    // A spreadsheet may split at semicolons or tabs, and what follows one could be a formula.
    let quoted = field.bytes().any(|byte| b",;\t\"\r\n".contains(&byte));
    line.extend(quoted.then_some('"'));
    line.extend(formula.then_some('\''));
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
    match digits.find('e') {
        Some(at) if !digits.contains('.') => line.extend([&digits[..at], ".0", &digits[at..]]),
        _ => line.push_str(digits),
    }
}
