//! Keeps dead letters: in the store if their senders are stored, and else in memory.

use std::collections::BTreeMap;
use std::sync::Arc;

use warpgrain_bridge::CallError;

use super::Outbox;
use super::limits::{MEMORY_PERIOD, PAGE_RECORDS, RECORD_WEIGHT};
use crate::envelope::Envelope;
use crate::format::{Place, Reader, Writer};
use crate::store::{Commit, Etag, Expect, Record, StoreError};
use crate::time::to_nanos;

pub const DEAD: &str = "warpgrain.dead_letters";

/// Messages that failed for one reason.
#[derive(Clone, Debug)]
pub struct Dead {
    /// The sequence and the source, as in the outbox.
    pub id: (u64, u64),
    /// Nanoseconds since 1970.
    pub date: u64,
    pub cause: String,
    /// False if the argument could not be copied, so that the envelope has only the key.
    pub is_whole: bool,
    pub envelope: Envelope,
}

impl Dead {
    pub fn key(id: (u64, u64)) -> Vec<u8> {
        [id.0.to_be_bytes(), id.1.to_be_bytes()].concat()
    }

    pub fn add_to(&self, commit: Commit) -> Commit {
        commit.put(DEAD, &Self::key(self.id), self.encode(), Expect::Any)
    }

    pub fn encode(&self) -> Vec<u8> {
        let mut writer = Writer::new(self.envelope.bytes.len());
        writer.u64(self.date).bytes(self.cause.as_bytes()).u32(self.is_whole.into());
        self.envelope.write(&mut writer);
        writer.seal(place(self.id))
    }

    pub fn decode(record: &Record) -> Result<Self, StoreError> {
        let (&[sequence, source], []) = record.key.as_chunks() else {
            return Err(StoreError::Damaged(format!(
                "`{DEAD}` has a stray key, {:02x?}",
                record.key
            )));
        };
        let id = (u64::from_be_bytes(sequence), u64::from_be_bytes(source));
        let mut reader = Reader::open(place(id), &record.value)?;
        let (date, cause, is_whole) = (reader.u64()?, reader.text()?, reader.u32()? != 0);
        Ok(Self { id, date, cause, is_whole, envelope: Envelope::read(&mut reader)? })
    }

    fn size(&self) -> Size {
        let bytes = RECORD_WEIGHT + self.cause.len() + self.envelope.bytes.len();
        Size { count: self.envelope.count, bytes }
    }
}

fn place(id: (u64, u64)) -> Place<'static> {
    Place { collection: DEAD, shard: 0, number: id.0 }
}

#[derive(Clone, Copy, Default)]
struct Size {
    count: usize,
    bytes: usize,
}

impl Size {
    fn add(&mut self, other: Self) {
        *self = Self { count: self.count + other.count, bytes: self.bytes + other.bytes };
    }

    /// Saturates, since another node may have stored what this one removes.
    fn remove(&mut self, other: Self) {
        *self = Self {
            count: self.count.saturating_sub(other.count),
            bytes: self.bytes.saturating_sub(other.bytes),
        };
    }
}

pub struct Graveyard {
    limit: usize,
    pub(super) unstored: BTreeMap<(u64, u64), Dead>,
    in_memory: Size,
    /// As last counted, with what this silo has added and removed since.
    in_store: Size,
}

impl Graveyard {
    pub fn new(limit: usize) -> Self {
        Self {
            limit,
            unstored: BTreeMap::new(),
            in_memory: Size::default(),
            in_store: Size::default(),
        }
    }
}

impl Outbox {
    pub fn dead_letter(&self, envelope: Envelope, error: &CallError) -> Dead {
        self.dead_letter_for(envelope, &error.kind().to_string())
    }

    pub fn dead_letter_for(&self, envelope: Envelope, cause: &str) -> Dead {
        let (id, date) = ((self.next_sequence(), self.source), to_nanos(self.time.now()));
        // A panic's text can be of any length, and a record cannot.
        let cause = cause.chars().take(4096).collect();
        Dead { id, date, cause, is_whole: true, envelope }
    }

    /// How many messages are dead letters.
    pub fn dead_count(&self) -> usize {
        let dead = self.dead.lock();
        dead.in_memory.count + dead.in_store.count
    }

    pub fn keep_dead(self: &Arc<Self>, dead: Dead) {
        self.change_dead(|all| {
            all.in_memory.add(dead.size());
            all.unstored.insert(dead.id, dead);
        });
    }

    pub(super) fn take_dead(self: &Arc<Self>, id: (u64, u64)) -> Option<Dead> {
        self.change_dead(|all| {
            all.unstored.remove(&id).inspect(|dead| all.in_memory.remove(dead.size()))
        })
    }

    pub(super) fn count_stored_dead(self: &Arc<Self>, dead: &Dead) {
        self.change_dead(|all| all.in_store.add(dead.size()));
    }

    pub(super) fn count_removed_dead(self: &Arc<Self>, dead: &Dead) {
        self.change_dead(|all| all.in_store.remove(dead.size()));
    }

    /// Shows the stored dead letters, oldest first, until `show` returns false.
    pub(super) async fn scan_dead(
        &self,
        mut show: impl FnMut(Dead, Etag) -> bool,
    ) -> Result<(), StoreError> {
        let Ok(store) = self.store() else { return Ok(()) };
        let mut from = Vec::new();
        while let Some(page) = store.page(DEAD, &mut from, PAGE_RECORDS).await? {
            for record in page {
                if !show(Dead::decode(&record)?, record.etag) {
                    return Ok(());
                }
            }
        }
        Ok(())
    }

    pub async fn recount_dead(self: &Arc<Self>) -> Result<(), StoreError> {
        let mut size = Size::default();
        let count = |dead: Dead, _| {
            size.add(dead.size());
            true
        };
        self.scan_dead(count).await?;
        self.change_dead(|all| all.in_store = size);
        Ok(())
    }

    fn change_dead<T>(self: &Arc<Self>, change: impl FnOnce(&mut Graveyard) -> T) -> T {
        let mut all = self.dead.lock();
        let changed = change(&mut all);
        let is_full = all.in_memory.bytes + all.in_store.bytes > all.limit;
        if is_full != self.backlog.has_too_many_dead() {
            self.backlog.set_too_many_dead(is_full);
            if is_full {
                tracing::error!(
                    "dead letters fill their budget, so no new one-way message is admitted"
                );
                self.spawn(self.clone().watch_dead());
            }
        }
        changed
    }

    /// Another node may be the one that discards them.
    fn watch_dead(self: Arc<Self>) -> futures::future::BoxFuture<'static, ()> {
        Box::pin(async move {
            while self.is_in_cluster() && self.backlog.has_too_many_dead() {
                tokio::time::sleep(MEMORY_PERIOD).await;
                _ = self.recount_dead().await;
            }
        })
    }
}
