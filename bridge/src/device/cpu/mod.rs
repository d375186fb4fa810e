//! The CPU device. Its buffers hold the same bytes as a GPU's, and its kernels run on a pool of
//! threads, never on the caller's.

mod code;
mod copy;
mod device;
mod limit;
mod memory;
mod pool;

pub(crate) use copy::{copy_past_cache, share};
pub(crate) use device::CpuDevice;
pub(crate) use memory::default_budget;
pub(crate) use pool::{message, run, threads};
