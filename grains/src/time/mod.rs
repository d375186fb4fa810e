//! The time that timers, reminders, idle collection and expiry go by.
//!
//! Deadlines of calls go by a [`Clock`], which is always real, so that a test cannot hang on them.

mod clock;
mod deadline;
mod ticks;
mod timeout;
mod virtual_clock;

use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::{Duration, Instant, SystemTime};

pub(crate) use clock::{Clock, helping_runtime};
pub(crate) use deadline::{Deadline, after};
pub(crate) use ticks::{Ticks, next_after};
pub(crate) use timeout::Timeout;
use tokio::sync::oneshot;
use tokio::time::Sleep;
use virtual_clock::VirtualAlarm;
pub use virtual_clock::VirtualClock;

use crate::limits::{LONGEST_WAIT, WALL_CLOCK_CHECK};

#[derive(Clone, Debug)]
pub(crate) enum Time {
    Real { start: Instant },
    Virtual(VirtualClock),
}

impl Default for Time {
    fn default() -> Self {
        Self::Real { start: Instant::now() }
    }
}

impl Time {
    /// The date, which may jump.
    pub fn now(&self) -> SystemTime {
        match self {
            Self::Real { .. } => SystemTime::now(),
            Self::Virtual(clock) => clock.now(),
        }
    }

    /// A reading that never goes back.
    pub fn elapsed(&self) -> Duration {
        match self {
            Self::Real { start } => start.elapsed(),
            Self::Virtual(clock) => clock.elapsed(),
        }
    }

    /// The reading `wait` from now, even for `Duration::MAX`.
    pub fn after(&self, wait: Duration) -> Duration {
        self.elapsed() + wait.min(LONGEST_WAIT)
    }

    /// Rings when [`elapsed`](Self::elapsed) reaches `at`.
    pub fn alarm(&self, at: Duration) -> Alarm {
        match self {
            Self::Real { start } => Alarm::Real(*start + at, None),
            Self::Virtual(clock) => Alarm::Virtual(clock.alarm(at, false)),
        }
    }

    /// For virtual time only: as [`alarm`](Self::alarm), but not before the clock is advanced again
    /// or an ordinary alarm has rung. So work that has nothing to do while nothing happens is not
    /// repeated for each period of a year that a test skips.
    pub fn dozing_alarm(&self, at: Duration) -> Option<Alarm> {
        match self {
            Self::Real { .. } => None,
            Self::Virtual(clock) => Some(Alarm::Virtual(clock.alarm(at, true))),
        }
    }

    /// Rings at `date` or before, so the caller must look at the date again.
    pub fn alarm_by(&self, date: SystemTime) -> Alarm {
        let wait = date.duration_since(self.now()).unwrap_or_default();
        let real = matches!(self, Self::Real { .. });
        self.alarm(self.after(if real { wait.min(WALL_CLOCK_CHECK) } else { wait }))
    }

    /// Whether an alarm would ring well after `date`, as it does once the wall clock has jumped ahead.
    pub fn is_behind(&self, alarm: &Alarm, date: SystemTime) -> bool {
        let Alarm::Real(at, _) = alarm else { return false };
        let wait = date.duration_since(self.now()).unwrap_or_default();
        at.saturating_duration_since(Instant::now()).saturating_sub(wait) > Duration::from_secs(1)
    }
}

/// Nanoseconds since the Unix epoch, as dates are stored.
pub(crate) fn to_nanos(date: SystemTime) -> u64 {
    let since = date.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
    since.as_nanos().try_into().unwrap_or(u64::MAX)
}

pub(crate) fn from_nanos(nanos: u64) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_nanos(nanos)
}

/// A future of a moment, to be polled on a tokio runtime.
pub(crate) enum Alarm {
    Real(Instant, Option<Pin<Box<Sleep>>>),
    Virtual(VirtualAlarm),
}

/// Virtual time stands still while this lives. Keep it until the alarm's work is done and the next
/// alarm is set.
pub(crate) struct Ringing(#[expect(dead_code, reason = "dropped")] Option<oneshot::Sender<()>>);

impl Future for Alarm {
    type Output = Ringing;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Ringing> {
        match self.get_mut() {
            Self::Real(at, sleep) => {
                let sleep =
                    sleep.get_or_insert_with(|| Box::pin(tokio::time::sleep_until((*at).into())));
                sleep.as_mut().poll(cx).map(|()| Ringing(None))
            }
            Self::Virtual(alarm) => alarm.poll(cx),
        }
    }
}
