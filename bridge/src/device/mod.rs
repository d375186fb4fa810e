//! The devices. Each is a folder, behind [`Backend`]; a [`Bridge`] holds one of them.

mod backend;
mod bridge;
mod budget;
mod choice;
pub(crate) mod cpu;
#[cfg(feature = "cuda")]
pub(crate) mod cuda;
mod error;
mod memory;
mod source;
mod survey;

pub(crate) use backend::{Backend, CHUNK_BYTES, Code, Drain, Fill, Launch, Value, chunks};
pub use bridge::Bridge;
pub use choice::{Device, ParseDeviceError};
pub use error::{CompileError, DeviceError};
pub(crate) use memory::{Access, Claims, Memory, Region};
pub use source::CudaSource;
pub use survey::Survey;
