//! A store that fails on demand.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering};

use warpgrain::store::{Commit, Epoch, Etag, MemoryStore, Record, Store, StoreError, async_trait};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    RefuseRead,
    RefuseCommit,
    /// Applies the commit, or not, and does not say which.
    LoseAnswer {
        applied: bool,
    },
    Hang,
}

#[derive(Default)]
pub struct Flaky {
    pub inner: MemoryStore,
    next: Mutex<Option<Fault>>,
    commits: AtomicU32,
}

impl Flaky {
    /// Spoils the next request of the fault's kind.
    pub fn fail(&self, fault: Option<Fault>) {
        *self.next.lock().unwrap() = fault;
    }

    pub fn commits(&self) -> u32 {
        self.commits.load(Ordering::Relaxed)
    }

    fn take(&self, reading: bool) -> Option<Fault> {
        self.next.lock().unwrap().take_if(|fault| reading == (*fault == Fault::RefuseRead))
    }
}

#[async_trait]
impl Store for Flaky {
    async fn read(&self, collection: &str, key: &[u8]) -> Result<Option<Record>, StoreError> {
        match self.take(true) {
            Some(_) => Err(StoreError::Unavailable("the line is down".into())),
            None => self.inner.read(collection, key).await,
        }
    }

    async fn scan(&self, name: &str, from: &[u8], most: usize) -> Result<Vec<Record>, StoreError> {
        self.inner.scan(name, from, most).await
    }

    async fn commit(&self, commit: Commit) -> Result<Etag, StoreError> {
        self.commits.fetch_add(1, Ordering::Relaxed);
        match self.take(false) {
            None => self.inner.commit(commit).await,
            Some(Fault::Hang) => std::future::pending().await,
            Some(Fault::LoseAnswer { applied }) => {
                if applied {
                    self.inner.commit(commit).await?;
                }
                Err(StoreError::Uncertain("the line broke".into()))
            }
            Some(_) => Err(StoreError::Unavailable("the line is down".into())),
        }
    }

    async fn claim(&self, shard: u32) -> Result<Epoch, StoreError> {
        self.inner.claim(shard).await
    }
}
