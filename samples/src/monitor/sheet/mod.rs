//! CSV as people save it, in and out, in bounded memory.
//!
//! One thread cuts a file into `chunks` of whole rows. All cores parse those into `rows`, and
//! later format them. Only the file's decimal `mark` is settled in order.

mod chunks;
mod encoding;
mod header;
mod mark;
mod number;
mod reader;
mod records;
mod rows;
mod writer;

pub use number::Decimal;
pub use reader::read;
pub use rows::Rows;
pub use writer::{HEADER, format};

use crate::text::shown;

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
