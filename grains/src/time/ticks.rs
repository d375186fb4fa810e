//! Moments a period apart, less those that were missed.

use std::time::Duration;

use super::{Alarm, Ringing, Time};
use crate::limits::{LONGEST_WAIT, SHORTEST_PERIOD};

pub(crate) struct Ticks {
    time: Time,
    due: Duration,
    period: Duration,
    /// Set at once, so that virtual time cannot pass it before its task has started.
    first: Option<Alarm>,
    ringing: Option<Ringing>,
}

impl Ticks {
    pub fn new(time: &Time, delay: Duration, period: Duration) -> Self {
        let due = time.after(delay);
        Self { time: time.clone(), due, period, first: Some(time.alarm(due)), ringing: None }
    }

    /// Waits for the next moment. The one before counts as handled.
    pub async fn next(&mut self) {
        let alarm = self.first.take().unwrap_or_else(|| {
            self.due = next_after(self.due, self.period, self.time.elapsed());
            self.time.alarm(self.due)
        });
        self.ringing = None;
        self.ringing = Some(alarm.await);
    }
}

/// The first of `due + period`, `due + 2 × period`, … that is later than `now`.
pub(crate) fn next_after(due: Duration, period: Duration, now: Duration) -> Duration {
    let period = period.clamp(SHORTEST_PERIOD, LONGEST_WAIT);
    let late = now.saturating_sub(due).as_nanos() % period.as_nanos();
    now.max(due) + period - Duration::from_nanos(late as u64)
}
