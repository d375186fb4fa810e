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

    /// All the records of a collection, `size` at a time.
    pub fn pages<'a>(&'a self, collection: &'a str, size: usize) -> Pages<'a> {
        Pages { store: self, collection, size, from: Vec::new() }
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

pub(crate) struct Pages<'a> {
    store: &'a Timed,
    collection: &'a str,
    size: usize,
    from: Vec<u8>,
}

impl Pages<'_> {
    pub async fn next(&mut self) -> Result<Option<Vec<Record>>, StoreError> {
        let scan = self.store.store.scan(self.collection, &self.from, self.size);
        let page = self.store.in_time(scan, StoreError::Unavailable).await?;
        let Some(last) = page.last() else { return Ok(None) };
        self.from = [&last.key[..], &[0]].concat();
        Ok(Some(page))
    }
}
