//! When a reminder is due.

use std::time::{Duration, SystemTime};

use crate::limits::{LONGEST_WAIT, SHORTEST_PERIOD};
use crate::time::{self, next_after};

/// When a reminder calls its grain.
///
/// ```
/// use std::time::Duration;
/// use warpgrain::Schedule;
///
/// let (minute, hour) = (Duration::from_secs(60), Duration::from_secs(3600));
/// let soon_and_then_hourly = Schedule::after(minute).then_every(hour);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Schedule {
    first: First,
    period: Option<Duration>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum First {
    After(Duration),
    At(SystemTime),
}

impl Schedule {
    /// Once, after `delay`.
    pub const fn after(delay: Duration) -> Self {
        Self { first: First::After(delay), period: None }
    }

    /// Once, at `date`, or at once if that has passed.
    pub const fn at(date: SystemTime) -> Self {
        Self { first: First::At(date), period: None }
    }

    /// After `period`, and so on.
    pub const fn every(period: Duration) -> Self {
        Self::after(period).then_every(period)
    }

    /// Again every `period` after the first time. Ticks that are missed, while the silo is down or
    /// the turn runs, give one late call together, and the rest are skipped.
    pub const fn then_every(self, period: Duration) -> Self {
        Self { period: Some(period), ..self }
    }

    pub(super) fn starting(self, now: SystemTime) -> Due {
        let date = match self.first {
            First::After(delay) => now + delay.min(LONGEST_WAIT),
            First::At(date) => date,
        };
        let period = self.period.map(|period| period.clamp(SHORTEST_PERIOD, LONGEST_WAIT));
        Due {
            at: time::to_nanos(date),
            period: period.map_or(0, |period| period.as_nanos() as u64),
        }
    }
}

/// A schedule that has started, as it is stored.
#[derive(Clone, Copy)]
pub(super) struct Due {
    /// Nanoseconds since the Unix epoch.
    pub at: u64,
    /// Nanoseconds, or zero for once.
    pub period: u64,
}

impl Due {
    pub fn date(self) -> SystemTime {
        time::from_nanos(self.at)
    }

    /// What is left after a tick that ended at `now`.
    pub fn next(self, now: SystemTime) -> Option<Self> {
        let [at, period, now] =
            [self.at, self.period, time::to_nanos(now)].map(Duration::from_nanos);
        let at = next_after(at, period, now).as_nanos().try_into().ok()?;
        (self.period > 0).then_some(Self { at, ..self })
    }
}
