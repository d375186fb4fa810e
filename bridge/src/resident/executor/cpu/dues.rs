//! The due times of a table's grains and groups, for one clock, as `timers.cuh` explains.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use warpgrain_kernels::runtime::cell::TIMER_GROUP;

const GROUP: usize = TIMER_GROUP as usize;

/// Each word is a time with every bit flipped.
#[derive(Default)]
pub(super) struct Dues {
    grains: Box<[AtomicU64]>,
    groups: Box<[AtomicU64]>,
}

impl Dues {
    pub(super) fn new(capacity: usize) -> Result<Self, ()> {
        let zeroed = bytemuck::try_zeroed_slice_box;
        Ok(Self { grains: zeroed(capacity)?, groups: zeroed(capacity.div_ceil(GROUP))? })
    }

    pub(super) fn is_empty(&self) -> bool {
        self.grains.is_empty()
    }

    /// For the holder of the grain's lock. Gives the grain's group if the host must be told.
    #[inline]
    pub(super) fn note(&self, grain: u32, due: u64) -> Option<usize> {
        self.grains[grain as usize].store(!due, SeqCst);
        Some(grain as usize / GROUP).filter(|&group| self.lowers(group, due))
    }

    #[inline]
    fn lowers(&self, group: usize, due: u64) -> bool {
        self.groups[group].load(SeqCst) < !due && self.groups[group].fetch_max(!due, Relaxed) < !due
    }

    /// Shows the grains of a group that may be due by `time`, or all. Gives the first due time of the others,
    /// if the host must be told.
    pub(super) fn tick(
        &self,
        group: usize,
        time: u64,
        visits_all: bool,
        mut show: impl FnMut(u32),
    ) -> Option<u64> {
        self.groups.get(group)?.store(0, SeqCst);
        let mut first = u64::MAX;
        for (grain, due) in self.grains.iter().enumerate().skip(group * GROUP).take(GROUP) {
            match !due.load(SeqCst) {
                due if visits_all || due <= time && due < u64::MAX => show(grain as u32),
                due => first = first.min(due),
            }
        }
        Some(first).filter(|&first| self.lowers(group, first))
    }
}
