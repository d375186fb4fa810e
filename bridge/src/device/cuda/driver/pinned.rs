//! Host memory that the GPU reaches directly.

use std::sync::Arc;

use cudarc::driver::sys;

use super::status::{allocated, call, released};
use super::{Gpu, janitor};
use crate::device::DeviceError;

/// Pinned host memory, zeroed, aligned to 256 bytes and mapped into the GPU's address space. It is
/// cached as usual, not write-combined, so the host reads it at full speed.
pub(crate) struct PinnedMemory {
    gpu: Arc<Gpu>,
    host: *mut u8,
    address: u64,
    bytes: usize,
}

// SAFETY: the value owns its memory, and hands out only raw pointers to it.
unsafe impl Send for PinnedMemory {}
// SAFETY: as above.
unsafe impl Sync for PinnedMemory {}

impl PinnedMemory {
    pub(crate) fn new(gpu: &Arc<Gpu>, bytes: usize) -> Result<Self, DeviceError> {
        gpu.bind()?;
        let mut host = std::ptr::null_mut();
        let flags = sys::CU_MEMHOSTALLOC_DEVICEMAP;
        // SAFETY: the context is current, and the driver writes one pointer.
        let status = unsafe { sys::cuMemHostAlloc(&mut host, bytes.max(1), flags) };
        allocated("cuMemHostAlloc", status, bytes, "pinned host memory")?;
        let mut memory = Self { gpu: gpu.clone(), host: host.cast(), address: 0, bytes };
        // SAFETY: `host` points at `bytes` mapped bytes that nothing else knows yet.
        unsafe {
            memory.host.write_bytes(0, bytes);
            call!(cuMemHostGetDevicePointer_v2(&mut memory.address, host, 0))?;
        }
        Ok(memory)
    }

    /// Where the host finds it.
    pub(crate) fn host(&self) -> *mut u8 {
        self.host
    }

    /// Where a kernel finds it.
    pub(crate) fn address(&self) -> u64 {
        self.address
    }

    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }
}

impl Drop for PinnedMemory {
    fn drop(&mut self) {
        let (gpu, host) = (self.gpu.clone(), self.host as usize);
        janitor::defer(move || {
            // SAFETY: this is the last use, by the promise of whoever queued work on the memory.
            released(gpu.bind().and_then(|()| unsafe { call!(cuMemFreeHost(host as _)) }));
        });
    }
}
