//! A ring of cells, in the format of [`warpgrain_kernels::runtime::cell`].

use std::sync::atomic::{AtomicU64, Ordering};

use warpgrain_kernels::runtime::cell::{CELL_WORDS, Cell, DONE, Header, mark};

use super::cache::{prefetch, prefetch_to_write};
use super::memory::Shared;

/// How many cells ahead memory is fetched. The other side had each line last.
const AHEAD: u32 = 48;

const HIGH_WORD: u64 = 0xFFFF_FFFF << 32;

pub(super) struct Cells<const CELLS: usize>(Shared);

/// The ring's address, which a loop keeps in a register.
#[derive(Clone, Copy)]
pub(super) struct View<'a, const CELLS: usize>(&'a [[AtomicU64; 4]; CELLS]);

impl<const CELLS: usize> Cells<CELLS> {
    pub(super) fn new(memory: Shared) -> Self {
        Self(memory.part(0..32 * CELLS))
    }

    #[inline]
    pub(super) fn view(&self) -> View<'_, CELLS> {
        View(&self.0.as_chunks().0.as_chunks().0[0])
    }

    /// Appends the words of the message at `position`, if all its cells are there.
    #[inline]
    pub(super) fn read_message(&self, position: u32, into: &mut Vec<Cell>) -> Option<Header> {
        self.view().read_message(position, into).map(Header::from_tags)
    }
}

impl<const CELLS: usize> View<'_, CELLS> {
    #[inline(always)]
    fn at(&self, position: u32) -> &[AtomicU64; 4] {
        &self.0[position as usize % CELLS]
    }

    /// Writes a cell. Each unit's tag goes last, so that it vouches for the unit's words.
    #[inline(always)]
    pub(super) fn write(self, position: u32, tags: [u32; 2], words: &Cell) {
        prefetch_to_write(self.at(position.wrapping_add(AHEAD)));
        let (at, lap) = (self.at(position), mark(position, CELLS));
        let [a, b, c]: [u64; 3] = bytemuck::cast(*words);
        at[1].store(a >> 32 | b << 32, Ordering::Relaxed);
        at[0].store(u64::from(tags[0] | lap) | a << 32, Ordering::Release);
        at[3].store(c, Ordering::Relaxed);
        at[2].store(u64::from(tags[1] | lap) | b & HIGH_WORD, Ordering::Release);
    }

    /// Writes a message of `cells` cells. Those that `words` does not fill are zero.
    #[inline]
    pub(super) fn write_message(self, position: u32, tags: [u32; 2], cells: usize, words: &[Cell]) {
        let (mut tags, mut words) = (tags, words.iter());
        for offset in 0..cells as u32 {
            let cell = words.next().unwrap_or(&[0; CELL_WORDS]);
            self.write(position.wrapping_add(offset), std::mem::take(&mut tags), cell);
        }
    }

    /// The tags and words of a cell, if both its units are there.
    #[inline(always)]
    pub(super) fn read(self, position: u32) -> Option<([u32; 2], Cell)> {
        let (at, lap) = (self.at(position), mark(position, CELLS));
        let (a, c) = (at[0].load(Ordering::Acquire), at[2].load(Ordering::Acquire));
        if ((a as u32 ^ lap) | (c as u32 ^ lap)) & 15 != 0 {
            return None;
        }
        prefetch(self.at(position.wrapping_add(AHEAD)));
        let (b, d) = (at[1].load(Ordering::Relaxed), at[3].load(Ordering::Relaxed));
        let words = [a >> 32 | b << 32, b >> 32 | c & HIGH_WORD, d];
        Some(([a as u32, c as u32], bytemuck::cast(words)))
    }

    /// Appends the words of the message at `position` and gives its tags, if all its cells are there.
    #[inline(always)]
    pub(super) fn read_message(self, position: u32, into: &mut Vec<Cell>) -> Option<[u32; 2]> {
        let ((tags, words), before) = (self.read(position)?, into.len());
        into.push(words);
        for offset in 1..Header::from_tags(tags).cells as u32 {
            let Some((_, words)) = self.read(position.wrapping_add(offset)) else {
                into.truncate(before);
                return None;
            };
            into.push(words);
        }
        Some(tags)
    }

    /// The kind and first cell of a reply, if all its `cells` are there.
    #[inline(always)]
    pub(super) fn reply(self, position: u32, cells: usize) -> Option<(u32, Cell)> {
        let (tags, words) = self.read(position)?;
        let is_there = |offset| self.read(position.wrapping_add(offset)).is_some();
        (1..cells as u32).all(is_there).then_some((Header::from_tags(tags).kind, words))
    }

    /// The first cells of up to `most` replies in a row that are there, and say all by themselves.
    #[inline(always)]
    pub(super) fn plain_replies(
        self,
        position: u32,
        cells: usize,
        most: usize,
    ) -> impl Iterator<Item = Cell> {
        (0..most).map_while(move |message| {
            let (kind, words) =
                self.reply(position.wrapping_add((message * cells) as u32), cells)?;
            (kind == DONE).then_some(words)
        })
    }
}
