//! NVIDIA's run-time compiler: finding it, calling it, and keeping its results on disk.
//!
//! It is loaded here rather than by cudarc, which looks only on the library path.

mod cache;
mod compiler;
mod library;
mod search;

pub(crate) use compiler::Nvrtc;
pub(crate) use library::Cubin;
