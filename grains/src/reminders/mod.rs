//! Reminders: timers that are kept in the store.
//!
//! The `book` has a task for each reminder, and loads them all at start. A stored reminder names
//! its `target` by the grain type's and the method's names, and its `schedule` by the next date.

mod book;
mod error;
mod schedule;
mod target;

pub(crate) use book::Reminders;
pub use error::ReminderError;
pub use schedule::Schedule;
pub use target::Remindable;
pub(crate) use target::Target;
