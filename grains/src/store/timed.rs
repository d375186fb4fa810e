//! A store whose every request has a deadline.

use std::sync::Arc;
use std::time::Duration;

use super::{Commit, Etag, Record, Store, StoreError};

/// The silo's way to its store, for use on a tokio runtime.
#[derive(Clone)]
pub(crate) struct Timed {
    store: Arc<dyn Store>,
    timeout: Duration,
}

impl Timed {
    pub fn new(store: Arc<dyn Store>, timeout: Duration) -> Self {
        Self { store, timeout }
    }

    pub async fn read(&self, collection: &str, key: &[u8]) -> Result<Option<Record>, StoreError> {
        self.in_time(self.store.read(collection, key), StoreError::Unavailable).await
    }

    pub async fn commit(&self, commit: Commit) -> Result<Etag, StoreError> {
        self.in_time(self.store.commit(commit), StoreError::Uncertain).await
    }

    /// Up to `size` records from the key `from` on, which then moves past them. None at the end.
    pub async fn page(
        &self,
        collection: &str,
        from: &mut Vec<u8>,
        size: usize,
    ) -> Result<Option<Vec<Record>>, StoreError> {
        let scan = self.store.scan(collection, from, size);
        let page = self.in_time(scan, StoreError::Unavailable).await?;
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
