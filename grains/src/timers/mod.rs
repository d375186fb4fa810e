//! Reminders, which are timers that are kept in the store, and the clocks of resident grains: `device`
//! and `event_time`.
//!
//! The `book` has the reminders that are due soon, and `load` brings the others from the store in time.
//! One task, in `dispatch`, starts each `tick`, and `changes` sets and cancels. A reminder's `record`
//! names its `target` by the grain type's and the method's names, and its `schedule` by the next date.

mod book;
mod changes;
#[cfg(feature = "cluster")]
mod cluster;
mod device;
mod dispatch;
mod error;
mod event_time;
mod expiry;
mod idle;
mod load;
mod lone;
mod mark;
mod record;
mod schedule;
mod silo;
mod target;
mod targets;
mod tick;

pub(crate) use changes::Reminders;
pub(crate) use device::DeviceTimers;
pub use error::ReminderError;
#[cfg(feature = "cluster")]
pub(crate) use event_time::{Due, Round};
pub(crate) use expiry::expire_volatile;
pub(crate) use idle::collect_by_virtual_time;
pub use record::Reminder;
pub use schedule::Schedule;
pub(crate) use target::Target;
pub use target::{Callable, Remindable};
pub(crate) use targets::Targets;
