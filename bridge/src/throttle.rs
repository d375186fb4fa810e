//! Keeps a line of the log that repeats from filling it.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// So many lines of one kind are logged in each period, and the rest are counted.
const LOG_LINES: u32 = 5;
const LOG_PERIOD: Duration = Duration::from_secs(10);

/// As `tracing`'s macro of this level, for a line that traffic or a retry can repeat.
#[doc(hidden)]
#[macro_export]
macro_rules! throttled {
    ($level:ident, $($line:tt)+) => {{
        static THROTTLE: $crate::Throttle<()> = $crate::Throttle::new();
        if let Some(skipped) = THROTTLE.admit(()) {
            ::tracing::$level!(skipped = Some(skipped).filter(|&lines| lines > 0), $($line)+);
        }
    }};
}

/// Counts the lines of each kind `K`, of which there must be few.
#[doc(hidden)]
pub struct Throttle<K>(Mutex<Vec<(K, Period)>>);

struct Period {
    began: Instant,
    lines: u32,
    /// Since the last line that was written.
    skipped: u64,
}

impl<K> Default for Throttle<K> {
    fn default() -> Self {
        Self::new()
    }
}

impl<K> Throttle<K> {
    /// One that has seen no line.
    pub const fn new() -> Self {
        Self(Mutex::new(Vec::new()))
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
