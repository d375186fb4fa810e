//! Subscribers on the host.
//!
//! Each has a bounded queue. A publish from the host waits behind a full one, with its caller. A
//! turn cannot wait, so it reads the subscriber's gate first: a word in mapped memory that says how
//! many messages from turns there is room for. A turn that finds it shut is rolled back, and its
//! grain is held.

mod deliveries;
mod options;
mod queue;

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use parking_lot::RwLock;
use warpgrain_kernels::runtime::cell;

pub use self::deliveries::{Deliveries, Delivery, Responder};
pub use self::options::{Overflow, QueueOptions};
pub(super) use self::queue::{Parcel, Queue};
use super::failures::Loss;
use super::hub::Hub;
use super::limits::{MAX_HOST_CAPACITY, MAX_HOST_SUBSCRIBERS};
use super::memory::Shared;
use crate::topic::TopicError;

pub(super) struct Subscribers {
    gates: Shared,
    slots: RwLock<Slots>,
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
        Self { gates, slots: RwLock::default() }
    }

    /// Opens a queue. With `sweeps`, its messages are for all grains of that method's type.
    pub(super) fn open(
        &self,
        options: QueueOptions,
        sweeps: Option<usize>,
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
        Ok(slot.queue.insert(Queue::new(id, options, sweeps, gate, slot.received.clone())).clone())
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

    /// Shows the method, topic and words of each message from a grain that waits for a sweep.
    pub(super) fn show_sweeps_from_grains(&self, mut show: impl FnMut(usize, u32, &[u32])) {
        for queue in self.slots.read().all.iter().flat_map(|slot| &slot.queue) {
            if let Some(method) = queue.sweeps() {
                queue.show_from_grains(|parcel| show(method, parcel.topic, &parcel.words));
            }
        }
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
        queues.iter().for_each(|queue| self.close(hub, queue, queue.sweeps().is_some()));
    }
}
