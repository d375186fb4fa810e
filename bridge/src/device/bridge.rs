//! One device, opened.

use std::fmt;
use std::sync::{Arc, Once};

use super::cpu::CpuDevice;
#[cfg(feature = "cuda")]
use super::cuda::{CudaDevice, Gpu};
use super::{Backend, Device, DeviceError};

/// One device, opened. Clones share it.
///
/// ```
/// use warpgrain_bridge::{Bridge, Device};
///
/// let bridge = Bridge::new(Device::Auto)?;
/// println!("running on {bridge}");
/// # Ok::<(), warpgrain_bridge::DeviceError>(())
/// ```
#[derive(Clone)]
pub struct Bridge(Arc<Opened>);

struct Opened {
    backend: Box<dyn Backend>,
    why_not_gpu: Option<DeviceError>,
}

impl Bridge {
    /// Opens a device. The first use of a GPU in a process blocks while the driver starts.
    ///
    /// If [`Device::Auto`] takes the CPU, it logs why, once in a process.
    pub fn new(device: Device) -> Result<Self, DeviceError> {
        match device {
            Device::Cpu => Self::on_cpu(None),
            Device::Cuda => Self::on_gpu(0),
            Device::Gpu(ordinal) => Self::on_gpu(ordinal),
            Device::Auto => Self::on_gpu(0).or_else(|why| {
                static SAID: Once = Once::new();
                SAID.call_once(|| tracing::warn!("running on the CPU device, because {why}"));
                Self::on_cpu(Some(why))
            }),
        }
    }

    /// Opens the GPU of a context that other CUDA code uses too. Its settings stay as they are.
    #[cfg(feature = "cuda")]
    pub fn on_context(context: Arc<cudarc::driver::CudaContext>) -> Result<Self, DeviceError> {
        Ok(Self::on(CudaDevice::new(Gpu::on_context(context)?)?, None))
    }

    /// The kind of device that was opened: [`Device::Cuda`] or [`Device::Cpu`].
    pub fn device(&self) -> Device {
        self.0.backend.kind()
    }

    /// The device's name, such as `NVIDIA H100 80GB HBM3` or `CPU, 16 threads`.
    pub fn name(&self) -> &str {
        self.0.backend.name()
    }

    /// Why [`Device::Auto`] took the CPU, if it did.
    pub fn why_not_gpu(&self) -> Option<&DeviceError> {
        self.0.why_not_gpu.as_ref()
    }

    /// The cudarc context, on a GPU.
    #[cfg(feature = "cuda")]
    pub fn context(&self) -> Option<&Arc<cudarc::driver::CudaContext>> {
        self.gpu().map(|gpu| gpu.context())
    }

    /// The driver's layer, on a GPU.
    #[cfg(feature = "cuda")]
    pub(crate) fn gpu(&self) -> Option<&Arc<Gpu>> {
        let backend: &dyn std::any::Any = &*self.0.backend;
        backend.downcast_ref::<CudaDevice>().map(CudaDevice::gpu)
    }

    fn on_cpu(why_not_gpu: Option<DeviceError>) -> Result<Self, DeviceError> {
        Ok(Self::on(CpuDevice::new()?, why_not_gpu))
    }

    #[cfg(feature = "cuda")]
    fn on_gpu(ordinal: usize) -> Result<Self, DeviceError> {
        Ok(Self::on(CudaDevice::new(Gpu::open(ordinal)?)?, None))
    }

    #[cfg(not(feature = "cuda"))]
    fn on_gpu(_: usize) -> Result<Self, DeviceError> {
        Err(DeviceError::NotBuilt)
    }

    fn on(backend: impl Backend, why_not_gpu: Option<DeviceError>) -> Self {
        tracing::debug!(device = backend.name(), "opened a device");
        Self(Arc::new(Opened { backend: Box::new(backend), why_not_gpu }))
    }
}

impl fmt::Display for Bridge {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.device(), self.name())
    }
}

impl fmt::Debug for Bridge {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Bridge").field(&self.name()).finish()
    }
}
