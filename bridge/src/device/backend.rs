//! What every device does.

use std::any::Any;

use super::Device;

/// One opened device.
pub(crate) trait Backend: Any + Send + Sync {
    /// [`Device::Cuda`] or [`Device::Cpu`].
    fn kind(&self) -> Device;

    /// The device, as a person would name it.
    fn name(&self) -> &str;
}
