//! A GPU as a back end.

use std::sync::Arc;

use super::Gpu;
use crate::device::{Backend, Device, DeviceError};

/// A GPU as a back end.
pub(crate) struct CudaDevice {
    gpu: Arc<Gpu>,
}

impl CudaDevice {
    pub(crate) fn new(gpu: Arc<Gpu>) -> Result<Self, DeviceError> {
        Ok(Self { gpu })
    }

    pub(crate) fn gpu(&self) -> &Arc<Gpu> {
        &self.gpu
    }
}

impl Backend for CudaDevice {
    fn kind(&self) -> Device {
        Device::Cuda
    }

    fn name(&self) -> &str {
        &self.gpu.attributes().name
    }
}
