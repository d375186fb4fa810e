//! A resident type's records, for the catalog, which gives them a new name or key before any
//! archive is open.

use super::chain::{self, Chain};
use super::{fetch, runs};
use crate::format::{Kind, Page, Place, Run, SHARDS, Stamp};
use crate::store::{Commit, Epoch, Expect, Record, StoreError, Timed};

pub fn pages_of(name: &str) -> String {
    format!("warpgrain.pages.{name}")
}

/// The value of a record in the collection `from`, for the same key in `to`.
pub fn reseal(record: &Record, from: &str, to: &str) -> Result<Vec<u8>, StoreError> {
    Place::of(from, &record.key)?.reseal(&record.value, to)
}

/// The stamps of a type's shards, each once.
pub async fn stamps(store: &Timed, name: &str) -> Result<Vec<Stamp>, StoreError> {
    let (collection, mut stamps) = (&*pages_of(name), Vec::new());
    let mut from = Place { collection, shard: 0, number: 0 };
    while from.shard < SHARDS
        && let Some((place, record)) = fetch::records(store, from, 1).await?.pop()
    {
        let stamp = Page::decode(place, &record)?.stamp;
        if !stamps.contains(&stamp) {
            stamps.push(stamp);
        }
        from.shard = place.shard + 1;
    }
    Ok(stamps)
}

/// All stored grains of a type whose shards have one stamp.
pub struct Grains {
    runs: Vec<(Stamp, Run<'static>)>,
    /// Removes their pages.
    removal: Commit,
}

impl Grains {
    pub async fn read(store: &Timed, name: &str) -> Result<Self, StoreError> {
        let collection = &*pages_of(name);
        let first = Place { collection, shard: 0, number: 0 };
        let records = fetch::records(store, first, usize::MAX).await?;
        let mut all = Vec::new();
        for shard in records.chunk_by(|a, b| a.0.shard == b.0.shard) {
            let pages = chain::decode(shard)?;
            let stamp = pages[0].stamp;
            let live = runs::live(pages.iter().flat_map(|page| &page.runs), &stamp);
            all.extend(live.into_iter().map(|run| (stamp, run)));
        }
        let remove = |commit: Commit, (place, _): &(Place<'_>, _)| {
            commit.remove(collection, &place.key(), Expect::Any)
        };
        Ok(Self { runs: all, removal: records.iter().fold(Commit::new(), remove) })
    }

    pub fn keys(&self) -> impl Iterator<Item = Vec<u8>> {
        self.runs.iter().flat_map(|(stamp, run)| {
            let grains = run.bytes.chunks_exact(stamp.stride(Kind::Written));
            grains.map(|grain| grain[..stamp.key_size].to_vec())
        })
    }

    /// The commit that moves them to the name `to`, under keys of the type that `keyed` has. Each
    /// keeps the time of its last change.
    pub fn rekeyed<E>(
        mut self,
        to: &str,
        keyed: &Stamp,
        new_key: impl Fn(&[u8]) -> Result<Vec<u8>, E>,
    ) -> Result<Commit, E> {
        let Some(&(old, _)) = self.runs.first() else { return Ok(self.removal) };
        let new = Stamp { key: keyed.key, key_size: keyed.key_size, ..old };
        let mut shards = vec![Vec::<Run<'static>>::new(); SHARDS];
        self.runs.sort_by_key(|(_, run)| run.time);
        for same_time in self.runs.chunk_by(|a, b| a.1.time == b.1.time) {
            let mut bytes = Vec::new();
            let stride = old.stride(Kind::Written);
            for grain in same_time.iter().flat_map(|(_, run)| run.bytes.chunks_exact(stride)) {
                let end = bytes.len() + new.stride(Kind::Written);
                bytes.extend(new_key(&grain[..old.key_size])?);
                bytes.extend(&grain[old.key_size..][..old.state_size]);
                bytes.resize(end, 0);
            }
            let (time, kind) = (same_time[0].1.time, Kind::Written);
            for (runs, bytes) in shards.iter_mut().zip(runs::spread(&bytes, kind, &new)) {
                runs.extend((!bytes.is_empty()).then(|| Run { time, kind, bytes: bytes.into() }));
            }
        }
        let (collection, mut commit) = (pages_of(to), self.removal);
        for (shard, runs) in (0..).zip(shards) {
            let mut chain = Chain::default();
            chain.replace(runs);
            commit = chain.flush(&collection, Epoch { shard, number: 0 }, &new, commit);
        }
        Ok(commit)
    }
}
