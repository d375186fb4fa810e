//! Host memory that a device reads and writes too.

use std::ops::{Deref, Range};
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use warpgrain_kernels::runtime::cell::{CELL_WORDS, Cell, Header, mark};

/// Zeroed memory that the host touches only through atomics. Clones share it.
#[derive(Clone)]
pub(super) struct Shared {
    words: NonNull<[AtomicU64]>,
    _owner: Arc<dyn Send + Sync>,
}

// SAFETY: it is a shared slice of atomics, which the owner keeps alive.
unsafe impl Send for Shared {}
// SAFETY: as above.
unsafe impl Sync for Shared {}

impl Shared {
    /// Ordinary memory, for the CPU device. Pages that are never touched cost nothing.
    pub(super) fn plain(bytes: usize) -> Self {
        let owner = Arc::new(bytemuck::zeroed_slice_box::<AtomicU64>(bytes / 8));
        Self { words: NonNull::from(&**owner), _owner: owner }
    }

    /// Mapped memory, and its address on the GPU.
    #[cfg(feature = "cuda")]
    pub(super) fn mapped(
        gpu: &Arc<crate::device::cuda::Gpu>,
        bytes: usize,
    ) -> Result<(Self, u64), crate::DeviceError> {
        let owner = crate::device::cuda::PinnedMemory::new(gpu, bytes)?;
        // SAFETY: the memory is zeroed, aligned and this long, and only this slice refers to it.
        let words = unsafe { std::slice::from_raw_parts(owner.host().cast(), bytes / 8) };
        let address = owner.address();
        Ok((Self { words: NonNull::from(words), _owner: Arc::new(owner) }, address))
    }

    /// A part of it, in bytes.
    pub(super) fn part(&self, bytes: Range<usize>) -> Self {
        let words = NonNull::from(&self[bytes.start / 8..bytes.end / 8]);
        Self { words, _owner: self._owner.clone() }
    }
}

impl Deref for Shared {
    type Target = [AtomicU64];

    #[inline]
    fn deref(&self) -> &[AtomicU64] {
        // SAFETY: the owner keeps the slice alive.
        unsafe { self.words.as_ref() }
    }
}

/// A ring of `CELLS` cells, in the format of [`warpgrain_kernels::runtime::cell`].
pub(super) struct Cells<const CELLS: usize>(Shared);

impl<const CELLS: usize> Cells<CELLS> {
    pub(super) fn new(memory: Shared) -> Self {
        Self(memory.part(0..32 * CELLS))
    }

    #[inline]
    fn at(&self, position: u32) -> &[AtomicU64; 4] {
        &self.0.as_chunks().0[..CELLS][position as usize % CELLS]
    }

    /// Writes a cell. Each unit's tag goes last, so that it vouches for the unit's words.
    #[inline]
    pub(super) fn write(&self, position: u32, tags: [u32; 2], words: &Cell) {
        let (at, lap) = (self.at(position), mark(position, CELLS));
        let pair = |low: u32, high: u32| u64::from(low) | u64::from(high) << 32;
        at[1].store(pair(words[1], words[2]), Ordering::Relaxed);
        at[0].store(pair(tags[0] | lap, words[0]), Ordering::Release);
        at[3].store(pair(words[4], words[5]), Ordering::Relaxed);
        at[2].store(pair(tags[1] | lap, words[3]), Ordering::Release);
    }

    /// Writes a message of `header.cells` cells.
    pub(super) fn write_message(&self, position: u32, header: Header, words: &[u32]) {
        let (mut tags, mut chunks) = (header.tags(), words.chunks(CELL_WORDS));
        for offset in 0..header.cells as u32 {
            let (mut cell, chunk) = (Cell::default(), chunks.next().unwrap_or_default());
            cell[..chunk.len()].copy_from_slice(chunk);
            self.write(position.wrapping_add(offset), std::mem::take(&mut tags), &cell);
        }
    }

    /// The tags and words of a cell, if both its units are there.
    #[inline]
    pub(super) fn read(&self, position: u32) -> Option<([u32; 2], Cell)> {
        let (at, lap) = (self.at(position), mark(position, CELLS));
        let (a, c) = (at[0].load(Ordering::Acquire), at[2].load(Ordering::Acquire));
        if a as u32 & 15 != lap || c as u32 & 15 != lap {
            return None;
        }
        let (b, d) = (at[1].load(Ordering::Relaxed), at[3].load(Ordering::Relaxed));
        let words = [a >> 32, b, b >> 32, c >> 32, d, d >> 32].map(|word| word as u32);
        Some(([a as u32, c as u32], words))
    }

    /// Appends the words of the message at `position`, if all its cells are there.
    #[inline]
    pub(super) fn read_message(&self, position: u32, into: &mut Vec<Cell>) -> Option<Header> {
        let (tags, words) = self.read(position)?;
        let (header, before) = (Header::from_tags(tags), into.len());
        into.push(words);
        for offset in 1..header.cells as u32 {
            let Some((_, words)) = self.read(position.wrapping_add(offset)) else {
                into.truncate(before);
                return None;
            };
            into.push(words);
        }
        Some(header)
    }
}
