//! When each group of a type's grains may have a timer that is due. `timers.cuh` has the device's side.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

use parking_lot::Mutex;
use tokio::sync::Notify;
use warpgrain_kernels::grain::Clock;
use warpgrain_kernels::runtime::cell::TIMER_GROUP;

pub(crate) struct Agenda {
    /// By type and clock.
    wheels: Vec<[Mutex<Wheel>; 2]>,
    /// By type, the time before which its events run.
    horizons: Vec<AtomicU64>,
    /// By clock, tells that something has become due earlier than all else of its type.
    pub changed: [Notify; 2],
    pub interruptions: AtomicU64,
}

#[derive(Default)]
struct Wheel {
    groups: Vec<Option<Group>>,
    by_due: BTreeSet<(u64, usize)>,
    /// When the first cold grain may be due.
    cold: Option<u64>,
}

/// Grains of which none is due before a time.
#[derive(Clone, Copy)]
pub(super) struct Group {
    pub number: usize,
    due: u64,
    /// Whether the device's due times may lack some of its timers.
    pub is_unknown: bool,
}

impl Wheel {
    fn first(&self) -> Option<u64> {
        self.by_due.first().map(|it| it.0).into_iter().chain(self.cold).min()
    }

    fn note(&mut self, new: Group) {
        if self.groups.len() <= new.number {
            self.groups.resize(new.number + 1, None);
        }
        let group = self.groups[new.number].get_or_insert(new);
        self.by_due.remove(&(group.due, group.number));
        (group.due, group.is_unknown) =
            (group.due.min(new.due), group.is_unknown || new.is_unknown);
        self.by_due.insert((group.due, group.number));
    }
}

impl Agenda {
    pub(crate) fn new(types: usize) -> Self {
        Self {
            wheels: (0..types).map(|_| Default::default()).collect(),
            horizons: (0..types).map(|_| AtomicU64::new(0)).collect(),
            changed: Default::default(),
            interruptions: AtomicU64::new(0),
        }
    }

    fn change(&self, grain: usize, clock: Clock, change: impl FnOnce(&mut Wheel)) {
        let mut wheel = self.wheels[grain][clock as usize].lock();
        let before = wheel.first().unwrap_or(u64::MAX);
        change(&mut wheel);
        if wheel.first().is_some_and(|first| first < before) {
            self.changed[clock as usize].notify_one();
        }
    }

    /// For what a device tells.
    pub(crate) fn note(&self, grain: usize, clock: Clock, number: usize, due: u64) {
        self.change(grain, clock, |wheel| wheel.note(Group { number, due, is_unknown: false }));
    }

    /// For records that the host has written.
    pub(crate) fn note_unknown(&self, grain: usize, clock: Clock, records: Range<usize>, due: u64) {
        let groups =
            records.start / TIMER_GROUP as usize..records.end.div_ceil(TIMER_GROUP as usize);
        self.change(grain, clock, |wheel| {
            groups.for_each(|number| wheel.note(Group { number, due, is_unknown: true }))
        });
    }

    pub(crate) fn set_cold(&self, grain: usize, clock: Clock, due: u64) {
        self.change(grain, clock, |wheel| wheel.cold = Some(due).filter(|&due| due < u64::MAX));
    }

    /// No timer of the type is due before this.
    pub(super) fn first(&self, grain: usize, clock: Clock) -> Option<u64> {
        self.wheels[grain][clock as usize].lock().first()
    }

    pub(super) fn has_cold(&self, grain: usize, clock: Clock, time: u64) -> bool {
        self.wheels[grain][clock as usize].lock().cold.is_some_and(|due| due <= time)
    }

    /// Forgets the groups that may be due by `time`. Their ticks tell of them again.
    pub(super) fn take(&self, grain: usize, clock: Clock, time: u64) -> Vec<Group> {
        let Wheel { groups, by_due, .. } = &mut *self.wheels[grain][clock as usize].lock();
        let due = by_due.extract_if(..=(time, usize::MAX), |_| true);
        due.map(|(_, number)| groups[number].take().expect("both list the same groups")).collect()
    }

    #[inline]
    pub(crate) fn horizon(&self, grain: usize) -> u64 {
        self.horizons[grain].load(SeqCst)
    }

    /// Returns whether that is later than before.
    pub(super) fn raise_horizon(&self, grain: usize, time: u64) -> bool {
        self.horizons[grain].fetch_max(time, SeqCst) < time
    }

    /// For a type whose grains have all gone with their device.
    pub(crate) fn reset(&self, grain: usize) {
        self.wheels[grain].iter().for_each(|wheel| *wheel.lock() = Wheel::default());
        self.horizons[grain].store(0, SeqCst);
    }
}
