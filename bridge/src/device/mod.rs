//! The devices. Each is a folder, behind [`Backend`]; a [`Bridge`] holds one of them.

mod backend;
mod bridge;
mod choice;
pub(crate) mod cpu;
#[cfg(feature = "cuda")]
#[allow(dead_code, unused_imports)]
pub(crate) mod cuda;
mod error;
mod source;

pub(crate) use backend::Backend;
pub use bridge::Bridge;
pub use choice::{Device, ParseDeviceError};
pub use error::{CompileError, DeviceError};
pub use source::CudaSource;
