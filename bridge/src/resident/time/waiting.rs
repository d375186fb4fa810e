//! The events that wait for their time. They are part of their type's state: a snapshot has them as
//! piles, or as messages in flight if they must follow stashed ones.
//!
//! Only each grain's order matters. So a type's events are divided among the lanes by their shards, and many
//! of them are sorted and merged on a thread for each.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;
use warpgrain_kernels::grain::Clock;
use warpgrain_kernels::runtime::Program;

use super::agenda::Agenda;
use super::part::Part;
use super::pile::{Place, Rest, Slot, time_of};
use super::unsorted::Unsorted;
use super::workers::Workers;
use crate::resident::limits::{LEAST_RELEASED, RELEASED_A_LANE};
use crate::resident::plan::Plan;
use crate::resident::shards::Shards;
use crate::resident::{Batch, Batches, To};

pub(crate) struct WaitingEvents {
    types: Vec<Mutex<Parts>>,
    weight: AtomicUsize,
    most_weight: usize,
    workers: Workers,
    program: Arc<Program>,
    agenda: Arc<Agenda>,
}

struct Parts {
    /// By lane.
    all: Vec<Part>,
    unsorted: Unsorted,
    weight: usize,
    /// Whether some events of one time and rank may have been taken, while others wait.
    is_tie_split: bool,
    /// The weight that is released at once, and that of the last release.
    pace: usize,
    released: usize,
}

impl Parts {
    fn new(lanes: usize) -> Self {
        Self {
            all: (0..lanes).map(|_| Part::default()).collect(),
            unsorted: Unsorted::default(),
            weight: 0,
            is_tie_split: false,
            pace: lanes * RELEASED_A_LANE,
            released: 0,
        }
    }

    fn sorted(&self) -> impl Iterator<Item = &Rest> {
        self.all.iter().flat_map(|part| &part.sorted)
    }

    /// A place up to `end` before which there are about as many events as are released at once, with their weight.
    /// It has at least those of the first time and rank.
    fn cut(&self, end: Place) -> (Place, usize) {
        let weighed = |end| (end, self.sorted().map(|rest| rest.weight_before(end)).sum::<usize>());
        let (all, most) = (weighed(end), self.pace);
        if all.1 <= most {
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
        while low.1 < most - most / 4 && high - low.0 > 1 {
            match weighed(low.0.midpoint(high)) {
                (middle, weight) if weight > most => high = middle,
                middle => low = middle,
            }
        }
        low
    }
}

impl WaitingEvents {
    pub(crate) fn new(plan: &Plan, agenda: &Arc<Agenda>, lanes: usize) -> Self {
        let types = plan.program.grains.iter().map(|_| Mutex::new(Parts::new(lanes))).collect();
        Self {
            types,
            weight: AtomicUsize::new(0),
            most_weight: plan.limits.spill_bytes,
            workers: Workers::new(lanes),
            program: plan.program.clone(),
            agenda: agenda.clone(),
        }
    }

    /// Their bytes. With those that have run and still lie among them, they take up to twice as many.
    pub(crate) fn weight(&self) -> usize {
        self.weight.load(Relaxed)
    }

    /// Sorts the events that have come since the last time.
    fn close(&self, parts: &mut Parts) {
        parts.unsorted.sort_into(&mut parts.all, &self.workers);
    }

    /// Whether so many wait that no more may.
    pub(crate) fn is_full(&self) -> bool {
        self.weight() > self.most_weight
    }

    /// Adds events for one method, of which the earliest has the time `first`.
    fn add(&self, grain: usize, batch: Batch, first: u64) {
        let (mut parts, weight) =
            (self.types[grain].lock(), batch.bytes.len() + batch.count * size_of::<Slot>());
        let is_earlier = parts.unsorted.first.is_none_or(|least| first < least);
        parts.unsorted.add(batch, first);
        parts.weight += weight;
        self.weight.fetch_add(weight, Relaxed);
        if parts.unsorted.is_full() {
            self.close(&mut parts);
        }
        drop(parts);
        if is_earlier {
            self.agenda.changed[Clock::Event as usize].notify_one();
        }
    }

    /// Adds an event from the words of its key and argument.
    pub(crate) fn add_one(&self, method: usize, message: &[u32]) {
        let mut batch = Batch::new(&self.program, To::Method(method));
        batch.bytes.reserve_exact(4 * message.len());
        batch.push(message, &message[self.program.grain_of(method).key_words..]);
        let time = time_of(batch.get(0).1);
        self.add(self.program.methods[method].grain, batch, time);
    }

    /// Takes the events of a batch that are ahead of their type's horizon, if there is room for them. It takes all
    /// that are `recovered`, which may have waited in another runtime, and come in any order.
    pub(crate) fn take_early(&self, shards: &Shards, batch: &mut Batch, recovered: bool) {
        let To::Method(method) = batch.to else { return };
        let entry = &self.program.methods[method];
        if !entry.takes_event || self.is_full() {
            return;
        }
        let horizon = if recovered { 0 } else { self.agenda.horizon(entry.grain) };
        let first_of = |batch: &Batch| batch.iter().map(|(_, event)| time_of(event)).min();
        let mut early = std::mem::replace(batch, Batch::new(&self.program, batch.to));
        let mut first = first_of(&early);
        if first < Some(horizon) || !shards.owns_all() {
            for (key, event) in std::mem::replace(&mut early, batch.clone()).iter() {
                let waits = time_of(event) >= horizon && shards.owns(key);
                let to = if waits { &mut early } else { &mut *batch };
                to.bytes.extend(key.iter().chain(event));
                to.count += 1;
            }
            first = first_of(&early);
        }
        if let Some(first) = first {
            self.add(entry.grain, early, first);
        }
    }

    /// The time of a type's first event.
    pub(super) fn first(&self, grain: usize) -> Option<u64> {
        let parts = self.types[grain].lock();
        parts.sorted().map(|rest| rest.slots()[0].time).chain(parts.unsorted.first).min()
    }

    /// Takes the first of a type's events that are before `horizon`, and hands each lane's to `send` in order. Gives
    /// its results, and the time of the last event.
    pub(super) fn take<R: Send>(
        &self,
        (grain, horizon): (usize, u64),
        send: impl Fn(usize, Vec<Batch>) -> R + Sync,
    ) -> (Vec<R>, u64) {
        let parts = &mut *self.types[grain].lock();
        if parts.unsorted.first.is_some_and(|time| time < horizon) {
            self.close(parts);
        }
        let (end, weight) = parts.cut(Place::from(horizon) << 64);
        parts.is_tie_split = weight > parts.all.len() * RELEASED_A_LANE;
        let most = if parts.is_tie_split { RELEASED_A_LANE } else { usize::MAX };
        let taken = self.workers.share(&mut parts.all, weight, |lane, part| {
            let mut batches = Batches::default();
            let taken =
                part.take(end, most, |method, message| batches.add(&self.program, method, message));
            (taken, send(lane, batches.finish()))
        });
        let (weight, last) =
            taken.iter().fold((0, 0), |all, (own, _)| (all.0 + own.0, own.1.max(all.1)));
        (parts.weight, parts.released) = (parts.weight - weight, weight);
        self.weight.fetch_sub(weight, Relaxed);
        (taken.into_iter().map(|(_, sent)| sent).collect(), last)
    }

    /// Notes whether the device has stashed any of the events that were taken last.
    pub(super) fn note_run(&self, grain: usize, has_stashed: bool) {
        let Parts { all, pace, released, .. } = &mut *self.types[grain].lock();
        let next = if has_stashed { *released / 2 } else { *pace + *pace / 128 };
        *pace = next.clamp(LEAST_RELEASED, all.len() * RELEASED_A_LANE);
    }

    /// All of a type's events, for a snapshot, and whether they must stay behind some that have been taken.
    pub(crate) fn all(&self, grain: usize) -> (Vec<Rest>, bool) {
        let parts = &mut *self.types[grain].lock();
        self.close(parts);
        (parts.sorted().cloned().collect(), parts.is_tie_split)
    }

    /// Takes out the events for grains that the runtime no longer owns, and shows their methods, keys and arguments.
    pub(crate) fn extract_foreign(
        &self,
        shards: &Shards,
        mut show: impl FnMut(usize, &[u8], &[u8]),
    ) {
        for (parts, entry) in self.types.iter().zip(&self.program.grains) {
            let (parts, mut weight) = (&mut *parts.lock(), 0);
            self.close(parts);
            for part in &mut parts.all {
                part.sorted.retain_mut(|rest| {
                    rest.retain(|slot, message| {
                        let (key, event) = message.split_at(entry.grain.key.size);
                        let stays = shards.owns(key);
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
