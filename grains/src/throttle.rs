//! Keeps a line of the log that repeats from filling it.

use std::time::Instant;

use parking_lot::Mutex;

use crate::limits::{LOG_LINES, LOG_PERIOD};

/// Counts the lines of each kind `K`, of which there must be few.
pub(crate) struct Throttle<K>(Mutex<Vec<(K, Period)>>);

struct Period {
    began: Instant,
    lines: u32,
    /// Since the last line that was written.
    skipped: u64,
}

impl<K> Default for Throttle<K> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: PartialEq> Throttle<K> {
    /// None if a line of this kind is to be left out, and else how many have been before it.
    pub fn admit(&self, kind: K) -> Option<u64> {
        let (mut kinds, now) = (self.0.lock(), Instant::now());
        let Some((_, period)) = kinds.iter_mut().find(|(known, _)| *known == kind) else {
            kinds.push((kind, Period { began: now, lines: 1, skipped: 0 }));
            return Some(0);
        };
        if now - period.began >= LOG_PERIOD {
            (period.began, period.lines) = (now, 0);
        }
        if period.lines == LOG_LINES {
            period.skipped += 1;
            return None;
        }
        period.lines += 1;
        Some(std::mem::take(&mut period.skipped))
    }
}
