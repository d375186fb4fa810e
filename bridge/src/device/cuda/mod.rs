//! The CUDA device.
//!
//! [`driver`] is a thin layer over the driver, and [`nvrtc`] over the compiler. Both may be used
//! from any thread. The rest makes an async back end of them: an operation leases a [`queue`],
//! fills it, and waits through the [`watcher`].

mod code;
mod device;
mod driver;
mod fault;
mod foreign;
mod load;
mod nvrtc;
mod parameters;
mod queue;
mod transfer;
mod watcher;

use std::time::Duration;

pub(crate) use device::CudaDevice;
pub(crate) use driver::{
    DeviceMemory, Event, Function, Gpu, Module, PinnedMemory, Shape, Stream, survey,
};
pub(crate) use foreign::ForeignMemory;
pub(crate) use load::check;
pub(crate) use nvrtc::{Cubin, Nvrtc};

/// How long the host waits for a GPU, and one GPU thread for another, before it gives up.
pub(crate) const DEVICE_DEADLINE: Duration = Duration::from_secs(30);
