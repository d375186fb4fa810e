//! An archive that has only some shards, for a node of a cluster.
//!
//! Its head is that of one of its shards, the *anchor*, since no other node writes there.

use super::Archive;
use super::chain::Chain;
use super::fetch::{self, Placed};
use crate::durable::resident_state::limits::SCAN_RECORDS;
use crate::error::CheckpointError;
use crate::format::{Place, WHOLE};
use crate::store::{Commit, Epoch, StoreError};

impl Archive {
    /// Gives up all shards as they are in the store, with whatever was not confirmed.
    pub fn vacate(&mut self) {
        let schemas =
            self.stored_types.iter().map(|stored_type| stored_type.schema.clone()).collect();
        *self = Self::vacant(self.store.clone(), schemas);
    }

    /// Takes shards, whose numbers rise, and gives their grains for each type. After an error it
    /// has none of them.
    pub async fn take(
        &mut self,
        epochs: &[Epoch],
        now: u64,
    ) -> Result<Vec<Vec<u8>>, CheckpointError> {
        let mut grains = vec![Vec::new(); self.stored_types.len()];
        for (stored_type, grains) in self.stored_types.iter_mut().zip(&mut grains) {
            let collection = &*stored_type.collection.clone();
            let mut from = Some(Place { collection, shard: 0, number: 0 });
            let mut records = Vec::<Placed<'_>>::new();
            for shard in epochs.iter().map(|epoch| epoch.shard as usize) {
                records.retain(|(place, _)| place.shard >= shard);
                from = from
                    .map(|it| if it.shard < shard { Place { shard, number: 0, ..it } } else { it });
                while let Some(place) = from.filter(|from| from.shard == shard) {
                    let more = fetch::records(&self.store, place, SCAN_RECORDS).await?;
                    from = more.get(SCAN_RECORDS - 1).map(|(last, _)| last.next()).transpose()?;
                    records.extend(more);
                }
                let count = records.partition_point(|(place, _)| place.shard == shard);
                stored_type.found(shard, &records[..count], now, grains)?;
            }
        }
        if self.anchor == WHOLE {
            self.anchor_at(epochs.first().map_or(WHOLE, |epoch| epoch.shard as usize)).await?;
        }
        epochs.iter().for_each(|&epoch| self.epochs[epoch.shard as usize] = epoch);
        Ok(grains)
    }

    /// Gives up shards. The store must have all that was noted.
    pub async fn give(&mut self, shards: &[usize]) -> Result<(), StoreError> {
        if shards.contains(&self.anchor) {
            let stays = |shard: &usize| self.epochs[*shard].number > 0 && !shards.contains(shard);
            self.anchor_at((0..WHOLE).find(stays).unwrap_or(WHOLE)).await?;
        }
        shards.iter().for_each(|&shard| self.epochs[shard].number = 0);
        self.forget_others();
        Ok(())
    }

    /// Drops what is known or noted of the shards that it lacks.
    pub fn forget_others(&mut self) {
        if self.anchor == WHOLE {
            self.rider = Commit::new();
        }
        for stored_type in &mut self.stored_types {
            let chains = stored_type.chains.iter_mut().zip(&self.epochs);
            chains.filter(|it| it.1.number == 0).for_each(|it| *it.0 = Chain::default());
        }
    }

    async fn anchor_at(&mut self, shard: usize) -> Result<(), StoreError> {
        let found = fetch::head(&self.store, shard).await?;
        (self.anchor, self.etag) = (shard, found.map(|it| it.etag));
        Ok(())
    }
}
