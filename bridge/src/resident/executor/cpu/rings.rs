//! The queues of messages between resident grains, with the limits that `sends.cuh` explains.
//! These lie in the host's memory anyway, so a ring that overflows just grows at the budget's cost.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use warpgrain_kernels::runtime::cell::{self, Header};

use super::Padded;
use super::pace::TILE_CELLS;
use super::tile::Worker;
use crate::resident::budget::{Account, Budget, Charge};
use crate::resident::executor::paused::Queued;
use crate::resident::generations::Counts;
use crate::resident::plan::CELL_BYTES;

/// The budget is charged for so many cells at a time, so that threads seldom write its count.
const CHARGED_CELLS: usize = 64;

/// Whether a turn with these flags was called from the host, and so can wait.
#[inline]
fn is_outside(flags: u32) -> bool {
    flags & (cell::FROM | cell::FORCED) == 0
}

pub(super) struct Rings {
    rings: Vec<Padded<(Mutex<Ring>, Mutex<Worker>)>>,
    cells: usize,
    /// The most that one turn may send.
    pub turn_cells: usize,
}

#[derive(Default)]
pub(super) struct Ring {
    tiles: VecDeque<Queued>,
    /// An empty tile, kept for its memory.
    spare: Queued,
    used: usize,
    /// The cells that have run.
    taken: u32,
    /// For the cells beyond its size.
    excess: Option<Charge>,
    /// In messages.
    counts: Counts,
    scheduled: bool,
}

impl Ring {
    pub(super) fn push(&mut self, header: Header, words: &[u32]) {
        if self.tiles.back().is_none_or(|tile| tile.cells.len() >= TILE_CELLS) {
            self.tiles.push_back(std::mem::take(&mut self.spare));
        }
        let last = self.tiles.len() - 1;
        let tile = &mut self.tiles[last];
        let at = tile.cells.len();
        tile.tags.push(header.tags());
        tile.cells.resize(at + header.cells, Default::default());
        tile.cells[at..].as_flattened_mut()[..words.len()].copy_from_slice(words);
        self.used += header.cells;
        self.counts.started[header.generation] += 1;
    }

    #[inline]
    fn charge(&mut self, budget: &Arc<Budget>, size: usize) {
        match self.used.saturating_sub(size).next_multiple_of(CHARGED_CELLS) {
            0 => self.excess = None,
            cells => self
                .excess
                .get_or_insert_with(|| budget.charge(Account::Turns, 0))
                .set(cells * CELL_BYTES),
        }
    }
}

impl Rings {
    pub(super) fn new(rings: usize, cells: usize, turn_cells: usize) -> Self {
        let rings = (0..rings).map(|_| Padded::default()).collect();
        Self { rings, cells, turn_cells }
    }

    /// Whether a turn with these flags may send so many cells, and with `spills` other messages
    /// that will wait on the host. The error is its verdict.
    #[inline]
    pub(super) fn admit(
        &self,
        budget: &Arc<Budget>,
        flags: u32,
        cells: usize,
        spills: bool,
    ) -> Result<(), u32> {
        match budget.pressure() {
            _ if cells > self.turn_cells => Err(cell::STORM),
            1.. if is_outside(flags) => Err(cell::BLOCKED),
            cell::EXHAUSTED if cells > 0 || spills => Err(cell::STORM),
            _ => Ok(()),
        }
    }

    /// Lets `write` push so many cells for a turn with these flags. Returns whether the ring must
    /// be scheduled, or the turn's verdict.
    pub(super) fn send(
        &self,
        budget: &Arc<Budget>,
        (index, flags, cells): (usize, u32, usize),
        write: impl FnOnce(&mut Ring),
    ) -> Result<bool, u32> {
        let (mut ring, half) = (self.rings[index].0.0.lock(), self.cells / 2);
        if is_outside(flags) && ring.used + cells.min(half) > half {
            return Err(cell::BLOCKED);
        }
        write(&mut ring);
        ring.charge(budget, self.cells);
        Ok(!std::mem::replace(&mut ring.scheduled, true))
    }

    pub(super) fn worker(&self, index: usize) -> MutexGuard<'_, Worker> {
        self.rings[index].0.1.lock()
    }

    pub(super) fn each_worker(&self, mut change: impl FnMut(&mut Worker)) {
        (0..self.rings.len()).for_each(|index| change(&mut self.worker(index)));
    }

    /// The messages that wait in each ring.
    pub(super) fn queued(&self) -> Vec<Queued> {
        let copy = |ring: &Padded<(Mutex<Ring>, _)>| {
            let mut all = Queued::default();
            for tile in &ring.0.0.lock().tiles {
                all.tags.extend(&tile.tags);
                all.cells.extend(&tile.cells);
            }
            all
        };
        self.rings.iter().map(copy).collect()
    }

    /// The cells that have run in each ring, and those that wait.
    pub(super) fn progress(&self) -> Vec<(u32, usize)> {
        self.rings.iter().map(|ring| ring.0.0.lock()).map(|ring| (ring.taken, ring.used)).collect()
    }

    /// Drops all messages, while no tile runs.
    pub(super) fn empty(&self) {
        for ring in &self.rings {
            let ring = &mut *ring.0.0.lock();
            (ring.tiles, ring.used, ring.excess) = Default::default();
            ring.counts.finished = ring.counts.started;
        }
    }

    /// Lets `serve` run the ring's next tile with its worker. Returns whether it is empty then.
    pub(super) fn serve(
        &self,
        budget: &Arc<Budget>,
        index: usize,
        mut worker: MutexGuard<'_, Worker>,
        serve: impl FnOnce(&mut Worker),
    ) -> bool {
        let ring = &self.rings[index].0.0;
        let mut tile = ring.lock().tiles.pop_front().unwrap_or_default();
        let (mut at, mut finished) = (0, [0; 2]);
        worker.messages.headers.clear();
        worker.messages.headers.extend(tile.tags.drain(..).map(|tags| {
            let header = Header::from_tags(tags);
            finished[header.generation] += 1;
            at += header.cells;
            (header, at - header.cells)
        }));
        std::mem::swap(&mut worker.messages.cells, &mut tile.cells);
        tile.cells.clear();
        serve(&mut worker);

        // A pause waits for the worker, and must find the counts true.
        let mut ring = ring.lock();
        ring.used -= at;
        ring.taken = ring.taken.wrapping_add(at as u32);
        ring.charge(budget, self.cells);
        (0..2).for_each(|generation| ring.counts.finished[generation] += finished[generation]);
        ring.spare = tile;
        let empty = ring.tiles.is_empty();
        ring.scheduled = !empty;
        empty
    }

    /// Whether every message that grains sent in this generation has run.
    pub(super) fn are_quiet(&self, generation: usize) -> bool {
        let counts = || self.rings.iter().map(|ring| ring.0.0.lock().counts);
        let finished: u64 = counts().map(|counts| counts.finished[generation]).sum();
        finished == counts().map(|counts| counts.started[generation]).sum()
    }
}
