//! The events that wait for their time. They are part of their type's state: a snapshot has them as
//! messages in flight.
//!
//! Only each grain's order matters. So a type's events are divided among the lanes by their shards, and many
//! of them are sorted and merged on a thread for each.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;
use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};
use warpgrain_kernels::grain::Clock;
use warpgrain_kernels::shard::{SHARDS, shard_of};

use super::batches::Batches;
use super::part::Part;
use super::pile::{Place, Rest, time_of};
use crate::resident::hub::Hub;
use crate::resident::limits::RELEASED_AT_ONCE;
use crate::resident::{Batch, To};

/// Fewer bytes are not worth other threads.
const SHARED_FROM: usize = 64 << 10;

pub(crate) struct WaitingEvents {
    types: Vec<Mutex<Parts>>,
    weight: AtomicUsize,
    /// Its own, since the hub waits for it.
    pool: OnceLock<Option<ThreadPool>>,
}

struct Parts {
    /// By lane.
    all: Vec<Part>,
    weight: usize,
    /// Whether some events of one time and rank may have been taken, while others wait.
    is_tie_split: bool,
}

impl Parts {
    fn new(lanes: usize) -> Self {
        Self { all: (0..lanes).map(|_| Part::default()).collect(), weight: 0, is_tie_split: false }
    }

    fn sorted(&self) -> impl Iterator<Item = &Rest> {
        self.all.iter().flat_map(|part| &part.sorted)
    }

    /// A place up to `end` before which there are about as many events as are released at once, with their weight.
    /// It has at least those of the first time and rank.
    fn cut(&self, end: Place) -> (Place, usize) {
        let weighed = |end| (end, self.sorted().map(|rest| rest.weight_before(end)).sum::<usize>());
        let all = weighed(end);
        if all.1 <= RELEASED_AT_ONCE {
            return all;
        }
        let first =
            self.sorted().map(|rest| rest.slots()[0].place()).min().expect("there are some");
        let last = self
            .sorted()
            .filter_map(|rest| rest.slots().last())
            .map(|slot| slot.place())
            .max()
            .expect("there are some");
        let (mut low, mut high) = (weighed(first + 1), end.min(last.saturating_add(1)));
        while low.1 < RELEASED_AT_ONCE / 2 && high - low.0 > 1 {
            match weighed(low.0.midpoint(high)) {
                (middle, weight) if weight > RELEASED_AT_ONCE => high = middle,
                middle => low = middle,
            }
        }
        low
    }
}

impl WaitingEvents {
    pub(crate) fn new(types: usize, lanes: usize) -> Self {
        let types = (0..types).map(|_| Mutex::new(Parts::new(lanes))).collect();
        Self { types, weight: AtomicUsize::new(0), pool: OnceLock::new() }
    }

    /// Their bytes. With those that have run and still lie among them, they take up to twice as many.
    pub(crate) fn weight(&self) -> usize {
        self.weight.load(Relaxed)
    }

    /// Does some work for each lane, on so many bytes together.
    pub(super) fn share<T: Send, R: Send>(
        &self,
        lanes: &mut [T],
        bytes: usize,
        work: impl Fn(usize, &mut T) -> R + Sync,
    ) -> Vec<R> {
        let threads = crate::device::cpu::threads().min(lanes.len());
        let start = || {
            ThreadPoolBuilder::new()
                .num_threads(threads)
                .thread_name(|_| "warpgrain-events".into())
                .build()
                .ok()
        };
        let work = |(lane, own)| work(lane, own);
        match (bytes >= SHARED_FROM).then(|| self.pool.get_or_init(start).as_ref()).flatten() {
            Some(pool) => pool.install(|| lanes.par_iter_mut().enumerate().map(work).collect()),
            None => lanes.iter_mut().enumerate().map(work).collect(),
        }
    }

    /// Sorts the events that have come since the last time.
    fn close(&self, parts: &mut Parts) {
        let bytes = parts.all.iter().map(Part::open_bytes).sum();
        self.share(&mut parts.all, bytes, |_, part| part.close());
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
        let (mut parts, mut weight) = (self.types[hub.program.methods[method].grain].lock(), 0);
        let lanes = parts.all.len();
        for (key, event) in events {
            weight += parts.all[shard_of(key) * lanes / SHARDS].push(method, key, event);
        }
        parts.weight += weight;
        self.weight.fetch_add(weight, Relaxed);
        drop(parts);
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
        let (horizon, mut others) = (
            if recovered { 0 } else { hub.agenda.horizon(entry.grain) },
            Batch::new(&hub.program, batch.to),
        );
        let waits = |&(key, event): &(&[u8], &[u8])| {
            let waits = time_of(event) >= horizon && hub.shards.owns(key);
            if !waits {
                others.bytes.extend(key.iter().chain(event));
                others.count += 1;
            }
            waits
        };
        if self.add(hub, method, batch.iter().filter(waits)) {
            *batch = others;
        }
    }

    /// The time of a type's first event.
    pub(super) fn first(&self, grain: usize) -> Option<u64> {
        self.types[grain].lock().all.iter().filter_map(Part::first).min()
    }

    /// Takes the first of a type's events that are before `horizon`. Gives each lane's in order, and the time of the
    /// last.
    pub(super) fn take(&self, hub: &Hub, grain: usize, horizon: u64) -> (Vec<Vec<Batch>>, u64) {
        let parts = &mut *self.types[grain].lock();
        if parts.all.iter().any(|part| part.open_from.is_some_and(|time| time < horizon)) {
            self.close(parts);
        }
        let (end, weight) = parts.cut(Place::from(horizon) << 64);
        parts.is_tie_split = weight > RELEASED_AT_ONCE;
        let most = if parts.is_tie_split { RELEASED_AT_ONCE / parts.all.len() } else { usize::MAX };
        let taken = self.share(&mut parts.all, weight, |_, part| {
            let mut batches = Batches::new(&hub.program);
            (part.take(end, most, &mut batches), batches.all)
        });
        let (weight, last) =
            taken.iter().fold((0, 0), |all, (own, _)| (all.0 + own.0, own.1.max(all.1)));
        parts.weight -= weight;
        self.weight.fetch_sub(weight, Relaxed);
        (taken.into_iter().map(|(_, batches)| batches).collect(), last)
    }

    /// All of a type's events, for a snapshot, and whether they must stay behind some that have been taken.
    pub(crate) fn all(&self, grain: usize) -> (Vec<Rest>, bool) {
        let parts = &mut *self.types[grain].lock();
        self.close(parts);
        (parts.sorted().cloned().collect(), parts.is_tie_split)
    }

    /// Takes out the events for grains that the runtime no longer owns, and shows their methods, keys and arguments.
    pub(crate) fn extract_foreign(&self, hub: &Hub, mut show: impl FnMut(usize, &[u8], &[u8])) {
        for (parts, entry) in self.types.iter().zip(&hub.program.grains) {
            let (parts, mut weight) = (&mut *parts.lock(), 0);
            self.close(parts);
            for part in &mut parts.all {
                part.sorted.retain_mut(|rest| {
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
            }
            parts.weight -= weight;
            self.weight.fetch_sub(weight, Relaxed);
        }
    }

    pub(crate) fn clear(&self) {
        for parts in &self.types {
            let parts = &mut *parts.lock();
            self.weight
                .fetch_sub(std::mem::replace(parts, Parts::new(parts.all.len())).weight, Relaxed);
        }
    }
}
