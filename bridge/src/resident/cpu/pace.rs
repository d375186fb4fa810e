//! How long a queue's items take, and how its tiles are served accordingly.

use std::time::Duration;

use super::tile::TILE_CELLS;

/// A quicker item gains less from another thread than handing it over costs.
const SLOW_ITEM: Duration = Duration::from_nanos(600);
/// The work for which another thread is woken.
const SHARE: Duration = Duration::from_micros(200);
/// A tile of quick items, whose records then stay in the cache between lookup and turn.
const QUICK_TILE_CELLS: usize = 512;

/// The time of an item in the last two tiles that were timed. The lower one counts, since a
/// thread that loses its core makes any item look slow.
#[derive(Default)]
pub(super) struct Pace([Option<Duration>; 2]);

impl Pace {
    pub(super) fn note(&mut self, took: Duration, items: usize) {
        self.0 = [Some(took / items as u32), self.0[0]];
    }

    #[inline]
    fn slow_item(&self) -> Option<Duration> {
        self.0.into_iter().flatten().min().filter(|&time| time >= SLOW_ITEM)
    }

    #[inline]
    pub(super) fn tile_cells(&self) -> usize {
        if self.slow_item().is_some() { TILE_CELLS } else { QUICK_TILE_CELLS }
    }

    /// Into how many parts so many items are worth splitting.
    pub(super) fn parts(&self, items: usize) -> usize {
        self.slow_item().map_or(0, |time| time.as_nanos() * items as u128 / SHARE.as_nanos())
            as usize
            + 1
    }

    /// Whether a caller should leave so many items to the pool.
    #[inline]
    pub(super) fn is_worth_a_wake(&self, items: usize) -> bool {
        items >= TIMED_FROM && self.parts(items) > 1
    }
}

/// A tile of fewer items is not timed, and never split.
pub(super) const TIMED_FROM: usize = 16;
