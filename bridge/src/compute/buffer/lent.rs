//! A buffer's memory in the hands of other CUDA code.

use std::any::Any;
use std::sync::Arc;

use cudarc::driver::{CudaSlice, CudaStream, CudaView, CudaViewMut};

use super::borrowed::{CudaNumber, device_of};
use crate::compute::deadline::within;
use crate::compute::{ComputeBuffer, ComputeError};
use crate::device::cuda::ForeignMemory;
use crate::device::{Access, Claims};

/// A buffer's memory in the hands of other CUDA code, from [`ComputeBuffer::lend`].
///
/// Operations on the buffer wait until this is dropped, and the stream has done all that it held
/// at that moment. The drop itself does not wait.
pub struct LentBuffer<T> {
    buffer: ComputeBuffer<T>,
    stream: Arc<CudaStream>,
    /// Never handed out whole, since its drop would free the memory.
    slice: Option<CudaSlice<T>>,
    claims: Claims,
}

impl<T> ComputeBuffer<T> {
    /// Lends the memory to code that works on `stream`, with no copy, once earlier operations on
    /// the buffer have ended. Memory that is itself borrowed cannot be lent on.
    pub async fn lend(&self, stream: &Arc<CudaStream>) -> Result<LentBuffer<T>, ComputeError> {
        device_of(self.bridge(), stream)?;
        let claim = async { Ok(Claims::take(&mut [(self.region(), Access::Write)]).await) };
        let claims = within(self.bridge(), claim).await?;
        if claims.memories().any(|memory| (memory as &dyn Any).is::<ForeignMemory>()) {
            return Err(ComputeError::AlreadyBorrowed);
        }
        // cudarc panics below if the context is lost, so find that out first.
        device_of(self.bridge(), stream)?.check()?;
        // SAFETY: the claims keep the memory, and the slice is viewed only as a number type, whose
        // size is the elements'. It is leaked, never dropped.
        let slice = unsafe { stream.upgrade_device_ptr(self.region().address(), self.len()) };
        Ok(LentBuffer { buffer: self.clone(), stream: stream.clone(), slice: Some(slice), claims })
    }
}

impl<T> LentBuffer<T> {
    /// The device address of the first element.
    pub fn address(&self) -> u64 {
        self.buffer.region().address()
    }
}

impl<T: CudaNumber> LentBuffer<T> {
    /// The memory, for cudarc to read.
    pub fn view(&self) -> CudaView<'_, T> {
        self.slice.as_ref().expect("the slice is held until the drop").as_view()
    }

    /// The memory, for cudarc to write.
    pub fn view_mut(&mut self) -> CudaViewMut<'_, T> {
        self.slice.as_mut().expect("the slice is held until the drop").as_view_mut()
    }
}

impl<T> Drop for LentBuffer<T> {
    fn drop(&mut self) {
        // Leaking also makes the stream wait for the views' uses on other streams.
        self.slice.take().map(CudaSlice::leak);
        if let Some(device) = self.buffer.bridge().cuda() {
            device.release_after(&self.stream, std::mem::take(&mut self.claims));
        }
    }
}

impl<T> std::fmt::Debug for LentBuffer<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("LentBuffer").field(&self.buffer).finish()
    }
}
