//! The records of messages that had reached the device at its last snapshot, and had not run.
//!
//! Each snapshot replaces them, except those of waiting events, which are many and stay long. A pile of those keeps
//! its keys, and so its place in the order, and is written again only when it has lost some.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use warpgrain_bridge::resident::{Batch, Durability, Snapshot, To};

use super::packing::Step;
use super::{Outbox, Receipt};
use crate::envelope::{OUTBOX, RecordKey, SLOTS};
use crate::store::{Commit, Expect};

#[derive(Default)]
pub struct InFlight {
    messages: Vec<Receipt>,
    /// By their ids.
    piles: HashMap<u64, Pile>,
}

struct Pile {
    count: usize,
    /// That of its first record in each shard.
    sequence: u64,
    records: HashMap<RecordKey, Receipt>,
}

impl InFlight {
    /// Gives the writes of a snapshot's records, and the records that are to be removed with them.
    pub fn replace(
        &mut self,
        outbox: &Arc<Outbox>,
        snapshot: &mut Snapshot,
    ) -> (Commit, Vec<Receipt>) {
        let (mut commit, old) = (Commit::new(), std::mem::take(self));
        let Self { messages: mut removed, piles: mut old } = old;
        // No shard has more records than there are messages.
        let reserve = |count: usize| outbox.sequence.fetch_add(count as u64, SeqCst);
        for events in snapshot.waiting.drain(..) {
            let new =
                || Pile { count: 0, sequence: reserve(events.count()), records: HashMap::new() };
            let mut pile = old.remove(&events.id()).unwrap_or_else(new);
            if std::mem::replace(&mut pile.count, events.count()) != events.count() {
                let mut before = std::mem::take(&mut pile.records);
                for (key, record) in records_of(outbox, &events.batches(), pile.sequence) {
                    pile.records
                        .insert(key, before.remove(&key).unwrap_or_else(|| keep(outbox, key)));
                    commit = commit.put(OUTBOX, &key.encode(), record, Expect::Any);
                }
                removed.extend(before.into_values());
            }
            self.piles.insert(events.id(), pile);
        }
        removed.extend(old.into_values().flat_map(|pile| pile.records.into_values()));

        let batches = std::mem::take(&mut snapshot.in_flight);
        let sequence = reserve(batches.iter().map(|batch| batch.count).sum());
        for (key, record) in records_of(outbox, &batches, sequence) {
            self.messages.push(keep(outbox, key));
            commit = commit.put(OUTBOX, &key.encode(), record, Expect::Any);
        }
        (commit, removed)
    }
}

fn keep(outbox: &Arc<Outbox>, key: RecordKey) -> Receipt {
    outbox.inbox.lock().keeping(key);
    Receipt::new(outbox, key, None)
}

/// In each shard, their keys count from `sequence`.
fn records_of(outbox: &Outbox, batches: &[Batch], sequence: u64) -> Vec<(RecordKey, Vec<u8>)> {
    if batches.is_empty() {
        return Vec::new();
    }
    let program = &outbox.receivers.program;
    let is_transaction = |batch: &Batch| matches!(batch.to, To::Method(method) if program.transaction(method).is_some());
    let mut packing =
        outbox.packing(outbox.runtime.cause(), true).in_flight(batches.iter().any(is_transaction));
    let mut next = [sequence; SLOTS];
    batches
        .iter()
        .for_each(|batch| packing.add(&outbox.envelope_of(batch), Durability::Checkpointed));
    let record = |step| {
        let Step::Store(draft) = step else { return None };
        let key = RecordKey {
            shard: draft.shard as u16,
            is_new: false,
            sequence: next[draft.shard],
            source: outbox.source,
        };
        next[draft.shard] += 1;
        Some((key, draft.record.encode(key)))
    };
    packing.steps.into_iter().filter_map(record).collect()
}
