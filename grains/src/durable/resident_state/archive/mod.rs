//! The resident grains in a store. This takes and gives plain bytes, is handed the time, and knows
//! no device.
//!
//! Changes are first noted, and then written in one commit with a new head. From the moment that a
//! commit is made, the books count it as stored, and no other is made until the store has confirmed
//! it: after a failure the very same commit is sent again. It expects the head before it, so it
//! applies once however often it is sent, and a copy that arrives late does no harm.

mod chain;
mod fetch;

mod read;
pub mod relocation;
mod runs;
#[cfg(feature = "cluster")]
mod shards;
#[cfg(test)]
mod tests;
mod write;

use std::collections::HashSet;

use chain::Chain;
use futures::future::try_join_all;

use super::schema::Schema;
use crate::format::{Head, Kind, Run, SHARDS, WHOLE};
use crate::store::{Commit, Epoch, Etag, Expect, StoreError, Timed};

pub struct Archive {
    store: Timed,
    /// By shard.
    epochs: Vec<Epoch>,
    /// The shard whose head it writes.
    anchor: usize,
    head: Head,
    /// Of the last head that the store has confirmed.
    etag: Option<Etag>,
    unconfirmed: Option<Commit>,
    stored_types: Vec<StoredType>,
    /// Further writes for the next commit.
    rider: Commit,
    /// The weight that it has compacted ahead of its commits' shares.
    overspent: usize,
}

/// All that is stored of one type.
pub struct StoredType {
    pub schema: Schema,
    collection: String,
    /// By shard.
    chains: Vec<Chain>,
}

impl Archive {
    /// One without any shard. The epoch of a shard that it lacks has the number 0.
    pub fn vacant(store: Timed, schemas: Vec<Schema>) -> Self {
        Self {
            store,
            epochs: (0..=WHOLE as u32).map(|shard| Epoch { shard, number: 0 }).collect(),
            anchor: WHOLE,
            head: Head::default(),
            etag: None,
            unconfirmed: None,
            overspent: 0,
            rider: Commit::new(),
            stored_types: schemas.into_iter().map(StoredType::new).collect(),
        }
    }

    /// Takes the store's resident grains over from any other silo. Each type must be
    /// [`read`](Self::read) before anything is written.
    pub async fn open(store: Timed, schemas: Vec<Schema>) -> Result<Self, StoreError> {
        let epochs = try_join_all((0..=WHOLE as u32).map(|shard| store.claim(shard))).await?;
        let found = fetch::head(&store, WHOLE).await?;
        let head = found.as_ref().map(|it| Head::decode(&it.value)).transpose()?;
        let (head, etag) = (head.unwrap_or_default(), found.map(|it| it.etag));
        Ok(Self { epochs, head, etag, ..Self::vacant(store, schemas) })
    }

    /// One for each schema, in their order.
    pub fn stored_types(&mut self) -> &mut [StoredType] {
        &mut self.stored_types
    }

    pub fn store(&self) -> &Timed {
        &self.store
    }

    /// The tag of the last commit.
    pub fn tag(&self) -> Option<&[u8]> {
        self.head.tag.as_deref()
    }

    /// The epoch of its head.
    pub fn epoch(&self) -> Epoch {
        self.epochs[self.anchor]
    }

    /// The store's tag for the last commit.
    pub fn etag(&self) -> Option<Etag> {
        self.etag
    }

    /// Notes further writes. Any shard's turns may have caused them, so they are tied to every epoch that
    /// can end apart from the head's.
    pub fn note_writes(&mut self, commit: Commit) {
        if !commit.writes.is_empty() && self.anchor != WHOLE {
            self.rider.epochs = self.epochs.iter().filter(|it| it.number > 0).copied().collect();
        }
        // While the store is down, each snapshot replaces the messages in flight of the one before.
        if !self.rider.writes.is_empty() {
            let newer =
                HashSet::<_>::from_iter(commit.writes.iter().map(|it| (&it.collection, &it.key)));
            self.rider.writes.retain(|it| {
                it.expect != Expect::Any || !newer.contains(&(&it.collection, &it.key))
            });
        }
        self.rider.writes.extend(commit.writes);
    }

    /// Whether the store has all that was noted.
    pub fn is_current(&self) -> bool {
        self.unconfirmed.is_none()
            && self.rider.writes.is_empty()
            && !self.stored_types.iter().any(StoredType::has_changes)
    }
}

impl StoredType {
    fn new(schema: Schema) -> Self {
        Self {
            collection: relocation::pages_of(&schema.name),
            chains: (0..SHARDS).map(|_| Chain::default()).collect(),

            schema,
        }
    }

    /// Notes that the type has no grains.
    pub fn clear(&mut self) {
        self.chains.iter_mut().for_each(|chain| chain.replace(Vec::new()));
    }

    /// Notes that the grains in `bytes` were written or deleted at `time`.
    pub fn note(&mut self, kind: Kind, bytes: &[u8], time: u64) {
        let stamp = &self.schema.stamp;
        for (chain, bytes) in self.chains.iter_mut().zip(runs::spread(bytes, kind, stamp)) {
            if !bytes.is_empty() {
                chain.push(Run { time, kind, bytes: bytes.into() }, stamp);
            }
        }
    }

    fn has_changes(&self) -> bool {
        self.chains.iter().any(Chain::has_changes)
    }
}
