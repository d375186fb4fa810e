//! A point in a stream.

use std::sync::Arc;

use cudarc::driver::{CudaStream, sys};

use super::status::{call, done, released};
use super::{Gpu, Stream};
use crate::device::DeviceError;

/// A point in a stream. It can be recorded again and again.
pub(crate) struct Event {
    gpu: Arc<Gpu>,
    pub(super) raw: sys::CUevent,
}

// SAFETY: the driver's handles may be used from any thread.
unsafe impl Send for Event {}
// SAFETY: as above.
unsafe impl Sync for Event {}

impl Event {
    pub(crate) fn new(gpu: &Arc<Gpu>) -> Result<Self, DeviceError> {
        gpu.bind()?;
        let mut raw = std::ptr::null_mut();
        let flags = sys::CUevent_flags::CU_EVENT_DISABLE_TIMING as u32;
        // SAFETY: the context is current, and the driver writes one handle.
        unsafe { call!(cuEventCreate(&mut raw, flags)) }?;
        Ok(Self { gpu: gpu.clone(), raw })
    }

    /// Moves the event to the present end of `stream`.
    pub(crate) fn record(&self, stream: &Stream) -> Result<(), DeviceError> {
        self.gpu.bind()?;
        // SAFETY: both are live.
        unsafe { call!(cuEventRecord(self.raw, stream.raw)) }
    }

    /// Moves the event to the present end of another program's stream.
    pub(crate) fn record_foreign(&self, stream: &CudaStream) -> Result<(), DeviceError> {
        self.gpu.bind()?;
        // SAFETY: both are live.
        unsafe { call!(cuEventRecord(self.raw, stream.cu_stream())) }
    }

    /// Makes later work on another program's stream wait for what the event last recorded.
    pub(crate) fn hold_back(&self, stream: &CudaStream) -> Result<(), DeviceError> {
        self.gpu.bind()?;
        // SAFETY: both are live.
        unsafe { call!(cuStreamWaitEvent(stream.cu_stream(), self.raw, 0)) }
    }

    /// Whether the stream has passed the event. One never recorded has been passed.
    pub(crate) fn is_done(&self) -> Result<bool, DeviceError> {
        self.gpu.bind()?;
        // SAFETY: the event is live.
        done("cuEventQuery", unsafe { sys::cuEventQuery(self.raw) })
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        // SAFETY: this is the last use. The driver keeps a pending event until it is passed.
        released(self.gpu.bind().and_then(|()| unsafe { call!(cuEventDestroy_v2(self.raw)) }));
    }
}
