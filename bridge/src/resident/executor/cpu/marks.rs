//! Which grains of a table may be active, for a type whose steps pass the others by.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

pub(super) struct Marks {
    /// Where a state says whether its grain is active.
    pub active_at: usize,
    bits: Box<[AtomicU64]>,
}

impl Marks {
    pub(super) fn new(active_at: usize, capacity: usize) -> Result<Self, ()> {
        Ok(Self { active_at, bits: bytemuck::try_zeroed_slice_box(capacity.div_ceil(64))? })
    }

    /// For whoever has written a grain's state.
    #[inline]
    pub(super) fn note(&self, grain: u32, state: &[u8]) {
        let (word, bit) = (&self.bits[grain as usize / 64], 1 << (grain % 64));
        if state[self.active_at] != 0 && word.load(Relaxed) & bit == 0 {
            word.fetch_or(bit, Relaxed);
        }
    }

    /// Clears the marks of a table with so many grains, and shows each that was set. No turn may be running.
    pub(super) fn take(&self, grains: usize, mut show: impl FnMut(u32)) {
        for (first, word) in (0..).step_by(64).zip(&self.bits[..grains.div_ceil(64)]) {
            let mut bits = if word.load(Relaxed) == 0 { 0 } else { word.swap(0, Relaxed) };
            while bits != 0 {
                show(first + bits.trailing_zeros());
                bits &= bits - 1;
            }
        }
    }
}
