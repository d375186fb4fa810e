//! What leaves the resident grains: sorts it, and puts what must be stored into their snapshots.

use std::cell::LazyCell;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use warpgrain_bridge::resident::{
    Batch, Cause, Credit, Durability, Output, Overflow, Snapshot, To,
};
use warpgrain_bridge::{CallError, CallErrorKind, Outcome, Overload};

use super::in_flight::InFlight;
use super::pages::Pages;
use super::sending::Sending;
use super::writer::Job;
use super::{Dead, Outbox, Rider, must_store};
use crate::directory::{Id, Interest, Published, Reach};
use crate::envelope::Envelope;
use crate::format::{PAGE_BYTES, shard_of};
use crate::store::{Commit, Etag};

#[derive(Default)]
pub struct Outputs {
    /// Each with the number of the snapshot that it waits for.
    waiting: Vec<(u64, Waiting)>,
    /// The queues whose messages come here, by their tokens. Each has the number of a topic, and the
    /// subscriber that it stands for, or else stands for all that go to mailboxes.
    queues: HashMap<u64, (usize, Option<Arc<Interest>>)>,
    pages: Pages,
    in_flight: InFlight,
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
    from: Durability,
    pub(super) snapshot: u64,
    pub recovered: bool,
    pub is_of_step: bool,
    pub cause: Cause,
    pub credit: Arc<Credit>,
    /// If it is published: the topic's number, the subscribers for whom it is not stored, and the named
    /// streams whose room it waits for.
    pub topic: Option<usize>,
    pub members: Vec<Arc<Interest>>,
    pub named: Vec<Arc<Interest>>,
}

/// The outbox's part of a snapshot, while its commit is under way.
pub struct Sealed {
    sending: Sending,
    riders: Vec<Rider>,
    rest: Vec<Waiting>,
    wishes: BTreeMap<Id, Option<Arc<Interest>>>,
    outbox: Arc<Outbox>,
}

impl Outbox {
    /// Gives the token under which the device is to hand a queue's messages over.
    pub fn add_output(&self, topic: usize, subscriber: Option<Arc<Interest>>) -> u64 {
        let token = self.next_sequence();
        self.outputs.lock().queues.insert(token, (topic, subscriber));
        token
    }

    /// For a subscriber whose queue has ended.
    pub fn remove_output(self: &Arc<Self>, token: u64) {
        self.take_outputs();
        self.outputs.lock().queues.remove(&token);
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
        let Output { batch, from, snapshot, recovered, is_of_step, failure, cause, credit, .. } =
            output;
        let mut output = Sent {
            batch,
            from,
            snapshot,
            recovered,
            is_of_step,
            cause: cause.clone(),
            credit: Arc::new(credit),
            topic: None,
            members: Vec::new(),
            named: Vec::new(),
        };
        let topic = match output.batch.to {
            To::Subscriber(token) => Some(outputs.queues[&token].0),
            To::Topic(topic) => Some(topic),
            _ => None,
        };
        if self.receivers.program.wishes.as_ref().is_some_and(|wishes| Some(wishes.topic) == topic)
        {
            // A lone silo gets those of recovered turns twice.
            if self.is_in_cluster() || matches!(output.batch.to, To::Subscriber(_)) {
                self.grant(output);
            }
            return;
        }
        let mut stored = Vec::new();
        let mut forwards = false;
        let is_storm = self.backlog.is_store_full() && outputs.leaving.is_empty();
        let pages = (!is_storm).then_some(&mut outputs.pages);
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
                } else if must_store(from, to)
                    || self.is_in_cluster() && self.receivers.program.methods[number].is_lined_up
                {
                    stored.push((self.envelope_of(&output.batch), to));
                } else {
                    let leaving = split_off(&mut output.batch, &outputs.leaving);
                    stored.extend(leaving.map(|batch| (self.envelope_of(&batch), to)));
                    forwards = output.batch.count > 0;
                }
            }
            To::Subscriber(token) => {
                let (topic, subscriber) = outputs.queues[&token].clone();
                forwards =
                    self.sort_published(&mut output, topic, subscriber, (&mut stored, pages));
            }
            To::States(_) => unreachable!("no turn sends a state"),
            To::Topic(topic) => {
                forwards = self.sort_published(&mut output, topic, None, (&mut stored, pages))
            }
        }
        let is_queue = matches!(output.batch.to, To::Subscriber(_));
        // No turn runs while shards leave, so such messages for them come from the device's queues.
        let is_new =
            outputs.leaving.is_empty() || !matches!(output.batch.to, To::Method(_) | To::All(_));

        for (envelope, to) in stored {
            if is_storm {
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
                _ => self.forwarding.push(output),
            }
        }
    }

    /// Adds to `stored` what must be stored of a topic's messages, for `only` one subscriber or for those
    /// whom the device has left out. Returns whether anything is left to do with them.
    fn sort_published(
        self: &Arc<Self>,
        output: &mut Sent,
        number: usize,
        only: Option<Arc<Interest>>,
        (stored, mut pages): (&mut Vec<(Envelope, Durability)>, Option<&mut Pages>),
    ) -> bool {
        let (topic, is_exit) =
            (&self.directory.handlers_topics[number], matches!(output.batch.to, To::Subscriber(_)));
        let audience = self.directory.audience(&topic.name, &topic.types).unwrap_or_else(|kind| {
            output.cause.fail(CallError::new(kind, Outcome::DidNotRun, &*topic.name));
            Arc::default()
        });
        let is_heard_here = only.is_none() && (is_exit || self.is_in_cluster());
        if is_heard_here && audience.members.is_empty() && !output.recovered {
            self.runtime.count_unheard(output.batch.count);
        }
        let live = match only {
            Some(only) => vec![Arc::new(Interest { queue: None, ..(*only).clone() })],
            None if is_exit => {
                audience.members.iter().filter(|it| it.goes_to_mailboxes()).cloned().collect()
            }
            // A lone silo's device has served the subscriptions of this run already.
            None if !self.is_in_cluster() => Vec::new(),
            None => {
                let is_served = |it: &Interest| output.is_of_step && it.is_on_device();
                audience.members.iter().filter(|it| !is_served(it)).cloned().collect()
            }
        };
        let is_stored = |it: &Arc<Interest>| {
            it.served_by_outbox().is_some_and(|it| must_store(output.from, it.durability))
        };
        let remembered = audience.remembered.iter().filter(|_| output.recovered && !is_exit);
        // One that refuses would do so a whole page at a time.
        let refuses =
            |it: &Interest| it.queue.is_some_and(|(_, overflow)| overflow == Overflow::Refuse);
        let served = live
            .iter()
            .filter(|it| is_stored(it))
            .filter_map(|it| Some((it.grains()?, !refuses(it))));
        let published = LazyCell::new(|| {
            Published::new(topic.name.clone(), topic.form.clone(), output.batch.iter())
        });
        let mut unstored = self.packing(output.cause.clone(), output.recovered);
        for (grains, gathers) in served.chain(remembered.map(|grains| (grains, false))) {
            match must_store(output.from, grains.durability) {
                true if gathers
                    && let Some(pages) = &mut pages
                    && let Reach::Pages(name) = &grains.reach =>
                {
                    pages.add(
                        (name, grains),
                        output,
                        &Published::new(topic.name.clone(), topic.form.clone(), []),
                    );
                    self.runtime.want_snapshot();
                }
                true => stored.extend(
                    published.envelopes(grains).into_iter().map(|it| (it, grains.durability)),
                ),
                false => unstored.add_published(&published, grains),
            }
        }
        if unstored.weight() > 0 {
            self.send_unstored(unstored);
        }
        let named = live.iter().filter(|it| it.makes_publishers_wait()).cloned().collect();
        let members = live.into_iter().filter(|it| !is_stored(it)).collect();
        (output.topic, output.members, output.named) = (Some(number), members, named);
        !output.members.is_empty() || !output.named.is_empty()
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

    pub fn envelope_of(&self, batch: &Batch) -> Envelope {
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
        let (commit, removed) = outputs.in_flight.replace(self, snapshot);
        let mut riders = Vec::from_iter(removed.into_iter().map(Rider::Record));
        riders.extend(
            snapshot.receipts.iter().filter_map(|number| self.injected.lock().remove(number)),
        );
        let mut commit = riders.iter().fold(commit, |commit, rider| rider.add_to(commit, true));

        let (mut packing, mut rest) = (self.packing(self.runtime.cause(), false), Vec::new());
        packing.sender = Some(super::precedence::RESIDENT_GRAINS);
        for (_, waiting) in outputs.waiting.extract_if(.., |(number, _)| *number <= snapshot.number)
        {
            match waiting {
                Waiting::Messages { envelope, to, recovered, cause, credit, is_queue, is_new } => {
                    // The room in a subscriber's queue is taken until the message has run.
                    (packing.cause, packing.recovered) = (cause, recovered);
                    packing.credit = Vec::from_iter(is_queue.then_some(credit));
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
        outputs.pages.seal(snapshot.number, &mut packing);
        let (commit, wishes) = self.seal_wishes(snapshot.number, commit);
        let (commit, sending) = self.send(packing, commit);
        (commit, Sealed { sending, riders, rest, wishes, outbox: self.clone() })
    }

    /// Forgets all that the resident grains have sent and been given, as their device has.
    pub fn forget_residents(self: &Arc<Self>) {
        self.close(&crate::envelope::Kind::Resident.mask());
        let mut outputs = self.outputs.lock();
        let _forgotten = (
            std::mem::take(&mut outputs.waiting),
            std::mem::take(&mut outputs.in_flight),
            std::mem::take(&mut outputs.pages),
            std::mem::take(&mut outputs.leaving),
            std::mem::take(&mut *self.injected.lock()),
            self.runtime.take_outputs(),
        );
        self.undo_wishes();
    }
}

impl Sealed {
    /// The snapshot is stored, by the commit with this tag if that is known.
    pub fn stored(self, etag: Option<Etag>) {
        self.outbox.wishes_stored(self.wishes);
        self.sending.stored(etag);
        self.riders.into_iter().for_each(Rider::stored);
        for waiting in self.rest {
            match waiting {
                Waiting::Forward(output) => self.outbox.forwarding.push(output),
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
