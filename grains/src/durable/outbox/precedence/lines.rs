//! The sender's side: which stored transactions each of its next messages has to follow. It does no I/O.

use std::any::TypeId;
use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use smallvec::SmallVec;

use crate::envelope::RecordKey;

/// A grain's type and key.
pub type Grain = (TypeId, SmallVec<[u8; 16]>);

/// The most transactions that one takes over from those before it. With more, it waits for those themselves.
const MOST_TAKEN_OVER: usize = 8;

#[derive(Default)]
pub struct Lines {
    senders: HashMap<u64, Sender>,
    /// The sender of each unfinished transaction.
    owners: HashMap<RecordKey, u64>,
}

#[derive(Default)]
struct Sender {
    lines: HashMap<Grain, Line>,
    /// Its unfinished transactions by their sequence numbers, each with the grains whose lines may name it.
    transactions: BTreeMap<(u64, RecordKey), Vec<Grain>>,
}

/// What one sender has under way for one grain.
#[derive(Default)]
struct Line {
    /// Once these transactions have ended, all have.
    last: Vec<RecordKey>,
    /// What the last message or transaction has waited for. A coordinator keeps its own transactions in order, so
    /// another one for it need wait only for the same.
    waits_for: Vec<RecordKey>,
}

/// What a new transaction has replaced in its grains' lines.
pub struct Replaced {
    sender: u64,
    last: Vec<(Grain, Vec<RecordKey>)>,
}

impl Lines {
    pub fn has(&self, sender: u64) -> bool {
        self.senders.contains_key(&sender)
    }

    /// Notes a message for these grains, and gives the transactions that must end before it is delivered.
    pub fn message(&mut self, sender: u64, grains: &[Grain]) -> Vec<RecordKey> {
        let Some(own) = self.senders.get_mut(&sender) else { return Vec::new() };
        let before = own.union(grains, |line| &line.last);
        grains.iter().for_each(|grain| own.add(grain, &before));
        before
    }

    /// The same for a transaction whose record has this key.
    pub fn transaction(
        &mut self,
        sender: u64,
        key: RecordKey,
        grains: Vec<Grain>,
    ) -> (Vec<RecordKey>, Replaced) {
        let own = self.senders.entry(sender).or_default();
        let is_in_order = |line: &Line| line.last.iter().all(|it| it.shard == key.shard);
        let mut before =
            own.union(&grains, |line| if is_in_order(line) { &line.waits_for } else { &line.last });
        if before.len() > MOST_TAKEN_OVER {
            before = own.union(&grains, |line| &line.last);
        }
        let replace = |grain: &Grain| {
            let line = Line { last: vec![key], waits_for: before.clone() };
            Some((grain.clone(), own.lines.insert(grain.clone(), line)?.last))
        };
        let last = grains.iter().filter_map(replace).collect();
        own.transactions.insert((key.sequence, key), grains);
        self.owners.insert(key, sender);
        (before, Replaced { sender, last })
    }

    /// For a transaction that may not have been stored, and so cannot stand for the earlier ones.
    pub fn restore(&mut self, Replaced { sender, last }: Replaced) {
        let Some(own) = self.senders.get_mut(&sender) else { return };
        last.iter().for_each(|(grain, keys)| own.add(grain, keys));
    }

    /// Notes a transaction that an earlier run, or another node, has stored. They come in the order of their keys.
    pub fn inherit(&mut self, sender: u64, key: RecordKey, grains: Vec<Grain>) {
        if self.owners.insert(key, sender).is_some() {
            return;
        }
        let own = self.senders.entry(sender).or_default();
        own.transactions.insert((key.sequence, key), Vec::new());
        for grain in &grains {
            if let Some(line) = own.lines.get_mut(grain) {
                line.last
                    .retain(|it| (it.shard, it.source) != (key.shard, key.source) || *it > key);
            }
            own.add(grain, &[key]);
        }
    }

    /// Forgets a transaction that has ended.
    pub fn end(&mut self, key: RecordKey) {
        let Some(sender) = self.owners.remove(&key) else { return };
        let own = self.senders.get_mut(&sender).expect("it has a transaction");
        for grain in own.transactions.remove(&(key.sequence, key)).expect("it has an owner") {
            let Some(line) = own.lines.get_mut(&grain) else { continue };
            line.last.retain(|it| *it != key);
            if line.last.is_empty() {
                own.lines.remove(&grain);
            }
        }
        if own.transactions.is_empty() {
            self.senders.remove(&sender);
        }
    }

    pub fn has_ended(&self, key: RecordKey) -> bool {
        !self.owners.contains_key(&key)
    }

    /// The transactions that a call for these grains has to wait for. It leaves out those that need a grain
    /// which `is_calling`, or follow such a one: they are a later turn of that grain.
    pub fn call(
        &self,
        sender: u64,
        grains: &[Grain],
        is_calling: impl Fn(&Grain) -> bool,
    ) -> Vec<RecordKey> {
        let Some(own) = self.senders.get(&sender) else { return Vec::new() };
        let (mut later, mut before) = (HashSet::<&Grain>::default(), Vec::new());
        if own.union(grains, |line| &line.last).is_empty() {
            return before;
        }
        for (&(_, key), others) in &own.transactions {
            if others.iter().any(|grain| later.contains(grain) || is_calling(grain)) {
                later.extend(others);
            } else if others.iter().any(|grain| grains.contains(grain)) {
                before.push(key);
            }
        }
        before
    }
}

impl Sender {
    /// The unfinished transactions that `pick` names in these grains' lines, each once.
    fn union(&self, grains: &[Grain], pick: impl Fn(&Line) -> &Vec<RecordKey>) -> Vec<RecordKey> {
        let keys = grains.iter().filter_map(|grain| self.lines.get(grain)).flat_map(pick).copied();
        let mut keys = Vec::from_iter(
            keys.filter(|&key| self.transactions.contains_key(&(key.sequence, key))),
        );
        keys.sort_unstable();
        keys.dedup();
        keys
    }

    /// Makes all that follows for a grain wait for these transactions too.
    fn add(&mut self, grain: &Grain, keys: &[RecordKey]) {
        for &key in keys {
            let Some(named_by) = self.transactions.get_mut(&(key.sequence, key)) else { continue };
            let line = self.lines.entry(grain.clone()).or_default();
            if !line.last.contains(&key) {
                line.last.push(key);
                named_by.push(grain.clone());
            }
            line.waits_for.clone_from(&line.last);
        }
    }
}
