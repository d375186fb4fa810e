//! Sorted events of one type in one piece of memory.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use warpgrain_kernels::runtime::Program;

use crate::resident::{Batch, Batches};

/// The bytes of a pile. A store rewrites a pile while it is being used up, and leaves the others alone.
const SORTED_BYTES: usize = 1 << 20;

/// A time and a rank, in one number that has their order.
pub(super) type Place = u128;

struct Pile {
    slots: Vec<Slot>,
    /// Each event's key and argument.
    bytes: Vec<u8>,
}

#[derive(Clone, Copy)]
pub(super) struct Slot {
    pub time: u64,
    pub rank: u64,
    at: u32,
    size: u16,
    pub method: u16,
}

/// The events of a pile that still wait.
#[derive(Clone)]
pub(crate) struct Rest {
    /// No other pile of the process has it.
    pub id: u64,
    pile: Arc<Pile>,
    next: usize,
}

/// The time of an argument that is an `Event`.
#[inline]
pub(super) fn time_of(event: &[u8]) -> u64 {
    bytemuck::pod_read_unaligned(&event[..8])
}

impl Slot {
    #[inline]
    pub(super) fn place(self) -> Place {
        Place::from(self.time) << 64 | Place::from(self.rank)
    }

    #[inline]
    pub(super) fn weight(self) -> usize {
        usize::from(self.size) + size_of::<Self>()
    }
}

impl Pile {
    fn with_room(events: usize, bytes: usize) -> Self {
        Self { slots: Vec::with_capacity(events), bytes: Vec::with_capacity(bytes) }
    }

    #[inline]
    fn push(&mut self, (time, rank): (u64, u64), method: u16, message: &[u8]) {
        let (at, size) = (self.bytes.len() as u32, message.len() as u16);
        self.slots.push(Slot { time, rank, at, size, method });
        self.bytes.extend_from_slice(message);
    }

    #[inline]
    fn message(&self, slot: Slot) -> &[u8] {
        &self.bytes[slot.at as usize..][..slot.size.into()]
    }

    fn copy(&self, slots: &[Slot]) -> Arc<Self> {
        let mut pile =
            Self::with_room(slots.len(), slots.iter().map(|slot| usize::from(slot.size)).sum());
        for &slot in slots {
            pile.push((slot.time, slot.rank), slot.method, self.message(slot));
        }
        pile.into()
    }
}

impl Rest {
    /// Makes piles of sorted events. `read` gives the time and rank of each, its method, and its key and argument.
    pub(super) fn heap_up<'a, T>(
        events: &[T],
        read: impl Fn(&T) -> ((u64, u64), usize, &'a [u8]),
    ) -> impl Iterator<Item = Self> {
        static IDS: AtomicU64 = AtomicU64::new(0);
        let mut left = events;
        std::iter::from_fn(move || {
            let size = read(left.first()?).2.len();
            let most = left.len().min(SORTED_BYTES.div_ceil(size));
            let mut pile = Pile::with_room(most, most * size);
            while pile.bytes.len() < SORTED_BYTES
                && let Some(event) = left.split_off_first()
            {
                let (place, method, message) = read(event);
                pile.push(place, method as u16, message);
            }
            Some(Self { id: IDS.fetch_add(1, Relaxed), pile: pile.into(), next: 0 })
        })
    }

    #[inline]
    pub(super) fn slots(&self) -> &[Slot] {
        &self.pile.slots[self.next..]
    }

    pub(crate) fn count(&self) -> usize {
        self.slots().len()
    }

    pub(crate) fn batches(&self, program: &Program) -> Vec<Batch> {
        let mut all = Batches::default();
        for &slot in self.slots() {
            all.add(program, slot.method.into(), self.pile.message(slot));
        }
        all.finish()
    }

    /// About the weight of the events before a place.
    pub(super) fn weight_before(&self, end: Place) -> usize {
        let each = self.pile.bytes.len() / self.pile.slots.len() + size_of::<Slot>();
        each * self.slots().partition_point(|slot| slot.place() < end)
    }

    #[inline]
    pub(super) fn pop(&mut self) -> (Slot, &[u8]) {
        let slot = self.slots()[0];
        self.next += 1;
        (slot, self.pile.message(slot))
    }

    /// Lets go of the events that have run, once they are most of the pile.
    pub(super) fn compact(&mut self) {
        if self.next > self.slots().len() {
            (self.pile, self.next) = (self.pile.copy(self.slots()), 0);
        }
    }

    pub(super) fn retain(&mut self, mut keeps: impl FnMut(Slot, &[u8]) -> bool) {
        let slots = self.slots().iter().copied();
        let kept = Vec::from_iter(slots.filter(|&slot| keeps(slot, self.pile.message(slot))));
        (self.pile, self.next) = (self.pile.copy(&kept), 0);
    }
}
