//! A store whose every request has a deadline.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::RwLock;

use super::{Commit, Epoch, Etag, Record, Store, StoreError};
use crate::limits::{SAVEPOINT_TIMEOUT, SLOWEST_STORE};

/// The silo's way to its store, for use on a tokio runtime.
#[derive(Clone)]
pub(crate) struct Timed {
    /// None once it is closed.
    store: Arc<RwLock<Option<Arc<dyn Store>>>>,
    timeout: Duration,
}

impl Timed {
    pub fn new(store: Arc<dyn Store>, timeout: Duration) -> Self {
        Self { store: Arc::new(RwLock::new(Some(store))), timeout }
    }

    /// Lets go of the store for all clones, even those on a blocked thread. This may block.
    pub fn close(&self) {
        let store = self.store.write().take();
        drop(store);
    }

    fn store(&self) -> Result<Arc<dyn Store>, StoreError> {
        let closed = || StoreError::Unavailable("the silo has shut down".into());
        self.store.read().clone().ok_or_else(closed)
    }

    pub async fn read(&self, collection: &str, key: &[u8]) -> Result<Option<Record>, StoreError> {
        self.in_time(self.store()?.read(collection, key), StoreError::Unavailable).await
    }

    pub async fn scan(
        &self,
        name: &str,
        from: &[u8],
        most: usize,
    ) -> Result<Vec<Record>, StoreError> {
        self.in_time(self.store()?.scan(name, from, most), StoreError::Unavailable).await
    }

    /// A large commit gets more time.
    pub async fn commit(&self, commit: Commit) -> Result<Etag, StoreError> {
        let bytes: usize = commit.writes.iter().flat_map(|write| &write.value).map(Vec::len).sum();
        let more = Duration::from_secs((bytes / SLOWEST_STORE) as u64);
        let patient = Self { timeout: self.timeout + more, ..self.clone() };
        patient.in_time(self.store()?.commit(commit), StoreError::Uncertain).await
    }

    pub async fn claim(&self, shard: u32) -> Result<Epoch, StoreError> {
        self.in_time(self.store()?.claim(shard), StoreError::Unavailable).await
    }

    pub async fn savepoint(&self, name: &str) -> Result<(), StoreError> {
        let patient = Self { timeout: SAVEPOINT_TIMEOUT, ..self.clone() };
        patient.in_time(self.store()?.savepoint(name), StoreError::Uncertain).await
    }

    /// Up to `size` records from the key `from` on, which then moves past them. None at the end.
    pub async fn page(
        &self,
        collection: &str,
        from: &mut Vec<u8>,
        size: usize,
    ) -> Result<Option<Vec<Record>>, StoreError> {
        let page = self.scan(collection, from, size).await?;
        let Some(last) = page.last() else { return Ok(None) };
        *from = [&last.key[..], &[0]].concat();
        Ok(Some(page))
    }

    async fn in_time<T>(
        &self,
        request: impl Future<Output = Result<T, StoreError>>,
        late: fn(String) -> StoreError,
    ) -> Result<T, StoreError> {
        let answer = tokio::time::timeout(self.timeout, request).await;
        answer.unwrap_or_else(|_| Err(late(format!("no answer within {:?}", self.timeout))))
    }
}
