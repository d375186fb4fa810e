//! Reminders: timers that are kept in the store.
//!
//! The `book` has a task for each reminder, and loads them all at start. A reminder's `record` names
//! its `target` by the grain type's and the method's names, and its `schedule` by the next date.

mod book;
#[cfg(feature = "cluster")]
mod cluster;
mod error;
mod record;
mod schedule;
mod silo;
mod target;

pub(crate) use book::Reminders;
pub use error::ReminderError;
pub use record::Reminder;
pub use schedule::Schedule;
pub(crate) use target::Target;
pub use target::{Callable, Remindable};
