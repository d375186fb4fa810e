//! A store that fails on demand.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::sync::RwLock;

use crate::durable::catalog;
use crate::store::{Commit, Epoch, Etag, MemoryStore, Record, Store, StoreError};

/// One way for a [`FlakyStore`] to fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum StoreFault {
    /// A read or a scan fails.
    RefuseRead,
    /// A commit fails, and says that it changed nothing.
    RefuseCommit,
    /// A commit is applied, but its answer is lost.
    LoseAnswer,
    /// A commit is lost, and the store cannot say so.
    LoseCommit,
    /// A commit never ends.
    Hang,
}

/// A store in memory that fails when told to. Clones share their records and faults.
#[derive(Clone, Debug, Default)]
pub struct FlakyStore {
    shared: Arc<Shared>,
    /// Whether this handle's process has "crashed". Held for reading during each change.
    cut: Arc<RwLock<bool>>,
}

#[derive(Debug, Default)]
struct Shared {
    records: MemoryStore,
    /// The fault, and whether it stays.
    fault: Mutex<Option<(StoreFault, bool)>>,
    commits: AtomicU64,
}

impl FlakyStore {
    /// An empty store that works.
    pub fn new() -> Self {
        Self::default()
    }

    /// Spoils the next request that `fault` applies to.
    pub fn fail_next(&self, fault: StoreFault) {
        *self.shared.fault.lock() = Some((fault, false));
    }

    /// Spoils every such request, until [`heal`](Self::heal).
    pub fn fail_all(&self, fault: StoreFault) {
        *self.shared.fault.lock() = Some((fault, true));
    }

    /// Takes the fault away.
    pub fn heal(&self) {
        *self.shared.fault.lock() = None;
    }

    /// How many commits it has been asked for, apart from those of the catalog at a silo's start.
    pub fn commits(&self) -> u64 {
        self.shared.commits.load(Ordering::Relaxed)
    }

    /// A handle on the same records that can be cut off alone.
    pub(super) fn connect(&self) -> Self {
        Self { shared: self.shared.clone(), cut: Arc::default() }
    }

    /// After this, nothing changes through this handle or its clones.
    pub(super) async fn cut_off(&self) {
        *self.cut.write().await = true;
    }

    fn fault(&self, reading: bool) -> Option<StoreFault> {
        let mut set = self.shared.fault.lock();
        let (fault, stays) =
            set.filter(|(fault, _)| reading == (*fault == StoreFault::RefuseRead))?;
        set.take_if(|_| !stays);
        Some(fault)
    }

    fn readable(&self) -> Result<&MemoryStore, StoreError> {
        self.fault(true).map_or(Ok(&self.shared.records), |_| Err(StoreError::Unavailable(why())))
    }
}

fn why() -> String {
    "a test made it fail".to_owned()
}

#[async_trait]
impl Store for FlakyStore {
    async fn read(&self, collection: &str, key: &[u8]) -> Result<Option<Record>, StoreError> {
        self.readable()?.read(collection, key).await
    }

    async fn scan(&self, name: &str, from: &[u8], limit: usize) -> Result<Vec<Record>, StoreError> {
        self.readable()?.scan(name, from, limit).await
    }

    async fn commit(&self, commit: Commit) -> Result<Etag, StoreError> {
        let cut = self.cut.read().await;
        let counts = commit.writes.iter().all(|write| write.collection != catalog::COLLECTION);
        self.shared.commits.fetch_add(counts.into(), Ordering::Relaxed);
        match if *cut { Some(StoreFault::RefuseCommit) } else { self.fault(false) } {
            None => self.shared.records.commit(commit).await,
            Some(StoreFault::LoseAnswer) => {
                self.shared.records.commit(commit).await?;
                Err(StoreError::Uncertain(why()))
            }
            Some(StoreFault::LoseCommit) => Err(StoreError::Uncertain(why())),
            Some(StoreFault::Hang) => {
                drop(cut);
                std::future::pending().await
            }
            Some(_) => Err(StoreError::Unavailable(why())),
        }
    }

    async fn claim(&self, shard: u32) -> Result<Epoch, StoreError> {
        match *self.cut.read().await {
            true => Err(StoreError::Unavailable(why())),
            false => self.shared.records.claim(shard).await,
        }
    }
}
