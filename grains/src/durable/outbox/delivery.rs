//! Hands messages to this silo's grains.

use std::sync::Arc;

use futures::future::BoxFuture;
use warpgrain_bridge::resident::{Batch, Cause, Credit, Durability, Injection, To};
use warpgrain_bridge::{CallError, CallErrorKind, Outcome};

use super::held_back::{HostMessage, Order};
use super::packing::Step;
use super::writer::Job;
use super::{Dead, Method, Origin, Outbox, Packing, Place, Receipt, Rider};
use crate::envelope::{Address, Envelope, Kind, Record, RecordKey};
use crate::store::{Etag, StoreError};
use crate::value::Payload;

/// A record that is due.
pub struct Entry {
    /// None if its messages are not stored.
    pub stored: Option<(RecordKey, Etag)>,
    /// Or why these bytes are no record.
    pub record: Result<Record, (StoreError, Vec<u8>)>,
    /// Whether it only marks a commit that was given up.
    pub is_tombstone: bool,
    pub argument: Option<Payload>,
    pub cause: Cause,
    pub credit: Vec<Arc<Credit>>,
}

/// What can be waited for after messages have been handed on. None of it needs to be.
#[derive(Default)]
pub struct Handed {
    /// Each ends once no later message can overtake some of them.
    pub(super) taken: Vec<BoxFuture<'static, ()>>,
    /// Each ends once one of them has room in its receiver's queue.
    pub rooms: Vec<BoxFuture<'static, ()>>,
    /// Those of each part of the packing that was [ended](Packing::end_part), in the place of `rooms`.
    pub parts: Vec<Vec<BoxFuture<'static, ()>>>,
}

impl Handed {
    pub async fn until_taken(&mut self) {
        for taken in std::mem::take(&mut self.taken) {
            taken.await;
        }
    }
}

impl Outbox {
    pub(super) fn deliver(
        self: &Arc<Self>,
        order: &mut Order,
        mut entry: Entry,
        handed: &mut Handed,
    ) {
        if let (Some((key, _)), Ok(record)) = (entry.stored, &mut entry.record)
            && !record.waits_for.is_empty()
        {
            let waits_for = std::mem::take(&mut record.waits_for);
            let weight = self.backlog.add(record.bytes());
            let Some((due, _)) = order.waiting.keep(key, waits_for, (entry, weight)) else {
                return;
            };
            entry = due;
        }
        if self.needs_expanding(&entry) {
            return drop(self.expander.send(entry));
        }
        let Entry { stored, record, is_tombstone, argument, cause, credit } = entry;
        let mut receipt = stored.map(|(key, etag)| Receipt::new(self, key, Some(etag)));
        let is_transaction = record.as_ref().is_ok_and(|it| self.is_coordinated(it));
        let Record { recovered, envelopes, sender, .. } = match record {
            Ok(record) if record.envelopes.is_empty() => {
                let end = |it| if is_tombstone { self.bury(it) } else { self.acknowledge(it) };
                return receipt.into_iter().for_each(end);
            }
            Ok(record) => record,
            Err((damage, bytes)) => {
                let kind = CallErrorKind::Activation(damage.to_string());
                return self.give_up(unreadable(&bytes), kind, receipt, &cause);
            }
        };
        if recovered {
            self.subscriptions.lock().has_recovered_traffic = true;
        }
        if let Some(receipt) = &mut receipt {
            let bytes = envelopes.iter().map(|envelope| envelope.bytes.len()).sum();
            (receipt.weight, receipt._credit) = (Some(self.backlog.add(bytes)), credit);
            receipt.is_transaction = is_transaction;
        }
        if is_transaction {
            let only = &envelopes[0];
            if let Err((kind, receipt)) =
                self.transactions.accept(self, (only, sender), receipt, (cause.clone(), recovered))
            {
                self.give_up(only.clone(), kind, *receipt, &cause);
            }
            return;
        }
        if envelopes[0].address.kind == Kind::Resident {
            return self.deliver_to_device(envelopes, recovered, receipt, cause, handed);
        }
        let envelope = envelopes.into_iter().next().expect("it is not empty");
        let (key, bytes) = envelope.bytes.split_at(envelope.key_size);
        let method = self.receivers.of(&envelope).filter(|method| method.knows_key(key));
        let argument = method.and_then(|method| argument.or_else(|| method.decode(bytes)));
        let Some((method, argument)) = method.zip(argument) else {
            return self.give_up(envelope, misfit(), receipt, &cause);
        };
        let mut origin =
            Origin { cause: Some(cause), recovered, is_accepted: true, ..Origin::default() };
        origin.filtered = envelope.request.is_some();
        envelope
            .request
            .iter()
            .flatten()
            .for_each(|(name, value)| origin.request.insert(name, value));
        origin.rider = receipt.map(|receipt| Box::new(Rider::Record(receipt)));
        let message = HostMessage { method: method.clone(), key: key.to_vec(), argument, origin };
        handed.rooms.extend(self.post(order, message));
    }

    fn deliver_to_device(
        self: &Arc<Self>,
        envelopes: Vec<Envelope>,
        recovered: bool,
        mut receipt: Option<Receipt>,
        cause: Cause,
        handed: &mut Handed,
    ) {
        let (mut batches, mut to) = (Vec::new(), Durability::Volatile);
        for envelope in envelopes {
            let method = self.receivers.of(&envelope);
            if method.is_none()
                && let Some(states) = self.transactions.states_in(&envelope)
            {
                batches.push(states);
                to = Durability::Durable;
                continue;
            }
            match (method, &mut receipt) {
                (Some(method), _) => {
                    to = to.max(method.durability);
                    batches.push(batch_of(method, envelope));
                }
                (None, Some(receipt)) => {
                    receipt.dead.push(self.report_dead(envelope, misfit(), &cause))
                }
                (None, None) => self.give_up(envelope, misfit(), None, &cause),
            }
        }
        if let Some(receipt) = &mut receipt {
            // With tags, no snapshot comes until the program takes one.
            receipt.cause = (!self.is_tagged || to == Durability::Volatile).then(|| cause.clone());
        }
        let rider = receipt.map(Rider::Record);
        handed.taken.push(self.inject(batches, (to, recovered), rider, cause).0);
    }

    /// Gives messages to the device. The futures end once nothing can overtake them, and once they have
    /// run; if `rider` is to be stored with them, the second ends at once.
    pub(super) fn inject(
        self: &Arc<Self>,
        batches: Vec<Batch>,
        (to, recovered): (Durability, bool),
        mut rider: Option<Rider>,
        cause: Cause,
    ) -> (BoxFuture<'static, ()>, BoxFuture<'static, Result<(), CallErrorKind>>) {
        let from = if rider.is_some() { Durability::Durable } else { Durability::Volatile };
        let receipt = rider.take_if(|_| to > Durability::Volatile).map(|rider| {
            let number = self.next_sequence();
            self.injected.lock().insert(number, rider);
            number
        });
        let injected = self.runtime.inject(Injection { batches, receipt, recovered, from, cause });
        let taken = Box::pin(async move { drop(injected.taken.await) });
        let Some(Rider::Record(receipt)) = rider else { return (taken, injected.ran) };
        let outbox = self.clone();
        self.spawn(async move {
            if injected.ran.await.is_ok() {
                // Its dead letters are to be stored first.
                outbox.take_outputs();
                outbox.acknowledge(receipt);
            }
        });
        (taken, Box::pin(async { Ok(()) }))
    }

    /// Gives one message to a resident grain. The future ends once the turn is stored together with `mark`;
    /// or, if no snapshot is to be waited for, once it has run.
    pub fn tick_on_device(
        self: &Arc<Self>,
        (grain, index): (std::any::TypeId, u16),
        (key, argument): (&[u8], &[u8]),
        mark: Option<crate::store::Commit>,
    ) -> Option<BoxFuture<'static, Result<(), CallErrorKind>>> {
        let method = self.receivers.method(grain, index)?;
        let batches =
            vec![batch_of(method, Envelope::one(method.address.clone(), Some(key), argument))];
        let (cause, to) = (self.runtime.cause(), (method.durability, true));
        let Some(mark) = mark.filter(|_| !self.is_tagged) else {
            return Some(self.inject(batches, to, None, cause).1);
        };
        let (stored, is_stored) = tokio::sync::oneshot::channel();
        drop(self.inject(batches, to, Some(Rider::Tick(mark, stored)), cause));
        let undone =
            |_| CallErrorKind::NotStored("the grain has gone back to its stored state".to_owned());
        Some(Box::pin(async move { is_stored.await.map_err(undone) }))
    }

    /// Sends messages that need not outlive this process. In a cluster the store is still the way
    /// to their grains.
    pub fn send_unstored(self: &Arc<Self>, packing: Packing) {
        if self.is_in_cluster() {
            return self.write(Job { packing: Some(packing), ..Job::default() });
        }
        for step in packing.steps {
            let Step::Store(draft) = step else { continue };
            let (argument, cause, credit) = (draft.argument, draft.cause, draft.credit);
            let entry = Entry {
                stored: None,
                record: Ok(draft.record),
                is_tombstone: false,
                argument,
                cause,
                credit,
            };
            self.deliver(&mut self.held_back.lock(), entry, &mut Handed::default());
        }
    }

    /// Makes a dead letter of messages that cannot run, in the place of their record.
    pub(super) fn give_up(
        self: &Arc<Self>,
        envelope: Envelope,
        kind: CallErrorKind,
        receipt: Option<Receipt>,
        cause: &Cause,
    ) {
        let error = CallError::new(kind, Outcome::DidNotRun, envelope.address.to_string());
        self.give_up_for(envelope, error, receipt, cause);
    }

    /// The same, for an error that has its target.
    pub fn give_up_for(
        self: &Arc<Self>,
        envelope: Envelope,
        error: CallError,
        receipt: Option<Receipt>,
        cause: &Cause,
    ) {
        let dead = self.report_error(envelope, error, cause);
        match receipt {
            Some(mut receipt) => {
                receipt.dead.push(dead);
                receipt.cause = Some(cause.clone());
                self.acknowledge(receipt);
            }
            None => self.keep_dead(dead),
        }
    }

    fn report_dead(&self, envelope: Envelope, kind: CallErrorKind, cause: &Cause) -> Dead {
        let error = CallError::new(kind, Outcome::DidNotRun, envelope.address.to_string());
        self.report_error(envelope, error, cause)
    }

    fn report_error(&self, envelope: Envelope, error: CallError, cause: &Cause) -> Dead {
        report(&error, envelope.count, cause);
        self.dead_letter(envelope, &error)
    }
}

impl Receipt {
    /// The store has a dead letter in the place of the record.
    pub fn replaced(mut self, dead: Dead, error: &CallError, cause: &Cause) {
        report(error, 1, cause);
        self.dead.push(dead);
        self.stored();
    }
}

fn report(error: &CallError, count: usize, cause: &Cause) {
    warpgrain_bridge::throttled!(warn, %error, count, "stored messages cannot run");
    (0..count).for_each(|_| cause.fail(error.clone()));
}

pub(crate) fn misfit() -> CallErrorKind {
    let why =
        "this program lacks the method of a stored message, or has another key or argument for it";
    CallErrorKind::Mismatch(why.to_owned())
}

fn batch_of(method: &Method, envelope: Envelope) -> Batch {
    let Place::Resident { grain, number, argument_size } = method.place else {
        unreachable!("{} is no resident method", method.address)
    };
    let Envelope { to_all, count, bytes, .. } = envelope;
    let (to, key_size) =
        if to_all { (To::All(number), 0) } else { (To::Method(number), grain.key.size) };
    Batch { to, count, key_size, argument_size, bytes }
}

/// Keeps the bytes of a damaged record, as a message that fits no method.
pub(super) fn unreadable(bytes: &[u8]) -> Envelope {
    let (grain, method) = ("a damaged record".to_owned(), String::new());
    let address = Address { kind: Kind::Host, grain, method, key: 0, argument: 0 };
    Envelope::one(Arc::new(address), None, &bytes[..bytes.len().min(super::LARGEST_ARGUMENT)])
}
