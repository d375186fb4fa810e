//! How many turns each grain type has taken, counted so that threads seldom share a cache line.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use warpgrain_kernels::runtime::limits::MAX_GRAIN_TYPES;

use super::Padded;
use crate::resident::memory::home::home;

const STRIPES: usize = 32;

pub(super) struct Turns(Box<[Padded<[AtomicU64; MAX_GRAIN_TYPES]>]>);

impl Turns {
    pub(super) fn new() -> Self {
        Self((0..STRIPES).map(|_| Padded([const { AtomicU64::new(0) }; _])).collect())
    }

    #[inline]
    pub(super) fn add(&self, (grain, turns): (usize, u64)) {
        if turns > 0 {
            self.0[home() % STRIPES].0[grain].fetch_add(turns, Relaxed);
        }
    }

    pub(super) fn of(&self, grain: usize) -> u64 {
        self.0.iter().map(|stripe| stripe.0[grain].load(Relaxed)).sum()
    }
}
