//! A store whose commits and scans a test can hold up.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use warpgrain::store::{Commit, Epoch, Etag, Record, Store, StoreError, async_trait};
use warpgrain::testing::FlakyStore;

#[derive(Clone, Default)]
pub struct Gated {
    pub inner: FlakyStore,
    /// How old a scan's answer is when it comes.
    pub scan_delay: Duration,
    /// Whether it is shut, and whether a commit has come since.
    gate: Arc<watch::Sender<(bool, bool)>>,
}

impl Gated {
    pub fn shut(&self) {
        self.gate.send_replace((true, false));
    }

    pub fn open(&self) {
        self.gate.send_replace((false, false));
    }

    /// Waits until a commit stands before the shut gate.
    pub async fn reached(&self) {
        self.gate.subscribe().wait_for(|&(_, reached)| reached).await.unwrap();
    }
}

#[async_trait]
impl Store for Gated {
    async fn read(&self, collection: &str, key: &[u8]) -> Result<Option<Record>, StoreError> {
        self.inner.read(collection, key).await
    }

    async fn scan(&self, name: &str, from: &[u8], limit: usize) -> Result<Vec<Record>, StoreError> {
        let records = self.inner.scan(name, from, limit).await;
        tokio::time::sleep(self.scan_delay).await;
        records
    }

    async fn commit(&self, commit: Commit) -> Result<Etag, StoreError> {
        self.gate.send_modify(|(shut, reached)| *reached = *shut);
        self.gate.subscribe().wait_for(|&(shut, _)| !shut).await.unwrap();
        self.inner.commit(commit).await
    }

    async fn claim(&self, shard: u32) -> Result<Epoch, StoreError> {
        self.inner.claim(shard).await
    }
}
