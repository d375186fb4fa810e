//! Puts the messages of one commit into records.

use std::collections::HashMap;
use std::sync::Arc;

use futures::future::BoxFuture;
use warpgrain_bridge::resident::{Cause, Credit, Durability};

use super::limits::{ENVELOPE_WEIGHT, RECORD_WEIGHT, TO_ALL_AT_ONCE};
use crate::directory::{Grains, Published};
use crate::envelope::{Envelope, Kind, Record, RecordKey};
use crate::format::PAGE_BYTES;
use crate::value::Payload;

/// Sends a message that is not stored. The future ends once the message has room.
pub type Release = Box<dyn FnOnce() -> BoxFuture<'static, ()> + Send>;

/// The messages of one commit, in order.
pub struct Packing {
    pub(super) steps: Vec<Step>,
    /// Whether messages for all grains of a type get a record in each shard.
    in_cluster: bool,
    /// Whether resident transactions go to a coordinator.
    coordinates: bool,
    /// Whether all further messages for resident grains go into one shard's records, which keeps their order with a
    /// transaction.
    is_in_one_shard: bool,
    /// The place among the steps of each resident shard's last record. Stored and volatile receivers
    /// have records apart, since theirs are removed at different times.
    open: HashMap<(usize, bool), usize, foldhash::fast::RandomState>,
    weight: usize,
    /// Whose they are, if they are to keep their order with that sender's transactions.
    pub sender: Option<u64>,
    /// What the next messages are part of.
    pub cause: Cause,
    pub recovered: bool,
    /// The shards for which they had reached their device already, and so come before all others.
    pub old: Vec<bool>,
    /// Their room in a subscriber's queue.
    pub credit: Vec<Arc<Credit>>,
}

pub(super) enum Step {
    Store(Draft),
    Release(Release),
    EndOfPart,
}

/// A record that has no key yet.
pub(super) struct Draft {
    pub shard: usize,
    pub is_new: bool,
    pub record: Record,
    /// A host grain's argument as it was sent, so that one in this silo gets the very value.
    pub argument: Option<Payload>,
    pub cause: Cause,
    pub credit: Vec<Arc<Credit>>,
    weight: usize,
}

impl Draft {
    /// Asks what each message has to wait for. Those that must wait become records of their own, which follow this one.
    pub fn split(
        &mut self,
        sender: u64,
        mut waits_for: impl FnMut(&Envelope, usize) -> Vec<RecordKey>,
    ) -> Vec<Self> {
        if let [only @ Envelope { count: 1, .. }] = &self.record.envelopes[..] {
            (self.record.waits_for, self.record.sender) = (waits_for(only, 0), sender);
            return Vec::new();
        }
        let (recovered, mut followers) = (self.record.recovered, Vec::new());
        for envelope in &mut self.record.envelopes {
            let (stride, mut rest) = (envelope.stride(), envelope.with(0, Vec::new()));
            for at in 0..envelope.count {
                let (message, waits_for) =
                    (&envelope.bytes[at * stride..][..stride], waits_for(envelope, at));
                if waits_for.is_empty() {
                    rest.count += 1;
                    rest.bytes.extend_from_slice(message);
                    continue;
                }
                let envelopes = vec![envelope.with(1, message.to_vec())];
                let record =
                    Record { recovered, sender, waits_for, envelopes, ..Record::default() };
                let (cause, credit) = (self.cause.clone(), self.credit.clone());
                let (shard, is_new) = (self.shard, self.is_new);
                followers.push(Self {
                    shard,
                    is_new,
                    record,
                    argument: None,
                    cause,
                    credit,
                    weight: 0,
                });
            }
            *envelope = rest;
        }
        self.record.envelopes.retain(|envelope| envelope.count > 0);
        followers
    }
}

impl Packing {
    pub(super) fn new(cause: Cause, recovered: bool, in_cluster: bool) -> Self {
        let (steps, open) = Default::default();
        Self {
            steps,
            in_cluster,
            coordinates: in_cluster,
            is_in_one_shard: false,
            open,
            weight: 0,
            sender: None,
            cause,
            recovered,
            old: Vec::new(),
            credit: Vec::new(),
        }
    }

    /// For messages that a device has already, of which some may be transactions.
    pub(super) fn in_flight(self, has_transactions: bool) -> Self {
        Self { coordinates: false, is_in_one_shard: has_transactions && !self.in_cluster, ..self }
    }

    /// An empty one for the same commit.
    pub fn sibling(&self) -> Self {
        Self::new(self.cause.clone(), self.recovered, self.in_cluster)
    }

    /// Adds those of another.
    pub fn append(&mut self, mut other: Self) {
        self.open.clear();
        self.weight += other.weight;
        self.steps.append(&mut other.steps);
    }

    /// Ends a part of its messages, whose rooms a sender is to wait for apart from the others'.
    pub fn end_part(&mut self) {
        self.steps.push(Step::EndOfPart);
    }

    /// What its messages will add to the backlog.
    pub fn weight(&self) -> usize {
        self.weight
    }

    /// Adds a message of so many bytes that only waits for the commit.
    pub fn add_unstored(&mut self, bytes: usize, release: Release) {
        self.weight += RECORD_WEIGHT + bytes;
        self.steps.push(Step::Release(release));
    }

    /// Adds one message for a host grain, with the value that its bytes were made from.
    pub fn add_value(&mut self, envelope: Envelope, argument: Payload) {
        let shard = Kind::Host.shard_of(&envelope.bytes[..envelope.key_size]);
        self.begin(shard, Some(envelope)).argument = Some(argument);
    }

    /// Adds what some grains get of a topic's messages.
    pub fn add_published(&mut self, published: &Published, grains: &Grains) {
        published
            .envelopes(grains)
            .iter()
            .for_each(|envelope| self.add(envelope, grains.durability));
    }

    /// Sees to it that the commit has a record, by which it can be stopped if its outcome is unknown.
    pub fn ensure_record(&mut self, shard: usize) {
        if !self.steps.iter().any(|step| matches!(step, Step::Store(_))) {
            self.begin(shard, None);
        }
    }

    /// Adds messages for grains that have the durability `to`.
    pub fn add(&mut self, envelope: &Envelope, to: Durability) {
        let kind = envelope.address.kind;
        if envelope.address.needs_coordinator(self.coordinates) {
            // One coordinator gets them all, in order.
            self.open.clear();
            for (key, argument) in envelope.iter() {
                self.begin(kind.shards().start, Some(envelope.with(1, [key, argument].concat())));
            }
            return;
        }
        if envelope.address.is_transaction()
            && !self.in_cluster
            && !std::mem::replace(&mut self.is_in_one_shard, true)
        {
            self.open.clear();
        }
        if !envelope.to_all {
            let only = (self.is_in_one_shard && kind == Kind::Resident).then_some(0);
            return self.add_by(envelope, to, |key| only.unwrap_or_else(|| kind.shard_of(key)));
        }
        let shards = if self.in_cluster { kind.shards() } else { kind.whole()..kind.whole() + 1 };
        shards.for_each(|shard| self.add_by(envelope, to, |_| shard));
    }

    /// The same, with each message in the shard that `shard_of` gives for its key.
    pub(super) fn add_by(
        &mut self,
        envelope: &Envelope,
        to: Durability,
        shard_of: impl Fn(&[u8]) -> usize,
    ) {
        let (stride, is_stored) = (envelope.stride(), to > Durability::Volatile);
        if envelope.to_all {
            // These become many, so they have records of their own.
            for first in (0..envelope.count).step_by(TO_ALL_AT_ONCE) {
                let count = TO_ALL_AT_ONCE.min(envelope.count - first);
                let bytes = envelope.bytes[first * stride..][..count * stride].to_vec();
                self.begin(shard_of(&[]), Some(envelope.with(count, bytes)));
            }
            return;
        }
        for at in 0..envelope.count {
            let message = &envelope.bytes[at * stride..][..stride];
            let shard = shard_of(&message[..envelope.key_size]);
            if envelope.address.kind == Kind::Host {
                self.begin(shard, Some(envelope.with(1, message.to_vec())));
                continue;
            }
            self.weight += stride;
            let draft = self.last_of(shard, is_stored);
            let envelopes = &mut draft.record.envelopes;
            match envelopes.last_mut().filter(|last| Arc::ptr_eq(&last.address, &envelope.address))
            {
                Some(last) => {
                    last.count += 1;
                    last.bytes.extend_from_slice(message);
                }
                None => {
                    envelopes.push(envelope.with(1, message.to_vec()));
                    draft.weight += ENVELOPE_WEIGHT;
                }
            }
            draft.weight += stride.max(1);
        }
    }

    /// The shard's record that takes the next message.
    fn last_of(&mut self, shard: usize, is_stored: bool) -> &mut Draft {
        let takes_more = |at: &usize| {
            matches!(&self.steps[*at], Step::Store(draft) if draft.weight < PAGE_BYTES
                && (draft.record.recovered, draft.is_new) == (self.recovered, self.is_new(shard))
                && draft.cause.generation() == self.cause.generation())
        };
        match self.open.get(&(shard, is_stored)).copied().filter(takes_more) {
            Some(at) => self.draft(at),
            None => {
                self.open.insert((shard, is_stored), self.steps.len());
                self.begin(shard, None)
            }
        }
    }

    fn begin(&mut self, shard: usize, envelope: Option<Envelope>) -> &mut Draft {
        let record = Record {
            recovered: self.recovered,
            envelopes: Vec::from_iter(envelope),
            ..Record::default()
        };
        self.weight += RECORD_WEIGHT + record.bytes();
        let (cause, credit) = (self.cause.clone(), self.credit.clone());
        self.steps.push(Step::Store(Draft {
            shard,
            is_new: self.is_new(shard),
            record,
            argument: None,
            cause,
            credit,
            weight: 0,
        }));
        self.draft(self.steps.len() - 1)
    }

    fn is_new(&self, shard: usize) -> bool {
        self.old.get(shard) != Some(&true)
    }

    fn draft(&mut self, at: usize) -> &mut Draft {
        match &mut self.steps[at] {
            Step::Store(draft) => draft,
            Step::Release(_) | Step::EndOfPart => {
                unreachable!("only records are looked up by their place")
            }
        }
    }
}
