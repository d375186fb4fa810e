//! The memory of one grain type's table, laid out as `records.cuh` explains.

use std::sync::Arc;

use warpgrain_kernels::runtime::GrainEntry;
use warpgrain_kernels::runtime::launch::{GrainTable, PAGE_BYTES};

use crate::DeviceError;
use crate::device::cuda::{DeviceMemory, Gpu, PinnedMemory, Stream};
use crate::resident::executor::index_entries;

pub(super) struct TableMemory {
    capacity: usize,
    /// How many states lie on the device, if the table is paged; or else 0.
    near: usize,
    index: DeviceMemory,
    records: DeviceMemory,
    _far: Option<PinnedMemory>,
    /// The entries of its change list.
    pub changes: Option<DeviceMemory>,
}

impl TableMemory {
    /// The device holds no more than `near` of its states.
    pub(super) fn new(
        (gpu, stream): (&Arc<Gpu>, &Arc<Stream>),
        entry: &GrainEntry,
        capacity: usize,
        near: usize,
    ) -> Result<Self, DeviceError> {
        let (state_bytes, near) =
            (entry.stride - entry.state_at, if near < capacity { near } else { 0 });
        let record_bytes = if near > 0 { entry.state_at + PAGE_BYTES } else { entry.stride };
        let tail_at = (capacity * record_bytes).next_multiple_of(16);
        let records = DeviceMemory::zeroed(stream, tail_at + 16 + (1 + near) * state_bytes)?;
        let index = DeviceMemory::zeroed(
            stream,
            4 * index_entries(capacity) + 8 * entry.due_words(capacity) + 4 * capacity.div_ceil(32),
        )?;
        let far = (near > 0)
            .then(|| PinnedMemory::new(gpu, (capacity - near) * state_bytes))
            .transpose()?;
        let far_at = u128::from(far.as_ref().map_or(0, PinnedMemory::address));
        let tail = [&far_at.to_le_bytes()[..], &entry.default_state].concat();
        // SAFETY: the range lies in the records' memory, and the bytes are not pinned.
        unsafe { stream.upload(records.address() + tail_at as u64, &tail) }?;
        Ok(Self { capacity, near, index, records, _far: far, changes: None })
    }

    /// The table as a kernel sees it.
    pub(super) fn view(&self, mode: u32) -> GrainTable {
        GrainTable {
            index: self.index.address(),
            records: self.records.address(),
            mask: (index_entries(self.capacity) - 1) as u32,
            capacity: self.capacity as u32,
            mode,
            near: self.near as u32,
        }
    }
}
