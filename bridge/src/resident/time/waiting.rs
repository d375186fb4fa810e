//! The events that wait for their time. They are part of their type's state: a snapshot has them as
//! messages in flight.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;
use warpgrain_kernels::grain::Clock;

use super::pile::{Pile, Rest, time_of};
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
    /// Whether some events of one time and rank have been taken, and others wait.
    is_tie_split: bool,
}

impl Piles {
    fn close(&mut self) {
        if self.open_from.take().is_some() {
            self.sorted.extend(std::mem::take(&mut self.open).sort());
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
        let (mut bytes, mut last) = (0, (0, 0));
        // It ends between two ties, unless they are very large.
        let goes_on = |bytes: usize, last, Reverse((time, rank, _))| {
            bytes < RELEASED_AT_ONCE || (time, rank) == last && bytes < 2 * RELEASED_AT_ONCE
        };
        while let Some(&first @ Reverse((.., age))) = heads.peek()
            && goes_on(bytes, last, first)
        {
            heads.pop();
            let (rest, rival) = (&mut self.sorted[age], heads.peek().copied());
            while head(rest, age)
                .is_some_and(|next| Some(next) > rival && goes_on(bytes, last, next))
            {
                let (slot, message) = rest.pop();
                shares.add(slot.method.into(), message);
                (bytes, last) = (bytes + slot.weight(), (slot.time, slot.rank));
            }
            heads.extend(head(rest, age));
        }
        self.is_tie_split =
            heads.peek().is_some_and(|&Reverse((time, rank, _))| (time, rank) == last);
        self.sorted.retain(|rest| !rest.slots().is_empty());
        self.sorted.iter_mut().for_each(Rest::compact);
        self.weight -= bytes;
        last.0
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
            let slot = piles.open.push(method, key, event);
            piles.open_from = Some(piles.open_from.map_or(slot.time, |least| least.min(slot.time)));
            weight += slot.weight();
            if piles.open.bytes() > PILE_BYTES {
                piles.close();
            }
        }
        piles.weight += weight;
        self.weight.fetch_add(weight, Relaxed);
        drop(piles);
        hub.agenda.changed[Clock::Event as usize].notify_one();
        true
    }

    /// Takes the events of a batch that are ahead of their type's horizon, if there is room for them. It takes all
    /// that are `recovered`, which may have waited in another runtime, and come in any order.
    pub(crate) fn take_early(&self, hub: &Hub, batch: &mut Batch, recovered: bool) {
        let To::Method(method) = batch.to else { return };
        let entry = &hub.program.methods[method];
        if !entry.takes_event {
            return;
        }
        let horizon = if recovered { 0 } else { hub.agenda.horizon(entry.grain) };
        let waits =
            |&(key, event): &(&[u8], &[u8])| time_of(event) >= horizon && hub.shards.owns(key);
        if self.add(hub, method, batch.iter().filter(waits)) {
            let late = Vec::from_iter(batch.iter().filter(|event| !waits(event)));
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

    /// All of a type's events, for a snapshot, and whether they must stay behind some that have been taken.
    pub(crate) fn all(&self, grain: usize) -> (Vec<Rest>, bool) {
        let mut piles = self.types[grain].lock();
        piles.close();
        (piles.sorted.clone(), piles.is_tie_split)
    }

    /// Takes out the events for grains that the runtime no longer owns, and shows their methods, keys and arguments.
    pub(crate) fn extract_foreign(&self, hub: &Hub, mut show: impl FnMut(usize, &[u8], &[u8])) {
        for (piles, entry) in self.types.iter().zip(&hub.program.grains) {
            let (mut piles, mut weight) = (piles.lock(), 0);
            piles.close();
            piles.sorted.retain_mut(|rest| {
                rest.retain(|slot, message| {
                    let (key, event) = message.split_at(entry.grain.key.size);
                    let stays = hub.shards.owns(key);
                    if !stays {
                        weight += slot.weight();
                        show(slot.method.into(), key, event);
                    }
                    stays
                });
                !rest.slots().is_empty()
            });
            piles.weight -= weight;
            self.weight.fetch_sub(weight, Relaxed);
        }
    }

    pub(crate) fn clear(&self) {
        for piles in &self.types {
            self.weight.fetch_sub(std::mem::take(&mut *piles.lock()).weight, Relaxed);
        }
    }
}
