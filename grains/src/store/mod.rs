//! Where durable state lives: the [`Store`] trait, and stores in memory, on disk and in
//! PostgreSQL.
//!
//! A store maps a collection's name and a key to bytes, and knows nothing of grains. A host
//! grain's state is one record. A [`Commit`] changes many records at once, and can be tied to an
//! [`Epoch`], so that a writer that has been replaced can change nothing.

mod commit;
mod conformance;
mod disk;
mod error;
mod memory;
#[cfg(feature = "cluster")]
pub(crate) mod postgres;
mod timed;

use std::sync::Arc;

/// For implementing [`Store`].
pub use async_trait::async_trait;
pub use commit::{Commit, Epoch, Etag, Expect, Record, Write};
pub use conformance::check_conformance;
pub use disk::DiskStore;
pub use error::StoreError;
pub use memory::MemoryStore;
#[cfg(feature = "cluster")]
pub use postgres::PostgresStore;
pub(crate) use timed::Timed;

use crate::limits::LONGEST_SAVEPOINT_NAME;

/// Durable, ordered records with atomic conditional writes.
///
/// [`check_conformance`] tests an implementation.
///
/// ```
/// use warpgrain::store::{Commit, Expect, MemoryStore, Store, StoreError};
///
/// # #[tokio::main]
/// # async fn main() -> Result<(), StoreError> {
/// let store = MemoryStore::new();
/// let create = Commit::new().put("notes", b"a", b"first", Expect::Absent);
/// let etag = store.commit(create.clone()).await?;
/// assert!(matches!(store.commit(create).await, Err(StoreError::Conflict { .. })));
/// assert_eq!(store.read("notes", b"a").await?.unwrap().etag, etag);
/// # Ok(())
/// # }
/// ```
#[async_trait]
pub trait Store: Send + Sync + 'static {
    /// The record under `key`, as of a commit no older than the last one that returned.
    async fn read(&self, collection: &str, key: &[u8]) -> Result<Option<Record>, StoreError>;

    /// The first `limit` records whose keys are `from` or later, in byte order, all as of one
    /// moment.
    async fn scan(
        &self,
        collection: &str,
        from: &[u8],
        limit: usize,
    ) -> Result<Vec<Record>, StoreError>;

    /// Applies all of `commit` durably, or none of it. Each record that it writes gets the tag
    /// that is returned, which this store has never given before.
    ///
    /// After any error but [`StoreError::Uncertain`], nothing has changed.
    async fn commit(&self, commit: Commit) -> Result<Etag, StoreError>;

    /// Starts a new epoch for `shard`. From now on, commits tied to an earlier one fail.
    async fn claim(&self, shard: u32) -> Result<Epoch, StoreError>;

    /// Keeps a copy of all records, with their tags, and all epochs, as of one moment. Commits go on
    /// meanwhile. A name that is in use is [`StoreError::Exists`]. By default a store has no savepoints.
    async fn savepoint(&self, name: &str) -> Result<(), StoreError> {
        let why = format!("it cannot keep the savepoint `{name}`; implement `Store::savepoint`");
        Err(StoreError::Misconfigured(why))
    }
}

/// A savepoint's name must do for a file on any system.
pub(crate) fn check_savepoint_name(name: &str) -> Result<(), StoreError> {
    let is_plain = name.bytes().all(|it| it.is_ascii_alphanumeric() || b"-_".contains(&it));
    if is_plain && (1..=LONGEST_SAVEPOINT_NAME).contains(&name.len()) {
        return Ok(());
    }
    Err(StoreError::Misconfigured(format!(
        "a savepoint's name has 1 to {LONGEST_SAVEPOINT_NAME} ASCII letters, digits, `-` and `_`"
    )))
}

#[async_trait]
impl<S: Store + ?Sized> Store for Arc<S> {
    async fn read(&self, collection: &str, key: &[u8]) -> Result<Option<Record>, StoreError> {
        (**self).read(collection, key).await
    }

    async fn scan(
        &self,
        collection: &str,
        from: &[u8],
        limit: usize,
    ) -> Result<Vec<Record>, StoreError> {
        (**self).scan(collection, from, limit).await
    }

    async fn commit(&self, commit: Commit) -> Result<Etag, StoreError> {
        (**self).commit(commit).await
    }

    async fn claim(&self, shard: u32) -> Result<Epoch, StoreError> {
        (**self).claim(shard).await
    }

    async fn savepoint(&self, name: &str) -> Result<(), StoreError> {
        (**self).savepoint(name).await
    }
}
