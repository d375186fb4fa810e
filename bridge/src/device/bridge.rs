//! One device, opened.

use std::fmt;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Once};
use std::time::Duration;

use super::budget::Budget;
use super::cpu::CpuDevice;
#[cfg(feature = "cuda")]
use super::cuda::{CudaDevice, Gpu};
use super::{Backend, Device, DeviceError};
use crate::compute::{Catalog, CatalogEntries};

/// Long enough for any kernel that shares its GPU, and short enough that a hung one is noticed.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);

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
    backend: Arc<dyn Backend>,
    why_not_gpu: Option<DeviceError>,
    budget: Arc<Budget>,
    timeout_nanos: AtomicU64,
    catalog: CatalogEntries,
}

impl Bridge {
    /// Opens a device. The first use of a GPU in a process blocks while the driver starts.
    ///
    /// If [`Device::Auto`] takes the CPU, it logs why, once in a process.
    pub fn new(device: Device) -> Result<Self, DeviceError> {
        match device {
            Device::Cpu => Ok(Self::on(CpuDevice::new(), None)),
            Device::Cuda => Self::on_gpu(0),
            Device::Gpu(ordinal) => Self::on_gpu(ordinal),
            Device::Auto => Self::on_gpu(0).or_else(|why| {
                static SAID: Once = Once::new();
                SAID.call_once(|| tracing::warn!("running on the CPU device, because {why}"));
                Ok(Self::on(CpuDevice::new(), Some(why)))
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

    /// The kernels that are known by name.
    pub fn catalog(&self) -> Catalog<'_> {
        Catalog::new(self, &self.0.catalog)
    }

    /// The bytes that [`ComputeBuffer`](crate::ComputeBuffer)s take now.
    pub fn memory_used(&self) -> usize {
        self.0.budget.used.load(Relaxed)
    }

    /// The bytes that they may take: at first all of a GPU's memory, or half of the host's.
    pub fn memory_budget(&self) -> usize {
        self.0.budget.limit.load(Relaxed)
    }

    /// Changes the budget. Buffers that exist stay, even beyond it.
    pub fn set_memory_budget(&self, bytes: usize) {
        self.0.budget.limit.store(bytes, Relaxed);
    }

    /// How long a transfer, a launch or the loading of a kernel may take: at first, a minute.
    pub fn compute_timeout(&self) -> Duration {
        Duration::from_nanos(self.0.timeout_nanos.load(Relaxed))
    }

    /// Changes the timeout, for operations that start later.
    pub fn set_compute_timeout(&self, timeout: Duration) {
        self.0.timeout_nanos.store(timeout.as_nanos().try_into().unwrap_or(u64::MAX), Relaxed);
    }

    /// The cudarc context, on a GPU.
    #[cfg(feature = "cuda")]
    pub fn context(&self) -> Option<&Arc<cudarc::driver::CudaContext>> {
        self.gpu().map(|gpu| gpu.context())
    }

    /// The driver's layer, on a GPU.
    #[cfg(feature = "cuda")]
    pub(crate) fn gpu(&self) -> Option<&Arc<Gpu>> {
        self.cuda().map(CudaDevice::gpu)
    }

    #[cfg(feature = "cuda")]
    pub(crate) fn cuda(&self) -> Option<&CudaDevice> {
        (&*self.0.backend as &dyn std::any::Any).downcast_ref()
    }

    pub(crate) fn backend(&self) -> &Arc<dyn Backend> {
        &self.0.backend
    }

    pub(crate) fn budget(&self) -> &Arc<Budget> {
        &self.0.budget
    }

    /// Whether one is a clone of the other.
    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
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
        Self(Arc::new(Opened {
            budget: Budget::new(backend.default_budget()),
            backend: Arc::new(backend),
            why_not_gpu,
            timeout_nanos: AtomicU64::new(DEFAULT_TIMEOUT.as_nanos() as u64),
            catalog: CatalogEntries::default(),
        }))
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
