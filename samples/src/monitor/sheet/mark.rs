//! Settles a file's decimal mark, taking its chunks in order.
//!
//! The first value that can be read only one way decides. Chunks that were parsed before that was
//! known are parsed again, and those after a value such as `1,234` wait for it.

use std::sync::{Arc, OnceLock};

use super::rows::{Layout, Parsed};
use super::{BadRow, Decimal, Rows};

/// How much may wait for a value that shows the mark.
const MOST_ROWS: usize = 200_000;
const MOST_BYTES: usize = 32 << 20;

#[derive(Default)]
pub struct Mark {
    /// For the threads that parse.
    pub known: Arc<OnceLock<Decimal>>,
    /// The first of these has a doubt.
    waiting: Vec<(Arc<Layout>, Parsed)>,
    waiting_rows: usize,
    waiting_bytes: usize,
}

/// Batches, up to an error that ends the file.
pub type Ready = Vec<Result<Rows, BadRow>>;

impl Mark {
    pub fn take(&mut self, layout: Arc<Layout>, parsed: Parsed) -> Ready {
        parsed.mark.inspect(|shown| _ = self.known.set(*shown));
        let is_bad = parsed.error.is_some();
        self.waiting_rows += parsed.rows.len();
        self.waiting_bytes += parsed.chunk.bytes.len();
        self.waiting.push((layout, parsed));
        let may_wait = !is_bad && self.waiting_rows < MOST_ROWS && self.waiting_bytes < MOST_BYTES;
        if may_wait && self.known.get().is_none() && self.waiting[0].1.doubt.is_some() {
            return Vec::new();
        }
        self.end()
    }

    /// Gives what waits, since the mark is known or never will be.
    pub fn end(&mut self) -> Ready {
        let (mark, mut ready) = (self.known.get().copied(), Vec::new());
        (self.waiting_rows, self.waiting_bytes) = (0, 0);
        let later_error = self.waiting.last_mut().filter(|_| mark.is_none());
        let later_error = later_error.and_then(|(_, last)| last.error.take());
        for (layout, parsed) in self.waiting.drain(..) {
            let Parsed { mut rows, error, doubt, .. } = match parsed.mark == mark {
                true => parsed,
                false => layout.parse(parsed.chunk, mark),
            };
            if let Some((before, doubt)) = doubt {
                rows.truncate(before);
                return vec![Ok(rows), Err(later_error.unwrap_or(doubt))];
            }
            ready.push(Ok(rows));
            ready.extend(error.map(Err));
        }
        ready.extend(later_error.map(Err));
        ready
    }
}
