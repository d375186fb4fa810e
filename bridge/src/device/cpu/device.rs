//! The CPU as a back end.

use std::sync::Arc;

use async_trait::async_trait;

use super::code::CpuCode;
use super::memory::{self, HostMemory, bytes_at};
use super::pool;
use crate::compute::{ComputeError, KernelSource};
use crate::device::{
    Access, Backend, Claims, Code, Device, DeviceError, Drain, Fill, Memory, Region, chunks,
};

/// All cores of the CPU.
pub(crate) struct CpuDevice {
    name: String,
}

impl CpuDevice {
    pub(crate) fn new() -> Self {
        Self { name: format!("CPU, {} threads", pool::threads()) }
    }
}

#[async_trait]
impl Backend for CpuDevice {
    fn kind(&self) -> Device {
        Device::Cpu
    }

    fn name(&self) -> &str {
        &self.name
    }

    fn default_budget(&self) -> usize {
        memory::default_budget()
    }

    async fn allocate(&self, bytes: usize) -> Result<Box<dyn Memory>, DeviceError> {
        Ok(Box::new(HostMemory::new(bytes)?))
    }

    async fn allocate_pinned(&self, bytes: usize) -> Result<Box<dyn Memory>, DeviceError> {
        self.allocate(bytes).await
    }

    async fn write(&self, to: &Region, fill: Fill<'_>) -> Result<(), ComputeError> {
        let _claims = Claims::take(&mut [(to, Access::Write)]).await;
        by_chunks(to, |chunk| {
            // SAFETY: the chunk lies in the region, which is claimed for writing.
            fill(chunk.start, unsafe { &mut *bytes_at(to.locate(&chunk)) });
        })
        .await
    }

    async fn read(&self, from: &Region, drain: Drain<'_>) -> Result<(), ComputeError> {
        let _claims = Claims::take(&mut [(from, Access::Read)]).await;
        by_chunks(from, |chunk| {
            // SAFETY: the chunk lies in the region, which is claimed for reading.
            drain(chunk.start, unsafe { &*bytes_at(from.locate(&chunk)) });
        })
        .await
    }

    async fn copy(&self, to: &Region, from: &Region) -> Result<(), ComputeError> {
        let _claims = Claims::take(&mut [(to, Access::Write), (from, Access::Read)]).await;
        by_chunks(to, |chunk| {
            let (to, from) = (bytes_at(to.locate(&chunk)), bytes_at(from.locate(&chunk)));
            // SAFETY: the chunk lies in both regions, which are claimed and do not overlap.
            unsafe { (*to).copy_from_slice(&*from) };
        })
        .await
    }

    fn load(&self, source: &KernelSource) -> Result<Arc<dyn Code>, ComputeError> {
        Ok(Arc::new(CpuCode::new(source)?))
    }
}

/// Lets other tasks run between the steps.
async fn by_chunks(
    region: &Region,
    mut step: impl FnMut(std::ops::Range<usize>),
) -> Result<(), ComputeError> {
    for chunk in chunks(region) {
        if chunk.start > 0 {
            tokio::task::yield_now().await;
        }
        step(chunk);
    }
    Ok(())
}
