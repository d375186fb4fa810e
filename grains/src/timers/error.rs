//! Why a reminder was not set or cancelled.

use crate::store::StoreError;
use crate::value::StateError;

/// Why a reminder was not set or cancelled. In this silo it stays as it was.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ReminderError {
    /// The store failed. After [`StoreError::Uncertain`], the change may show later.
    #[error(transparent)]
    Store(#[from] StoreError),
    /// The silo has no store.
    #[error("reminders are kept in the store; give the builder a `store`")]
    NoStore,
    /// The grain's type was not registered.
    #[error("the grain type {0} is not registered; add it to the builder before starting")]
    Unregistered(&'static str),
    /// A stored reminder could not tell two grain types apart.
    #[error("two grain types are named {0}, and a reminder knows a type by name; rename one")]
    Ambiguous(&'static str),
    /// A host grain's method takes arguments, and lacks the mark that lets a restart find it.
    #[error("a reminder calls a method of {0} that has arguments; mark that method `#[reminder]`")]
    Unmarked(&'static str),
    /// The argument cannot be written so that it reads back.
    #[error(transparent)]
    Argument(StateError),
    /// The name or the argument is larger than a reminder may have.
    #[error(
        "a reminder's {what} has {size} bytes, and the limit is {limit}; keep the rest in the grain"
    )]
    #[non_exhaustive]
    TooLarge {
        /// `name` or `argument`.
        what: &'static str,
        /// Its size.
        size: usize,
        /// The most that is allowed.
        limit: usize,
    },
    /// The silo has as many reminders as it may.
    #[error("there are {0} reminders already; cancel some, or let one grain remind others")]
    TooMany(usize),
    /// In a cluster, the grain's node did not confirm the change. It is safe to make it again.
    #[error("the reminder may not have changed: {0}")]
    Cluster(String),
    /// Outside a cluster, one silo at a time has a store's reminders.
    #[error(
        "another silo has taken over the store's reminders; use that one, or start this one again"
    )]
    TakenOver,
    /// The silo was shut down.
    #[error("the silo has shut down; start a new one")]
    ShutDown,
}
