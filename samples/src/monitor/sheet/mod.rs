//! CSV as people save it, in and out, in bounded memory.

mod encoding;
mod header;
mod number;
mod reader;
mod records;
mod writer;

pub use number::Decimal;
pub use reader::{Reader, Row, Rows};
pub use writer::Writer;

/// What is wrong with a file, and on which line.
#[derive(Debug, thiserror::Error)]
#[error("line {line}: {cause}")]
pub struct BadRow {
    line: u64,
    cause: String,
}

impl BadRow {
    fn new(line: u64, cause: impl ToString) -> Self {
        Self { line, cause: cause.to_string() }
    }
}

/// The start of `text`, quoted and escaped for a message.
fn shown(text: &str) -> String {
    match text.char_indices().nth(60) {
        Some((end, _)) => format!("{:?}…", &text[..end]),
        None => format!("{text:?}"),
    }
}
