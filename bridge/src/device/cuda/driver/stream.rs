//! A queue of work for the GPU.

use std::sync::Arc;
use std::time::{Duration, Instant};

use cudarc::driver::sys;

use super::status::{call, done, released};
use super::{Event, Gpu};
use crate::device::DeviceError;

/// A queue of work that does not synchronise with the default stream.
pub(crate) struct Stream {
    pub(super) gpu: Arc<Gpu>,
    pub(super) raw: sys::CUstream,
}

// SAFETY: the driver's handles may be used from any thread.
unsafe impl Send for Stream {}
// SAFETY: as above.
unsafe impl Sync for Stream {}

impl Stream {
    pub(crate) fn new(gpu: &Arc<Gpu>) -> Result<Arc<Self>, DeviceError> {
        Self::with_priority(gpu, 0)
    }

    /// A stream whose blocks start before those that other streams have waiting.
    pub(crate) fn urgent(gpu: &Arc<Gpu>) -> Result<Arc<Self>, DeviceError> {
        gpu.bind()?;
        let (mut least, mut greatest) = (0, 0);
        // SAFETY: the context is current, and the driver writes two integers.
        unsafe { call!(cuCtxGetStreamPriorityRange(&mut least, &mut greatest)) }?;
        Self::with_priority(gpu, greatest)
    }

    fn with_priority(gpu: &Arc<Gpu>, priority: i32) -> Result<Arc<Self>, DeviceError> {
        gpu.bind()?;
        let mut raw = std::ptr::null_mut();
        let flags = sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32;
        // SAFETY: the context is current, and the driver writes one handle.
        unsafe { call!(cuStreamCreateWithPriority(&mut raw, flags, priority)) }?;
        Ok(Arc::new(Self { gpu: gpu.clone(), raw }))
    }

    /// Whether all work so far is done. Asking also makes sure that queued work starts.
    pub(crate) fn is_idle(&self) -> Result<bool, DeviceError> {
        self.gpu.bind()?;
        // SAFETY: the stream is live.
        done("cuStreamQuery", unsafe { sys::cuStreamQuery(self.raw) })
    }

    /// Blocks the thread until all work so far is done.
    pub(crate) fn wait_idle(&self, limit: Duration) -> Result<(), DeviceError> {
        let start = Instant::now();
        while !self.is_idle()? {
            match start.elapsed() {
                waited if waited > limit => return Err(DeviceError::TimedOut(limit)),
                waited if waited < Duration::from_micros(200) => std::thread::yield_now(),
                waited => std::thread::sleep((waited / 8).min(Duration::from_millis(1))),
            }
        }
        Ok(())
    }

    /// Makes later work wait, on the device, for what `event` last recorded.
    pub(crate) fn wait_for(&self, event: &Event) -> Result<(), DeviceError> {
        self.gpu.bind()?;
        // SAFETY: both are live.
        unsafe { call!(cuStreamWaitEvent(self.raw, event.raw, 0)) }
    }

    /// Queues setting `bytes` bytes to `value`.
    ///
    /// # Safety
    /// The range is device memory that stays allocated until the stream has done this.
    pub(crate) unsafe fn memset(
        &self,
        to: u64,
        value: u8,
        bytes: usize,
    ) -> Result<(), DeviceError> {
        // SAFETY: by the caller's promise.
        self.unless_empty(bytes, || unsafe { call!(cuMemsetD8Async(to, value, bytes, self.raw)) })
    }

    /// Queues a copy to the device.
    ///
    /// # Safety
    /// Both ranges stay allocated, and `from` unchanged, until the stream has done this. Memory
    /// that is not pinned is read before the call returns, which may wait for the stream.
    pub(crate) unsafe fn upload(&self, to: u64, from: &[u8]) -> Result<(), DeviceError> {
        // SAFETY: by the caller's promise.
        self.unless_empty(from.len(), || unsafe {
            call!(cuMemcpyHtoDAsync_v2(to, from.as_ptr().cast(), from.len(), self.raw))
        })
    }

    /// Queues a copy from the device.
    ///
    /// # Safety
    /// Both ranges stay allocated, and `to` untouched, until the stream has done this. With memory
    /// that is not pinned, the call waits for the stream.
    pub(crate) unsafe fn download(
        &self,
        to: *mut u8,
        from: u64,
        bytes: usize,
    ) -> Result<(), DeviceError> {
        // SAFETY: by the caller's promise.
        self.unless_empty(bytes, || unsafe {
            call!(cuMemcpyDtoHAsync_v2(to.cast(), from, bytes, self.raw))
        })
    }

    /// Queues a copy inside the device.
    ///
    /// # Safety
    /// The ranges do not overlap, and stay allocated until the stream has done this.
    pub(crate) unsafe fn copy(&self, to: u64, from: u64, bytes: usize) -> Result<(), DeviceError> {
        // SAFETY: by the caller's promise.
        self.unless_empty(bytes, || unsafe {
            call!(cuMemcpyDtoDAsync_v2(to, from, bytes, self.raw))
        })
    }

    fn unless_empty(
        &self,
        bytes: usize,
        queue: impl FnOnce() -> Result<(), DeviceError>,
    ) -> Result<(), DeviceError> {
        if bytes == 0 { Ok(()) } else { self.gpu.bind().and_then(|()| queue()) }
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        // SAFETY: this is the last use. The driver finishes queued work, and does not wait for it.
        released(self.gpu.bind().and_then(|()| unsafe { call!(cuStreamDestroy_v2(self.raw)) }));
    }
}
