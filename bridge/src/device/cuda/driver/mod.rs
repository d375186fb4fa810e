//! The driver's objects, each owned by a Rust value.
//!
//! Every method binds the context to its thread first. No `Drop` here waits for the device: what
//! would wait for a running kernel goes to the [`janitor`]. cudarc's safe layer is not used, since
//! its drops do wait, and its event tracking is a setting of a context that may be the user's.

mod event;
mod gpu;
mod janitor;
mod memory;
mod module;
mod pinned;
mod probe;
mod status;
mod stream;
mod survey;

pub(crate) use event::Event;
pub(crate) use gpu::Gpu;
pub(crate) use memory::DeviceMemory;
pub(crate) use module::{Function, Module, Shape};
pub(crate) use pinned::PinnedMemory;
pub(crate) use stream::Stream;
pub(crate) use survey::survey;
