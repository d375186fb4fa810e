//! Opens and closes shards, and finds their records in the store.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::time::SystemTime;

use foldhash::HashSet;
use tokio::sync::OwnedMutexGuard;

use super::delivery::{Entry, Handed};
use super::inbox::Read;
use super::limits::{PAGE_RECORDS, TOMBSTONE_LIFE};
use super::writer::Job;
use super::{Outbox, Peers, Receipt, insist};
use crate::envelope::{Address, Kind, OUTBOX, Record, RecordKey, SLOTS};
use crate::store::{self, StoreError};
use crate::time::to_nanos;

type Found = Vec<(RecordKey, store::Record)>;

/// Lets those who ask at once share a read.
#[derive(Default)]
pub struct Reads {
    begun: AtomicU64,
    /// The number of the last read that has ended well. The one that runs has the lock.
    ended: Arc<tokio::sync::Mutex<u64>>,
}

impl Reads {
    /// The number of the last read that has begun.
    pub fn last(&self) -> u64 {
        self.begun.load(SeqCst)
    }
}

/// Ends a read in the inbox, even if its future is dropped.
struct Reading<'a>(&'a Outbox, Read);

impl Drop for Reading<'_> {
    fn drop(&mut self) {
        self.0.inbox.lock().end_read();
    }
}

impl Outbox {
    /// Makes shards this silo's, and hands their stored messages to their grains. No other silo may be
    /// able to store a turn of theirs any more. After an error it can be called again.
    pub async fn open(
        self: &Arc<Self>,
        shards: impl IntoIterator<Item = usize>,
    ) -> Result<(), StoreError> {
        if let Some(peers) = self.peers().filter(|_| self.receivers.has_stored()) {
            // What these shards' grains send from now on must sort after all that they have sent.
            let mut keys = peers.list(&[true; SLOTS]).await?;
            self.follow(keys.iter().copied());
            keys.retain(|key| self.coordinators().any(|shard| shard == key.shard()));
            let found = fetch(&*peers, &keys).await?.into_iter();
            // The receiver of a damaged one reports it.
            self.inherit(
                found
                    .filter_map(|(key, it)| Some((key, Record::decode(key, &it.value).ok()?)))
                    .collect(),
            );
        }
        shards.into_iter().for_each(|shard| self.inbox.lock().open(shard));
        self.read().await?;
        self.opened.send_replace(());
        Ok(())
    }

    /// Makes this node's next records follow all that are stored, also where it delivers them itself.
    #[cfg(feature = "cluster")]
    pub async fn follow_stored(self: &Arc<Self>) -> Result<(), StoreError> {
        let Some(peers) = self.peers() else { return Ok(()) };
        self.follow(peers.list(&[true; SLOTS]).await?);
        self.read().await
    }

    /// [Opens](Self::open) all shards of one kind in a lone silo.
    pub async fn open_all(self: &Arc<Self>, kind: Kind) -> Result<(), StoreError> {
        self.open(kind.shards().chain([kind.whole()])).await
    }

    /// Hands the chosen shards no more messages. Theirs stay in the store, or go there.
    pub fn close(&self, chosen: &[bool]) {
        let closing = self.closing.write();
        let mut held_back = self.held_back.lock();
        let shards = (0..chosen.len()).filter(|&shard| chosen[shard]);
        let waiting: Vec<_> = shards.map(|shard| self.inbox.lock().close(shard)).collect();
        let (messages, followers) = (held_back.take(chosen), held_back.waiting.take(chosen));
        followers.iter().for_each(|&(key, _)| self.inbox.lock().release(key, false));
        drop((held_back, closing));
        drop((waiting, followers));
        let (packing, _) = self.pack_kept(messages);
        if packing.weight() > 0 {
            self.write(Job { packing: Some(packing), ..Job::default() });
        }
    }

    /// Waits until a shard is open here.
    pub async fn until_open(&self, shard: usize) {
        let mut opened = self.opened.subscribe();
        while self.while_open(shard, || ()).is_none() && opened.changed().await.is_ok() {}
    }

    /// Runs `send` if a shard is open here, and keeps it from closing meanwhile.
    pub fn while_open<T>(&self, shard: usize, send: impl FnOnce() -> T) -> Option<T> {
        let _open = self.closing.read();
        let is_open = !self.inbox.lock().is_closed(shard);
        is_open.then(send)
    }

    /// Looks at a lone silo's records before anything runs. Gives a resident method that stored
    /// messages are for, and that its type no longer has.
    pub async fn find_misfit(&self) -> Result<Option<Arc<Address>>, StoreError> {
        if !self.has_store() {
            return Ok(None);
        }
        let mut records = Vec::new();
        for (key, stored) in self.scan().await? {
            self.follow([key]);
            if stored.value.is_empty() {
                continue;
            }
            let record = Record::decode(key, &stored.value)?;
            for envelope in &record.envelopes {
                let Address { kind, grain, .. } = &*envelope.address;
                let has_type = *kind == Kind::Resident
                    && self.receivers.residents.iter().any(|it| it.name == *grain);
                if has_type
                    && self.receivers.of(envelope).is_none()
                    && self.transactions.states_in(envelope).is_none()
                {
                    return Ok(Some(envelope.address.clone()));
                }
            }
            records.push((key, record));
        }
        self.inherit(records);
        Ok(None)
    }

    /// Ends once every record that was stored before this call, for a shard that is open here, is where
    /// no later message can overtake it.
    pub async fn read(self: &Arc<Self>) -> Result<(), StoreError> {
        let needed = self.reads.begun.load(SeqCst) + 1;
        loop {
            let ended = self.reads.ended.clone().lock_owned().await;
            if *ended >= needed || self.read_once(ended).await? {
                return Ok(());
            }
        }
    }

    /// Returns false if a commit of unknown outcome has meanwhile cast doubt on what it found.
    async fn read_once(
        self: &Arc<Self>,
        mut ended: OwnedMutexGuard<u64>,
    ) -> Result<bool, StoreError> {
        let number = self.reads.begun.fetch_add(1, SeqCst) + 1;
        let read = self.inbox.lock().begin_read();
        let reading = Reading(self, read);
        let (found, listed) = self.find(&reading.1).await?;
        let is_old = self.inbox.lock().unread();
        let entry = |(key, stored): (RecordKey, store::Record)| {
            let is_tombstone = stored.value.is_empty();
            let mut record = match Record::decode(key, &stored.value) {
                Err(_) if is_tombstone => Ok(Record::default()),
                decoded => decoded.map_err(|error| (error, stored.value)),
            };
            record.iter_mut().for_each(|record| record.recovered |= is_old[key.shard()]);
            let after = record.as_ref().map_or(0, |record| record.after);
            let cause =
                self.peers().map_or_else(|| self.runtime.cause(), |it| it.cause_from_afar(after));
            let stored = Some((key, stored.etag));
            (key, Entry { stored, record, is_tombstone, argument: None, cause, credit: Vec::new() })
        };
        let (entries, mut handed) =
            (Vec::from_iter(found.into_iter().map(entry)), Handed::default());
        let (gone, is_whole) = {
            let mut order = self.held_back.lock();
            let gone = listed
                .map(|listed| self.note_read(&mut order, (number, &listed), &entries, &mut handed));
            let mut inbox = self.inbox.lock();
            let (due, is_whole) =
                (inbox.fetched(&reading.1, entries), !inbox.is_cut_short(&reading.1));
            drop(inbox);
            due.into_iter().for_each(|(_, entry)| self.deliver(&mut order, entry, &mut handed));
            (gone.unwrap_or_default(), is_whole)
        };
        drop(reading);
        // No later read finds these records or these ends again, so this goes on even if its caller does not.
        let own = self.clone();
        self.detach(Box::pin(async move {
            handed.until_taken().await;
            own.shorten_lines(&gone).await;
            if is_whole {
                *ended = number;
            }
        }))
        .await;
        Ok(is_whole)
    }

    /// Ends once each record that is stored and due here is where a [hold](warpgrain_bridge::resident::Runtime::hold)
    /// cannot overtake it. A lone silo hands all on as it commits them.
    pub async fn catch_up(self: &Arc<Self>) {
        if self.is_in_cluster() {
            insist(|| self.read()).await;
        }
    }

    /// The records that a read has to hand out. A node also gives the keys that the coordinators had at that moment.
    async fn find(&self, read: &Read) -> Result<(Found, Option<HashSet<RecordKey>>), StoreError> {
        let mut shards = read.shards();
        if !self.has_store() || !shards.contains(&true) {
            return Ok((Vec::new(), None));
        }
        let Some(peers) = self.peers() else {
            // Only this silo writes, and the inbox knows what it is writing, so pages will do.
            let mut all = self.scan().await?;
            let inbox = self.inbox.lock();
            all.retain(|(key, _)| inbox.wants(read, *key));
            return Ok((all, None));
        };
        self.coordinators().for_each(|shard| shards[shard] = true);
        let mut keys = peers.list(&shards).await?;
        let listed = keys
            .iter()
            .copied()
            .filter(|key| self.coordinators().any(|it| it == key.shard()))
            .collect();
        {
            let inbox = self.inbox.lock();
            keys.retain(|&key| inbox.wants(read, key));
        }
        Ok((fetch(&*peers, &keys).await?, Some(listed)))
    }

    pub(super) async fn scan(&self) -> Result<Found, StoreError> {
        let (store, mut from, mut all) = (self.store()?, Vec::new(), Vec::new());
        while let Some(page) = store.page(OUTBOX, &mut from, PAGE_RECORDS).await? {
            all.extend(page.into_iter().filter_map(with_key));
        }
        Ok(all)
    }

    /// Makes this silo's next records sort after these.
    pub(super) fn follow(&self, keys: impl IntoIterator<Item = RecordKey>) {
        let last = keys.into_iter().map(|key| key.sequence).max().unwrap_or(0);
        self.sequence.fetch_max(last.saturating_add(1), SeqCst);
    }

    /// Removes the mark of a commit that was given up, once that commit can no longer arrive.
    pub(super) fn bury(&self, tombstone: Receipt) {
        let age = to_nanos(SystemTime::now()).saturating_sub(tombstone.key.sequence);
        if u128::from(age) > TOMBSTONE_LIFE.as_nanos() {
            self.acknowledge(tombstone);
        }
    }
}

async fn fetch(peers: &dyn Peers, keys: &[RecordKey]) -> Result<Found, StoreError> {
    let mut found = Vec::new();
    for page in keys.chunks(PAGE_RECORDS) {
        found.extend(peers.fetch(page).await?.into_iter().filter_map(with_key));
    }
    Ok(found)
}

fn with_key(record: store::Record) -> Option<(RecordKey, store::Record)> {
    Some((RecordKey::decode(&record.key)?, record))
}
