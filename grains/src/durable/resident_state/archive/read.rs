//! Reading grains back: all of a type, or those that have expired.

use super::chain::{self, Chain};
use super::fetch::{self, Placed};
use super::{Archive, StoredType, runs};
use crate::durable::resident_state::limits::{EXPIRY_SWEEPS, RESTORE_BYTES, SCAN_RECORDS};
use crate::error::CheckpointError;
use crate::format::{Kind, Place, Run, SHARDS};
use crate::store::StoreError;

impl Archive {
    /// Hands all stored grains of one type to `restore`, some at a time. This changes nothing in the store: what it migrates, and what
    /// it leaves out as expired, is noted for the next commit.
    pub async fn read(
        &mut self,
        stored_type: usize,
        now: u64,
        mut restore: impl AsyncFnMut(&[u8]) -> Result<(), CheckpointError>,
    ) -> Result<(), CheckpointError> {
        let stored_type = &mut self.stored_types[stored_type];
        let collection = &*stored_type.collection.clone();
        let mut from = Some(Place { collection, shard: 0, number: 0 });
        let (mut records, mut grains) = (Vec::<Placed<'_>>::new(), Vec::new());
        for shard in 0..SHARDS {
            while let Some(place) = from.filter(|from| from.shard <= shard) {
                let more = fetch::records(&self.store, place, SCAN_RECORDS).await?;
                from = more.get(SCAN_RECORDS - 1).map(|(last, _)| last.next()).transpose()?;
                records.extend(more);
            }
            let count = records.partition_point(|(place, _)| place.shard == shard);
            stored_type.found(shard, &records[..count], now, &mut grains)?;
            records.drain(..count);
            if grains.len() >= RESTORE_BYTES || (shard == SHARDS - 1 && !grains.is_empty()) {
                restore(&grains).await?;
                grains.clear();
            }
        }
        records.first().map_or(Ok(()), |(stray, _)| Err(stray.damaged("is a stray").into()))
    }

    /// When some grain will have been expired for long enough to be looked for. The delay bounds
    /// how often a chain is read.
    pub fn next_sweep(&self) -> Option<u64> {
        let first = |stored_type: &StoredType| {
            stored_type.chains.iter().filter_map(|it| stored_type.sweep_at(it)).min()
        };
        self.stored_types.iter().filter_map(first).min()
    }

    /// The keys of one type's expired grains, in the chains whose time has come. The store must be
    /// current, and the next snapshot must delete or write each of them.
    pub async fn sweep(&mut self, stored_type: usize, now: u64) -> Result<Vec<u8>, StoreError> {
        let stored_type = &mut self.stored_types[stored_type];
        let Some(expired) = stored_type.schema.expired_at(now) else { return Ok(Vec::new()) };
        let (stamp, mut keys, mut swept) = (stored_type.schema.stamp, Vec::new(), Vec::new());
        for (shard, chain) in stored_type.chains.iter().enumerate() {
            if stored_type.sweep_at(chain).is_none_or(|at| now < at) {
                continue;
            }
            let records = fetch::pages(&self.store, &stored_type.collection, shard, chain).await?;
            let pages = chain::decode(&records)?;
            let live = runs::live(pages.iter().flat_map(|page| &page.runs), &stamp);
            let (old, young): (Vec<_>, Vec<_>) = live.iter().partition(|run| run.time <= expired);
            for grain in old.iter().flat_map(|run| run.bytes.chunks(stamp.stride(Kind::Written))) {
                keys.extend_from_slice(&grain[..stamp.stride(Kind::Deleted)]);
            }
            swept.push((shard, young.iter().map(|run| run.time).min(), !old.is_empty()));
        }
        for (shard, oldest, spent) in swept {
            (stored_type.chains[shard].oldest, stored_type.chains[shard].spent) = (oldest, spent);
        }
        Ok(keys)
    }
}

impl StoredType {
    /// Takes note of a shard's records, and adds its grains to `grains`.
    pub(super) fn found(
        &mut self,
        shard: usize,
        records: &[Placed<'_>],
        now: u64,
        grains: &mut Vec<u8>,
    ) -> Result<(), CheckpointError> {
        let pages = chain::decode(records)?;
        let (first, stamp) =
            pages.first().map_or((0, self.schema.stamp), |it| (it.first, it.stamp));
        let migration = self.schema.conversion(&stamp, &self.schema.revisions.get())?;
        let mut live = runs::live(pages.iter().flat_map(|page| &page.runs), &stamp);
        let (all, expired) = (live.len(), self.schema.expired_at(now));
        live.retain(|run| expired.is_none_or(|expired| run.time > expired));
        if let Some(migration) = &migration {
            self.schema.migrate(migration, &stamp, &mut live)?;
        }
        live.iter().for_each(|run: &Run<'_>| grains.extend_from_slice(&run.bytes));
        self.chains[shard] = Chain::found(first, &pages, &live);
        if migration.is_some() || live.len() < all {
            self.chains[shard].replace(live);
        }
        Ok(())
    }

    fn sweep_at(&self, chain: &Chain) -> Option<u64> {
        let expiry = self.schema.expiry?;
        let wait = expiry.checked_add(expiry / EXPIRY_SWEEPS)?.as_nanos().div_ceil(1_000_000);
        chain.oldest?.checked_add(wait.try_into().ok()?)
    }
}
