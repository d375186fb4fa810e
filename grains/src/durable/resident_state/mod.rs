//! Resident grains in the store.
//!
//! The runtime gives *snapshots*: what has changed since the last one, and the messages in flight. One
//! thread, the `checkpointer`, takes them and has the `archive` write them, together with the outbox's part.
//! The archive knows no runtime.

mod archive;
mod checkpointer;
mod convert;
mod handle;
mod health;
#[cfg(feature = "cluster")]
pub(crate) mod joint;
mod limits;
mod policy;
mod schema;
#[cfg(feature = "cluster")]
mod shards;
pub(crate) mod steps;
mod transfer;

pub(crate) use archive::relocation;
pub(crate) use handle::Checkpoints;
#[cfg(feature = "cluster")]
pub(crate) use handle::Still;
pub use health::Health;
pub(crate) use health::Saves;
pub(crate) use policy::Policy;
pub(crate) use schema::{Migration, Schema, stamp_of_states};
