//! The CUDA device.
//!
//! [`driver`] is a thin layer over the driver, and [`nvrtc`] over the compiler. Both may be used
//! from any thread.

mod device;
mod driver;
mod nvrtc;

pub(crate) use device::CudaDevice;
pub(crate) use driver::{DeviceMemory, Event, Function, Gpu, Module, PinnedMemory, Shape, Stream};
pub(crate) use nvrtc::{Cubin, Nvrtc};
