//! Why a store did not do what it was asked.

use std::path::PathBuf;

/// A store's failure. Only [`Uncertain`](Self::Uncertain) may have changed anything.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum StoreError {
    /// A write's condition did not hold.
    #[error("someone else has changed a record in `{collection}`; read it again")]
    Conflict {
        /// The record's collection.
        collection: String,
    },
    /// A commit's epoch is over.
    #[error("shard {shard} has a new owner; stop writing to it")]
    Fenced {
        /// The shard.
        shard: u32,
    },
    /// A key or a record is past its limit.
    #[error("a {what} of {size} bytes is past the limit of {limit}; make it smaller")]
    TooLarge {
        /// Such as `key`, `record` or `tag`.
        what: &'static str,
        /// Its size in bytes.
        size: usize,
        /// The most that is allowed.
        limit: usize,
    },
    /// Another process, or another store in this one, has the directory open.
    #[error("the store in {} is in use; stop its other user, or choose another directory", .0.display())]
    InUse(PathBuf),
    /// The store's files are not what was written.
    #[error("the store is damaged: {0}; restore it from a backup")]
    Damaged(String),
    /// A later version of warpgrain wrote the store.
    #[error(
        "the store has format {found}, and this version reads up to {known}; upgrade warpgrain"
    )]
    NewerFormat {
        /// The store's format.
        found: u64,
        /// The newest format that this version reads.
        known: u64,
    },
    /// A savepoint's name is in use, or the store to restore it into is not empty.
    #[error("{0} exists already; remove it, or choose another")]
    Exists(String),
    /// There is no such savepoint.
    #[error("there is no savepoint {0}")]
    NoSavepoint(String),
    /// A setting, such as the store's URL, cannot work.
    #[error("the store cannot be used so: {0}")]
    Misconfigured(String),
    /// The store could not be reached, read or written.
    #[error("the store is unavailable: {0}")]
    Unavailable(String),
    /// A commit may or may not have been applied.
    #[error("the store did not confirm a write: {0}")]
    Uncertain(String),
}

impl StoreError {
    /// Whether a turn that fails so has changed nothing, and may do better once its grain is loaded again.
    pub(crate) fn may_pass(&self) -> bool {
        matches!(self, Self::Conflict { .. } | Self::Fenced { .. } | Self::Unavailable(_))
    }
}
