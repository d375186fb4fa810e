//! The CPU device.

use super::{Backend, Device, DeviceError};

/// All cores of the CPU.
pub(crate) struct CpuDevice {
    name: String,
}

impl CpuDevice {
    pub(crate) fn new() -> Result<Self, DeviceError> {
        let threads = std::thread::available_parallelism().map_or(1, usize::from);
        Ok(Self { name: format!("CPU, {threads} threads") })
    }
}

impl Backend for CpuDevice {
    fn kind(&self) -> Device {
        Device::Cpu
    }

    fn name(&self) -> &str {
        &self.name
    }
}
