//! What every device does.
//!
//! Each operation claims the memory that it touches, and keeps the [`Claims`] until the device is
//! done with it, even if its future is dropped. That alone orders operations and keeps memory alive.

use std::any::Any;
use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;

use super::{Claims, Device, DeviceError, Memory, Region};
use crate::compute::{ComputeError, KernelSource, LaunchSize, Signature};

/// A step of a transfer. Smaller ones leave the link idle between them, and the staging memory of
/// larger ones falls out of the processor's cache.
pub(crate) const CHUNK_BYTES: usize = 8 << 20;

/// Writes the elements from the given index on into the bytes, which it fills.
pub(crate) type Fill<'a> = &'a (dyn Fn(usize, &mut [u8]) + Sync);

/// Reads the elements from the given index on out of the bytes.
pub(crate) type Drain<'a> = &'a mut (dyn FnMut(usize, &[u8]) + Send);

/// One opened device.
#[async_trait]
pub(crate) trait Backend: Any + Send + Sync {
    /// [`Device::Cuda`] or [`Device::Cpu`].
    fn kind(&self) -> Device;

    /// The device, as a person would name it.
    fn name(&self) -> &str;

    /// The bytes that buffers may take, unless the user says otherwise.
    fn default_budget(&self) -> usize;

    /// Zeroed memory, aligned for any element.
    async fn allocate(&self, bytes: usize) -> Result<Box<dyn Memory>, DeviceError>;

    /// Zeroed host memory, aligned for any element, that [`copy`](Self::copy) takes at either end.
    /// Its address is an exposed pointer.
    async fn allocate_pinned(&self, bytes: usize) -> Result<Box<dyn Memory>, DeviceError>;

    /// Fills all of a region, by [`chunks`].
    async fn write(&self, to: &Region, fill: Fill<'_>) -> Result<(), ComputeError>;

    /// Drains all of a region, by [`chunks`].
    async fn read(&self, from: &Region, drain: Drain<'_>) -> Result<(), ComputeError>;

    /// Copies between regions of one size that do not overlap.
    async fn copy(&self, to: &Region, from: &Region) -> Result<(), ComputeError>;

    /// Makes a kernel ready to launch. Blocks.
    fn load(&self, source: &KernelSource) -> Result<Arc<dyn Code>, ComputeError>;
}

/// A kernel that is ready to launch.
#[async_trait]
pub(crate) trait Code: Send + Sync {
    fn signature(&self) -> &Signature;

    /// Runs the kernel to its end.
    async fn launch(self: Arc<Self>, launch: Launch) -> Result<(), ComputeError>;
}

/// A launch whose arguments have been checked against the kernel's signature, and claimed.
pub(crate) struct Launch {
    pub arguments: Arc<Vec<Option<Value>>>,
    pub claims: Claims,
    pub size: LaunchSize,
}

/// An argument.
#[derive(Clone)]
pub(crate) enum Value {
    Scalar(Vec<u8>),
    Buffer(Region),
}

/// The steps of a transfer, as ranges of elements.
pub(crate) fn chunks(region: &Region) -> impl Iterator<Item = Range<usize>> + Clone + use<> {
    let (len, step) = (region.len(), (CHUNK_BYTES / region.element_size()).max(1));
    (0..len).step_by(step).map(move |start| start..len.min(start + step))
}
