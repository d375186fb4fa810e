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
    // The copy would wait for the stream too, but without a deadline.
    stream.wait_idle(DEVICE_DEADLINE)?;
    let mut copy = vec![0_u32; words.len()];
    let from = memory.address() + 4 * words.start as u64;
    // SAFETY: both ranges are this long, and `copy` is not pinned, so the call ends the copy.
    unsafe { stream.download(copy.as_mut_ptr().cast(), from, 4 * words.len()) }?;
    Ok(copy)
}

pub(super) fn linear(blocks: u32, threads: u32, shared_bytes: u32) -> Shape {
    Shape { blocks: [blocks, 1, 1], threads_per_block: [threads, 1, 1], shared_bytes }
}
