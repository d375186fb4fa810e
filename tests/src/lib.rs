//! What the integration tests share: one test for both devices, a deadline, and sizes.
//!
//! `cargo test` runs the `::cpu` tests. `tests/run` also runs the `::cuda` ones on the emulator,
//! and `tests/run --gpu` runs them on a GPU.

mod deadline;
mod devices;
#[cfg(any(test, doctest))]
mod manual;
pub mod nats;
pub mod postgres;
pub mod process;
pub mod proxy;
mod size;

pub use deadline::{DEADLINE_SECONDS, within};
pub use devices::architecture;
pub use size::{on_emulator, sized};
#[doc(hidden)]
pub use warpgrain_bridge::Device;
