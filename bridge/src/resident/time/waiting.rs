//! The events that wait for their time. They are part of their type's state: a snapshot has them as
//! messages in flight.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;
use warpgrain_kernels::grain::Clock;

use super::shares::Shares;
use crate::resident::hub::Hub;
use crate::resident::limits::RELEASED_AT_ONCE;
use crate::resident::{Batch, To};

/// So many bytes of events are sorted at a time, at most.
const PILE_BYTES: usize = 32 << 20;

pub(crate) struct WaitingEvents {
    types: Vec<Mutex<Piles>>,
    weight: AtomicUsize,
}

/// Of events with one time and rank, those of an older pile came first.
#[derive(Default)]
struct Piles {
    sorted: Vec<Rest>,
    open: Pile,
    /// The least time in the open pile.
    open_from: Option<u64>,
    weight: usize,
}

#[derive(Default)]
struct Pile {
    slots: Vec<Slot>,
    /// Each event's key and argument.
    bytes: Vec<u8>,
}

#[derive(Clone, Copy)]
struct Slot {
    time: u64,
    rank: u64,
    at: u32,
    size: u16,
    method: u16,
}

/// The events of a sorted pile that still wait, of which there is at least one.
#[derive(Clone)]
pub(crate) struct Rest {
    pile: Arc<Pile>,
    next: usize,
}

/// The time of an argument that is an `Event`.
#[inline]
pub(crate) fn time_of(event: &[u8]) -> u64 {
    bytemuck::pod_read_unaligned(&event[..8])
}

impl Pile {
    #[inline]
    fn push(&mut self, method: usize, key: &[u8], event: &[u8]) -> u64 {
        let (time, rank) = (time_of(event), time_of(&event[8..]));
        let (at, size) = (self.bytes.len() as u32, (key.len() + event.len()) as u16);
        self.slots.push(Slot { time, rank, at, size, method: method as u16 });
        self.bytes.extend_from_slice(key);
        self.bytes.extend_from_slice(event);
        time
    }

    #[inline]
    fn message(&self, slot: Slot) -> &[u8] {
        &self.bytes[slot.at as usize..][..slot.size.into()]
    }
}

impl Rest {
    fn slots(&self) -> &[Slot] {
        &self.pile.slots[self.next..]
    }

    /// Each event's method, and its key and argument.
    pub(crate) fn iter(&self) -> impl Iterator<Item = (usize, &[u8])> {
        self.slots().iter().map(|&slot| (slot.method.into(), self.pile.message(slot)))
    }

    /// Lets go of the events that have run, once they are most of the pile.
    fn compact(&mut self) {
        if self.next > self.slots().len() {
            let mut pile = Pile::default();
            for &slot in self.slots() {
                pile.slots.push(Slot { at: pile.bytes.len() as u32, ..slot });
                pile.bytes.extend_from_slice(self.pile.message(slot));
            }
            *self = Self { pile: pile.into(), next: 0 };
        }
    }
}

impl Piles {
    fn close(&mut self) {
        if self.open_from.take().is_some() {
            let mut pile = std::mem::take(&mut self.open);
            pile.slots.sort_by_key(|slot| (slot.time, slot.rank));
            self.sorted.push(Rest { pile: pile.into(), next: 0 });
        }
    }

    /// Gives the time of the last one.
    fn take(&mut self, horizon: u64, shares: &mut Shares<'_>) -> u64 {
        if self.open_from.is_some_and(|time| time < horizon) {
            self.close();
        }
        let head = |rest: &Rest, age: usize| {
            let slot = rest.slots().first().filter(|slot| slot.time < horizon)?;
            Some(Reverse((slot.time, slot.rank, age)))
        };
        let mut heads: BinaryHeap<_> =
            self.sorted.iter().zip(0..).filter_map(|(rest, age)| head(rest, age)).collect();
        let (mut bytes, mut last) = (0, 0);
        while bytes < RELEASED_AT_ONCE
            && let Some(Reverse((.., age))) = heads.pop()
        {
            let (rest, rival) = (&mut self.sorted[age], heads.peek().copied());
            while bytes < RELEASED_AT_ONCE && head(rest, age) > rival {
                let slot = rest.slots()[0];
                shares.add(slot.method.into(), rest.pile.message(slot));
                (rest.next, last) = (rest.next + 1, slot.time);
                bytes += usize::from(slot.size) + size_of::<Slot>();
            }
            heads.extend(head(rest, age));
        }
        self.sorted.retain(|rest| !rest.slots().is_empty());
        self.sorted.iter_mut().for_each(Rest::compact);
        self.weight -= bytes;
        last
    }
}

impl WaitingEvents {
    pub(crate) fn new(types: usize) -> Self {
        Self { types: (0..types).map(|_| Mutex::default()).collect(), weight: AtomicUsize::new(0) }
    }

    /// Their bytes. With those that have run and still lie among them, they take up to twice as many.
    pub(crate) fn weight(&self) -> usize {
        self.weight.load(Relaxed)
    }

    /// Adds the keys and arguments of events for one method, unless too many wait already. Returns whether
    /// it has.
    pub(crate) fn add<'a>(
        &self,
        hub: &Hub,
        method: usize,
        events: impl Iterator<Item = (&'a [u8], &'a [u8])>,
    ) -> bool {
        if self.weight() > hub.limits.spill_bytes {
            return false;
        }
        let (mut piles, mut weight) = (self.types[hub.program.methods[method].grain].lock(), 0);
        for (key, event) in events {
            let time = piles.open.push(method, key, event);
            piles.open_from = Some(piles.open_from.map_or(time, |least| least.min(time)));
            weight += key.len() + event.len() + size_of::<Slot>();
            if piles.open.bytes.len() > PILE_BYTES {
                piles.close();
            }
        }
        piles.weight += weight;
        self.weight.fetch_add(weight, Relaxed);
        drop(piles);
        hub.agenda.changed[Clock::Event as usize].notify_one();
        true
    }

    /// Takes the events of a batch that are ahead of their type's horizon, if there is room for them.
    pub(crate) fn take_early(&self, hub: &Hub, batch: &mut Batch) {
        let To::Method(method) = batch.to else { return };
        let entry = &hub.program.methods[method];
        if !entry.takes_event {
            return;
        }
        let horizon = hub.agenda.horizon(entry.grain);
        if self.add(hub, method, batch.iter().filter(|(_, event)| time_of(event) >= horizon)) {
            let late = Vec::from_iter(batch.iter().filter(|(_, event)| time_of(event) < horizon));
            (batch.count, batch.bytes) = (
                late.len(),
                late.iter().flat_map(|(key, event)| key.iter().chain(*event)).copied().collect(),
            );
        }
    }

    /// The time of a type's first event.
    pub(super) fn first(&self, grain: usize) -> Option<u64> {
        let piles = self.types[grain].lock();
        piles.sorted.iter().map(|rest| rest.slots()[0].time).chain(piles.open_from).min()
    }

    /// Takes the first of a type's events that are before `horizon`, in order. Gives the time of the last.
    pub(super) fn take(&self, grain: usize, horizon: u64, shares: &mut Shares<'_>) -> u64 {
        let mut piles = self.types[grain].lock();
        let (before, last) = (piles.weight, piles.take(horizon, shares));
        self.weight.fetch_sub(before - piles.weight, Relaxed);
        last
    }

    /// All of a type's events, for a snapshot.
    pub(crate) fn all(&self, grain: usize) -> Vec<Rest> {
        let mut piles = self.types[grain].lock();
        piles.close();
        piles.sorted.clone()
    }

    pub(crate) fn clear(&self) {
        for piles in &self.types {
            self.weight.fetch_sub(std::mem::take(&mut *piles.lock()).weight, Relaxed);
        }
    }
}
