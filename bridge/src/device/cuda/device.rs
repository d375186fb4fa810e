//! A GPU as a back end.

use std::any::Any;
use std::sync::Arc;
use std::{ptr, slice};

use async_trait::async_trait;
use cudarc::driver::CudaStream;

use super::code::CudaCode;
use super::queue::Queues;
use super::{DeviceMemory, Event, Gpu, PinnedMemory, Stream, transfer};
use crate::compute::{ComputeError, KernelSource};
use crate::device::{
    Access, Backend, Claims, Code, Device, DeviceError, Drain, Fill, Memory, Region, cpu,
};

/// A GPU as a back end.
pub(crate) struct CudaDevice {
    queues: Arc<Queues>,
    /// Holds nothing but frees, so that they never wait behind a kernel.
    frees: Arc<Stream>,
}

impl CudaDevice {
    pub(crate) fn new(gpu: Arc<Gpu>) -> Result<Self, DeviceError> {
        Ok(Self { frees: Stream::new(&gpu)?, queues: Arc::new(Queues::new(gpu)?) })
    }

    pub(crate) fn gpu(&self) -> &Arc<Gpu> {
        &self.queues.gpu
    }

    /// Fails if the context is lost.
    pub(crate) fn check(&self) -> Result<(), DeviceError> {
        self.frees.is_idle().map(drop)
    }

    /// Keeps claims until another program's stream has done what it holds now.
    pub(crate) fn release_after(&self, stream: &CudaStream, claims: Claims) {
        let event = Event::new(self.gpu());
        match event.and_then(|event| event.record_foreign(stream).map(|()| event)) {
            Ok(event) => self.queues.watcher.keep((event, claims), |kept| kept.0.is_done()),
            Err(DeviceError::Lost { .. }) => {}
            Err(error) => {
                tracing::error!(%error, "a lent buffer may still be in use, so it stays claimed");
                std::mem::forget(claims);
            }
        }
    }
}

#[async_trait]
impl Backend for CudaDevice {
    fn kind(&self) -> Device {
        Device::Cuda
    }

    fn name(&self) -> &str {
        &self.gpu().attributes().name
    }

    fn default_budget(&self) -> usize {
        self.gpu().attributes().total_memory
    }

    async fn allocate(&self, bytes: usize) -> Result<Box<dyn Memory>, DeviceError> {
        let mut lease = self.queues.lease(Claims::default()).await?;
        let mut memory = DeviceMemory::zeroed(&lease.queue().stream, bytes)?;
        // Dropped before this point, the memory is freed in the order of the stream that zeroes it.
        lease.finish().await?;
        memory.free_on(&self.frees);
        Ok(Box::new(memory))
    }

    async fn allocate_pinned(&self, bytes: usize) -> Result<Box<dyn Memory>, DeviceError> {
        // The system provides and locks every page at once, which is too slow for an async thread.
        let gpu = self.gpu().clone();
        let memory = cpu::run(move || PinnedMemory::new(&gpu, bytes)).await?;
        Ok(Box::new(memory.map_err(DeviceError::NoThread)??))
    }

    async fn write(&self, to: &Region, fill: Fill<'_>) -> Result<(), ComputeError> {
        transfer::upload(&self.queues, to, fill).await
    }

    async fn read(&self, from: &Region, drain: Drain<'_>) -> Result<(), ComputeError> {
        transfer::download(&self.queues, from, drain).await
    }

    async fn copy(&self, to: &Region, from: &Region) -> Result<(), ComputeError> {
        let claims = Claims::take(&mut [(to, Access::Write), (from, Access::Read)]).await;
        let (is_download, is_upload) = (is_pinned(&claims, to), is_pinned(&claims, from));
        let on_host = |region: &Region| ptr::with_exposed_provenance_mut(region.address() as usize);
        let mut lease = self.queues.lease(claims).await?;
        // SAFETY: the regions have one size and do not overlap, and the lease holds them until the
        // stream is idle. The address of a pinned one is the host's.
        lease.submit(|queue| unsafe {
            if is_download {
                queue.stream.download(on_host(to), from.address(), to.bytes())
            } else if is_upload {
                queue.stream.upload(to.address(), slice::from_raw_parts(on_host(from), to.bytes()))
            } else {
                queue.stream.copy(to.address(), from.address(), to.bytes())
            }
        })?;
        Ok(lease.finish().await?)
    }

    fn load(&self, source: &KernelSource) -> Result<Arc<dyn Code>, ComputeError> {
        Ok(Arc::new(CudaCode::load(&self.queues, source)?))
    }
}

/// Whether a claimed region is pinned memory, which is never sliced.
fn is_pinned(claims: &Claims, region: &Region) -> bool {
    let is_it = |memory: &dyn Memory| memory.address() == region.address();
    claims.memories().any(|memory| (memory as &dyn Any).is::<PinnedMemory>() && is_it(memory))
}

impl Memory for PinnedMemory {
    fn address(&self) -> u64 {
        self.host().expose_provenance() as u64
    }
}

impl Memory for DeviceMemory {
    fn address(&self) -> u64 {
        self.address()
    }
}
