//! Host memory as device memory.

use std::alloc::{self, Layout};
use std::ptr::{self, NonNull};

use crate::device::{DeviceError, Memory};

/// Enough for any element. With more, the allocator would zero the pages itself instead of leaving
/// that to the system, on first use.
const ALIGN: usize = 16;

/// The budget where the host's memory is unknown.
const FALLBACK_BUDGET: usize = 2 << 30;

/// Zeroed bytes on the heap.
pub(super) struct HostMemory {
    start: NonNull<u8>,
    layout: Layout,
}

// SAFETY: the value owns its memory, and hands out only its address.
unsafe impl Send for HostMemory {}
// SAFETY: as above.
unsafe impl Sync for HostMemory {}

impl HostMemory {
    pub(super) fn new(bytes: usize) -> Result<Self, DeviceError> {
        let no_room = DeviceError::OutOfMemory { requested: bytes, memory: "host memory" };
        let layout = Layout::from_size_align(bytes.max(1), ALIGN).map_err(|_| no_room.clone())?;
        // SAFETY: the size is not zero.
        let start = NonNull::new(unsafe { alloc::alloc_zeroed(layout) }).ok_or(no_room)?;
        Ok(Self { start, layout })
    }
}

impl Memory for HostMemory {
    fn address(&self) -> u64 {
        self.start.as_ptr().expose_provenance() as u64
    }
}

impl Drop for HostMemory {
    fn drop(&mut self) {
        // SAFETY: it was allocated with this layout, and no claim on it is left.
        unsafe { alloc::dealloc(self.start.as_ptr(), self.layout) };
    }
}

/// The bytes at an address on this device.
pub(super) fn bytes_at((address, bytes): (u64, usize)) -> *mut [u8] {
    ptr::slice_from_raw_parts_mut(ptr::with_exposed_provenance_mut(address as usize), bytes)
}

/// Half of what the process may use. Linux grants more than it has, and then kills the process.
pub(crate) fn default_budget() -> usize {
    super::limit::of_process().map_or(FALLBACK_BUDGET, |bytes| bytes / 2)
}
