//! Subscribers that are reached through the host: streams, and resident grains behind a [`Feed`].
//!
//! Each has a bounded queue. A publish from the host waits behind a full one, with its caller. A
//! turn cannot wait, so it reads the subscriber's gate first: a word in mapped memory that says how
//! many messages from turns there is room for. A turn that finds it shut is rolled back, and its
//! grain is held.

mod deliveries;
mod feed;
mod feeders;
mod options;
mod parcel;
mod queue;

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use parking_lot::RwLock;
use warpgrain_kernels::runtime::cell;

pub use self::deliveries::{Deliveries, Delivery, Responder};
pub(super) use self::feed::Feed;
use self::feeders::Feeders;
pub use self::options::{Overflow, QueueOptions};
pub(super) use self::parcel::Parcel;
pub(super) use self::queue::Queue;
use super::failures::Loss;
use super::hub::Hub;
use super::limits::{MAX_HOST_CAPACITY, MAX_HOST_SUBSCRIBERS};
use super::memory::Shared;
use crate::topic::TopicError;

pub(super) struct Subscribers {
    gates: Shared,
    slots: RwLock<Slots>,
    pub feeders: Feeders,
}

#[derive(Default)]
struct Slots {
    all: Vec<Slot>,
    free: Vec<usize>,
}

/// A subscriber's id is its slot, and above that how often the slot has been used.
#[derive(Default)]
struct Slot {
    uses: u16,
    /// How many messages from turns have come. The device's count outlives a subscriber too.
    received: Arc<AtomicU32>,
    queue: Option<Arc<Queue>>,
}

impl Subscribers {
    pub(super) fn new(gates: Shared) -> Self {
        Self { gates, slots: RwLock::default(), feeders: Feeders::default() }
    }

    /// Opens a queue. With a `feed`, its messages are for resident grains.
    pub(super) fn open(
        &self,
        options: QueueOptions,
        feed: Option<Feed>,
    ) -> Result<Arc<Queue>, TopicError> {
        if !(1..=MAX_HOST_CAPACITY).contains(&options.capacity) {
            return Err(TopicError::Capacity(MAX_HOST_CAPACITY));
        }
        let slots = &mut *self.slots.write();
        let index = slots.free.pop().unwrap_or(slots.all.len());
        if index == MAX_HOST_SUBSCRIBERS {
            return Err(TopicError::TooManySubscriptions);
        } else if index == slots.all.len() {
            slots.all.push(Slot::default());
        }
        let slot = &mut slots.all[index];
        slot.uses = slot.uses.wrapping_add(1);
        let id = u32::from(slot.uses) << 16 | index as u32;
        let gate = self.gates.part(8 * index..8 * index + 8);
        Ok(slot.queue.insert(Queue::new(id, options, feed, gate, slot.received.clone())).clone())
    }

    pub(super) fn get(&self, id: u32) -> Option<Arc<Queue>> {
        let slots = self.slots.read();
        slots.all.get(id as usize & 0xFFFF)?.queue.clone().filter(|queue| queue.id() == id)
    }

    pub(super) fn gates(&self) -> &Shared {
        &self.gates
    }

    /// How many messages from turns have come for each slot.
    pub(super) fn received(&self) -> Vec<u32> {
        self.slots.read().all.iter().map(|slot| slot.received.load(Ordering::Relaxed)).collect()
    }

    /// Hands a message to its subscriber.
    pub(super) fn deliver(&self, hub: &Arc<Hub>, subscriber: u32, parcel: Parcel) {
        let (from_turn, topic) = (parcel.from_turn, parcel.topic);
        let queue = self.slots.read().all.get(subscriber as usize & 0xFFFF).and_then(|slot| {
            if from_turn && slot.queue.as_ref().is_none_or(|queue| queue.id() != subscriber) {
                slot.received.fetch_add(1, Ordering::Relaxed);
            }
            slot.queue.clone()
        });
        match queue {
            Some(queue) if queue.id() == subscriber => {
                queue.offer(hub, parcel);
            }
            other => {
                other.inspect(|successor| successor.update_gate());
                hub.failures.lose(Loss::Undeliverable(hub.routing.name_of(topic)));
            }
        }
    }

    /// Ends a queue and frees its slot. With `discard`, what it holds is lost too.
    pub(super) fn close(&self, hub: &Arc<Hub>, queue: &Queue, discard: bool) {
        queue.close(hub, discard);
        let index = queue.id() as usize & 0xFFFF;
        let mut slots = self.slots.write();
        if slots.all[index].queue.take_if(|own| own.id() == queue.id()).is_some() {
            // Turns that still see its route must not wait for it.
            self.gates[index].store(u64::from(cell::GATE_OPEN) << 32, Ordering::Relaxed);
            slots.free.push(index);
        }
    }

    pub(super) fn close_all(&self, hub: &Arc<Hub>) {
        let queues: Vec<_> = self.slots.read().all.iter().flat_map(|it| it.queue.clone()).collect();
        self.feeders.queues().iter().for_each(|queue| self.close(hub, queue, true));
        queues.iter().for_each(|queue| self.close(hub, queue, false));
    }
}
