//! Other CUDA code's memory as a buffer.

use std::ops::Deref;
use std::sync::Arc;

use cudarc::driver::{CudaSlice, CudaStream, DevicePtrMut, DeviceRepr};
use warpgrain_kernels::layout::DeviceData;

use crate::compute::{ComputeBuffer, ComputeError};
use crate::device::cuda::{CudaDevice, ForeignMemory};
use crate::device::{Bridge, DeviceError, Region};

/// An integer or float type, which cudarc and warpgrain lay out alike. Memory of other types is
/// shared by its address.
pub trait CudaNumber: DeviceData + DeviceRepr + Sealed {}

mod sealed {
    pub trait Sealed {}
}
use sealed::Sealed;

macro_rules! numbers {
    ($($number:ty),*) => {$(
        impl Sealed for $number {}
        impl CudaNumber for $number {}
    )*};
}
numbers!(u8, u16, u32, u64, i8, i16, i32, i64, f32, f64);

/// A [`CudaSlice`] in use as a [`ComputeBuffer`], from [`ComputeBuffer::borrow`].
///
/// Dropping it gives the slice back, with the slice's stream waiting for all that was started on the
/// buffer. Clones of the buffer then fail with [`ComputeError::LoanEnded`].
pub struct BorrowedBuffer<'a, T> {
    buffer: ComputeBuffer<T>,
    memory: ForeignMemory,
    /// Moved out of `home`, so that forgetting this value leaks the memory instead of freeing it.
    slice: CudaSlice<T>,
    home: &'a mut CudaSlice<T>,
}

impl<T: DeviceData> ComputeBuffer<T> {
    /// Uses cudarc's memory as a buffer, with no copy. Work on the buffer runs after all that was
    /// queued on the slice. The memory does not count toward the budget.
    pub fn borrow<'a>(
        bridge: &Bridge,
        slice: &'a mut CudaSlice<T>,
    ) -> Result<BorrowedBuffer<'a, T>, ComputeError>
    where
        T: CudaNumber,
    {
        let stream = slice.stream().clone();
        device_of(bridge, &stream)?;
        let empty = stream.null().map_err(|error| DeviceError::Driver {
            call: "cuMemAllocAsync",
            code: format!("{:?}", error.0),
        })?;
        let memory = ForeignMemory::new(join_streams(slice), stream);
        // SAFETY: the slice has these elements, and is out of its owner's reach until the loan ends.
        let buffer = unsafe { Self::over(bridge, memory.clone(), slice.len()) };
        Ok(BorrowedBuffer { buffer, memory, slice: std::mem::replace(slice, empty), home: slice })
    }

    /// Uses other code's device memory as a buffer, with no copy.
    ///
    /// Each operation on the buffer takes its place in `stream` when it starts: it runs after what
    /// the stream holds then, and before what the stream is given later.
    ///
    /// A `#[kernel]` function loads up to 16 bytes at once. It refuses the buffer unless `address`
    /// is a multiple of 16, or of the largest power of two that divides `T`'s size.
    ///
    /// # Safety
    /// `address` is the start of `len` elements in `T`'s [`DeviceData`] layout, aligned for it, in
    /// the stream's context. Until the buffer and its clones are dropped and the stream has passed
    /// their work, the memory stays allocated, and other code uses it only in that stream's order.
    pub unsafe fn from_address(
        bridge: &Bridge,
        address: u64,
        len: usize,
        stream: &Arc<CudaStream>,
    ) -> Result<Self, ComputeError> {
        device_of(bridge, stream)?;
        // SAFETY: by the caller's promise.
        Ok(unsafe { Self::over(bridge, ForeignMemory::new(address, stream.clone()), len) })
    }

    /// # Safety
    /// The memory holds `len` elements while its loan lasts.
    unsafe fn over(bridge: &Bridge, memory: ForeignMemory, len: usize) -> Self {
        // SAFETY: by the caller's promise.
        Self::of(bridge, unsafe { Region::new(Box::new(memory), None, len, Self::ELEMENT_SIZE) })
    }
}

impl<T> Deref for BorrowedBuffer<'_, T> {
    type Target = ComputeBuffer<T>;

    fn deref(&self) -> &ComputeBuffer<T> {
        &self.buffer
    }
}

impl<T> Drop for BorrowedBuffer<'_, T> {
    fn drop(&mut self) {
        self.memory.end_loan();
        join_streams(&mut self.slice);
        std::mem::swap(self.home, &mut self.slice);
    }
}

impl<T> std::fmt::Debug for BorrowedBuffer<'_, T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("BorrowedBuffer").field(&self.buffer).finish()
    }
}

/// Tells cudarc of a write on the slice's own stream: that stream waits for the slice's uses on
/// others, and later uses wait for it. Gives the slice's address.
fn join_streams<T>(slice: &mut CudaSlice<T>) -> u64 {
    let stream = slice.stream().clone();
    slice.device_ptr_mut(&stream).0
}

/// The bridge's GPU, if the stream is in its context.
pub(super) fn device_of<'a>(
    bridge: &'a Bridge,
    stream: &CudaStream,
) -> Result<&'a CudaDevice, ComputeError> {
    let same = |device: &&CudaDevice| device.gpu().context().cu_ctx() == stream.context().cu_ctx();
    bridge.cuda().filter(same).ok_or(ComputeError::OtherDevice)
}
