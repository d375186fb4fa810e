//! A ring of cells, in the format of [`warpgrain_kernels::runtime::cell`].

use std::sync::atomic::Ordering;

use warpgrain_kernels::runtime::cell::{CELL_WORDS, Cell, DONE, Header, mark};

use super::Shared;
use super::atomic::AtomicU64;
use super::cache::{prefetch, prefetch_to_write};

/// How many cells ahead memory is fetched. The other side had each line last.
const AHEAD: usize = 64;

const HIGH_WORD: u64 = 0xFFFF_FFFF << 32;

/// A cell as it lies in a ring.
type Words = [AtomicU64; 4];

pub(crate) struct Cells<const CELLS: usize>(Shared);

/// The ring's address, which a loop keeps in a register.
#[derive(Clone, Copy)]
pub(crate) struct View<'a, const CELLS: usize>(&'a [Words; CELLS]);

impl<const CELLS: usize> Cells<CELLS> {
    pub(crate) fn new(memory: Shared) -> Self {
        Self(memory.part(0..32 * CELLS))
    }

    #[inline]
    pub(crate) fn view(&self) -> View<'_, CELLS> {
        View(&self.0.as_chunks().0.as_chunks().0[0])
    }

    /// Appends the words of the message at `position`, if all its cells are there.
    #[inline]
    pub(crate) fn read_message(&self, position: u32, into: &mut Vec<Cell>) -> Option<Header> {
        self.view().read_message(position, into).map(Header::from_tags)
    }
}

impl<'a, const CELLS: usize> View<'a, CELLS> {
    #[inline(always)]
    fn at(self, position: u32) -> &'a Words {
        &self.0[position as usize % CELLS]
    }

    /// Up to `most` cells from `position` on, as far as they have the same mark, and that mark.
    #[inline(always)]
    fn stretch(self, position: u32, most: usize) -> (&'a [Words], u32) {
        let rest = &self.0[position as usize % CELLS..];
        (&rest[..most.min(rest.len())], mark(position, CELLS))
    }

    #[inline(always)]
    pub(crate) fn write(self, position: u32, tags: [u32; 2], words: &Cell) {
        write(self.at(position), tags.map(|tag| tag | mark(position, CELLS)), words);
    }

    /// Writes `count` messages of one cell, whose words `message` gives by their number.
    #[inline(always)]
    pub(crate) fn write_each(
        self,
        position: u32,
        tags: [u32; 2],
        count: usize,
        message: impl Fn(usize) -> Cell,
    ) {
        let mut done = 0;
        while done < count {
            let (cells, lap) = self.stretch(position.wrapping_add(done as u32), count - done);
            let tags = tags.map(|tag| tag | lap);
            for (number, at) in (done..).zip(cells) {
                write(at, tags, &message(number));
            }
            done += cells.len();
        }
    }

    /// Writes a message of `cells` cells. Those that `words` does not fill are zero.
    #[inline]
    pub(crate) fn write_message(self, position: u32, tags: [u32; 2], cells: usize, words: &[Cell]) {
        let (mut tags, mut words) = (tags, words.iter());
        for offset in 0..cells as u32 {
            let cell = words.next().unwrap_or(&[0; CELL_WORDS]);
            self.write(position.wrapping_add(offset), std::mem::take(&mut tags), cell);
        }
    }

    /// The same for messages in a row, of which each has `filled` of the `words`.
    #[inline(always)]
    pub(crate) fn write_messages(
        self,
        position: u32,
        tags: [u32; 2],
        (cells, filled): (usize, usize),
        words: &[Cell],
    ) {
        let (stretch, lap) = self.stretch(position, words.len());
        if cells == filled && stretch.len() == words.len() {
            let first = tags.map(|tag| tag | lap);
            for (at, words) in stretch.chunks_exact(cells).zip(words.chunks_exact(cells)) {
                write(&at[0], first, &words[0]);
                at[1..].iter().zip(&words[1..]).for_each(|(at, words)| write(at, [lap; 2], words));
            }
            return;
        }
        for (message, words) in words.chunks_exact(filled).enumerate() {
            self.write_message(position.wrapping_add((message * cells) as u32), tags, cells, words);
        }
    }

    /// The tags and words of a cell, if both its units are there.
    #[inline(always)]
    pub(crate) fn read(self, position: u32) -> Option<([u32; 2], Cell)> {
        read(self.at(position), mark(position, CELLS), 15)
    }

    /// Appends the words of the message at `position` and gives its tags, if all its cells are there.
    #[inline(always)]
    pub(crate) fn read_message(self, position: u32, into: &mut Vec<Cell>) -> Option<[u32; 2]> {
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
    pub(crate) fn reply(self, position: u32, cells: usize) -> Option<(u32, Cell)> {
        let (tags, words) = self.read(position)?;
        let is_there = |offset| self.read(position.wrapping_add(offset)).is_some();
        (1..cells as u32).all(is_there).then_some((Header::from_tags(tags).kind, words))
    }

    /// The words of up to `most` cells in a row that are there. It ends with the ring's lap.
    #[inline(always)]
    pub(crate) fn written(self, position: u32, most: usize) -> impl Iterator<Item = Cell> {
        let (stretch, lap) = self.stretch(position, most);
        stretch.iter().map_while(move |at| Some(read(at, lap, 15)?.1))
    }

    /// The first cells of up to `most` replies in a row that are there, and say all by themselves.
    /// It ends with the ring's lap.
    #[inline(always)]
    pub(crate) fn plain_replies(
        self,
        position: u32,
        cells: usize,
        most: usize,
    ) -> impl Iterator<Item = Cell> {
        let (stretch, lap) = self.stretch(position, most * cells);
        let done = Header { kind: DONE, ..Header::default() }.tags()[0] | lap;
        stretch.chunks_exact(cells).map_while(move |reply| {
            let (_, words) = read(&reply[0], done, 0xFF)?;
            reply[1..].iter().all(|more| read(more, lap, 15).is_some()).then_some(words)
        })
    }
}

/// Each unit's tag goes last, so that it vouches for the unit's words.
#[inline(always)]
fn write(at: &Words, marked_tags: [u32; 2], words: &Cell) {
    prefetch_to_write(std::ptr::from_ref(at).wrapping_add(AHEAD));
    let [a, b, c]: [u64; 3] = bytemuck::cast(*words);
    at[1].store(a >> 32 | b << 32, Ordering::Relaxed);
    at[0].store(u64::from(marked_tags[0]) | a << 32, Ordering::Release);
    at[3].store(c, Ordering::Relaxed);
    at[2].store(u64::from(marked_tags[1]) | b & HIGH_WORD, Ordering::Release);
}

/// A cell's tags and words, if these `bits` of its first tag, and the mark of its second, are as in
/// `expected`.
#[inline(always)]
fn read(at: &Words, expected: u32, bits: u32) -> Option<([u32; 2], Cell)> {
    let (a, c) = (at[0].load(Ordering::Acquire), at[2].load(Ordering::Acquire));
    if (a as u32 ^ expected) & bits != 0 || (c as u32 ^ expected) & 15 != 0 {
        return None;
    }
    prefetch(std::ptr::from_ref(at).wrapping_add(AHEAD));
    let (b, d) = (at[1].load(Ordering::Relaxed), at[3].load(Ordering::Relaxed));
    let words = [a >> 32 | b << 32, b >> 32 | c & HIGH_WORD, d];
    Some(([a as u32, c as u32], bytemuck::cast(words)))
}
