//! Keeps a sender's order around its stored transactions, which go to a coordinator and not to their grains.
//!
//! A later record for one of a transaction's grains names the transaction's record, and its receiver keeps it
//! [waiting] until the store no longer has that. The sender knows what to name from its [lines]. An earlier
//! record needs no name, since a holder delivers what is stored before it stops a grain. Records wait only for
//! older ones of their own sender, so they cannot wait in a circle.

mod lines;
mod waiting;

use std::sync::Arc;

use foldhash::HashSet;
pub(crate) use lines::Grain;
use lines::{Lines, Replaced};
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
pub(super) use waiting::Waiting;

use super::backlog::Weight;
use super::delivery::{Entry, Handed};
use super::held_back::Order;
use super::packing::{Draft, Packing, Step};
use super::{Outbox, Place, insist};
use crate::envelope::{Envelope, Kind, Record, RecordKey, SLOTS};

/// The sender of all that a silo's resident grains send, which its snapshots store one after the other.
pub const RESIDENT_GRAINS: u64 = 1;

/// Set in the number of each sender that is one host grain.
const ONE_GRAIN: u64 = 1 << 63;

/// The number by which every node and every run knows the host grain with this name. Two that share one by chance only
/// wait for each other.
pub fn sender_named(name: &[&[u8]]) -> u64 {
    crate::format::fnv1a(name.iter().copied().flatten().copied()) | ONE_GRAIN
}

/// The number of a round of transactions as a sender.
pub fn round_named(name: &[u8]) -> u64 {
    sender_named(&[name]) & !ONE_GRAIN | 1 << 62
}

/// Is equal for senders whose transactions keep one order. Only a host grain has the same number in all that it sends.
pub fn order_of(sender: u64) -> u64 {
    if sender & ONE_GRAIN == 0 { 0 } else { sender }
}

#[derive(Default)]
pub struct Precedence {
    /// Locked after `held_back`.
    lines: Mutex<Lines>,
    /// Changes when transactions have left the lines.
    shortened: watch::Sender<()>,
    /// Rung when a transaction has ended that other nodes may wait for.
    has_news: Notify,
}

/// The transactions of a commit that is under way.
pub(super) type Started = Vec<(RecordKey, Replaced)>;

impl Outbox {
    /// Gives each of a packing's records its key, and has it name the transactions that it must follow. A message for a
    /// resident grain that has to wait gets a record of its own.
    pub(super) fn line_up(&self, packing: &mut Packing) -> (Vec<RecordKey>, Started) {
        let (sender, mut keys, mut started) = (packing.sender, Vec::new(), Started::new());
        let mut lines = self.precedence.lines.lock();
        for step in std::mem::take(&mut packing.steps) {
            let Step::Store(mut draft) = step else {
                packing.steps.push(step);
                continue;
            };
            let (key, mut followers) = (self.next_key(draft.shard, draft.is_new), Vec::new());
            match sender {
                Some(sender) if self.is_coordinated(&draft.record) => {
                    let grains = self.grains_of(&draft.record.envelopes[0], 0);
                    let (waits_for, replaced) = lines.transaction(sender, key, grains);
                    (draft.record.sender, draft.record.waits_for) = (sender, waits_for);
                    started.push((key, replaced));
                }
                // What comes back from a device has waited already, and is older than the unfinished transactions.
                Some(sender) if draft.is_new && lines.has(sender) => {
                    followers = draft.split(sender, |envelope, at| {
                        lines.message(sender, &self.grains_of(envelope, at))
                    });
                }
                _ => {}
            }
            keys.push(key);
            keys.extend(followers.iter().map(|it: &Draft| self.next_key(it.shard, it.is_new)));
            packing.steps.extend([draft].into_iter().chain(followers).map(Step::Store));
        }
        drop(lines);
        self.note_transactions(&started, |waiting, key| waiting.note(key, waiting::UNSTORED));
        (keys, started)
    }

    fn note_transactions(
        &self,
        started: &Started,
        note: impl Fn(&mut Waiting<(Entry, Weight)>, RecordKey),
    ) {
        if !started.is_empty() {
            let mut order = self.held_back.lock();
            started.iter().for_each(|&(key, _)| note(&mut order.waiting, key));
        }
    }

    /// The commit of these transactions has ended for good. Unless it `is_stored`, it may not have been applied,
    /// and this gives their keys.
    pub(super) fn committed(&self, started: Started, is_stored: bool) -> Vec<RecordKey> {
        self.note_transactions(&started, |waiting, key| {
            waiting.note_commit(key, self.reads.last())
        });
        let restore = |(key, replaced)| {
            self.precedence.lines.lock().restore(replaced);
            key
        };
        started.into_iter().filter(|_| !is_stored).map(restore).collect()
    }

    /// Ends those of these transactions that the store lacks.
    pub(super) async fn find_ended(self: &Arc<Self>, keys: Vec<RecordKey>) {
        for key in keys {
            if !insist(|| self.has_record(key)).await {
                self.end_transactions(vec![key]);
            }
        }
    }

    pub(super) fn is_coordinated(&self, record: &Record) -> bool {
        matches!(&record.envelopes[..], [Envelope { count: 1, address, .. }] if address.needs_coordinator(self.is_in_cluster()))
    }

    /// The grains that one of an envelope's messages is for.
    fn grains_of(&self, envelope: &Envelope, at: usize) -> Vec<Grain> {
        let message = &envelope.bytes[at * envelope.stride()..][..envelope.stride()];
        if envelope.address.is_transaction() {
            return self.transactions.grains_of(self, &envelope.with(1, message.to_vec()));
        }
        let grain = self.receivers.at(&envelope.address).filter(|_| !envelope.to_all).map(|it| {
            match &it.place {
                Place::Resident { grain, .. } => grain.state.id,
                Place::Host { grain, .. } => grain.id,
            }
        });
        Vec::from_iter(grain.map(|grain| (grain, message[..envelope.key_size].into())))
    }

    /// Notes the transactions among records that were stored before their senders came to this silo.
    pub(super) fn inherit(&self, mut records: Vec<(RecordKey, Record)>) {
        records.retain(|(_, record)| record.sender != 0);
        records.sort_unstable_by_key(|(key, _)| key.sequence);
        let (mut order, mut lines) = (self.held_back.lock(), self.precedence.lines.lock());
        for (key, record) in records {
            let grains = self.grains_of(&record.envelopes[0], 0);
            if self.is_coordinated(&record) {
                order.waiting.note(key, self.reads.last());
                lines.inherit(record.sender, key, grains);
            } else {
                // One that a device runs makes all of its grains wait as it does.
                lines.message(record.sender, &grains);
            }
        }
    }

    /// The shards whose records can be transactions.
    pub(super) fn coordinators(&self) -> impl Iterator<Item = usize> {
        let has_any = self.transactions.has_any();
        [Kind::Resident, Kind::Host]
            .into_iter()
            .filter(move |_| has_any)
            .map(|kind| kind.shards().start)
    }

    /// Learns from a node's read, which has `listed` the coordinators' records together with those that it has `found`.
    pub(super) fn note_read(
        self: &Arc<Self>,
        order: &mut Order,
        (read, listed): (u64, &HashSet<RecordKey>),
        found: &[(RecordKey, Entry)],
        handed: &mut Handed,
    ) -> Vec<RecordKey> {
        let named = found.iter().flat_map(|(_, entry)| &entry.record).flat_map(|it| &it.waits_for);
        named.filter(|key| listed.contains(key)).for_each(|&key| order.waiting.note(key, read));
        let ended = order.waiting.missing(read, listed);
        order
            .waiting
            .end(&ended)
            .into_iter()
            .for_each(|(entry, _)| self.deliver(order, entry, handed));
        ended
    }

    /// Delivers what has waited for transactions whose records the store does not have.
    pub(super) fn end_transactions(self: &Arc<Self>, keys: Vec<RecordKey>) {
        if keys.is_empty() {
            return;
        }
        let (mut order, mut handed) = (self.held_back.lock(), Handed::default());
        order
            .waiting
            .end(&keys)
            .into_iter()
            .for_each(|(entry, _)| self.deliver(&mut order, entry, &mut handed));
        drop(order);
        self.precedence.has_news.notify_one();
        let own = self.clone();
        drop(self.detach(Box::pin(async move { own.shorten_lines(&keys).await })));
    }

    /// Releases the calls that waited for these transactions, after the device has the messages that waited for them.
    /// A read and the coordinator may both learn of an end, and only the first delivers those.
    pub(super) async fn shorten_lines(&self, ended: &[RecordKey]) {
        if ended.iter().all(|&key| self.precedence.lines.lock().has_ended(key)) {
            return;
        }
        self.runtime.injections_taken().await;
        let mut lines = self.precedence.lines.lock();
        if let Some(peers) = self.peers() {
            peers.doubt_reads();
        }
        ended.iter().for_each(|&key| lines.end(key));
        self.precedence.shortened.send_replace(());
    }

    /// Tells all nodes when transactions have ended here.
    pub(super) async fn keep_announcing(self: Arc<Self>) {
        loop {
            self.precedence.has_news.notified().await;
            if let Some(peers) = self.peers() {
                peers.hint((0..SLOTS).collect(), true);
            }
        }
    }

    /// Gives what ends once a sender's call for these grains can pass none of its stored transactions, unless that is
    /// so now. It does not wait for those that need a grain which `is_calling`.
    pub fn before_call(
        self: &Arc<Self>,
        sender: u64,
        grains: &[Grain],
        is_calling: &dyn Fn(&Grain) -> bool,
    ) -> Option<impl Future<Output = ()> + Send + use<>> {
        let lines = Some(self.precedence.lines.lock()).filter(|lines| lines.has(sender))?;
        let before = Some(lines.call(sender, grains, is_calling)).filter(|it| !it.is_empty())?;
        let (own, mut shortened) = (self.clone(), self.precedence.shortened.subscribe());
        let have_ended = move || {
            let lines = own.precedence.lines.lock();
            before.iter().all(|&key| lines.has_ended(key))
        };
        Some(async move { while shortened.changed().await.is_ok() && !have_ended() {} })
    }
}
