//! Device memory from the pool.

use std::sync::Arc;

use cudarc::driver::sys;

use super::Stream;
use super::status::{allocated, call, released};
use crate::device::DeviceError;

/// Device memory, aligned to 256 bytes, that is allocated and freed in a stream's order.
///
/// Work on that stream may use it at once, and a drop frees it after that work. Work on other
/// streams must start after the allocation, and end before the drop.
pub(crate) struct DeviceMemory {
    address: u64,
    bytes: usize,
    stream: Arc<Stream>,
}

impl DeviceMemory {
    /// Allocates memory, and leaves it uninitialised. An empty allocation has the address 0.
    pub(crate) fn new(stream: &Arc<Stream>, bytes: usize) -> Result<Self, DeviceError> {
        let (gpu, mut address) = (&stream.gpu, 0);
        if bytes > gpu.attributes().total_memory {
            return Err(DeviceError::OutOfMemory { requested: bytes, memory: "GPU memory" });
        }
        if bytes > 0 {
            gpu.bind()?;
            // SAFETY: the pool and the stream are live, and the driver writes one address.
            let status =
                unsafe { sys::cuMemAllocFromPoolAsync(&mut address, bytes, gpu.pool, stream.raw) };
            allocated("cuMemAllocFromPoolAsync", status, bytes, "GPU memory")?;
        }
        Ok(Self { address, bytes, stream: stream.clone() })
    }

    /// Allocates memory, and queues zeroing it.
    pub(crate) fn zeroed(stream: &Arc<Stream>, bytes: usize) -> Result<Self, DeviceError> {
        let memory = Self::new(stream, bytes)?;
        // SAFETY: the memory is freed on the same stream, so after this.
        unsafe { stream.memset(memory.address, 0, bytes) }?;
        Ok(memory)
    }

    /// Allocates memory, and queues filling it. The call may wait for the stream.
    pub(crate) fn holding(stream: &Arc<Stream>, bytes: &[u8]) -> Result<Self, DeviceError> {
        let memory = Self::new(stream, bytes.len())?;
        memory.write(0, bytes).map(|()| memory)
    }

    /// Queues writing part of it, on its own stream. The call may wait for that.
    pub(crate) fn write(&self, offset: usize, bytes: &[u8]) -> Result<(), DeviceError> {
        assert!(offset + bytes.len() <= self.bytes);
        let copy = bytes.to_vec();
        // SAFETY: the range is within the memory, which is freed on the same stream. The copy is not
        // pinned, so it is read before the call returns.
        unsafe { self.stream.upload(self.address + offset as u64, &copy) }
    }

    pub(crate) fn address(&self) -> u64 {
        self.address
    }

    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }

    /// Makes a drop free the memory in another stream's order.
    pub(crate) fn free_on(&mut self, stream: &Arc<Stream>) {
        self.stream = stream.clone();
    }
}

impl Drop for DeviceMemory {
    fn drop(&mut self) {
        if self.bytes() > 0 {
            // SAFETY: this is the last use, and whoever queued work on the memory promised that
            // it ends before this point of the stream.
            let free = |()| unsafe { call!(cuMemFreeAsync(self.address, self.stream.raw)) };
            released(self.stream.gpu.bind().and_then(free));
        }
    }
}
