//! The queues of messages between resident grains, with the limits that `sends.cuh` explains.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use parking_lot::{Mutex, MutexGuard};
use warpgrain_kernels::runtime::cell::{self, CELL_WORDS, Header};

use super::Padded;
use super::tile::{Messages, TILE_CELLS, Worker};
use crate::resident::settle::Counts;
use crate::resident::state::Queued;

pub(super) struct Rings {
    rings: Vec<Padded<(Mutex<Ring>, Mutex<Worker>)>>,
    pub cells: usize,
    /// A ring overflowed, so sends fail until all rings are empty.
    storm: AtomicBool,
    /// The turns that this storm has failed, and those of all storms that had no event.
    failures: AtomicU64,
    pub stormed: AtomicU64,
}

#[derive(Default)]
pub(super) struct Ring {
    tiles: VecDeque<Messages>,
    /// An empty tile, kept for its memory.
    spare: Messages,
    used: usize,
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
        tile.headers.push((header, at));
        tile.cells.resize(at + header.cells, [0; CELL_WORDS]);
        tile.cells[at..].as_flattened_mut()[..words.len()].copy_from_slice(words);
        self.used += header.cells;
        self.counts.started[header.epoch] += 1;
    }
}

impl Rings {
    pub(super) fn new(rings: usize, cells: usize) -> Self {
        let (storm, failures, stormed) = Default::default();
        Self {
            rings: (0..rings).map(|_| Padded::default()).collect(),
            cells,
            storm,
            failures,
            stormed,
        }
    }

    /// The ring that the grain with this hash of its key sends into.
    pub(super) fn of(&self, hash: u64) -> usize {
        (((hash >> 32) * self.rings.len() as u64) >> 32) as usize
    }

    /// Lets `write` push so many cells, if there is room. Returns whether the ring must be
    /// scheduled, or the turn's verdict.
    pub(super) fn send(
        &self,
        index: usize,
        cells: usize,
        outside: bool,
        write: impl FnOnce(&mut Ring),
    ) -> Result<bool, u32> {
        if cells > self.cells / 2 {
            return Err(cell::STORM);
        }
        let mut ring = self.rings[index].0.0.lock();
        let limit = if outside { self.cells / 2 } else { self.cells };
        if ring.used + cells > limit || self.storm.load(Ordering::Relaxed) {
            self.storm.fetch_or(!outside, Ordering::Relaxed);
            return Err(if outside { cell::BLOCKED } else { cell::STORM });
        }
        write(&mut ring);
        Ok(!std::mem::replace(&mut ring.scheduled, true))
    }

    /// For a turn without a caller that found no room. Returns whether it needs no event.
    pub(super) fn counts_failure(&self) -> bool {
        let is_past = self.storm.load(Ordering::Relaxed)
            && self.failures.fetch_add(1, Ordering::Relaxed) >= cell::STORM_EVENTS.into();
        self.stormed.fetch_add(is_past.into(), Ordering::Relaxed);
        is_past
    }

    pub(super) fn worker(&self, index: usize) -> MutexGuard<'_, Worker> {
        self.rings[index].0.1.lock()
    }

    pub(super) fn each_worker(&self, mut change: impl FnMut(&mut Worker)) {
        (0..self.rings.len()).for_each(|index| change(&mut self.worker(index)));
    }

    /// All messages that wait, each ring's in its order.
    pub(super) fn queued(&self) -> Vec<Queued> {
        let mut queued = Vec::new();
        for ring in &self.rings {
            for Messages { headers, cells } in &ring.0.0.lock().tiles {
                queued.extend(
                    headers
                        .iter()
                        .map(|&(header, at)| (header, cells[at..][..header.cells].to_vec())),
                );
            }
        }
        queued
    }

    /// Lets `serve` run the ring's next tile with its worker. Returns whether it is empty then.
    pub(super) fn serve(
        &self,
        index: usize,
        mut worker: MutexGuard<'_, Worker>,
        serve: impl FnOnce(&mut Worker),
    ) -> bool {
        let ring = &self.rings[index].0.0;
        worker.messages = ring.lock().tiles.pop_front().unwrap_or_default();
        serve(&mut worker);
        let mut tile = std::mem::take(&mut worker.messages);
        drop(worker);

        let mut ring = ring.lock();
        ring.used -= tile.cells.len();
        tile.headers.drain(..).for_each(|(header, _)| ring.counts.finished[header.epoch] += 1);
        tile.cells.clear();
        ring.spare = tile;
        let empty = ring.tiles.is_empty();
        ring.scheduled = !empty;
        drop(ring);
        if empty && self.storm.load(Ordering::Relaxed) && self.are_quiet(0) && self.are_quiet(1) {
            self.failures.store(0, Ordering::Relaxed);
            self.storm.store(false, Ordering::Relaxed);
        }
        empty
    }

    /// Whether every message that grains sent in this epoch has run.
    pub(super) fn are_quiet(&self, epoch: usize) -> bool {
        let counts = || self.rings.iter().map(|ring| ring.0.0.lock().counts);
        let finished: u64 = counts().map(|counts| counts.finished[epoch]).sum();
        finished == counts().map(|counts| counts.started[epoch]).sum()
    }
}
