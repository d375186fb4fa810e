//! Timers that are part of a resident grain's state, and messages that run in the order of event time.

use std::fmt;

use super::Method;
use crate::{DeviceData, device};

/// A timer of a resident grain that goes by [`Turn::now`](super::Turn::now), in nanoseconds since the Unix
/// epoch.
///
/// It is a field of the state, and so is rolled back, stored, paged and moved with it. When it is due,
/// it is cleared, and the method marked `#[timer(field)]` runs. It needs a silo.
///
/// ```
/// use warpgrain_kernels::grain::{Turn, WallTimer};
/// use warpgrain_kernels::{DeviceData, resident};
///
/// #[derive(DeviceData, Default)]
/// struct Lease {
///     end: WallTimer,
/// }
///
/// #[resident]
/// impl Lease {
///     fn renew(&mut self, turn: &mut Turn) {
///         self.end.set(turn.now() + 5_000_000_000);
///     }
///
///     #[timer(end)]
///     fn lapse(&self, turn: &mut Turn) {
///         turn.delete();
///     }
/// }
/// ```
#[derive(DeviceData, Clone, Copy, Default, PartialEq, Eq)]
pub struct WallTimer {
    /// The due time with every bit flipped, so that zeros are a timer that is not set.
    flipped: u64,
}

#[device]
impl WallTimer {
    /// Sets the timer, or moves it. A time that has passed makes it fire soon, and `u64::MAX` never.
    pub fn set(&mut self, due: u64) {
        self.flipped = !due;
    }

    /// Keeps the timer from firing.
    pub fn cancel(&mut self) {
        self.flipped = 0;
    }

    /// When it fires, if it is set.
    pub fn due(&self) -> Option<u64> {
        if self.flipped == 0 { None } else { Some(!self.flipped) }
    }
}

impl fmt::Debug for WallTimer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("WallTimer").field(&self.due()).finish()
    }
}

/// As a [`WallTimer`], in event time: it fires once the silo's watermark has reached it, and everything
/// earlier has run. Event time has the unit of the program's records.
#[derive(DeviceData, Clone, Copy, Default, PartialEq, Eq)]
pub struct EventTimer {
    /// The due time with every bit flipped, so that zeros are a timer that is not set.
    flipped: u64,
}

#[device]
impl EventTimer {
    /// Sets the timer, or moves it. A time that has passed makes it fire soon, and `u64::MAX` never.
    pub fn set(&mut self, due: u64) {
        self.flipped = !due;
    }

    /// Keeps the timer from firing.
    pub fn cancel(&mut self) {
        self.flipped = 0;
    }

    /// When it fires, if it is set.
    pub fn due(&self) -> Option<u64> {
        if self.flipped == 0 { None } else { Some(!self.flipped) }
    }
}

impl fmt::Debug for EventTimer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("EventTimer").field(&self.due()).finish()
    }
}

/// The argument of a method that is to run in the order of event time.
///
/// Such a message waits until the watermark has passed its time. A grain then gets its events by time
/// and rank, each after the [`EventTimer`]s that are due at or before it. An event that comes when the
/// watermark has passed it runs at once.
#[derive(DeviceData, Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Event<T> {
    /// When it happened.
    pub time: u64,
    /// Of events with one time, the lower rank runs first. Those with the same rank run as they came, so
    /// give each sender its own, such as its key.
    pub rank: u64,
    /// What happened.
    pub value: T,
}

/// What a timer goes by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Clock {
    /// A [`WallTimer`]'s.
    Wall,
    /// An [`EventTimer`]'s.
    Event,
}

impl Clock {
    /// Both, by their numbers.
    pub const ALL: [Self; 2] = [Self::Wall, Self::Event];
}

/// The type of a field that `#[timer]` can name.
#[diagnostic::on_unimplemented(
    message = "`#[timer]` needs a field of the type `WallTimer` or `EventTimer`, not `{Self}`"
)]
pub trait TimerField {
    /// What it goes by.
    const CLOCK: Clock;
}

impl TimerField for WallTimer {
    const CLOCK: Clock = Clock::Wall;
}

impl TimerField for EventTimer {
    const CLOCK: Clock = Clock::Event;
}

/// The argument and the reply of a method that `#[timer]` can mark.
#[diagnostic::on_unimplemented(
    message = "a timer's method takes its due time as a `u64`, or nothing, and has no reply"
)]
pub trait TimerMethod {}

impl<G> TimerMethod for Method<G, u64, ()> {}

impl<G> TimerMethod for Method<G, (), ()> {}

/// Checks the types of a timer's field and method, and gives its clock.
pub fn clock_of<G, T: TimerField>(_field: fn(&G) -> &T, _method: impl TimerMethod) -> Clock {
    T::CLOCK
}
