//! The receiver's side: records that wait for transactions to end. It does no I/O.

use foldhash::{HashMap, HashSet};

use crate::envelope::RecordKey;

/// Stands for the number of a read, while a transaction's commit is under way and no read can miss it.
pub const UNSTORED: u64 = u64::MAX;

pub struct Waiting<T> {
    /// The transactions that the store may still have.
    unfinished: HashMap<RecordKey, Unfinished>,
    /// Each with what it waits for.
    records: HashMap<RecordKey, (Vec<RecordKey>, T)>,
}

struct Unfinished {
    /// A read with a higher number finds its record, unless it has ended.
    stored_by: u64,
    followers: Vec<RecordKey>,
}

impl<T> Default for Waiting<T> {
    fn default() -> Self {
        Self { unfinished: HashMap::default(), records: HashMap::default() }
    }
}

impl<T> Waiting<T> {
    /// Notes a transaction, or that one was stored sooner than known.
    pub fn note(&mut self, key: RecordKey, stored_by: u64) {
        let known =
            self.unfinished.entry(key).or_insert(Unfinished { stored_by, followers: Vec::new() });
        known.stored_by = known.stored_by.min(stored_by);
    }

    /// The same, unless it has ended meanwhile.
    pub fn note_commit(&mut self, key: RecordKey, stored_by: u64) {
        if self.unfinished.contains_key(&key) {
            self.note(key, stored_by);
        }
    }

    /// Keeps a record while any of these transactions is unfinished, and else gives it back.
    pub fn keep(&mut self, key: RecordKey, waits_for: Vec<RecordKey>, record: T) -> Option<T> {
        if !waits_for.iter().any(|it| self.unfinished.contains_key(it)) {
            return Some(record);
        }
        for transaction in &waits_for {
            if let Some(transaction) = self.unfinished.get_mut(transaction) {
                transaction.followers.push(key);
            }
        }
        self.records.insert(key, (waits_for, record));
        None
    }

    /// The transactions that the read with this number would have `listed`, had they not ended.
    pub fn missing(&self, read: u64, listed: &HashSet<RecordKey>) -> Vec<RecordKey> {
        let all = self.unfinished.iter();
        all.filter(|(key, it)| it.stored_by < read && !listed.contains(key))
            .map(|it| *it.0)
            .collect()
    }

    /// Gives the records that have waited only for these transactions, in order.
    pub fn end(&mut self, transactions: &[RecordKey]) -> Vec<T> {
        let ended = transactions.iter().filter_map(|key| self.unfinished.remove(key));
        let mut due = Vec::from_iter(ended.flat_map(|it| it.followers));
        due.retain(|key| {
            self.records
                .get(key)
                .is_some_and(|it| !it.0.iter().any(|it| self.unfinished.contains_key(it)))
        });
        due.sort_unstable_by_key(|key| (key.sequence, key.source));
        due.iter().filter_map(|key| Some(self.records.remove(key)?.1)).collect()
    }

    /// Takes out the records of the chosen shards.
    pub fn take(&mut self, chosen: &[bool]) -> Vec<(RecordKey, T)> {
        let taken = self.records.extract_if(|key, _| chosen.get(key.shard()) == Some(&true));
        taken.map(|(key, (_, record))| (key, record)).collect()
    }
}
