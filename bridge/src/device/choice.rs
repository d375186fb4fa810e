//! Which device to open.

use std::fmt;
use std::str::FromStr;

/// Which device a [`Bridge`](crate::Bridge) is made on.
///
/// ```
/// use warpgrain_bridge::Device;
///
/// assert_eq!("cuda:1".parse(), Ok(Device::Gpu(1)));
/// assert_eq!(Device::Cpu.to_string(), "cpu");
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Device {
    /// The first GPU if it is usable, and otherwise the CPU. Spelled `auto`.
    #[default]
    Auto,
    /// The first GPU, or an error. Spelled `cuda`.
    Cuda,
    /// The GPU with this CUDA ordinal, or an error. Spelled `cuda:N`.
    Gpu(usize),
    /// All cores of the CPU. Spelled `cpu`.
    Cpu,
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Auto => f.pad("auto"),
            Self::Cuda => f.pad("cuda"),
            Self::Gpu(ordinal) => f.pad(&format!("cuda:{ordinal}")),
            Self::Cpu => f.pad("cpu"),
        }
    }
}

impl FromStr for Device {
    type Err = ParseDeviceError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.trim().to_ascii_lowercase().as_str() {
            "auto" => Ok(Self::Auto),
            "cuda" => Ok(Self::Cuda),
            "cpu" => Ok(Self::Cpu),
            other => other
                .strip_prefix("cuda:")
                .and_then(|ordinal| ordinal.parse().ok())
                .map(Self::Gpu)
                .ok_or_else(|| ParseDeviceError(text.to_owned())),
        }
    }
}

/// The text names no [`Device`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not a device; write auto, cuda, cuda:N or cpu")]
pub struct ParseDeviceError(String);
