//! Deadlines, which go by real time.

use std::time::{Duration, Instant};

use crate::limits::LONGEST_WAIT;

/// When a sender stops waiting.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Deadline {
    pub at: Instant,
    /// The timeout that it came from, for errors.
    pub allowed: Duration,
}

impl Deadline {
    pub fn after(allowed: Duration) -> Self {
        Self { at: after(allowed), allowed }
    }

    pub fn at(at: Instant) -> Self {
        Self { at, allowed: at.saturating_duration_since(Instant::now()) }
    }

    pub fn left(self) -> Duration {
        self.at.saturating_duration_since(Instant::now())
    }

    pub fn has_passed(self) -> bool {
        self.at <= Instant::now()
    }
}

/// The moment `wait` from now, even for `Duration::MAX`.
pub(crate) fn after(wait: Duration) -> Instant {
    Instant::now() + wait.min(LONGEST_WAIT)
}
