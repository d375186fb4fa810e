//! Keeps the agenda true while the host moves grains that have timers, and brings cold grains back when
//! theirs are due.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashSet};
use std::sync::Arc;

use warpgrain_kernels::grain::Clock;
use warpgrain_kernels::runtime::timers::{TimerEntry, earliest};

use super::cold_tier::{ColdTier, Key};
use crate::DeviceError;
use crate::resident::executor::paused::Paused;
use crate::resident::hub::Hub;
use crate::resident::time::agenda::Agenda;

/// The entries that a heap may have beyond two for each cold grain.
const SPARE_ENTRIES: usize = 1024;

pub(super) struct TierTimers {
    agenda: Arc<Agenda>,
    grain: usize,
    entries: Vec<TimerEntry>,
    /// By clock, the cold grains with a timer. An entry stays when its grain goes or changes.
    cold: [BinaryHeap<Reverse<(u64, Key)>>; 2],
}

impl TierTimers {
    pub(super) fn new(agenda: Arc<Agenda>, grain: usize, entries: &[TimerEntry]) -> Self {
        Self { agenda, grain, entries: entries.to_vec(), cold: Default::default() }
    }

    pub(super) fn reset(&mut self) {
        self.cold = Default::default();
        self.agenda.reset(self.grain);
    }

    /// A new table, with so many records, knows no due time.
    pub(super) fn note_rebuilt(&self, records: usize) {
        for timer in &self.entries {
            self.agenda.note_unknown(self.grain, timer.clock, 0..records, 0);
        }
    }

    fn tell_of_cold(&self, clock: Clock) {
        let first = self.cold[clock as usize].peek().map_or(u64::MAX, |Reverse((due, _))| *due);
        self.agenda.set_cold(self.grain, clock, first);
    }
}

impl ColdTier {
    /// As [`Paused::place`], for records whose timers may have changed.
    pub(super) fn place(
        &self,
        device: &mut dyn Paused,
        records: &[u32],
    ) -> Result<(), DeviceError> {
        let (timers, shape) = (&self.timers, self.shape);
        if timers.entries.is_empty() || records.is_empty() {
            return device.place(self.grain, records);
        }
        let before = device.occupancy(self.grain)?.0;
        device.place(self.grain, records)?;
        let after = device.occupancy(self.grain)?.0;
        // New grains take the next records. The others may be anywhere.
        let first = if after - before == records.len() / shape.stride { before } else { 0 };
        for clock in Clock::ALL {
            let dues = records
                .chunks_exact(shape.stride)
                .map(|it| earliest(&timers.entries, clock, shape.state(it)));
            if let Some(due) = dues.min().filter(|&due| due < u64::MAX) {
                timers.agenda.note_unknown(self.grain, clock, first..after, due);
            }
        }
        Ok(())
    }

    /// Notes the timers of a grain, if it is cold.
    pub(super) fn note_cold_timers(&mut self, key: &[u32]) {
        let Self { timers, cold, .. } = self;
        if timers.entries.is_empty() {
            return;
        }
        let Some(state) = cold.get(key) else { return };
        for clock in Clock::ALL {
            let (due, heap) =
                (earliest(&timers.entries, clock, state), &mut timers.cold[clock as usize]);
            if due == u64::MAX {
                continue;
            }
            heap.push(Reverse((due, key.into())));
            if heap.len() > 2 * cold.len() + SPARE_ENTRIES {
                let all =
                    cold.iter().map(|(key, state)| (earliest(&timers.entries, clock, state), key));
                *heap = all
                    .filter(|it| it.0 < u64::MAX)
                    .map(|(due, key)| Reverse((due, key.clone())))
                    .collect();
            }
            timers.tell_of_cold(clock);
        }
    }

    /// Brings some of the cold grains to the device whose timers are due by `time`.
    pub(crate) fn bring_due(
        &mut self,
        hub: &Arc<Hub>,
        device: &mut dyn Paused,
        clock: Clock,
        time: u64,
    ) -> Result<(), DeviceError> {
        let (mut keys, heap) = (HashSet::new(), &mut self.timers.cold[clock as usize]);
        while keys.len() < self.room.budget.div_ceil(2)
            && heap.peek().is_some_and(|Reverse((due, _))| *due <= time)
        {
            let Reverse((due, key)) = heap.pop().expect("it has been seen");
            if self
                .cold
                .get(&key)
                .is_some_and(|state| earliest(&self.timers.entries, clock, state) == due)
            {
                keys.insert(key.into_vec());
            }
        }
        // The pager brings those that have messages.
        let (awaited, keys): (Vec<_>, Vec<_>) =
            keys.into_iter().partition(|key| hub.stash.has_messages_for(self.grain, key));
        awaited.iter().for_each(|key| self.note_cold_timers(key));
        self.timers.tell_of_cold(clock);
        if !keys.is_empty() {
            self.bring(hub, device, keys, !hub.state.is_pinned())?;
        }
        Ok(())
    }
}
