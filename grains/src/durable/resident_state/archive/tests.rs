//! The archive against a model, on a store that fails at random.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use warpgrain_kernels::grain::GrainType;

use super::Archive;
use crate::durable::resident_state::schema::Schema;
use crate::error::CheckpointError;
use crate::format::{Kind, shard_of};
use crate::store::{
    self, Commit, Epoch, Etag, Expect, MemoryStore, Record, Store, StoreError, Timed,
};
use crate::{DeviceData, resident};

const PAGES: &str = "warpgrain.pages.Cell";

#[derive(DeviceData, Default)]
struct Cell([u64; 32]);

#[resident]
impl Cell {
    fn set(&mut self, value: u32) {
        self.0[0] = value.into();
    }
}

#[derive(Default)]
struct Shaky {
    inner: MemoryStore,
    /// Decides the fate of commits; without it all go through.
    random: Mutex<Option<fastrand::Rng>>,
    /// A commit that was given up, and arrives before the next but one.
    late: Mutex<Option<Commit>>,
    last: Mutex<Commit>,
}

#[store::async_trait]
impl Store for Shaky {
    async fn read(&self, name: &str, key: &[u8]) -> Result<Option<Record>, StoreError> {
        self.inner.read(name, key).await
    }

    async fn scan(&self, name: &str, from: &[u8], most: usize) -> Result<Vec<Record>, StoreError> {
        self.inner.scan(name, from, most).await
    }

    async fn commit(&self, commit: Commit) -> Result<Etag, StoreError> {
        *self.last.lock() = commit.clone();
        let fate = self.random.lock().as_mut().map(|random| random.u8(..12));
        match fate {
            Some(0) => return Err(StoreError::Unavailable("down".into())),
            Some(1) => _ = self.inner.commit(commit).await?,
            Some(2) => *self.late.lock() = Some(commit),
            _ => {
                let result = self.inner.commit(commit).await;
                let late = self.late.lock().take();
                if let Some(late) = late {
                    assert!(self.inner.commit(late).await.is_err(), "a late copy was applied");
                }
                return result;
            }
        }
        Err(StoreError::Uncertain("cut off".into()))
    }

    async fn claim(&self, shard: u32) -> Result<Epoch, StoreError> {
        self.inner.claim(shard).await
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
struct Model {
    grains: BTreeMap<u64, u8>,
}

async fn open_at(store: &Arc<Shaky>, now: u64) -> Result<(Archive, Model), CheckpointError> {
    let expiry = Some(Duration::from_secs(8));
    let schema = Schema { expiry, ..Schema::new(GrainType::of::<Cell>()) };
    let mut archive =
        Archive::open(Timed::new(store.clone(), Duration::from_secs(60)), vec![schema]).await?;
    let mut grains = BTreeMap::new();
    let restore = async |bytes: &[u8]| {
        for grain in bytes.chunks(8 + Cell::SIZE) {
            assert_eq!(grain[8..], [grain[8]; Cell::SIZE]);
            assert_eq!(grains.insert(u64::load(grain), grain[8]), None);
        }
        Ok(())
    };
    archive.read(0, now, restore).await?;
    Ok((archive, Model { grains }))
}

async fn open(store: &Arc<Shaky>) -> (Archive, Model) {
    open_at(store, 0).await.unwrap()
}

fn write(archive: &mut Archive, keys: &[u64], value: u8, time: u64) {
    let grains = keys.iter().map(|key| [&key.to_le_bytes()[..], &[value; Cell::SIZE]].concat());
    archive.stored_types[0].note(Kind::Written, &grains.collect::<Vec<_>>().concat(), time);
}

fn bytes(keys: &[u64]) -> Vec<u8> {
    keys.iter().flat_map(|key| key.to_le_bytes()).collect()
}

/// Keys in so few shards that their chains grow long.
fn crowded(count: usize) -> Vec<u64> {
    (0..).filter(|key: &u64| shard_of(&key.to_le_bytes()) % 128 == 127).take(count).collect()
}

async fn pages(store: &Shaky) -> Vec<Record> {
    store.scan(PAGES, b"", usize::MAX).await.unwrap()
}

async fn stored_bytes(store: &Shaky) -> usize {
    pages(store).await.iter().map(|page| page.value.len()).sum()
}

#[tokio::test]
async fn a_restart_finds_the_state_of_its_tag_whatever_failed() {
    let all = crowded(700);
    for seed in 0..8 {
        let (store, mut random) = (Arc::<Shaky>::default(), fastrand::Rng::with_seed(seed));
        *store.random.lock() = Some(random.fork());
        let (mut archive, mut model) = open(&store).await;
        let (mut history, mut confirmed) = (vec![model.clone()], 0);
        for round in 1..=120_u8 {
            if random.u8(..40) == 0 {
                archive.stored_types[0].clear();
                model.grains.clear();
            }
            let mut some = |most: usize| {
                let count = random.usize(..most) >> random.u8(..6);
                random.choose_multiple(all.iter().copied(), count)
            };
            let (deleted, written) = (some(200), some(700));
            archive.stored_types[0].note(Kind::Deleted, &bytes(&deleted), 0);
            write(&mut archive, &written, round, 0);
            deleted.iter().for_each(|key| _ = model.grains.remove(key));
            model.grains.extend(written.iter().map(|&key| (key, round)));

            history.push(model.clone());
            if random.u8(..4) > 0 && archive.write(Some(&[round])).await.is_ok() {
                confirmed = round;
            }
            if random.u8(..15) == 0 {
                (archive, model) = open(&store).await;
                let tag = archive.tag().map_or(0, |tag| tag[0]);
                assert!(tag >= confirmed && model == history[usize::from(tag)], "seed {seed}");
            }
        }
    }
}

#[tokio::test]
async fn the_store_stays_bounded_and_shrinks_after_deletions() {
    let (store, all) = (Arc::default(), crowded(400));
    let (mut archive, _) = open(&store).await;
    let (mut random, live) = (fastrand::Rng::with_seed(1), all.len() * (8 + Cell::SIZE));
    for round in 0..1500 {
        let count = if round % 500 < 20 { all.len() } else { 2 };
        write(&mut archive, &random.choose_multiple(all.iter().copied(), count), 1, round);
        archive.write(None).await.unwrap();
        assert!(round % 7 > 0 || stored_bytes(&store).await < 3 * live, "round {round}");
    }
    archive.stored_types[0].note(Kind::Deleted, &bytes(&all[1..]), 0);
    archive.write(None).await.unwrap();
    assert!(stored_bytes(&store).await < 400);
}

#[tokio::test]
async fn a_small_change_makes_a_small_commit_and_none_makes_none() {
    let store = Arc::<Shaky>::default();
    let (mut archive, _) = open(&store).await;
    write(&mut archive, &Vec::from_iter(0..5000), 1, 0);
    archive.write(None).await.unwrap();
    write(&mut archive, &[7], 2, 0);
    archive.write(None).await.unwrap();
    let commit = std::mem::take(&mut *store.last.lock());
    let size: usize = commit.writes.iter().flat_map(|write| &write.value).map(Vec::len).sum();
    assert_eq!((commit.writes.len(), commit.epochs.len()), (2, 2));
    assert!(size < Cell::SIZE + 100, "{size}");

    archive.write(None).await.unwrap();
    assert_eq!(*store.last.lock(), Commit::new());
}

#[tokio::test]
async fn small_commits_stay_small_while_many_chains_are_due() {
    let store = Arc::<Shaky>::default();
    let (mut archive, _) = open(&store).await;
    for count in [25_000, 25_000, 10_000] {
        write(&mut archive, &Vec::from_iter(0..count), 1, 0);
        archive.write(None).await.unwrap();
    }
    let mut compacting = 0;
    for key in 0..100 {
        write(&mut archive, &[key], 2, 0);
        archive.write(None).await.unwrap();
        compacting += usize::from(store.last.lock().writes.len() > 2);
    }
    assert!((1..=5).contains(&compacting), "{compacting} of 100");
}

#[tokio::test]
async fn a_replaced_writer_changes_nothing() {
    let store = Arc::default();
    let ((mut old, _), _new) = (open(&store).await, open(&store).await);
    write(&mut old, &[1], 1, 0);
    assert!(matches!(old.write(None).await, Err(StoreError::Fenced { .. })));
    assert_eq!(pages(&store).await, []);
}

#[tokio::test]
async fn a_missing_page_is_damage() {
    for missing in 0..2 {
        let store = Arc::<Shaky>::default();
        let (mut archive, _) = open(&store).await;
        for value in 0..3 {
            write(&mut archive, &[1], value, 0);
            archive.write(None).await.unwrap();
        }
        let key = &pages(&store).await[missing].key;
        store.commit(Commit::new().remove(PAGES, key, Expect::Any)).await.unwrap();
        assert!(matches!(archive.sweep(0, 9000).await, Err(StoreError::Damaged(_))));
        let error = open_at(&store, 0).await.err().unwrap();
        assert!(matches!(error, CheckpointError::Store(StoreError::Damaged(_))), "{error}");
    }
}

#[tokio::test]
async fn a_grain_expires_by_its_own_last_write_through_compaction() {
    let (store, all) = (Arc::default(), crowded(40));
    let (mut archive, _) = open(&store).await;
    write(&mut archive, &all[..10], 1, 1000);
    archive.write(None).await.unwrap();
    for _ in 0..20 {
        write(&mut archive, &all[5..], 2, 5000);
        archive.write(None).await.unwrap();
    }
    assert_eq!(archive.next_sweep(), Some(10_000));
    assert!(archive.sweep(0, 9999).await.unwrap().is_empty());
    let expired = archive.sweep(0, 10_000).await.unwrap();
    let mut keys: Vec<_> = expired.chunks(8).map(u64::load).collect();
    keys.sort_unstable();
    assert_eq!((&*keys, archive.next_sweep()), (&all[..5], Some(14_000)));

    let count = async |now| open_at(&store, now).await.unwrap().1.grains.len();
    assert_eq!([count(8999).await, count(9000).await, count(13_000).await], [40, 35, 0]);
    open_at(&store, 13_000).await.unwrap().0.write(None).await.unwrap();
    assert_eq!(pages(&store).await, []);
}
