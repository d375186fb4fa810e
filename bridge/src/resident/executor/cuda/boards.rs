//! Copying offers to and from a GPU, as `envelopes.cuh` and `boards.cuh` lay them out.

use warpgrain_kernels::grain::{BoardKind, Offers};
use warpgrain_kernels::runtime::cell;
use warpgrain_kernels::runtime::launch::{BOARD_HEAD_BYTES, CONTROL_POOLS, POOL_USE_BYTES};

use super::device_io::{download, words_at};
use super::resources::Resources;
use crate::DeviceError;
use crate::device::cuda::DeviceMemory;
use crate::resident::executor::event::Sender;
use crate::resident::memory::words;
use crate::resident::step::{Offered, Spill, SpillTarget};

const HEAD_WORDS: usize = BOARD_HEAD_BYTES / 4;

impl Resources {
    pub(super) fn read_offers(&self) -> Result<Vec<Spill>, DeviceError> {
        let (program, pool) = (&self.program, self.argument.pools[cell::OFFERS as usize]);
        let use_at = CONTROL_POOLS + cell::OFFERS as usize * POOL_USE_BYTES;
        // SAFETY: the kernel's source asserts that `Control` has the pool's use there.
        let used = unsafe { words_at(&self.stream, self.argument.control + use_at as u64, 3) }?;
        // A turn that has found no room is counted too.
        let units = words::load::<u64>(&used).min(self.envelope_units as u64) as usize;
        // SAFETY: only a pool that was allocated is used. It has `envelope_units`, and room for all their posts.
        let (units, posts) = unsafe {
            (
                words_at(&self.stream, pool.units, 4 * units)?,
                words_at(&self.stream, pool.posts, 2 * used[2] as usize)?,
            )
        };
        let mut offers = Vec::new();
        for &[mut at, count] in posts.as_chunks().0 {
            let mut next = || {
                let (sequence, envelope) = (at, &units[4 * at as usize..]);
                at += envelope[1] >> 16;
                (sequence, envelope[1] as usize & 0xFFFF, &envelope[2..])
            };
            let (_, grain, key) = next();
            let key = &key[..program.grains[grain].key_words];
            offers.extend((0..count).map(|_| {
                let (sequence, board, words) = next();
                let (place, value) = program.offer_words(board);
                let sender = Sender { grain, key, sequence };
                Spill::new(&sender, SpillTarget::Board { board }, &words[..place + value])
            }));
        }
        Ok(offers)
    }

    pub(super) fn read_board(&self, board: usize) -> Result<Offered, DeviceError> {
        let Some(memory) = &self.buffers[cell::FIRST_BOARD as usize + board] else {
            return Ok(Offered::default());
        };
        let (program, count) = (&self.program, download(&self.stream, memory, 0..1)?[0] as usize);
        let ((place, value), row_bytes) = (program.offer_words(board), program.row_bytes(board));
        let keys_at = HEAD_WORDS + (count * row_bytes).next_multiple_of(16) / 4;
        let rows = download(&self.stream, memory, HEAD_WORDS..keys_at)?;
        if let BoardKind::Space(_) = program.boards[board].kind {
            let offers = rows.chunks_exact(row_bytes / 4).flat_map(|row| &row[..place + value]);
            return Ok(Offered { count, words: offers.copied().collect() });
        }
        let keys = download(&self.stream, memory, keys_at..keys_at + count * place)?;
        Ok(Offered::of_columns(program, board, count, (&keys, bytemuck::cast_slice(&rows))))
    }

    pub(super) fn write_board(
        &mut self,
        board: usize,
        offers: Option<Offers>,
    ) -> Result<(), DeviceError> {
        let upload = |offers| DeviceMemory::holding(&self.stream, &self.lay_out(board, &offers));
        let memory = offers.map(upload).transpose()?;
        self.set_buffer(cell::FIRST_BOARD as usize + board, memory);
        Ok(())
    }

    fn lay_out(&self, board: usize, offers: &Offers) -> Vec<u8> {
        let (program, count, (buckets, scales)) =
            (&self.program, offers.values.count, offers.grid.axes());
        let mut bytes = Vec::from((count as u32).to_le_bytes());
        bytes.extend_from_slice(bytemuck::cast_slice(&buckets));
        bytes.extend_from_slice(bytemuck::cast_slice(&scales));
        bytes.resize(BOARD_HEAD_BYTES, 0);
        let add_padded = |bytes: &mut Vec<u8>, more: &[u8]| {
            bytes.extend_from_slice(more);
            bytes.resize(bytes.len().next_multiple_of(16), 0);
        };
        if let BoardKind::Space(_) = program.boards[board].kind {
            for offer in Offered::of(program, board, offers).each(program, board) {
                add_padded(&mut bytes, bytemuck::cast_slice(offer));
            }
            bytes.extend_from_slice(bytemuck::cast_slice(&offers.starts));
            // No row has a sender.
            bytes.resize(bytes.len() + 4 * count, u8::MAX);
        } else {
            add_padded(&mut bytes, &offers.values.bytes);
            bytes.extend_from_slice(bytemuck::cast_slice(&offers.places));
        }
        bytes
    }
}
