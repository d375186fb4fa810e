//! The silo: the handle through which a program reaches its grains.

mod builder;
mod catalog;
mod checkpoints;
#[cfg(feature = "cluster")]
mod cluster;
mod config;
mod grains;
mod handle;
mod residents;
mod settle;
mod shutdown;
mod start;
mod states;
mod timers;
mod topics;
mod transactions;

pub use builder::SiloBuilder;
pub use handle::Silo;
#[cfg(feature = "cluster")]
pub(crate) use handle::WeakSilo;
pub use topics::Streamed;
