//! Which reminders a silo has, and which is due next. It does no I/O, and is handed the date.
//!
//! A reminder that is due soon is *kept* in memory. Any other is *left* in the store, and its shard
//! notes only a hash of its grain, and the earliest date of all such. Shortly before that date the
//! shard is read again.

use std::borrow::Borrow;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};
use std::hash::{BuildHasher, RandomState};
use std::ops::Bound::{Included, Unbounded};
use std::ops::Range;
use std::sync::Arc;

use super::record::Entry;
use crate::format::reminder::Id;
use crate::limits::{REMINDER_LEAD, REMINDER_REACH, REMINDERS_AT_ONCE, REMINDERS_OF_A_GRAIN};

/// A reminder in memory. It is current as long as the book has this very value.
pub(super) struct Kept {
    /// Its record's key, and then its value.
    record: Box<[u8]>,
    key_size: u16,
    pub has_failed: bool,
    /// When it is to tick, and its number among those of that date.
    place: (u64, u64),
}

/// Is ordered as its record's key.
struct ByKey(Arc<Kept>);

/// The reminders of one shard that are only in the store.
#[derive(Default)]
pub(super) struct Left {
    /// Has the hash of each one's grain, and may have more. Only the store can say which reminders those have.
    grains: HashSet<u32>,
    /// No fewer than there are.
    count: usize,
    /// How many of those are certain, since the shard was read.
    read: usize,
    /// When the shard is to be read again.
    next_read: Option<u64>,
    /// Whether one may have been cancelled or replaced since the shard was read.
    is_stale: bool,
}

/// The ticks of one grain that are starting, and those that wait for them.
#[derive(Default)]
struct Share {
    starting: usize,
    waiting: VecDeque<Arc<Kept>>,
}

pub(super) enum Work {
    /// It counts as starting until it [has started](Book::has_started).
    Tick(Arc<Kept>),
    /// Shards are to be read again, each with how often it has been released.
    Read(Vec<(usize, u64)>),
}

#[derive(Default)]
pub(super) struct Book {
    kept: BTreeSet<ByKey>,
    /// Those of them that wait for their date.
    agenda: BTreeMap<(u64, u64), Arc<Kept>>,
    numbers: u64,
    left: HashMap<usize, Left>,
    left_count: usize,
    /// The shards whose reminders have yet to be read.
    unread: HashSet<usize>,
    /// How often each shard has gone to another node.
    releases: HashMap<usize, u64>,
    /// Each shard's `next_read`.
    reads: BTreeSet<(u64, usize)>,
    starting: usize,
    /// By grain.
    shares: HashMap<Vec<u8>, Share>,
    /// Ticks that have waited for their grain's share and now have it, each with the date since when.
    admitted: VecDeque<(u64, Arc<Kept>)>,
    hasher: RandomState,
}

impl Kept {
    pub fn key(&self) -> &[u8] {
        &self.record[..self.key_size.into()]
    }

    pub fn id(&self) -> Id {
        Id::decode(self.key()).expect("it was made from an id")
    }

    pub fn entry(&self) -> Entry {
        Entry::decode(&self.record[self.key_size.into()..]).expect("it was made from an entry")
    }
}

impl Left {
    /// Notes one more, which is due at `date` unless this silo cannot run it.
    pub fn add(&mut self, grain_hash: u32, date: Option<u64>) {
        self.grains.insert(grain_hash);
        self.count += 1;
        if let Some(date) = date {
            self.read_by(date.saturating_sub(REMINDER_LEAD.as_nanos() as u64));
        }
    }

    fn read_by(&mut self, date: u64) {
        self.next_read = Some(self.next_read.map_or(date, |earlier| earlier.min(date)));
    }
}

/// Whether a reminder of this date belongs in memory.
pub(super) fn is_near(date: u64, now: u64) -> bool {
    date.saturating_sub(now) <= REMINDER_REACH.as_nanos() as u64
}

impl Book {
    /// No fewer than there are: one that was left in the store and then changed may count again.
    pub fn count(&self) -> usize {
        self.kept.len() + self.left_count
    }

    pub fn is_kept(&self, key: &[u8]) -> bool {
        self.kept.contains(key)
    }

    pub fn is_current(&self, kept: &Arc<Kept>) -> bool {
        self.kept.get(kept.key()).is_some_and(|it| Arc::ptr_eq(&it.0, kept))
    }

    /// The kept reminders whose keys start with `prefix`.
    pub fn kept_of(&self, prefix: &[u8]) -> impl Iterator<Item = &Arc<Kept>> {
        let from = self.kept.range::<[u8], _>((Included(prefix), Unbounded));
        from.map(|it| &it.0).take_while(move |kept| kept.key().starts_with(prefix))
    }

    pub fn hash_of(&self, grain: &[u8]) -> u32 {
        self.hasher.hash_one(grain) as u32
    }

    /// Whether the store may have reminders of this grain that are not kept.
    pub fn may_have_left(&self, grain: &[u8]) -> bool {
        let shard = Id::shard_in(grain);
        self.unread.contains(&shard)
            || self.left.get(&shard).is_some_and(|left| left.grains.contains(&self.hash_of(grain)))
    }

    pub fn may_have_any(&self) -> bool {
        self.count() > 0 || !self.unread.is_empty()
    }

    /// Says which shards have yet to be read.
    pub fn set_unread(&mut self, shards: Range<usize>) {
        self.unread = shards.collect();
    }

    /// Notes that the store may have a reminder which the book was not told of.
    pub fn doubt(&mut self, id: &Id) {
        let hash = self.hash_of(&id.grain);
        self.change_left(id.shard(), |left| {
            left.add(hash, None);
            left.is_stale = true;
        });
    }

    /// The shards that may count more reminders than they have.
    pub fn stale_shards(&self) -> Vec<(usize, u64)> {
        let stale = self.left.iter().filter(|(_, left)| left.is_stale);
        stale.map(|(&shard, _)| (shard, self.releases_of(shard))).collect()
    }

    /// How many reminders a reading of the shard is likely to find.
    pub fn expected_in(&self, shard: usize) -> usize {
        let kept = self.kept_of(&(shard as u16).to_be_bytes()).take(REMINDERS_AT_ONCE).count();
        kept + self.left.get(&shard).map_or(0, |left| left.count)
    }

    /// Notes what the store now has under `id`.
    pub fn set(&mut self, id: &Id, entry: Option<&Entry>, now: u64) {
        let key = id.encode();
        if !self.is_kept(&key) && self.may_have_left(&id.grain) {
            self.change_left(id.shard(), |left| left.is_stale = true);
        }
        self.remove(&key);
        match entry {
            Some(entry) if is_near(entry.due.at, now) => self.keep(id, entry, entry.due.at, false),
            Some(entry) => {
                let hash = self.hash_of(&id.grain);
                self.change_left(id.shard(), |left| {
                    left.add(hash, Some(entry.due.at));
                    // Most may have been replaced or cancelled by now.
                    if left.count > 2 * left.read + REMINDERS_AT_ONCE {
                        left.read_by(now);
                    }
                });
            }
            None => {}
        }
    }

    /// Keeps a reminder in the place of any of its id, to tick at `date`.
    pub fn keep(&mut self, id: &Id, entry: &Entry, date: u64, has_failed: bool) {
        let key = id.encode();
        self.remove(&key);
        self.numbers += 1;
        let kept = Arc::new(Kept {
            record: [&key[..], &entry.encode()].concat().into(),
            key_size: key.len().try_into().expect("the store has taken this key"),
            has_failed,
            place: (date, self.numbers),
        });
        self.agenda.insert(kept.place, kept.clone());
        self.kept.insert(ByKey(kept));
    }

    pub fn remove(&mut self, key: &[u8]) {
        if let Some(ByKey(kept)) = self.kept.take(key) {
            self.agenda.remove(&kept.place);
        }
    }

    /// Takes what a reading of the shard has left in the store.
    pub fn set_left(&mut self, shard: usize, found: Left) {
        self.unread.remove(&shard);
        self.change_left(shard, |left| *left = Left { read: found.count, ..found });
    }

    pub fn read_again(&mut self, shard: usize, date: u64) {
        self.change_left(shard, |left| left.read_by(date));
    }

    fn change_left(&mut self, shard: usize, change: impl FnOnce(&mut Left)) {
        let left = self.left.entry(shard).or_default();
        if let Some(date) = left.next_read {
            self.reads.remove(&(date, shard));
        }
        self.left_count -= left.count;
        change(left);
        self.left_count += left.count;
        self.reads.extend(left.next_read.map(|date| (date, shard)));
    }

    /// Forgets all reminders of a shard.
    #[cfg(feature = "cluster")]
    pub fn release(&mut self, shard: usize) {
        let all = Vec::from_iter(self.kept_of(&(shard as u16).to_be_bytes()).cloned());
        all.iter().for_each(|kept| self.remove(kept.key()));
        self.set_left(shard, Left::default());
        self.unread.insert(shard);
        *self.releases.entry(shard).or_default() += 1;
    }

    pub fn releases_of(&self, shard: usize) -> u64 {
        self.releases.get(&shard).copied().unwrap_or(0)
    }

    /// When there will be work. Ticks do not count while there is no room to start one.
    pub fn next_date(&self) -> Option<u64> {
        let read = self.reads.first().map(|&(date, _)| date);
        self.next_tick().into_iter().chain(read).min()
    }

    fn next_tick(&self) -> Option<u64> {
        let due = self.agenda.first_key_value().map(|(&(date, _), _)| date);
        let admitted = self.admitted.front().map(|&(date, _)| date);
        due.into_iter().chain(admitted).min().filter(|_| self.starting < REMINDERS_AT_ONCE)
    }

    /// The earliest work that is due. A grain's many ticks wait for its share, so that other grains' do
    /// not wait behind them.
    pub fn take_due(&mut self, now: u64) -> Option<Work> {
        loop {
            let date = self.next_date().filter(|&date| date <= now)?;
            if self.reads.first().is_some_and(|&(first, _)| first == date) {
                let due = self.reads.iter().take_while(|&&(date, _)| date <= now);
                let shards =
                    Vec::from_iter(due.map(|&(_, shard)| (shard, self.releases_of(shard))));
                for &(shard, _) in &shards {
                    self.change_left(shard, |left| {
                        (left.next_read, left.read) = (None, left.count)
                    });
                }
                return Some(Work::Read(shards));
            }
            if let Some((_, kept)) = self.admitted.pop_front_if(|(since, _)| *since == date) {
                self.starting += 1;
                return Some(Work::Tick(kept));
            }
            let (_, kept) = self.agenda.pop_first().expect("the date is a tick's");
            let share = self.shares.entry(kept.id().grain).or_default();
            if share.starting < REMINDERS_OF_A_GRAIN {
                share.starting += 1;
                self.starting += 1;
                return Some(Work::Tick(kept));
            }
            share.waiting.push_back(kept);
        }
    }

    /// Frees the room of one of a grain's ticks.
    pub fn has_started(&mut self, grain: &[u8], now: u64) {
        let share = self.shares.get_mut(grain).expect("a tick of it is starting");
        self.starting -= 1;
        match share.waiting.pop_front() {
            Some(next) => self.admitted.push_back((now, next)),
            None if share.starting > 1 => share.starting -= 1,
            None => drop(self.shares.remove(grain)),
        }
    }
}

impl Borrow<[u8]> for ByKey {
    fn borrow(&self) -> &[u8] {
        self.0.key()
    }
}

impl PartialEq for ByKey {
    fn eq(&self, other: &Self) -> bool {
        self.0.key() == other.0.key()
    }
}

impl Eq for ByKey {}

impl PartialOrd for ByKey {
    fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for ByKey {
    fn cmp(&self, other: &Self) -> std::cmp::Ordering {
        self.0.key().cmp(other.0.key())
    }
}
