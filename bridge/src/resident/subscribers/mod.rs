//! Subscribers that are reached through the host: streams, and resident grains behind a [`Feed`].
//!
//! Each has a bounded queue. A publish from the host waits behind a full one, with its caller. A
//! turn cannot wait, so it reads the subscriber's credit first: a word in mapped memory that says
//! how many messages from turns there is room for. A turn that finds none is rolled back, and its
//! grain is stashed. What a durable grain publishes stays unseen in the queue until its commit.

mod feed;
mod options;
mod queue;
mod topic_batch;

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};

use parking_lot::{Mutex, RwLock};
use warpgrain_kernels::runtime::cell;

pub(crate) use self::feed::Feed;
pub use self::options::{Overflow, QueueOptions};
pub(crate) use self::queue::{Queue, QueueContext, Sizes};
pub(crate) use self::topic_batch::{Publisher, TopicBatch};
use super::batch::Run;
use super::failures::Loss;
use super::limits::MAX_HOST_SUBSCRIBERS;
use super::memory::Shared;
use crate::topic::TopicError;

pub(crate) struct Subscribers {
    context: Arc<QueueContext>,
    credits: Shared,
    slots: RwLock<Slots>,
    /// Whether any resident subscriber is durable.
    pub has_durable: AtomicBool,
    /// The queues that may have messages which wait for a commit, by their ids.
    unstored: Mutex<HashMap<u32, Arc<Queue>>>,
    /// The brisk queues that are full, and whether there are any.
    crowded: Mutex<HashMap<u32, Arc<Queue>>>,
    has_crowded: AtomicBool,
}

#[derive(Default)]
struct Slots {
    all: Vec<Slot>,
    free: Vec<usize>,
}

/// A subscriber's id is its slot, and above that how often the slot has been used. So it is not 0.
#[derive(Default)]
struct Slot {
    uses: u16,
    /// How many messages from turns have come. The device's count outlives a subscriber too.
    received: Arc<AtomicU32>,
    queue: Option<Arc<Queue>>,
}

impl Subscribers {
    pub(crate) fn new(credits: Shared, context: QueueContext) -> Self {
        let (slots, has_durable, unstored, crowded, has_crowded) = Default::default();
        Self {
            context: Arc::new(context),
            credits,
            slots,
            has_durable,
            unstored,
            crowded,
            has_crowded,
        }
    }

    /// Opens a queue. With a `feed`, its messages are for resident grains. One that `is_routed` takes a
    /// slot, so that a device can reach it.
    pub(crate) fn open(
        &self,
        (mut options, sizes, feed): (QueueOptions, Sizes, Option<Feed>),
        is_routed: bool,
    ) -> Result<Arc<Queue>, TopicError> {
        options.check()?;
        if let Some((key, message)) = sizes.filter(|_| !options.has_chosen_capacity) {
            let most = self.context.most_bytes / (key + message).max(1);
            options.capacity = options.capacity.min(most.max(1));
        }
        if !is_routed {
            return Ok(Queue::new(&self.context, 0, (options, sizes, feed), None, Arc::default()));
        }
        let slots = &mut *self.slots.write();
        let index = slots.free.pop().unwrap_or(slots.all.len());
        if index == MAX_HOST_SUBSCRIBERS {
            return Err(TopicError::TooManySubscriptions);
        } else if index == slots.all.len() {
            slots.all.push(Slot::default());
        }
        let slot = &mut slots.all[index];
        slot.uses = slot.uses.checked_add(1).unwrap_or(1);
        let id = u32::from(slot.uses) << 16 | index as u32;
        let credit = self.credits.part(8 * index..8 * index + 8);
        let queue = Queue::new(
            &self.context,
            id,
            (options, sizes, feed),
            Some(credit),
            slot.received.clone(),
        );
        Ok(slot.queue.insert(queue).clone())
    }

    pub(crate) fn get(&self, id: u32) -> Option<Arc<Queue>> {
        let slots = self.slots.read();
        slots.all.get(id as usize & 0xFFFF)?.queue.clone().filter(|queue| queue.id() == id)
    }

    pub(crate) fn credits(&self) -> &Shared {
        &self.credits
    }

    /// How many messages from turns have come for each slot.
    pub(crate) fn received(&self) -> Vec<u32> {
        self.slots.read().all.iter().map(|slot| slot.received.load(Ordering::Relaxed)).collect()
    }

    /// Hands what grains have published to a subscriber. With `debited`, that has used its credit.
    pub(crate) fn offer(&self, subscriber: u32, topic: u32, run: Run<'_>, debited: bool) {
        let slots = self.slots.read();
        let Slot { queue, received, .. } = &slots.all[subscriber as usize & 0xFFFF];
        if let Some(queue) = queue.clone().filter(|queue| queue.id() == subscriber) {
            drop(slots);
            return queue.offer(self, topic, run, debited);
        }
        received.fetch_add(if debited { run.count as u32 } else { 0 }, Ordering::Relaxed);
        if let Some(successor) = queue {
            successor.update_credit();
        }
        self.context
            .failures
            .lose(Loss::Undeliverable(self.context.names.of(topic)), run.count as u64);
    }

    /// A queue says this before it looks which snapshot is stored, so that it misses no release.
    fn note_unstored(&self, queue: &Arc<Queue>) {
        self.unstored.lock().insert(queue.id(), queue.clone());
    }

    /// Shows the messages whose snapshots are stored.
    pub(crate) fn release(&self) {
        let queues = std::mem::take(&mut *self.unstored.lock());
        queues.values().for_each(|queue| queue.release(self, false));
    }

    /// Drops the messages that wait for a commit, since it will never come.
    pub(crate) fn forget_unstored(&self) {
        let queues = std::mem::take(&mut *self.unstored.lock());
        queues.values().for_each(|queue| queue.release(self, true));
    }

    fn note_crowded(&self, queue: &Arc<Queue>) {
        self.crowded.lock().entry(queue.id()).or_insert_with(|| queue.clone());
        self.has_crowded.store(true, Ordering::Relaxed);
    }

    /// Blocks an executor's thread briefly, while readers that have kept up so far are behind.
    #[inline]
    pub(crate) fn pace(&self) {
        if self.has_crowded.load(Ordering::Relaxed) {
            let queues = Vec::from_iter(self.crowded.lock().values().cloned());
            queues.iter().for_each(|queue| queue.pace());
            self.has_crowded.store(false, Ordering::Relaxed);
            self.crowded.lock().clear();
        }
    }

    /// Ends a queue and frees its slot. With `discard`, what it holds is lost too.
    pub(crate) fn close(&self, queue: &Arc<Queue>, discard: bool) {
        queue.close(discard);
        if queue.id() == 0 {
            return;
        }
        let index = queue.id() as usize & 0xFFFF;
        let mut slots = self.slots.write();
        if slots.all[index].queue.take_if(|own| own.id() == queue.id()).is_some() {
            // Turns that still see its route must not wait for it.
            self.credits[index].store(u64::from(cell::CREDIT_UNLIMITED) << 32, Ordering::Relaxed);
            slots.free.push(index);
        }
    }

    pub(crate) fn close_all(&self, feeding: &[Arc<Queue>]) {
        let queues: Vec<_> = self.slots.read().all.iter().flat_map(|it| it.queue.clone()).collect();
        feeding.iter().for_each(|queue| self.close(queue, true));
        queues.iter().for_each(|queue| self.close(queue, false));
    }
}
