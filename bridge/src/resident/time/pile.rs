//! Events of one type in one piece of memory.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// The bytes of a sorted pile. A store rewrites a pile while it is being used up, and leaves the others alone.
const SORTED_BYTES: usize = 1 << 20;

/// A time and a rank, in one number that has their order.
pub(super) type Place = u128;

#[derive(Default)]
pub(super) struct Pile {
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

/// The events of a sorted pile that still wait.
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
    #[inline]
    pub(super) fn push(&mut self, method: usize, key: &[u8], event: &[u8]) -> Slot {
        let (time, rank) = (time_of(event), time_of(&event[8..]));
        let (at, size) = (self.bytes.len() as u32, (key.len() + event.len()) as u16);
        let slot = Slot { time, rank, at, size, method: method as u16 };
        self.slots.push(slot);
        self.bytes.extend_from_slice(key);
        self.bytes.extend_from_slice(event);
        slot
    }

    pub(super) fn bytes(&self) -> usize {
        self.bytes.len()
    }

    #[inline]
    fn message(&self, slot: Slot) -> &[u8] {
        &self.bytes[slot.at as usize..][..slot.size.into()]
    }

    fn copy(&self, slots: &[Slot]) -> Arc<Self> {
        let bytes = Vec::with_capacity(slots.iter().map(|slot| usize::from(slot.size)).sum());
        let mut pile = Self { slots: slots.to_vec(), bytes };
        for slot in &mut pile.slots {
            let message = self.message(*slot);
            slot.at = pile.bytes.len() as u32;
            pile.bytes.extend_from_slice(message);
        }
        pile.into()
    }

    /// Gives its events in order, as several piles. It must have some.
    pub(super) fn sort(mut self) -> Vec<Rest> {
        static IDS: AtomicU64 = AtomicU64::new(0);
        self.slots.sort_by_key(|slot| slot.place());
        let each = self.slots.len().div_ceil(self.bytes.len().div_ceil(SORTED_BYTES));
        let rest = |slots| Rest { id: IDS.fetch_add(1, Relaxed), pile: self.copy(slots), next: 0 };
        self.slots.chunks(each).map(rest).collect()
    }
}

impl Rest {
    #[inline]
    pub(super) fn slots(&self) -> &[Slot] {
        &self.pile.slots[self.next..]
    }

    /// Each event's method, and its key and argument.
    pub(crate) fn iter(&self) -> impl ExactSizeIterator<Item = (usize, &[u8])> {
        self.slots().iter().map(|&slot| (slot.method.into(), self.pile.message(slot)))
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
