//! How long a queue's items take, and how its tiles are served accordingly.

use std::time::Duration;

pub(super) const TILE_CELLS: usize = 4096;

/// A quicker item gains less from another thread than handing it over costs.
const SLOW_ITEM: Duration = Duration::from_nanos(600);
/// The work for which another thread is woken.
const SHARE: Duration = Duration::from_micros(200);
/// A tile of quick items, whose records then stay in the cache between lookup and turn.
const QUICK_TILE_CELLS: usize = 512;

/// A tile of fewer items is not timed, and never split.
pub(super) const TIMED_FROM: usize = 16;
/// Splitting makes quick items look this slow. So every so many tiles, a short one is not split.
const DOUBTFUL_ITEM: Duration = Duration::from_micros(5);
const TRIAL_EVERY: u32 = 16;
const TRIAL_CELLS: usize = 128;

#[derive(Default)]
pub(super) struct Pace {
    /// The time of an item in the last tile that was timed.
    last: Option<Duration>,
    /// The lower time of the last two, if that is slow. A thread that loses its core makes any
    /// one tile look slow.
    slow_item: Option<Duration>,
    tiles: u32,
}

impl Pace {
    pub(super) fn note(&mut self, took: Duration, items: usize) {
        let time = took / items as u32;
        let lower = self.last.replace(time).map_or(time, |last| last.min(time));
        self.slow_item = Some(lower).filter(|&time| time >= SLOW_ITEM);
        self.tiles = self.tiles.wrapping_add(1);
    }

    /// How many of so many cells to serve on one thread, if any.
    #[inline]
    pub(super) fn unsplit(&self, cells: usize) -> usize {
        match self.slow_item {
            _ if self.parts(cells) == 1 => cells,
            Some(time) if time < DOUBTFUL_ITEM && self.tiles.is_multiple_of(TRIAL_EVERY) => {
                cells.min(TRIAL_CELLS)
            }
            _ => 0,
        }
    }

    #[inline]
    pub(super) fn tile_cells(&self) -> usize {
        if self.slow_item.is_some() { TILE_CELLS } else { QUICK_TILE_CELLS }
    }

    /// Into how many parts so many items are worth splitting.
    #[inline]
    pub(super) fn parts(&self, items: usize) -> usize {
        self.slow_item.map_or(0, |time| time.as_nanos() * items as u128 / SHARE.as_nanos()) as usize
            + 1
    }

    /// Whether a caller should leave so many items to the pool.
    #[inline]
    pub(super) fn is_worth_a_wake(&self, items: usize) -> bool {
        items >= TIMED_FROM && self.parts(items) > 1
    }
}
