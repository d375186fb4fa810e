//! Host memory that is transferred with no staging.

use std::{fmt, ptr, slice};

use warpgrain_kernels::layout::DeviceData;

use super::ComputeBuffer;
use crate::compute::ComputeError;
use crate::compute::deadline::within;
use crate::device::{Access, Bridge, Claims, Region};

/// An element of a [`PinnedBuffer`]: an integer of 8 to 64 bits, `f32` or `f64`.
pub trait PlainNumber: DeviceData + Copy + sealed::Sealed {}

mod sealed {
    /// A value in Rust is its bytes on a device, and any bytes are a value.
    pub trait Sealed {}
}

macro_rules! plain {
    ($($number:ty),*) => {$(
        #[cfg(target_endian = "little")]
        impl sealed::Sealed for $number {}
        #[cfg(target_endian = "little")]
        impl PlainNumber for $number {}
    )*};
}
plain![u8, u16, u32, u64, i8, i16, i32, i64, f32, f64];

/// Numbers in host memory that a GPU copies directly, so a transfer takes no time of any core.
///
/// Making one is slow, so keep it and fill it in place. It counts against the bridge's memory
/// budget. A transfer whose future is dropped may run on: the elements are then given out, or
/// freed, only once it has ended. On the CPU device this is ordinary memory.
///
/// ```
/// # use warpgrain_bridge::*;
/// # #[tokio::main]
/// # async fn main() -> Result<(), ComputeError> {
/// let bridge = Bridge::new(Device::Auto)?;
/// let mut pinned = PinnedBuffer::<u32>::zeroed(&bridge, 3).await?;
/// pinned.elements_mut().await?.fill(7);
/// let buffer = ComputeBuffer::zeroed(&bridge, 3).await?;
/// pinned.upload_to(&buffer).await?;
/// assert_eq!(buffer.read().await?, [7, 7, 7]);
/// # Ok(())
/// # }
/// ```
pub struct PinnedBuffer<T> {
    /// Its address is the host's. It is never handed out, so each operation borrows `self`.
    host: ComputeBuffer<T>,
}

impl<T: PlainNumber> PinnedBuffer<T> {
    /// A buffer of `len` zeros, for transfers to and from this bridge's buffers.
    pub async fn zeroed(bridge: &Bridge, len: usize) -> Result<Self, ComputeError> {
        let bytes = len.saturating_mul(T::SIZE);
        let reservation = bridge.budget().reserve(bytes)?;
        let allocation = async { Ok(bridge.backend().allocate_pinned(bytes).await?) };
        let memory = within(bridge, allocation).await?;
        // SAFETY: no host grants `usize::MAX` bytes, so the product was exact.
        let region = unsafe { Region::new(memory, Some(reservation), len, T::SIZE) };
        Ok(Self { host: ComputeBuffer::of(bridge, region) })
    }

    /// The elements, to read.
    pub async fn elements(&self) -> Result<&[T], ComputeError> {
        self.wait_for(Access::Read).await?;
        // SAFETY: the memory is aligned, and any bytes are elements. Earlier downloads have ended,
        // and a new one needs `&mut self`.
        Ok(unsafe { slice::from_raw_parts(self.start(), self.len()) })
    }

    /// The elements, to change.
    pub async fn elements_mut(&mut self) -> Result<&mut [T], ComputeError> {
        self.wait_for(Access::Write).await?;
        // SAFETY: the memory is aligned, and any bytes are elements. Earlier transfers have ended,
        // and a new one needs to borrow `self`.
        Ok(unsafe { slice::from_raw_parts_mut(self.start(), self.len()) })
    }

    /// Copies all elements into a buffer of the same length.
    pub async fn upload_to(&self, to: &ComputeBuffer<T>) -> Result<(), ComputeError> {
        to.copy_from(&self.host).await
    }

    /// Replaces all elements with those of a buffer of the same length.
    pub async fn download_from(&mut self, from: &ComputeBuffer<T>) -> Result<(), ComputeError> {
        self.host.copy_from(from).await
    }

    /// Waits for the transfers that conflict with this use, whose futures have been dropped.
    async fn wait_for(&self, access: Access) -> Result<(), ComputeError> {
        let claimed = async { Ok(Claims::take(&mut [(self.host.region(), access)]).await) };
        within(self.host.bridge(), claimed).await.map(drop)
    }

    fn start(&self) -> *mut T {
        ptr::with_exposed_provenance_mut(self.host.region().address() as usize)
    }
}

impl<T> PinnedBuffer<T> {
    /// The number of elements.
    pub fn len(&self) -> usize {
        self.host.len()
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.host.is_empty()
    }
}

impl<T> fmt::Debug for PinnedBuffer<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (element, len) = (std::any::type_name::<T>(), self.len());
        write!(f, "PinnedBuffer<{element}>({len} elements for {})", self.host.bridge())
    }
}
