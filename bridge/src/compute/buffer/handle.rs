//! The handle of typed device memory.

use std::fmt;
use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::ops::{Bound, RangeBounds};

use warpgrain_kernels::layout::DeviceData;

use super::elements;
use crate::compute::ComputeError;
use crate::compute::deadline::within;
use crate::device::{Bridge, DeviceError, Region};

/// Elements in a device's memory.
///
/// This is a handle: clones and [slices](Self::slice) share the memory, which is freed once the last
/// of them is dropped and the device is done with it. Operations on one allocation never race. Those
/// that only read run side by side, and the others one at a time.
///
/// Any future here may be dropped. A write that is cut short leaves some elements old and some new.
///
/// ```
/// # use warpgrain_bridge::*;
/// # #[tokio::main]
/// # async fn main() -> Result<(), ComputeError> {
/// let bridge = Bridge::new(Device::Auto)?;
/// let buffer = ComputeBuffer::from_slice(&bridge, &[1, 2, 3, 4]).await?;
/// buffer.slice(2..)?.write(&[30, 40]).await?;
/// assert_eq!(buffer.read().await?, [1, 2, 30, 40]);
/// # Ok(())
/// # }
/// ```
pub struct ComputeBuffer<T> {
    bridge: Bridge,
    region: Region,
    element: PhantomData<fn(T) -> T>,
}

impl<T: DeviceData> ComputeBuffer<T> {
    /// A buffer of `len` elements whose bytes are all zero.
    pub async fn zeroed(bridge: &Bridge, len: usize) -> Result<Self, ComputeError> {
        let bytes = len.saturating_mul(T::SIZE);
        let reservation = bridge.budget().reserve(bytes)?;
        let allocation = async { Ok(bridge.backend().allocate(bytes).await?) };
        let memory = within(bridge, allocation).await?;
        // SAFETY: no device grants `usize::MAX` bytes, so the product was exact.
        let region = unsafe { Region::new(memory, Some(reservation), len, Self::ELEMENT_SIZE) };
        Ok(Self::of(bridge, region))
    }

    /// A buffer that holds a copy of `elements`.
    pub async fn from_slice(bridge: &Bridge, elements: &[T]) -> Result<Self, ComputeError> {
        let buffer = Self::zeroed(bridge, elements.len()).await?;
        buffer.write(elements).await?;
        Ok(buffer)
    }

    /// Uploads as many elements as the buffer has.
    pub async fn write(&self, from: &[T]) -> Result<(), ComputeError> {
        same_length(from.len(), self.len())?;
        let fill = |start: usize, bytes: &mut [u8]| {
            elements::store(&from[start..][..bytes.len() / T::SIZE], bytes);
        };
        within(&self.bridge, self.bridge.backend().write(&self.region, &fill)).await
    }

    /// Downloads all elements.
    pub async fn read(&self) -> Result<Vec<T>, ComputeError> {
        let (mut all, requested) = (Vec::new(), self.len().saturating_mul(size_of::<T>()));
        all.try_reserve_exact(self.len())
            .map_err(|_| DeviceError::OutOfMemory { requested, memory: "host memory" })?;
        self.download(&mut all.spare_capacity_mut()[..self.len()]).await?;
        // SAFETY: a download that succeeds has written every element.
        unsafe { all.set_len(self.len()) };
        Ok(all)
    }

    /// Downloads all elements into a slice of the same length. For a large buffer this is faster
    /// than [`read`](Self::read), whose new pages the system must first provide.
    pub async fn read_into(&self, to: &mut [T]) -> Result<(), ComputeError> {
        same_length(self.len(), to.len())?;
        // SAFETY: the layouts are the same, and a download writes only valid elements.
        let to = unsafe { &mut *(std::ptr::from_mut(to) as *mut [MaybeUninit<T>]) };
        self.download(to).await
    }

    /// Copies a buffer of the same length into this one, on the device.
    pub async fn copy_from(&self, from: &Self) -> Result<(), ComputeError> {
        same_length(from.len(), self.len())?;
        if !self.bridge.is(&from.bridge) {
            return Err(ComputeError::OtherDevice);
        }
        if self.region.overlaps(&from.region) {
            return Err(ComputeError::Overlap);
        }
        within(&self.bridge, self.bridge.backend().copy(&self.region, &from.region)).await
    }

    async fn download(&self, to: &mut [MaybeUninit<T>]) -> Result<(), ComputeError> {
        let mut drain = |start: usize, bytes: &[u8]| {
            elements::load(bytes, &mut to[start..][..bytes.len() / T::SIZE]);
        };
        within(&self.bridge, self.bridge.backend().read(&self.region, &mut drain)).await
    }

    pub(super) const ELEMENT_SIZE: usize = {
        assert!(T::SIZE > 0, "a buffer's elements must take some bytes");
        T::SIZE
    };
}

impl<T> ComputeBuffer<T> {
    /// The number of elements.
    pub fn len(&self) -> usize {
        self.region.len()
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The bridge that it was made on.
    pub fn bridge(&self) -> &Bridge {
        &self.bridge
    }

    /// A handle of some of the elements. Nothing is copied.
    pub fn slice(&self, range: impl RangeBounds<usize>) -> Result<Self, ComputeError> {
        let len = self.len();
        let start = match range.start_bound() {
            Bound::Included(&start) => start,
            Bound::Excluded(start) => start.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(end) => end.saturating_add(1),
            Bound::Excluded(&end) => end,
            Bound::Unbounded => len,
        };
        let region = self.region.slice(start..end);
        Ok(Self::of(&self.bridge, region.ok_or(ComputeError::OutOfRange { start, end, len })?))
    }

    pub(super) fn of(bridge: &Bridge, region: Region) -> Self {
        Self { bridge: bridge.clone(), region, element: PhantomData }
    }

    pub(crate) fn region(&self) -> &Region {
        &self.region
    }
}

impl<T> Clone for ComputeBuffer<T> {
    fn clone(&self) -> Self {
        Self::of(&self.bridge, self.region.clone())
    }
}

impl<T> fmt::Debug for ComputeBuffer<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (element, len) = (std::any::type_name::<T>(), self.len());
        write!(f, "ComputeBuffer<{element}>({len} elements on {})", self.bridge)
    }
}

fn same_length(from: usize, to: usize) -> Result<(), ComputeError> {
    if from == to { Ok(()) } else { Err(ComputeError::LengthMismatch { from, to }) }
}
