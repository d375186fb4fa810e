//! What leaves the resident grains: sorts it, and puts what must be stored into their snapshots.

use std::collections::HashMap;
use std::sync::Arc;

use warpgrain_bridge::resident::{Batch, Cause, Credit, Durability, Output, Snapshot, To};
use warpgrain_bridge::{CallError, CallErrorKind, Outcome, Overload};

use super::packing::Step;
use super::sending::Sending;
use super::writer::Job;
use super::{Dead, Outbox, Receipt, Rider, Subscribed, must_store};
use crate::envelope::{Envelope, OUTBOX, topic_types};
use crate::format::{PAGE_BYTES, shard_of};
use crate::store::{Commit, Etag, Expect};

#[derive(Default)]
pub struct Outputs {
    /// Each with the number of the snapshot that it waits for.
    waiting: Vec<(u64, Waiting)>,
    /// The host subscribers whose messages come here and not into their queues, by their tokens.
    subscribers: HashMap<u64, Subscribed>,
    /// The records of what was in flight at the last snapshot, which the next replaces.
    in_flight: Vec<Receipt>,
    /// By resident shard, whether it has just been given up. Empty while none has.
    leaving: Vec<bool>,
}

enum Waiting {
    Messages {
        envelope: Envelope,
        to: Durability,
        recovered: bool,
        cause: Cause,
        credit: Arc<Credit>,
        is_queue: bool,
        is_new: bool,
    },
    Forward(Sent),
    Dead(Dead, Cause),
}

/// An output whose room lasts as long as any part of it.
pub struct Sent {
    pub batch: Batch,
    pub from: Durability,
    snapshot: u64,
    #[cfg_attr(not(feature = "cluster"), expect(dead_code))]
    pub recovered: bool,
    pub cause: Cause,
    credit: Arc<Credit>,
}

/// The outbox's part of a snapshot, while its commit is under way.
pub struct Sealed {
    sending: Sending,
    riders: Vec<Rider>,
    rest: Vec<Waiting>,
    outbox: Arc<Outbox>,
}

impl Outbox {
    /// Gives the token under which the device is to hand a host subscriber's messages over.
    pub fn add_output(&self, subscriber: Subscribed) -> u64 {
        let token = self.next_sequence();
        self.outputs.lock().subscribers.insert(token, subscriber);
        token
    }

    /// For a subscriber whose queue has ended.
    pub fn remove_output(self: &Arc<Self>, token: u64) {
        self.take_outputs();
        self.outputs.lock().subscribers.remove(&token);
    }

    /// Says which resident shards the device is about to give up, until the snapshot after that.
    #[cfg(feature = "cluster")]
    pub fn set_leaving(self: &Arc<Self>, shards: Vec<bool>) {
        self.take_outputs();
        self.outputs.lock().leaving = shards;
    }

    pub(super) async fn keep_taking_outputs(self: Arc<Self>) {
        loop {
            self.runtime.has_outputs().await;
            self.take_outputs();
            tokio::task::yield_now().await;
        }
    }

    pub fn take_outputs(self: &Arc<Self>) {
        let outputs = &mut *self.outputs.lock();
        let before = outputs.waiting.len();
        self.runtime.take_outputs().into_iter().for_each(|output| self.sort(outputs, output));
        if outputs.waiting.len() > before {
            self.runtime.want_snapshot();
        }
    }

    fn sort(self: &Arc<Self>, outputs: &mut Outputs, output: Output) {
        let Output { batch, from, snapshot, recovered, failure, cause, credit, .. } = output;
        let mut output = Sent {
            batch,
            from,
            snapshot,
            recovered,
            cause: cause.clone(),
            credit: Arc::new(credit),
        };
        let mut stored = Vec::new();
        let mut forwards = false;
        match output.batch.to {
            To::Method(number) | To::All(number) => {
                let to = self.receivers.resident(number).durability;
                if let Some(error) = &failure {
                    return self.sort_dead(
                        outputs,
                        &output,
                        (self.envelope_of(&output.batch), to),
                        error,
                    );
                } else if must_store(from, to) {
                    stored.push((self.envelope_of(&output.batch), to));
                } else {
                    let leaving = split_off(&mut output.batch, &outputs.leaving);
                    stored.extend(leaving.map(|batch| (self.envelope_of(&batch), to)));
                    forwards = output.batch.count > 0;
                }
            }
            To::Subscriber(token) => {
                let subscriber = &outputs.subscribers[&token];
                stored.extend(
                    subscriber.envelopes(output.batch.iter()).map(|it| (it, subscriber.durability)),
                );
            }
            To::Topic(number) => {
                let topic = &self.runtime.program().topics[number];
                let types = topic_types([topic.message, topic.key, topic.reply]);
                // A lone silo's device has served the subscriptions of this run already.
                let mut live = if self.is_in_cluster() {
                    self.subscribers(&topic.name, types)
                } else {
                    Vec::new()
                };
                let remembered = if recovered {
                    self.remembered_subscribers(&topic.name, types)
                } else {
                    Vec::new()
                };
                live.retain(|subscriber| must_store(from, subscriber.durability));
                let mut unstored = self.packing(cause.clone(), recovered);
                for subscriber in live.iter().chain(&remembered) {
                    for envelope in subscriber.envelopes(output.batch.iter()) {
                        match must_store(from, subscriber.durability) {
                            true => stored.push((envelope, subscriber.durability)),
                            false => unstored.add(&envelope, subscriber.durability),
                        }
                    }
                }
                if unstored.weight() > 0 {
                    self.send_unstored(unstored);
                }
                forwards = self.is_in_cluster();
            }
        }
        let is_queue = matches!(output.batch.to, To::Subscriber(_));
        // No turn runs while shards leave, so such messages for them come from the device's queues.
        let is_new =
            outputs.leaving.is_empty() || !matches!(output.batch.to, To::Method(_) | To::All(_));

        for (envelope, to) in stored {
            if self.backlog.is_store_full() && outputs.leaving.is_empty() {
                let storm = CallErrorKind::Overloaded(Overload::Storm);
                let error = CallError::new(storm, Outcome::DidNotRun, envelope.address.to_string());
                cause.fail(error.clone());
                self.sort_dead(outputs, &output, (envelope, Durability::Durable), &error);
                continue;
            }
            let (cause, credit) = (cause.clone(), output.credit.clone());
            outputs.waiting.push((
                snapshot,
                Waiting::Messages { envelope, to, recovered, cause, credit, is_queue, is_new },
            ));
        }
        if forwards {
            match from {
                Durability::Durable => outputs.waiting.push((snapshot, Waiting::Forward(output))),
                _ => self.forward(output),
            }
        }
    }

    fn forward(&self, output: Sent) {
        if let Some(peers) = self.peers() {
            peers.forward(output);
        }
    }

    /// A dead letter is stored if its sender is: with the snapshot that lacks it, if there is one.
    fn sort_dead(
        self: &Arc<Self>,
        outputs: &mut Outputs,
        output: &Sent,
        (all, to): (Envelope, Durability),
        error: &CallError,
    ) {
        let (stride, at_once) = (all.stride(), PAGE_BYTES.div_ceil(all.stride().max(1)));
        for first in (0..all.count).step_by(at_once) {
            let count = at_once.min(all.count - first);
            let dead = self.dead_letter(
                all.with(count, all.bytes[first * stride..][..count * stride].to_vec()),
                error,
            );
            match (output.from, to) {
                (Durability::Volatile, _) => self.keep_dead(dead),
                (_, Durability::Volatile) => {
                    let packing = Some(self.packing(output.cause.clone(), false));
                    self.write(Job { dead: Some(dead), packing, ..Job::default() });
                }
                _ if self.is_tagged => self.keep_dead(dead),
                _ => outputs
                    .waiting
                    .push((output.snapshot, Waiting::Dead(dead, output.cause.clone()))),
            }
        }
    }

    fn envelope_of(&self, batch: &Batch) -> Envelope {
        let (To::Method(number) | To::All(number)) = batch.to else {
            unreachable!("{:?} is no method", batch.to)
        };
        Envelope {
            address: self.receivers.resident(number).address.clone(),
            to_all: matches!(batch.to, To::All(_)),
            count: batch.count,
            key_size: batch.key_size,
            bytes: batch.bytes.clone(),
            request: None,
        }
    }

    /// The writes that must be stored with a snapshot: the messages that its turns have sent, the
    /// removal of those that it has taken in, and those that are in flight.
    pub fn seal(self: &Arc<Self>, snapshot: &mut Snapshot) -> (Commit, Sealed) {
        self.take_outputs();
        let outputs = &mut *self.outputs.lock();
        let mut riders: Vec<_> = outputs.in_flight.drain(..).map(Rider::Record).collect();
        riders.extend(
            snapshot.receipts.iter().filter_map(|number| self.injected.lock().remove(number)),
        );
        let mut commit =
            riders.iter().fold(Commit::new(), |commit, rider| rider.add_to(commit, true));

        let mut in_flight = self.packing(self.runtime.cause(), true);
        for batch in snapshot.in_flight.drain(..) {
            in_flight.add(&self.envelope_of(&batch), Durability::Checkpointed);
        }
        for step in in_flight.steps {
            let Step::Store(draft) = step else { continue };
            let key = self.next_key(draft.shard, false);
            self.inbox.lock().keeping(key);
            outputs.in_flight.push(Receipt::new(self, key, None));
            commit = commit.put(OUTBOX, &key.encode(), draft.record.encode(key), Expect::Any);
        }

        let (mut packing, mut rest) = (self.packing(self.runtime.cause(), false), Vec::new());
        for (_, waiting) in outputs.waiting.extract_if(.., |(number, _)| *number <= snapshot.number)
        {
            match waiting {
                Waiting::Messages { envelope, to, recovered, cause, credit, is_queue, is_new } => {
                    // The room in a subscriber's queue is taken until the message has run.
                    (packing.cause, packing.recovered) = (cause, recovered);
                    packing.credit = is_queue.then_some(credit);
                    packing.old = if is_new { Vec::new() } else { outputs.leaving.clone() };
                    packing.add(&envelope, to);
                }
                other => {
                    if let Waiting::Dead(dead, _) = &other {
                        commit = dead.add_to(commit);
                    }
                    rest.push(other);
                }
            }
        }
        let (commit, sending) = self.send(packing, commit);
        (commit, Sealed { sending, riders, rest, outbox: self.clone() })
    }

    /// Forgets all that the resident grains have sent and been given, as their device has.
    pub fn forget_residents(self: &Arc<Self>) {
        self.close(&crate::envelope::Kind::Resident.mask());
        let mut outputs = self.outputs.lock();
        let _forgotten = (
            std::mem::take(&mut outputs.waiting),
            std::mem::take(&mut outputs.in_flight),
            std::mem::take(&mut outputs.leaving),
            std::mem::take(&mut *self.injected.lock()),
            self.runtime.take_outputs(),
        );
    }
}

impl Sealed {
    /// The snapshot is stored, by the commit with this tag if that is known.
    pub fn stored(self, etag: Option<Etag>) {
        self.sending.stored(etag);
        self.riders.into_iter().for_each(Rider::stored);
        for waiting in self.rest {
            match waiting {
                Waiting::Forward(output) => self.outbox.forward(output),
                Waiting::Dead(dead, _cause) => self.outbox.count_stored_dead(&dead),
                Waiting::Messages { .. } => unreachable!("they are in the commit"),
            }
        }
    }

    /// The silo has lost the snapshot's shards, or stops.
    pub fn abandon(self) {
        self.sending.not_stored();
    }
}

/// Takes the messages for the chosen shards out of a batch.
fn split_off(batch: &mut Batch, chosen: &[bool]) -> Option<Batch> {
    if chosen.is_empty() || matches!(batch.to, To::All(_)) {
        return None;
    }
    let mut parts = [(); 2].map(|()| Batch { count: 0, bytes: Vec::new(), ..*batch });
    for (key, argument) in batch.iter() {
        let part = &mut parts[usize::from(chosen[shard_of(key)])];
        part.count += 1;
        part.bytes.extend(key.iter().chain(argument));
    }
    let [rest, taken] = parts;
    *batch = rest;
    (taken.count > 0).then_some(taken)
}
