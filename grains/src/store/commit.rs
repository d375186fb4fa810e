//! Records, and changes to them.

use super::StoreError;
use crate::limits::{LARGEST_RECORD, LONGEST_RECORD_KEY};

/// Names one version of a record.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Etag(pub u64);

/// One writer's term as the owner of a shard, from [`Store::claim`](super::Store::claim).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Epoch {
    /// The shard. Which records it holds is up to the writers.
    pub shard: u32,
    /// How many times the shard has been claimed.
    pub number: u64,
}

/// What a store holds under one key.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Record {
    /// The key.
    pub key: Vec<u8>,
    /// The bytes.
    pub value: Vec<u8>,
    /// The tag of the commit that wrote them.
    pub etag: Etag,
}

impl Record {
    /// A record, for a store to return.
    pub fn new(key: Vec<u8>, value: Vec<u8>, etag: Etag) -> Self {
        Self { key, value, etag }
    }
}

/// What must be true of a record, before the commit, for a write to go ahead.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Expect {
    /// Nothing.
    Any,
    /// There is no such record.
    Absent,
    /// The record has this tag.
    Etag(Etag),
}

/// A change to one record.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Write {
    /// The record's collection.
    pub collection: String,
    /// Its key.
    pub key: Vec<u8>,
    /// Its new bytes, or none to remove it.
    pub value: Option<Vec<u8>>,
    /// The condition.
    pub expect: Expect,
}

/// Writes that happen together or not at all. Of two writes to one record, the later wins.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
#[must_use = "hand it to `Store::commit`"]
pub struct Commit {
    /// The changes.
    pub writes: Vec<Write>,
    /// The epochs that must all be current.
    pub epochs: Vec<Epoch>,
}

impl Commit {
    /// A commit that changes nothing yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Also writes a record.
    pub fn put(
        self,
        collection: &str,
        key: &[u8],
        value: impl Into<Vec<u8>>,
        when: Expect,
    ) -> Self {
        self.write(collection, key, Some(value.into()), when)
    }

    /// Also removes a record.
    pub fn remove(self, collection: &str, key: &[u8], when: Expect) -> Self {
        self.write(collection, key, None, when)
    }

    fn write(mut self, collection: &str, key: &[u8], value: Option<Vec<u8>>, when: Expect) -> Self {
        let (collection, key) = (collection.to_owned(), key.to_vec());
        self.writes.push(Write { collection, key, value, expect: when });
        self
    }

    /// Makes the commit fail if the shard of `epoch` has been claimed again.
    pub fn during(mut self, epoch: Epoch) -> Self {
        self.epochs.push(epoch);
        self
    }

    /// Checks the sizes and conditions, for a store that is about to apply the commit.
    /// `epoch_of` gives the number of a shard's epoch, and `etag_of` the tag of a write's record.
    pub fn check(
        &self,
        mut epoch_of: impl FnMut(u32) -> Result<u64, StoreError>,
        mut etag_of: impl FnMut(&Write) -> Result<Option<Etag>, StoreError>,
    ) -> Result<(), StoreError> {
        for epoch in &self.epochs {
            if epoch_of(epoch.shard)? != epoch.number {
                return Err(StoreError::Fenced { shard: epoch.shard });
            }
        }
        for write in &self.writes {
            let sizes = [
                ("key", write.key.len(), LONGEST_RECORD_KEY),
                ("record", write.value.as_ref().map_or(0, Vec::len), LARGEST_RECORD),
            ];
            if let Some((what, size, limit)) = sizes.into_iter().find(|(_, size, most)| size > most)
            {
                return Err(StoreError::TooLarge { what, size, limit });
            }
            let holds = match write.expect {
                Expect::Any => true,
                Expect::Absent => etag_of(write)?.is_none(),
                Expect::Etag(etag) => etag_of(write)? == Some(etag),
            };
            if !holds {
                return Err(StoreError::Conflict { collection: write.collection.clone() });
            }
        }
        Ok(())
    }
}
