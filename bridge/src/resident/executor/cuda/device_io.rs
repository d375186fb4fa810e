//! The shapes and tables that launches are given, and the words that the host reads back.

use std::ops::Range;

use bytemuck::Zeroable;
use warpgrain_kernels::runtime::launch::GrainTable;

use crate::DeviceError;
use crate::device::cuda::{DEVICE_DEADLINE, DeviceMemory, Shape, Stream};

/// Plain memory, as a job's output.
pub(super) fn records_at(records: u64) -> GrainTable {
    GrainTable { records, ..GrainTable::zeroed() }
}

pub(super) fn download(
    stream: &Stream,
    memory: &DeviceMemory,
    words: Range<usize>,
) -> Result<Vec<u32>, DeviceError> {
    assert!(4 * words.end <= memory.bytes() || words.is_empty());
    // SAFETY: the assertion has found the words within the allocation.
    unsafe { words_at(stream, memory.address() + 4 * words.start as u64, words.len()) }
}

/// # Safety
/// The device has so many words at this address.
pub(super) unsafe fn words_at(
    stream: &Stream,
    address: u64,
    count: usize,
) -> Result<Vec<u32>, DeviceError> {
    // The copy would wait for the stream too, but without a deadline.
    stream.wait_idle(DEVICE_DEADLINE)?;
    let mut copy = vec![0_u32; count];
    if count > 0 {
        // SAFETY: both ranges are this long, and `copy` is not pinned, so the call ends the copy.
        unsafe { stream.download(copy.as_mut_ptr().cast(), address, 4 * count) }?;
    }
    Ok(copy)
}

pub(super) fn linear(blocks: u32, threads: u32, shared_bytes: u32) -> Shape {
    Shape { blocks: [blocks, 1, 1], threads_per_block: [threads, 1, 1], shared_bytes }
}
