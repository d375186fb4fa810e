//! Which stored records are due at this silo. It does no I/O, and is told what happens.
//!
//! A record arrives in two ways: from the silo's own commit, and from a read of the store. The rules:
//!
//! 1. A record is handed out once, until its holder [releases](Inbox::release) it.
//! 2. A sender's records for one shard are handed out in the order of their keys. A sender commits
//!    one record after the other and a read lists them as of one moment, so a read never finds a
//!    later record without the earlier ones. The silo's own commits take a short cut, which is open
//!    only while no read can find anything older: otherwise they wait for the next read to end.
//! 3. One read runs at a time.
//! 4. A read leaves out a record whose commit this silo still waits for, since its sender sends nothing
//!    later until then. If the shard has been closed meanwhile, the lease may have ended and the sender
//!    gone on elsewhere, so the read takes it.

use std::collections::{HashMap, HashSet};

use crate::envelope::{Kind, RecordKey, SLOTS};

pub struct Inbox<T> {
    shards: Vec<Shard<T>>,
    known: HashMap<RecordKey, Known, foldhash::fast::RandomState>,
    /// While a read runs, the records that have been removed since it began. It may still find them.
    removed: Option<Vec<RecordKey>>,
    /// Own records that a read has taken before their commit's outcome was known.
    found_early: HashSet<RecordKey>,
}

struct Shard<T> {
    state: State<T>,
    /// Rises whenever the shard opens or closes.
    term: u64,
    /// Rises whenever the shard needs a read.
    doubts: u64,
    /// Whether no read has ended since it opened.
    is_unread: bool,
}

enum State<T> {
    Closed,
    /// The store may have older records than these, which wait for a read.
    Loading(Vec<(RecordKey, T)>),
    Open,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Known {
    /// This silo's commit of it has no outcome yet. It began in this term of the shard.
    Writing(u64),
    /// It waits for a read to end, has been handed out, or has just been removed.
    Taken,
}

/// What follows from a commit of one of the silo's own records.
pub enum Written<T> {
    /// It is due now.
    Due(T),
    /// It is due after the next read.
    NeedsRead,
    /// Its shard is closed here.
    Elsewhere,
}

/// A read in progress: each shard's term and doubts when it began, unless the shard was closed.
pub struct Read(Vec<Option<(u64, u64)>>);

impl Read {
    pub fn shards(&self) -> Vec<bool> {
        self.0.iter().map(Option::is_some).collect()
    }
}

impl<T> Default for Inbox<T> {
    fn default() -> Self {
        let shards = (0..SLOTS).map(|_| Shard {
            state: State::Closed,
            term: 0,
            doubts: 0,
            is_unread: false,
        });
        Self {
            shards: shards.collect(),
            known: HashMap::default(),
            removed: None,
            found_early: HashSet::new(),
        }
    }
}

impl<T> Inbox<T> {
    pub fn is_closed(&self, shard: usize) -> bool {
        matches!(self.shards[shard].state, State::Closed)
    }

    /// By shard, whether what a read finds is from before the shard opened.
    pub fn unread(&self) -> Vec<bool> {
        self.shards.iter().map(|shard| shard.is_unread).collect()
    }

    /// Makes a shard this silo's. Its records are due after the next read.
    pub fn open(&mut self, shard: usize) {
        if self.is_closed(shard) {
            self.shards[shard].term += 1;
            self.shards[shard].state = State::Open;
            self.shards[shard].is_unread = true;
            self.doubt(shard);
        }
    }

    /// Gives what was waiting for a read. Records that were handed out are still to be released.
    pub fn close(&mut self, shard: usize) -> Vec<T> {
        self.shards[shard].term += 1;
        let State::Loading(waiting) =
            std::mem::replace(&mut self.shards[shard].state, State::Closed)
        else {
            return Vec::new();
        };
        let forget = |(key, record)| {
            self.known.remove(&key);
            record
        };
        waiting.into_iter().map(forget).collect()
    }

    /// Comes before the commit of one of the silo's own records.
    pub fn writing(&mut self, key: RecordKey) {
        let earlier = self.known.insert(key, Known::Writing(self.shards[key.shard()].term));
        assert_eq!(earlier, None, "{key:?} is written twice");
    }

    /// The same for a record whose messages this silo's device has already. It counts as handed out.
    pub fn keeping(&mut self, key: RecordKey) {
        assert_eq!(self.known.insert(key, Known::Taken), None, "{key:?} is written twice");
    }

    /// That commit has ended for good. Without `record`, only a read can tell whether it was applied.
    pub fn written(&mut self, key: RecordKey, record: Option<T>) -> Written<T> {
        if self.found_early.remove(&key) {
            return Written::NeedsRead;
        }
        let began = self.known.remove(&key);
        assert!(matches!(began, Some(Known::Writing(_))), "{key:?} was not being written");
        let shard = &mut self.shards[key.shard()];
        // If the shard was elsewhere meanwhile, the record may have been run there.
        let record = record.filter(|_| began == Some(Known::Writing(shard.term)));
        match (&mut shard.state, record) {
            (State::Closed, _) => Written::Elsewhere,
            (State::Open, Some(record)) => {
                self.known.insert(key, Known::Taken);
                Written::Due(record)
            }
            (State::Loading(waiting), Some(record)) => {
                self.known.insert(key, Known::Taken);
                waiting.push((key, record));
                Written::NeedsRead
            }
            (_, None) => {
                self.doubt(key.shard());
                Written::NeedsRead
            }
        }
    }

    /// That commit was not applied.
    pub fn not_written(&mut self, key: RecordKey) {
        if self.found_early.remove(&key) {
            return;
        }
        let began = self.known.remove(&key);
        assert!(matches!(began, Some(Known::Writing(_))), "{key:?} was not being written");
    }

    /// Takes back a record that was handed out. Unless it `is_removed` from the store, the next read
    /// finds it again.
    pub fn release(&mut self, key: RecordKey, is_removed: bool) {
        match &mut self.removed {
            Some(removed) if is_removed => removed.push(key),
            _ => assert_eq!(self.known.remove(&key), Some(Known::Taken), "{key:?} was not out"),
        }
    }

    pub fn begin_read(&mut self) -> Read {
        self.end_read();
        self.removed = Some(Vec::new());
        let note =
            |it: &Shard<T>| (!matches!(it.state, State::Closed)).then_some((it.term, it.doubts));
        Read(self.shards.iter().map(note).collect())
    }

    /// Whether a record that a read has listed is to be fetched.
    pub fn wants(&self, read: &Read, key: RecordKey) -> bool {
        let term = self.shards[key.shard()].term;
        let is_free = |known: &Known| matches!(known, Known::Writing(began) if *began != term);
        read.0[key.shard()].is_some_and(|(began, _)| began == term)
            && self.known.get(&key).is_none_or(is_free)
    }

    /// Ends a read with the records that it [wanted](Self::wants), and gives all that are due, in
    /// order.
    pub fn fetched(&mut self, read: &Read, records: Vec<(RecordKey, T)>) -> Vec<(RecordKey, T)> {
        let mut due = Vec::new();
        for (key, record) in records {
            if self.wants(read, key) {
                if self.known.insert(key, Known::Taken).is_some() {
                    self.found_early.insert(key);
                }
                match &mut self.shards[key.shard()].state {
                    State::Loading(waiting) => waiting.push((key, record)),
                    _ => due.push((key, record)),
                }
            }
        }
        for (shard, began) in self.shards.iter_mut().zip(&read.0) {
            if *began == Some((shard.term, shard.doubts))
                && let State::Loading(waiting) = &mut shard.state
            {
                due.append(waiting);
                (shard.state, shard.is_unread) = (State::Open, false);
            }
        }
        self.end_read();
        // A transaction's grains are in several shards, so the order goes across those.
        due.sort_unstable_by_key(|(key, _)| {
            (key.shard() >= Kind::Resident.whole(), key.is_new, key.sequence, key.source, key.shard)
        });
        due
    }

    /// Whether a shard of a read that has [fetched](Self::fetched) its records still holds them back.
    pub fn is_cut_short(&self, read: &Read) -> bool {
        self.shards.iter().zip(&read.0).any(|(shard, began)| {
            began.is_some_and(|(term, _)| term == shard.term)
                && matches!(shard.state, State::Loading(_))
        })
    }

    /// Ends a read that has failed.
    pub fn end_read(&mut self) {
        for key in self.removed.take().unwrap_or_default() {
            self.known.remove(&key);
        }
    }

    fn doubt(&mut self, shard: usize) {
        let shard = &mut self.shards[shard];
        shard.doubts += 1;
        if let State::Open = shard.state {
            shard.state = State::Loading(Vec::new());
        }
    }
}
