//! Making commits, and getting them confirmed.

use std::cmp::Reverse;

use super::{Archive, StoredType, chain, fetch};
use crate::durable::resident_state::limits::COMPACTION_SHARE;
use crate::format::{HEAD, Head, Place};
use crate::store::{Commit, Etag, Expect, StoreError};

impl Archive {
    /// Stores all that was noted, with `tag`. After an error the next call goes on where this left.
    pub async fn write(&mut self, tag: Option<&[u8]>) -> Result<(), StoreError> {
        self.confirm().await?;
        if self.is_current() && (tag.is_none() || tag == self.tag()) {
            return Ok(());
        }
        self.compact().await?;
        self.unconfirmed = Some(self.commit(tag));
        self.confirm().await
    }

    /// Gives the commit of all that was noted, tied to all its shards, for somebody else to write. The archive must not
    /// be written again before that is [confirmed](Self::confirmed).
    #[cfg(feature = "cluster")]
    pub async fn hand_over(&mut self) -> Result<Commit, StoreError> {
        self.confirm().await?;
        self.compact().await?;
        let mut commit = self.commit(None);
        commit.epochs = self.epochs.iter().filter(|it| it.number > 0).copied().collect();
        Ok(commit)
    }

    /// The store has the last commit, under this tag.
    pub fn confirmed(&mut self, etag: Etag) {
        (self.etag, self.unconfirmed) = (Some(etag), None);
    }

    /// Compacts the heaviest of the chains that are due. The work is in proportion to the commits, and
    /// frees more than they add. A chain is compacted whole, so after one that exceeds a small commit's
    /// share, the next commits compact nothing until they have made up for it.
    async fn compact(&mut self) -> Result<(), StoreError> {
        let (mut due, mut budget) = (Vec::new(), 0);
        for (place, StoredType { chains, schema, .. }) in self.stored_types.iter().enumerate() {
            for (shard, chain) in chains.iter().enumerate() {
                budget += COMPACTION_SHARE * chain.fresh_weight(&schema.stamp);
                due.extend(chain.due(&schema.stamp).map(|weight| (weight, place, shard)));
            }
        }
        due.sort_unstable_by_key(|&due| Reverse(due));
        for (weight, place, shard) in due {
            let StoredType { collection, chains, schema, .. } = &mut self.stored_types[place];
            let chain = &mut chains[shard];
            let is_paid = budget >= self.overspent;
            if is_paid || chain.spent {
                self.overspent += if is_paid { weight } else { 0 };
                let records = fetch::pages(&self.store, collection, shard, chain).await?;
                chain.compact(&chain::decode(&records)?, &schema.stamp);
            }
        }
        self.overspent = self.overspent.saturating_sub(budget);
        Ok(())
    }

    fn commit(&mut self, tag: Option<&[u8]>) -> Commit {
        let mut touched = vec![false; self.epochs.len()];
        let mut epoch = |shard: usize| {
            touched[shard] = true;
            self.epochs[shard]
        };
        let (number, tag) = (self.head.number.wrapping_add(1), tag.map(<[u8]>::to_vec));
        self.head = Head { epoch: epoch(self.anchor).number, number, tag };
        let when = self.etag.map_or(Expect::Absent, Expect::Etag);
        let key = Place { shard: self.anchor, ..HEAD }.key();
        let mut commit =
            std::mem::take(&mut self.rider).put(HEAD.collection, &key, self.head.encode(), when);
        for StoredType { schema, collection, chains } in &mut self.stored_types {
            for (shard, chain) in chains.iter_mut().enumerate().filter(|it| it.1.has_changes()) {
                commit = chain.flush(collection, epoch(shard), &schema.stamp, commit);
            }
        }
        let epochs = self.epochs.iter().zip(touched).filter(|(_, touched)| *touched);
        epochs.fold(commit, |commit, (epoch, _)| commit.during(*epoch))
    }

    async fn confirm(&mut self) -> Result<(), StoreError> {
        let Some(commit) = &self.unconfirmed else { return Ok(()) };
        let etag = match self.store.commit(commit.clone()).await {
            // An earlier attempt got through, if the head is this commit's.
            Err(conflict @ StoreError::Conflict { .. }) => {
                let own = fetch::head(&self.store, self.anchor)
                    .await?
                    .filter(|it| it.value == self.head.encode());
                own.ok_or(conflict)?.etag
            }
            result => result?,
        };
        self.confirmed(etag);
        Ok(())
    }
}
