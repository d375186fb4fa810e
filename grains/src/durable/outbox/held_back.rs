//! Posts accepted messages to host grains, or keeps them out of their mailboxes for a while.
//!
//! A silo that shuts down runs no more of what the store can keep, and a grain that finds no room in
//! memory has to wait for some. Any other message for such a grain first brings back what was kept
//! from it, and so overtakes nothing.

use std::any::TypeId;
use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use futures::future::BoxFuture;
use parking_lot::{Mutex, MutexGuard};
use warpgrain_bridge::resident::Durability;
use warpgrain_bridge::{CallError, CallErrorKind, Outcome};

use super::delivery::Entry;
use super::precedence::Waiting;
use super::writer::Job;
use super::{Mailboxes, Method, Origin, Outbox, Packing, Place, RETRY_PAUSE, Rider};
use crate::envelope::{Envelope, Kind};
use crate::value::Payload;

/// An accepted message for a host grain.
pub struct HostMessage {
    pub method: Arc<Method>,
    pub key: Vec<u8>,
    pub argument: Payload,
    pub origin: Origin,
}

#[derive(Default)]
pub struct HeldBack {
    order: Mutex<Order>,
    /// Whether anything is, or may be, kept. Written under the lock.
    is_in_use: AtomicBool,
}

#[derive(Default)]
pub struct Order {
    /// Whether all is kept back that is stored, or could be.
    pub is_stopping: bool,
    /// By the grain's type and key.
    lines: HashMap<(TypeId, Vec<u8>), VecDeque<HostMessage>>,
    is_retrying: bool,
    pub(super) waiting: Waiting<(Entry, super::backlog::Weight)>,
}

impl HeldBack {
    pub fn lock(&self) -> MutexGuard<'_, Order> {
        self.order.lock()
    }
}

impl Order {
    /// Takes what is kept for the chosen shards.
    pub fn take(&mut self, chosen: &[bool]) -> Vec<HostMessage> {
        let is_chosen = |key: &[u8]| chosen.get(Kind::Host.shard_of(key)) == Some(&true);
        self.lines.extract_if(|(_, key), _| is_chosen(key)).flat_map(|(_, line)| line).collect()
    }

    fn keep(&mut self, mut message: HostMessage) {
        if self.is_stopping {
            // Nobody is to wait for it any more.
            message.origin.cause = None;
        }
        self.lines.entry(message.grain()).or_default().push_back(message);
    }
}

impl HostMessage {
    fn grain(&self) -> (TypeId, Vec<u8>) {
        let Place::Host { grain, .. } = &self.method.place else {
            unreachable!("{} is no host method", self.method.address)
        };
        (grain.id, self.key.clone())
    }

    /// None if its argument cannot be stored.
    fn envelope(&self) -> Option<Envelope> {
        let argument = self.method.encode(&*self.argument).ok()?;
        let envelope = Envelope::one(self.method.address.clone(), Some(&self.key), &argument);
        Some(Envelope { request: self.origin.stored_request(), ..envelope })
    }
}

impl Outbox {
    #[inline]
    pub fn holds_back(&self) -> bool {
        self.held_back.is_in_use.load(SeqCst)
    }

    /// Gives what ends once the message has room in its mailbox, unless it has some now.
    pub(super) fn post(
        self: &Arc<Self>,
        order: &mut Order,
        message: HostMessage,
    ) -> Option<BoxFuture<'static, ()>> {
        let is_behind = !order.lines.is_empty() && order.lines.contains_key(&message.grain());
        let (hosts, is_held) = (self.hosts()?, order.is_stopping);
        if is_held && !can_wait(&message.method, &message.argument, &message.origin) {
            self.bring_back(order, &*hosts, &message.grain());
        } else if is_held || is_behind {
            order.keep(message);
            return None;
        }
        self.post_now(order, &*hosts, message).ok()?
    }

    /// An error says that the message is kept, for want of room for its grain.
    fn post_now(
        self: &Arc<Self>,
        order: &mut Order,
        hosts: &dyn Mailboxes,
        mut message: HostMessage,
    ) -> Result<Option<BoxFuture<'static, ()>>, ()> {
        message.origin.cause.get_or_insert_with(|| self.runtime.cause());
        match hosts.accept(message) {
            Ok(room) => Ok(room),
            Err((error, message))
                if matches!(error.kind(), CallErrorKind::TooManyActivations { .. }) =>
            {
                order.keep(*message);
                self.held_back.is_in_use.store(true, SeqCst);
                if !std::mem::replace(&mut order.is_retrying, true) {
                    self.spawn(self.clone().retry());
                }
                Err(())
            }
            Err((error, message)) => {
                if message.origin.rider.is_none() {
                    hosts.report(error);
                }
                Ok(None)
            }
        }
    }

    /// Posts a message that is accepted already, in order with the stored ones.
    pub fn accept(self: &Arc<Self>, message: HostMessage) -> Option<BoxFuture<'static, ()>> {
        self.post(&mut self.held_back.lock(), message)
    }

    fn bring_back(
        self: &Arc<Self>,
        order: &mut Order,
        hosts: &dyn Mailboxes,
        grain: &(TypeId, Vec<u8>),
    ) {
        let mut line = order.lines.remove(grain).unwrap_or_default().into_iter();
        while let Some(message) = line.next() {
            if self.post_now(order, hosts, message).is_err() {
                return line.for_each(|message| order.keep(message));
            }
        }
    }

    async fn retry(self: Arc<Self>) {
        loop {
            tokio::time::sleep(RETRY_PAUSE).await;
            let mut order = self.held_back.lock();
            let Some(hosts) = self.hosts().filter(|_| !order.is_stopping) else { return };
            Vec::from_iter(order.lines.keys().cloned())
                .iter()
                .for_each(|grain| self.bring_back(&mut order, &*hosts, grain));
            order.is_retrying = !order.lines.is_empty();
            self.held_back.is_in_use.store(order.is_retrying, SeqCst);
            if !order.is_retrying {
                return;
            }
        }
    }

    /// Brings back what was kept from a grain, so that a message of another origin can follow it while
    /// the guard lives.
    pub fn make_way(
        self: &Arc<Self>,
        hosts: &dyn Mailboxes,
        grain: (TypeId, Vec<u8>),
    ) -> MutexGuard<'_, Order> {
        let mut order = self.held_back.lock();
        self.bring_back(&mut order, hosts, &grain);
        order
    }

    /// For a silo that shuts down: takes what is stored, or could be, out of the mailboxes where nothing
    /// else waits behind it, and keeps more of it out.
    pub fn hold_back(&self) {
        let Some(hosts) = self.hosts().filter(|_| self.has_store()) else { return };
        let mut order = self.held_back.lock();
        order.is_stopping = true;
        self.held_back.is_in_use.store(true, SeqCst);
        for message in order.lines.values_mut().flatten() {
            message.origin.cause = None;
        }
        hosts.take_back(&can_wait).into_iter().for_each(|message| order.keep(message));
    }

    /// For a silo whose host grains have stopped: stores what was kept back and is not stored yet. Gives
    /// how many messages are lost.
    pub async fn store_kept(self: &Arc<Self>, patience: std::time::Duration) -> usize {
        let kept = self.held_back.lock().take(&Kind::Host.mask());
        self.close(&Kind::Host.mask());

        let count = kept.iter().filter(|message| message.origin.rider.is_none()).count();
        let (packing, lost) = self.pack_kept(kept);

        let stored = self.write_and_wait(Job { packing: Some(packing), ..Job::default() });
        if tokio::time::timeout(patience, stored).await == Ok(true) { lost } else { count }
    }

    /// Packs those of these messages that the store lacks. Reports and counts those that it cannot take.
    pub(super) fn pack_kept(&self, kept: Vec<HostMessage>) -> (Packing, usize) {
        let (mut packing, mut lost) = (self.packing(self.runtime.cause(), false), 0);
        for message in kept.iter().filter(|message| message.origin.rider.is_none()) {
            if let Some(envelope) = message.envelope().filter(|_| self.has_store()) {
                packing.add(&envelope, message.method.durability);
                continue;
            }
            let why =
                "its grain found no room before it left this silo, and the store cannot keep it";
            let (kind, target) =
                (CallErrorKind::Unstorable(why.to_owned()), message.method.address.to_string());
            packing.cause.fail(CallError::new(kind, Outcome::DidNotRun, target));
            lost += 1;
        }
        (packing, lost)
    }
}

/// Whether a one-way message can wait in the store for the next start.
fn can_wait(method: &Method, argument: &Payload, origin: &Origin) -> bool {
    let is_stored = matches!(origin.rider.as_deref(), Some(Rider::Record(_)));
    is_stored || (method.durability == Durability::Durable && method.encode(&**argument).is_ok())
}
