//! A store that lasts as long as the process.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;

use super::{Commit, Epoch, Etag, Record, Store, StoreError};

/// A store in memory, for tests. Clones share their records, so a second silo can take over from
/// a first.
#[derive(Clone, Default)]
pub struct MemoryStore(Arc<Mutex<Contents>>);

#[derive(Default)]
struct Contents {
    collections: HashMap<String, BTreeMap<Vec<u8>, Record>>,
    epochs: HashMap<u32, u64>,
    commits: u64,
    savepoints: HashMap<String, Contents>,
}

impl Contents {
    fn copy(&self) -> Self {
        let (collections, epochs) = (self.collections.clone(), self.epochs.clone());
        Self { collections, epochs, commits: self.commits, savepoints: HashMap::new() }
    }

    fn get(&self, collection: &str, key: &[u8]) -> Option<&Record> {
        self.collections.get(collection)?.get(key)
    }
}

impl MemoryStore {
    /// An empty store.
    pub fn new() -> Self {
        Self::default()
    }

    /// A new store with what one of this store's [savepoints](crate::Silo::savepoint) has.
    pub fn restore(&self, savepoint: &str) -> Result<Self, StoreError> {
        let copy = self.0.lock().savepoints.get(savepoint).map(Contents::copy);
        let copy = copy.ok_or_else(|| StoreError::NoSavepoint(format!("`{savepoint}`")))?;
        Ok(Self(Arc::new(Mutex::new(copy))))
    }
}

#[async_trait]
impl Store for MemoryStore {
    async fn read(&self, collection: &str, key: &[u8]) -> Result<Option<Record>, StoreError> {
        Ok(self.0.lock().get(collection, key).cloned())
    }

    async fn scan(
        &self,
        collection: &str,
        from: &[u8],
        limit: usize,
    ) -> Result<Vec<Record>, StoreError> {
        let contents = self.0.lock();
        let records = contents.collections.get(collection).into_iter();
        let records = records.flat_map(|records| records.range(from.to_vec()..));
        Ok(records.take(limit).map(|(_, record)| record.clone()).collect())
    }

    async fn commit(&self, commit: Commit) -> Result<Etag, StoreError> {
        let mut contents = self.0.lock();
        commit.check(
            |shard| Ok(contents.epochs.get(&shard).copied().unwrap_or(0)),
            |write| Ok(contents.get(&write.collection, &write.key).map(|record| record.etag)),
        )?;
        contents.commits += 1;
        let etag = Etag(contents.commits);
        for write in commit.writes {
            let records = contents.collections.entry(write.collection).or_default();
            match write.value {
                Some(value) => {
                    records.insert(write.key.clone(), Record::new(write.key, value, etag))
                }
                None => records.remove(&write.key),
            };
        }
        Ok(etag)
    }

    async fn claim(&self, shard: u32) -> Result<Epoch, StoreError> {
        let mut contents = self.0.lock();
        let number = contents.epochs.entry(shard).or_default();
        *number += 1;
        Ok(Epoch { shard, number: *number })
    }

    async fn savepoint(&self, name: &str) -> Result<(), StoreError> {
        let mut contents = self.0.lock();
        if contents.savepoints.contains_key(name) {
            return Err(StoreError::Exists(format!("the savepoint `{name}`")));
        }
        let copy = contents.copy();
        contents.savepoints.insert(name.to_owned(), copy);
        Ok(())
    }
}

impl fmt::Debug for MemoryStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MemoryStore").field("commits", &self.0.lock().commits).finish()
    }
}
