//! The grains of a table that have become `DIRTY` since the last snapshot.
//!
//! Turns add to the list, and only a pause reads it. The queues' locks, which a pause takes, order
//! the two, so every access is relaxed.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicUsize};

use crate::resident::memory::cache::Padded;

/// It may name a grain twice, or one that is clean again.
pub(super) struct ChangeList {
    grains: Box<[AtomicU32]>,
    /// More than `grains` holds once some are missing.
    count: Padded<AtomicUsize>,
}

impl ChangeList {
    pub(super) fn new(room: usize) -> Self {
        Self { grains: bytemuck::zeroed_slice_box(room), count: Padded::default() }
    }

    #[inline(never)]
    pub(super) fn add(&self, grain: u32) {
        // Once the list has overflowed, threads only read its count.
        if self.count.0.load(Relaxed) <= self.grains.len()
            && let Some(entry) = self.grains.get(self.count.0.fetch_add(1, Relaxed))
        {
            entry.store(grain, Relaxed);
        }
    }

    /// Empties the list. Gives its grains, unless some are missing.
    pub(super) fn take(&self) -> Option<impl Iterator<Item = u32>> {
        let listed = self.grains.get(..self.count.0.swap(0, Relaxed))?;
        Some(listed.iter().map(|grain| grain.load(Relaxed)))
    }
}
