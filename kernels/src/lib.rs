//! What the host and the devices agree on: layouts, ids, the handler translator and the source
//! of the resident kernel. This crate knows no driver and no async runtime.
//!
//! Depend on `warpgrain` or `warpgrain-bridge`, which re-export what a program needs from here.

// The macros name this crate by its path, here as anywhere.
extern crate self as warpgrain_kernels;

#[doc(hidden)]
pub mod cpu;
mod fixed;
pub mod grain;
pub mod id;
#[doc(hidden)]
pub mod ir;
pub mod kernel;
pub mod key;
pub mod layout;
mod lower;
mod numeric;
#[doc(hidden)]
pub mod print;
#[doc(hidden)]
pub mod runtime;
pub mod service;
#[doc(hidden)]
pub mod shard;
#[doc(hidden)]
pub mod syntax;

pub use fixed::{CapacityError, FixedString, FixedStringError, FixedVec};
pub use half::f16;
pub use layout::DeviceData;
pub use numeric::{Real, Rng, erf, erfc};
pub use warpgrain_macros::{DeviceData, device, handler, kernel, resident, transaction};
