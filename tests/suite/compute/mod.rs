//! Launched kernels: buffers, kernels, the catalog, pipelines and the ready grains.

mod arguments;
mod buffers;
mod catalog;
mod cuda_source;
mod fixtures;
mod grains;
mod interop;
mod lifetimes;
mod load;
#[cfg(target_os = "linux")]
mod nvrtc;
mod pipelines;
mod rust_kernels;
mod samples;
mod setup;
mod sharing;
