//! When an activation that nobody uses leaves memory.

use std::cell::{Cell, RefCell};
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use crate::time::{Alarm, Ringing, Time};

/// An alarm that is set whenever no turn is running. It is set before the last turn's reply, so
/// whoever has that reply can move a virtual clock past it.
pub(super) struct Idle {
    until: Cell<Duration>,
    /// In nanoseconds, which take half the room.
    limit: u64,
    turns: Cell<usize>,
    alarm: RefCell<Option<Alarm>>,
    ringing: Cell<Option<Ringing>>,
}

impl Idle {
    pub fn new(limit: Duration, time: &Time) -> Self {
        let (turns, alarm, ringing) = Default::default();
        let nanos = limit.as_nanos().try_into().unwrap_or(u64::MAX);
        Self { limit: nanos, until: Cell::new(time.after(limit)), turns, alarm, ringing }
    }

    pub fn turn_starts(&self) {
        self.turns.set(self.turns.get() + 1);
        self.alarm.take();
    }

    /// `used` is false for a timer's turn. `at_most` is how long the grain's state has left.
    pub fn turn_ends(&self, time: &Time, used: bool, at_most: Option<Duration>) {
        if used {
            self.until.set(time.after(Duration::from_nanos(self.limit)));
        }
        self.turns.set(self.turns.get() - 1);
        if self.turns.get() == 0 {
            let until =
                at_most.map_or(Duration::MAX, |left| time.after(left)).min(self.until.get());
            self.alarm.replace(Some(time.alarm(until)));
        }
    }

    pub fn poll(&self, cx: &mut Context<'_>) -> Poll<()> {
        let Some(alarm) = &mut *self.alarm.borrow_mut() else { return Poll::Pending };
        self.ringing.set(Some(ready!(Pin::new(alarm).poll(cx))));
        Poll::Ready(())
    }
}
